// SPDX-License-Identifier: GPL-2.0

//! Generated from `shim/shim.h` by `scripts/shim-bindings`. Do not edit.

pub const CM_PV_PORTS: u32 = 2;
pub const CM_PV_FUNCTIONS: u32 = 128;
pub const CM_PV_MAD_SIZE: u32 = 256;
pub const CM_PV_DEVICE_NAME_SIZE: u32 = 64;
pub const CM_PV_FILE_NAME_SIZE: u32 = 24;
pub const CM_PV_WHOLE_DEVICE: i32 = -1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_cleanup {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_directory {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_resets {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ib_device {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct ib_mad {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct seq_file {
    _unused: [u8; 0],
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_parameter {
    CM_PV_QUOTA = 0,
    CM_PV_MIN_HOLD = 1,
    CM_PV_DEBUG = 2,
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_listing {
    CM_PV_ENTRIES = 0,
    CM_PV_FAILURES = 1,
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_driver {
    CM_PV_DRIVER_ABSENT = 0,
    CM_PV_DRIVER_WRONG_BUILD = 1,
    CM_PV_DRIVER_UNREACHABLE = 2,
    CM_PV_DRIVER_READY = 3,
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_stage {
    CM_PV_STAGE_NEW = 0,
    CM_PV_STAGE_STARTED = 1,
    CM_PV_STAGE_ENDED = 2,
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_turn {
    CM_PV_TURN_GOES_ON = 0,
    CM_PV_TURN_ENDS = 1,
    CM_PV_TURN_WAITS = 2,
}
#[repr(u32)]
#[derive(Copy, Clone, Hash, PartialEq, Eq)]
pub enum cm_pv_fate {
    CM_PV_SENT = 0,
    CM_PV_RING_FULL = 1,
    CM_PV_TUNNEL_DOWN = 2,
    CM_PV_WRONG_PKEY = 3,
    CM_PV_WRONG_VLAN = 4,
    CM_PV_LOST_OTHERWISE = 5,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct cm_pv_legacy {
    pub id: u32,
    pub sl_cm_id: u32,
    pub slave: kernel::ffi::c_int,
    pub timer_runs: bool,
    pub awaits_rtu: bool,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct cm_pv_legacy_traits {
    pub entry_size: u32,
    pub request_size: u32,
    pub xarray_node_size: u32,
    pub times_handshakes: bool,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_description {
    pub guids: [*const u64; 2usize],
    pub num_vfs: u32,
    pub max_qps: u32,
    pub num_ports: u8,
    pub is_master: bool,
    pub is_slave: bool,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct cm_pv_file {
    pub folder: [kernel::ffi::c_char; 24usize],
    pub name: [kernel::ffi::c_char; 24usize],
    pub mode: u16,
    pub in_device: bool,
    pub in_function: bool,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_str {
    pub chars: *const kernel::ffi::c_char,
    pub len: usize,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_mad_trace {
    pub message: cm_pv_str,
    pub function: kernel::ffi::c_int,
    pub port: kernel::ffi::c_int,
    pub old_local_id: u32,
    pub old_remote_id: u32,
    pub local_id: u32,
    pub remote_id: u32,
    pub attribute: u16,
    pub outbound: bool,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct cm_pv_entry_trace {
    pub state: cm_pv_str,
    pub peer: cm_pv_str,
    pub service: cm_pv_str,
    pub opened_by: cm_pv_str,
    pub function: kernel::ffi::c_int,
    pub port: kernel::ffi::c_int,
    pub age: kernel::ffi::c_int,
    pub sl_cm_id: u32,
    pub pv_cm_id: u32,
}
unsafe extern "C" {
    pub fn cm_pv_client_register() -> kernel::ffi::c_int;
    pub fn cm_pv_client_unregister();
    pub fn cm_pv_device_get(ibdev: *mut ib_device);
    pub fn cm_pv_device_put(ibdev: *mut ib_device);
    pub fn cm_pv_device_name(ibdev: *mut ib_device, name: *mut kernel::ffi::c_char);
    pub fn cm_pv_default_vlan(
        ibdev: *mut ib_device,
        port: kernel::ffi::c_int,
        slave: kernel::ffi::c_int,
        vlan: *mut u16,
    ) -> bool;
    pub fn cm_pv_has_qp_lookup() -> bool;
    pub fn cm_pv_qp_owner(ibdev: *mut ib_device, qpn: u32) -> kernel::ffi::c_int;
    pub fn cm_pv_debugfs_add() -> kernel::ffi::c_int;
    pub fn cm_pv_debugfs_remove();
    pub fn cm_pv_listing_write(file: *mut seq_file, text: cm_pv_str);
    pub fn cm_pv_describe(ibdev: *mut ib_device) -> cm_pv_description;
    pub fn cm_pv_stage(ibdev: *mut ib_device) -> cm_pv_stage;
    pub fn cm_pv_find_driver() -> cm_pv_driver;
    pub fn cm_pv_watch_driver() -> kernel::ffi::c_int;
    pub fn cm_pv_stop_watching_driver();
    pub fn cm_pv_hook() -> kernel::ffi::c_int;
    pub fn cm_pv_unhook() -> kernel::ffi::c_int;
    pub fn cm_pv_original_multiplex(
        ibdev: *mut ib_device,
        port: kernel::ffi::c_int,
        slave: kernel::ffi::c_int,
        mad: *mut ib_mad,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_original_demux(
        ibdev: *mut ib_device,
        port: kernel::ffi::c_int,
        slave: *mut kernel::ffi::c_int,
        mad: *mut ib_mad,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_alloc_page() -> *mut kernel::ffi::c_void;
    pub fn cm_pv_free_page(page: *mut kernel::ffi::c_void);
    pub fn cm_pv_alloc_block(size: usize) -> *mut kernel::ffi::c_void;
    pub fn cm_pv_free_block(block: *mut kernel::ffi::c_void);
    pub fn cm_pv_forbid_io() -> kernel::ffi::c_uint;
    pub fn cm_pv_allow_io(former: kernel::ffi::c_uint);
    pub fn cm_pv_available_memory() -> u64;
    pub fn cm_pv_make_room(bytes: u64, try_hard: bool) -> u64;
    pub fn cm_pv_has_free_page() -> bool;
    pub fn cm_pv_forbid_reclaim() -> kernel::ffi::c_uint;
    pub fn cm_pv_allow_reclaim(former: kernel::ffi::c_uint);
    pub fn cm_pv_yield();
    pub fn cm_pv_sleep(milliseconds: u32);
    pub fn cm_pv_module_files_add() -> kernel::ffi::c_int;
    pub fn cm_pv_module_files_remove();
    pub fn cm_pv_hold(ibdev: *mut ib_device) -> bool;
    pub fn cm_pv_release();
    pub fn cm_pv_flush_tunnels(ibdev: *mut ib_device, port: u8);
    pub fn cm_pv_flush_wire(ibdev: *mut ib_device, port: u8);
    pub fn cm_pv_sysfs_init(count: usize) -> kernel::ffi::c_int;
    pub fn cm_pv_sysfs_exit();
    pub fn cm_pv_directory_add(
        ibdev: *mut ib_device,
        context: *const kernel::ffi::c_void,
        added: *mut *mut cm_pv_directory,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_directory_add_functions(
        directory: *mut cm_pv_directory,
        count: u32,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_directory_announce(directory: *mut cm_pv_directory);
    pub fn cm_pv_directory_remove_functions(directory: *mut cm_pv_directory);
    pub fn cm_pv_directory_remove(directory: *mut cm_pv_directory);
    pub fn cm_pv_describe_legacy() -> cm_pv_legacy_traits;
    pub fn cm_pv_next_id(ibdev: *mut ib_device) -> u32;
    pub fn cm_pv_set_next_id(ibdev: *mut ib_device, id: u32);
    pub fn cm_pv_read_entries(
        ibdev: *mut ib_device,
        from: u64,
        out: *mut cm_pv_legacy,
        room: usize,
    ) -> usize;
    pub fn cm_pv_read_requests(
        ibdev: *mut ib_device,
        from: u64,
        out: *mut cm_pv_legacy,
        room: usize,
    ) -> usize;
    pub fn cm_pv_free_entry(ibdev: *mut ib_device, id: u32);
    pub fn cm_pv_free_request(ibdev: *mut ib_device, id: u32);
    pub fn cm_pv_may_log() -> bool;
    pub fn cm_pv_warn_once(what: cm_pv_str);
    pub fn cm_pv_traces_translate() -> bool;
    pub fn cm_pv_traces_state() -> bool;
    pub fn cm_pv_traces_free() -> bool;
    pub fn cm_pv_trace_translate(ibdev: *mut ib_device, mad: *const cm_pv_mad_trace);
    pub fn cm_pv_trace_drop(ibdev: *mut ib_device, mad: *const cm_pv_mad_trace, reason: cm_pv_str);
    pub fn cm_pv_trace_state(
        ibdev: *mut ib_device,
        entry: *const cm_pv_entry_trace,
        old_state: cm_pv_str,
    );
    pub fn cm_pv_trace_free(
        ibdev: *mut ib_device,
        entry: *const cm_pv_entry_trace,
        reason: cm_pv_str,
    );
    pub fn cm_pv_take_turns(ibdev: *mut ib_device, on: bool);
    pub fn cm_pv_cleanup_create(ibdev: *mut ib_device) -> *mut cm_pv_cleanup;
    pub fn cm_pv_cleanup_in(cleanup: *mut cm_pv_cleanup, jiffies_from_now: u64);
    pub fn cm_pv_cleanup_destroy(cleanup: *mut cm_pv_cleanup);
    pub fn cm_pv_resets_start(
        ibdev: *mut ib_device,
        started: *mut *mut cm_pv_resets,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_resets_stop(resets: *mut cm_pv_resets);
    pub fn cm_pv_on_multiplex(
        ibdev: *mut ib_device,
        port: kernel::ffi::c_int,
        slave: kernel::ffi::c_int,
        mad: *mut ib_mad,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_demux(
        ibdev: *mut ib_device,
        port: kernel::ffi::c_int,
        slave: *mut kernel::ffi::c_int,
        mad: *mut ib_mad,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_roce_delivery(
        ibdev: *mut ib_device,
        port: u8,
        slave: kernel::ffi::c_int,
        mad: *mut ib_mad,
        source_gid: *const u8,
    ) -> bool;
    pub fn cm_pv_on_loss(
        ibdev: *mut ib_device,
        port: u8,
        slave: kernel::ffi::c_int,
        outbound: bool,
        mad: *mut ib_mad,
        fate: cm_pv_fate,
    );
    pub fn cm_pv_on_poll(
        ibdev: *mut ib_device,
        port: u8,
        slave: kernel::ffi::c_int,
        places_used: u32,
    ) -> cm_pv_turn;
    pub fn cm_pv_on_tunnel_empty(ibdev: *mut ib_device, port: u8);
    pub fn cm_pv_on_driver_loaded();
    pub fn cm_pv_on_driver_unloaded();
    pub fn cm_pv_on_device_added(ibdev: *mut ib_device) -> kernel::ffi::c_int;
    pub fn cm_pv_on_device_removed(ibdev: *mut ib_device);
    pub fn cm_pv_on_reset(ibdev: *mut ib_device, slave: kernel::ffi::c_int, next_id: u32);
    pub fn cm_pv_on_cleanup(ibdev: *mut ib_device);
    pub fn cm_pv_on_is_enabled() -> bool;
    pub fn cm_pv_on_set_enabled(enabled: bool) -> kernel::ffi::c_int;
    pub fn cm_pv_on_default_quota();
    pub fn cm_pv_on_quota_override() -> u32;
    pub fn cm_pv_on_set_parameter(parameter: cm_pv_parameter, value: u32) -> kernel::ffi::c_int;
    pub fn cm_pv_on_get_parameter(parameter: cm_pv_parameter) -> u32;
    pub fn cm_pv_on_describe_file(file: usize) -> cm_pv_file;
    pub fn cm_pv_on_show(
        context: *const kernel::ffi::c_void,
        function: kernel::ffi::c_int,
        file: usize,
        text: *mut kernel::ffi::c_char,
        room: usize,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_store(
        context: *const kernel::ffi::c_void,
        function: kernel::ffi::c_int,
        file: usize,
        text: *const kernel::ffi::c_char,
        len: usize,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_read_saved(
        context: *const kernel::ffi::c_void,
        offset: u64,
        bytes: *mut kernel::ffi::c_char,
        room: usize,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_write_saved(
        context: *const kernel::ffi::c_void,
        bytes: *const kernel::ffi::c_char,
        len: usize,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_listing_open() -> u32;
    pub fn cm_pv_on_listing_seek(
        listing: cm_pv_listing,
        opened_at: u32,
        position: *mut u64,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_on_listing_show(
        listing: cm_pv_listing,
        position: u64,
        file: *mut seq_file,
    ) -> kernel::ffi::c_int;
}
