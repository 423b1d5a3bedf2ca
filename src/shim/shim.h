/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the C shim and the Rust code know of each other: first the types,
 * then the functions that C defines, by file, and last those that Rust defines
 * in entry/.
 *
 * bindings/raw.rs is generated from this file. After a change here, run
 * scripts/shim-bindings, which reads it without the kernel's headers.
 */
#ifndef MLX4_CM_PV_SHIM_H
#define MLX4_CM_PV_SHIM_H

#ifdef __KERNEL__
#include <linux/types.h>
#endif

#define CM_PV_PORTS 2
#define CM_PV_FUNCTIONS 128
#define CM_PV_MAD_SIZE 256
#define CM_PV_DEVICE_NAME_SIZE 64
#define CM_PV_FILE_NAME_SIZE 24

/* In place of a function's number, for the sysfs directory of the device itself. */
#define CM_PV_WHOLE_DEVICE (-1)

struct cm_pv_cleanup;
struct cm_pv_directory;
struct cm_pv_resets;
struct ib_device;
struct ib_mad;
struct seq_file;

enum cm_pv_parameter {
	CM_PV_QUOTA,
	CM_PV_MIN_HOLD,
	CM_PV_DEBUG,
};

enum cm_pv_listing {
	CM_PV_ENTRIES,
	CM_PV_FAILURES,
};

/* What the module can do with the mlx4_ib that is loaded. */
enum cm_pv_driver {
	CM_PV_DRIVER_ABSENT,
	/* It is not the build whose layout the shim was compiled with. */
	CM_PV_DRIVER_WRONG_BUILD,
	/* It is, but kprobes would not give the addresses of its functions. */
	CM_PV_DRIVER_UNREACHABLE,
	CM_PV_DRIVER_READY,
};

/* How far the driver has come with a physical function. */
enum cm_pv_stage {
	/* cm.c's tables are not set up yet, so it has seen no MAD. */
	CM_PV_STAGE_NEW,
	CM_PV_STAGE_STARTED,
	/* It is being removed, or the card has had a fatal error. */
	CM_PV_STAGE_ENDED,
};

/* What a tunnel does in place of its next poll. */
enum cm_pv_turn {
	CM_PV_TURN_GOES_ON,
	/* It goes to the back of its port's queue. */
	CM_PV_TURN_ENDS,
	/* It does so after a pause, in which the wire's send ring can drain. */
	CM_PV_TURN_WAITS,
};

/* What became of a MAD that the driver was asked to send. */
enum cm_pv_fate {
	CM_PV_SENT,
	CM_PV_RING_FULL,
	CM_PV_TUNNEL_DOWN,
	CM_PV_WRONG_PKEY,
	CM_PV_WRONG_VLAN,
	CM_PV_LOST_OTHERWISE,
};

/* One of cm.c's entries or, with only id and slave set, one of its request records. */
struct cm_pv_legacy {
	u32 id;
	u32 sl_cm_id;
	int slave;
	bool timer_runs;
	bool awaits_rtu;
};

/* What this build of cm.c is like. The sizes are those that the allocator charges. */
struct cm_pv_legacy_traits {
	u32 entry_size;
	u32 request_size;
	u32 xarray_node_size;
	bool times_handshakes;
};

struct cm_pv_description {
	/* For each port, the big-endian GUIDs of CM_PV_FUNCTIONS functions. */
	const u64 *guids[CM_PV_PORTS];
	u32 num_vfs;
	/* The most QPs that one function may have. */
	u32 max_qps;
	u8 num_ports;
	bool is_master;
	bool is_slave;
};

/* A text file in sysfs. Its folder is empty if it is at the top of its directory. */
struct cm_pv_file {
	char folder[CM_PV_FILE_NAME_SIZE];
	char name[CM_PV_FILE_NAME_SIZE];
	u16 mode;
	bool in_device;
	bool in_function;
};

/* A Rust string, which has no terminator. */
struct cm_pv_str {
	const char *chars;
	size_t len;
};

/* What the tracepoints tell of a MAD. The old ids are those that it came with. */
struct cm_pv_mad_trace {
	struct cm_pv_str message;
	int function;
	int port;
	u32 old_local_id;
	u32 old_remote_id;
	u32 local_id;
	u32 remote_id;
	u16 attribute;
	bool outbound;
};

/* What they tell of an entry. */
struct cm_pv_entry_trace {
	struct cm_pv_str state;
	struct cm_pv_str peer;
	struct cm_pv_str service;
	struct cm_pv_str opened_by;
	int function;
	int port;
	int age;
	u32 sl_cm_id;
	u32 pv_cm_id;
};

/* client.c */
int cm_pv_client_register(void);
void cm_pv_client_unregister(void);
void cm_pv_device_get(struct ib_device *ibdev);
void cm_pv_device_put(struct ib_device *ibdev);
void cm_pv_device_name(struct ib_device *ibdev, char name[CM_PV_DEVICE_NAME_SIZE]);

/* core.c; each device must be a master. */
bool cm_pv_default_vlan(struct ib_device *ibdev, int port, int slave, u16 *vlan);
bool cm_pv_has_qp_lookup(void);
int cm_pv_qp_owner(struct ib_device *ibdev, u32 qpn);

/* debugfs.c */
int cm_pv_debugfs_add(void);
void cm_pv_debugfs_remove(void);
void cm_pv_listing_write(struct seq_file *file, struct cm_pv_str text);

/* device.c; the driver must be ready. */
struct cm_pv_description cm_pv_describe(struct ib_device *ibdev);
enum cm_pv_stage cm_pv_stage(struct ib_device *ibdev);

/* driver.c */
enum cm_pv_driver cm_pv_find_driver(void);
int cm_pv_watch_driver(void);
void cm_pv_stop_watching_driver(void);

/* ftrace.c */
int cm_pv_hook(void);
int cm_pv_unhook(void);

/* hooks.c */
int cm_pv_original_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad);
int cm_pv_original_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad);

/* memory.c */
void *cm_pv_alloc_page(void);
void cm_pv_free_page(void *page);
void *cm_pv_alloc_block(size_t size);
void cm_pv_free_block(void *block);
unsigned int cm_pv_forbid_io(void);
void cm_pv_allow_io(unsigned int former);
u64 cm_pv_available_memory(void);
u64 cm_pv_make_room(u64 bytes, bool try_hard);
bool cm_pv_has_free_page(void);
unsigned int cm_pv_forbid_reclaim(void);
void cm_pv_allow_reclaim(unsigned int former);
void cm_pv_yield(void);
void cm_pv_sleep(u32 milliseconds);

/* parameters.c */
int cm_pv_module_files_add(void);
void cm_pv_module_files_remove(void);

/* queues.c; a device must be held for its queues to be flushed. */
bool cm_pv_hold(struct ib_device *ibdev);
void cm_pv_release(void);
void cm_pv_flush_tunnels(struct ib_device *ibdev, u8 port);
void cm_pv_flush_wire(struct ib_device *ibdev, u8 port);

/* sysfs.c; cm_pv_directory_add() passes its context to each cm_pv_on_*() of its files. */
int cm_pv_sysfs_init(size_t count);
void cm_pv_sysfs_exit(void);
int cm_pv_directory_add(struct ib_device *ibdev, const void *context,
			struct cm_pv_directory **added);
int cm_pv_directory_add_functions(struct cm_pv_directory *directory, u32 count);
void cm_pv_directory_announce(struct cm_pv_directory *directory);
void cm_pv_directory_remove_functions(struct cm_pv_directory *directory);
void cm_pv_directory_remove(struct cm_pv_directory *directory);

/* tables.c; each device must be a master whose tables are set up. */
struct cm_pv_legacy_traits cm_pv_describe_legacy(void);
u32 cm_pv_next_id(struct ib_device *ibdev);
void cm_pv_set_next_id(struct ib_device *ibdev, u32 id);
size_t cm_pv_read_entries(struct ib_device *ibdev, u64 from, struct cm_pv_legacy *out,
			  size_t room);
size_t cm_pv_read_requests(struct ib_device *ibdev, u64 from, struct cm_pv_legacy *out,
			   size_t room);
void cm_pv_free_entry(struct ib_device *ibdev, u32 id);
void cm_pv_free_request(struct ib_device *ibdev, u32 id);

/* trace.c */
bool cm_pv_may_log(void);
void cm_pv_warn_once(struct cm_pv_str what);
bool cm_pv_traces_translate(void);
bool cm_pv_traces_state(void);
bool cm_pv_traces_free(void);
void cm_pv_trace_translate(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad);
void cm_pv_trace_drop(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		      struct cm_pv_str reason);
void cm_pv_trace_state(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		       struct cm_pv_str old_state);
void cm_pv_trace_free(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		      struct cm_pv_str reason);

/* tunnels.c */
void cm_pv_take_turns(struct ib_device *ibdev, bool on);

/* work.c; cm_pv_resets_start() returns 0 or an errno. */
struct cm_pv_cleanup *cm_pv_cleanup_create(struct ib_device *ibdev);
void cm_pv_cleanup_in(struct cm_pv_cleanup *cleanup, u64 jiffies_from_now);
void cm_pv_cleanup_destroy(struct cm_pv_cleanup *cleanup);
int cm_pv_resets_start(struct ib_device *ibdev, struct cm_pv_resets **started);
void cm_pv_resets_stop(struct cm_pv_resets *resets);

/* entry/mads.rs */
int cm_pv_on_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad);
int cm_pv_on_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad);
bool cm_pv_on_roce_delivery(struct ib_device *ibdev, u8 port, int slave, struct ib_mad *mad,
			    const u8 *source_gid);
void cm_pv_on_loss(struct ib_device *ibdev, u8 port, int slave, bool outbound, struct ib_mad *mad,
		   enum cm_pv_fate fate);
enum cm_pv_turn cm_pv_on_poll(struct ib_device *ibdev, u8 port, int slave, u32 places_used);
void cm_pv_on_tunnel_empty(struct ib_device *ibdev, u8 port);

/* entry/events.rs */
void cm_pv_on_driver_loaded(void);
void cm_pv_on_driver_unloaded(void);
int cm_pv_on_device_added(struct ib_device *ibdev);
void cm_pv_on_device_removed(struct ib_device *ibdev);
void cm_pv_on_reset(struct ib_device *ibdev, int slave, u32 next_id);
void cm_pv_on_cleanup(struct ib_device *ibdev);

/* entry/files.rs */
bool cm_pv_on_is_enabled(void);
int cm_pv_on_set_enabled(bool enabled);
void cm_pv_on_default_quota(void);
u32 cm_pv_on_quota_override(void);
int cm_pv_on_set_parameter(enum cm_pv_parameter parameter, u32 value);
u32 cm_pv_on_get_parameter(enum cm_pv_parameter parameter);
struct cm_pv_file cm_pv_on_describe_file(size_t file);
int cm_pv_on_show(const void *context, int function, size_t file, char *text, size_t room);
int cm_pv_on_store(const void *context, int function, size_t file, const char *text, size_t len);
int cm_pv_on_read_saved(const void *context, u64 offset, char *bytes, size_t room);
int cm_pv_on_write_saved(const void *context, const char *bytes, size_t len);
u32 cm_pv_on_listing_open(void);
int cm_pv_on_listing_seek(enum cm_pv_listing listing, u32 opened_at, u64 *position);
int cm_pv_on_listing_show(enum cm_pv_listing listing, u64 position, struct seq_file *file);

#endif
