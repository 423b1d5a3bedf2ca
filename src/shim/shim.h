/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The boundary between the C shim and Rust. glue.rs repeats the first half, and
 * glue/exports.rs defines the second.
 */
#ifndef MLX4_CM_PV_SHIM_H
#define MLX4_CM_PV_SHIM_H

#include <linux/types.h>

struct cm_pv_events;
struct cm_pv_node;
struct ib_device;
struct ib_mad;
struct mlx4_dev;
struct seq_file;

/* One of the C code's entries or, with only id and slave set, request records. */
struct cm_pv_legacy {
	u32 id;
	u32 sl_cm_id;
	int slave;
	bool timer_runs;
	bool awaits_rtu;
};

struct cm_pv_role {
	/* For each port, every function's big-endian GUID. */
	const __be64 *guid_caches[2];
	bool is_master;
	bool is_slave;
	/* cm.c's tables are set up, and the device is not going down. */
	bool is_running;
	u8 num_ports;
	u32 num_vfs;
};

/* What the tracepoints tell of a MAD, and of an entry. */
struct cm_pv_mad_trace {
	int function;
	u32 local_id;
	u32 remote_id;
	u16 attribute;
	bool outbound;
};

struct cm_pv_entry_trace {
	int function;
	u32 sl_cm_id;
	u32 pv_cm_id;
};

/* A Rust string, which has no terminator. */
struct cm_pv_str {
	const char *chars;
	size_t len;
};

/* livepatch.c */
int cm_pv_patch_enable(void);
int cm_pv_original_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad);
int cm_pv_original_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad);
void cm_pv_original_init(struct ib_device *ibdev);
void cm_pv_original_clean(struct ib_device *ibdev, int slave);
bool cm_pv_build_matches(void);

/* client.c */
int cm_pv_client_register(void);
void cm_pv_client_unregister(void);
void cm_pv_device_name(struct ib_device *ibdev, char *name, size_t size);

/* driver.c: all but cm_pv_role() need a master, as found by it. */
bool cm_pv_role(struct ib_device *ibdev, struct cm_pv_role *role);
u32 cm_pv_swap_next_id(struct ib_device *ibdev, u32 id);
size_t cm_pv_read_entries(struct ib_device *ibdev, unsigned long from,
			  struct cm_pv_legacy *out, size_t room);
size_t cm_pv_read_requests(struct ib_device *ibdev, unsigned long from,
			   struct cm_pv_legacy *out, size_t room);
void cm_pv_empty_tables(struct ib_device *ibdev);
struct mlx4_dev *cm_pv_core_device(struct ib_device *ibdev);

/* events.c */
struct cm_pv_events *cm_pv_events_start(struct ib_device *ibdev, size_t slot);
void cm_pv_events_stop(struct cm_pv_events *events);
void cm_pv_cleanup_in(struct cm_pv_events *events, unsigned long delay);

/* sysfs.c */
struct cm_pv_node *cm_pv_node_add(struct ib_device *ibdev, const char *state);
void cm_pv_node_set_state(struct cm_pv_node *node, const char *state);
int cm_pv_node_add_functions(struct cm_pv_node *node, u32 count);
void cm_pv_node_remove_functions(struct cm_pv_node *node);
void cm_pv_node_remove(struct cm_pv_node *node);

/* debugfs.c */
void cm_pv_debugfs_add(void);
void cm_pv_debugfs_remove(void);

/* trace.c */
bool cm_pv_may_log(void);
void cm_pv_trace_translate(struct ib_device *ibdev, const struct cm_pv_mad_trace *before,
			   const struct cm_pv_mad_trace *after, struct cm_pv_str message);
void cm_pv_trace_drop(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		      struct cm_pv_str message, struct cm_pv_str reason);
void cm_pv_trace_state(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		       struct cm_pv_str old_state, struct cm_pv_str new_state);
void cm_pv_trace_free(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		      struct cm_pv_str state, struct cm_pv_str reason);

/* In Rust */
int cm_pv_on_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad);
int cm_pv_on_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad);
void cm_pv_on_init(struct ib_device *ibdev);
void cm_pv_on_clean(struct ib_device *ibdev, int slave);
void cm_pv_on_patched(void);
void cm_pv_on_unpatching(void);
int cm_pv_on_device_added(struct ib_device *ibdev);
void cm_pv_on_device_removed(struct ib_device *ibdev);
void cm_pv_on_reset(size_t slot, int slave);
void cm_pv_on_cleanup(size_t slot);
void cm_pv_on_tracing(bool enabled);
int cm_pv_read_file(struct ib_device *ibdev, int function, const char *path, u64 *value);
int cm_pv_write_file(struct ib_device *ibdev, int function, const char *path, const char *text);
int cm_pv_set_parameter(const char *name, u32 value);
u32 cm_pv_get_parameter(const char *name);
bool cm_pv_seek_page(loff_t *page);
void cm_pv_show_page(struct seq_file *file, loff_t page);

#endif
