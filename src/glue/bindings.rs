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
pub struct cm_pv_role {
    pub guid_caches: [*const u64; 2usize],
    pub num_vfs: u32,
    pub num_ports: u8,
    pub is_master: bool,
    pub is_slave: bool,
    pub is_running: bool,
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
    pub fn cm_pv_announce_attach(ibdev: *mut ib_device);
    pub fn cm_pv_debugfs_add();
    pub fn cm_pv_debugfs_remove();
    pub fn cm_pv_listing_write(file: *mut seq_file, text: cm_pv_str);
    pub fn cm_pv_role(ibdev: *mut ib_device, role: *mut cm_pv_role) -> bool;
    pub fn cm_pv_cleanup_create(ibdev: *mut ib_device) -> *mut cm_pv_cleanup;
    pub fn cm_pv_cleanup_in(cleanup: *mut cm_pv_cleanup, jiffies_from_now: u64);
    pub fn cm_pv_cleanup_destroy(cleanup: *mut cm_pv_cleanup);
    pub fn cm_pv_resets_start(
        ibdev: *mut ib_device,
        started: *mut *mut cm_pv_resets,
    ) -> kernel::ffi::c_int;
    pub fn cm_pv_resets_stop(resets: *mut cm_pv_resets);
    pub fn cm_pv_patch_enable() -> kernel::ffi::c_int;
    pub fn cm_pv_patch_forget();
    pub fn cm_pv_is_displaced() -> bool;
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
    pub fn cm_pv_original_init(ibdev: *mut ib_device);
    pub fn cm_pv_original_clean(ibdev: *mut ib_device, slave: kernel::ffi::c_int);
    pub fn cm_pv_alloc_block(size: usize) -> *mut kernel::ffi::c_void;
    pub fn cm_pv_free_block(block: *mut kernel::ffi::c_void, size: usize);
    pub fn cm_pv_available_memory() -> u64;
    pub fn cm_pv_make_room(bytes: u64, try_hard: bool) -> u64;
    pub fn cm_pv_has_free_page() -> bool;
    pub fn cm_pv_forbid_reclaim() -> kernel::ffi::c_uint;
    pub fn cm_pv_allow_reclaim(former: kernel::ffi::c_uint);
    pub fn cm_pv_yield();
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
    pub fn cm_pv_directory_remove_functions(directory: *mut cm_pv_directory);
    pub fn cm_pv_directory_remove(directory: *mut cm_pv_directory);
    pub fn cm_pv_describe_legacy() -> cm_pv_legacy_traits;
    pub fn cm_pv_swap_next_id(ibdev: *mut ib_device, id: u32) -> u32;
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
    pub fn cm_pv_free_some(ibdev: *mut ib_device, most: usize) -> bool;
    pub fn cm_pv_may_log() -> bool;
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
    ) -> bool;
    pub fn cm_pv_on_fate(
        ibdev: *mut ib_device,
        port: u8,
        slave: kernel::ffi::c_int,
        outbound: bool,
        mad: *mut ib_mad,
        fate: cm_pv_fate,
    );
    pub fn cm_pv_on_init(ibdev: *mut ib_device);
    pub fn cm_pv_on_clean(ibdev: *mut ib_device, slave: kernel::ffi::c_int);
    pub fn cm_pv_on_patched();
    pub fn cm_pv_on_unpatching();
    pub fn cm_pv_on_device_added(ibdev: *mut ib_device) -> kernel::ffi::c_int;
    pub fn cm_pv_on_device_removed(ibdev: *mut ib_device);
    pub fn cm_pv_on_reset(ibdev: *mut ib_device, slave: kernel::ffi::c_int);
    pub fn cm_pv_on_cleanup(ibdev: *mut ib_device);
    pub fn cm_pv_on_tracing(enabled: bool);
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
