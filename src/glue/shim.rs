// SPDX-License-Identifier: GPL-2.0

//! The C half of `shim/shim.h`, which the kernel's own bindings cannot be extended with.

use core::{marker::PhantomData, ptr::NonNull};

use kernel::ffi::{c_char, c_int, c_ulong};

use super::MadBytes;
use crate::protocol::EntryView;

/// `struct ib_device`
#[repr(C)]
pub(super) struct RawDevice([u8; 0]);

/// `struct cm_pv_events`
#[repr(C)]
pub(super) struct RawEvents([u8; 0]);

/// `struct cm_pv_node`
#[repr(C)]
pub(super) struct RawNode([u8; 0]);

/// One of the C code's entries or, with only `id` and `slave` set, request records.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct LegacyRecord {
    pub(crate) id: u32,
    pub(crate) sl_cm_id: u32,
    pub(crate) slave: c_int,
    pub(crate) timer_runs: bool,
    pub(crate) awaits_rtu: bool,
}

#[repr(C)]
pub(super) struct Role {
    pub(super) guid_caches: [*const u64; 2],
    pub(super) is_master: bool,
    pub(super) is_slave: bool,
    pub(super) is_running: bool,
    pub(super) num_ports: u8,
    pub(super) num_vfs: u32,
}

/// What the tracepoints tell of a MAD. The function is -1 if it is not known.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MadTrace {
    pub(crate) function: c_int,
    pub(crate) local_id: u32,
    pub(crate) remote_id: u32,
    pub(crate) attribute: u16,
    pub(crate) outbound: bool,
}

#[repr(C)]
pub(super) struct EntryTrace {
    function: c_int,
    sl_cm_id: u32,
    pv_cm_id: u32,
}

impl From<&EntryView> for EntryTrace {
    fn from(entry: &EntryView) -> Self {
        Self {
            function: entry.function.number().into(),
            sl_cm_id: entry.sl_cm_id,
            pv_cm_id: entry.pv_cm_id,
        }
    }
}

#[repr(C)]
pub(super) struct Str<'a> {
    chars: *const c_char,
    len: usize,
    borrowed: PhantomData<&'a str>,
}

impl<'a> From<&'a str> for Str<'a> {
    fn from(text: &'a str) -> Self {
        Self {
            chars: text.as_ptr(),
            len: text.len(),
            borrowed: PhantomData,
        }
    }
}

pub(super) type Device = NonNull<RawDevice>;

extern "C" {
    pub(super) fn cm_pv_patch_enable() -> c_int;
    pub(super) fn cm_pv_original_multiplex(
        device: Device,
        port: c_int,
        slave: c_int,
        mad: *mut MadBytes,
    ) -> c_int;
    pub(super) fn cm_pv_original_demux(
        device: Device,
        port: c_int,
        slave: *mut c_int,
        mad: *mut MadBytes,
    ) -> c_int;
    pub(super) fn cm_pv_original_init(device: Device);
    pub(super) fn cm_pv_original_clean(device: Device, slave: c_int);

    pub(super) fn cm_pv_client_register() -> c_int;
    pub(super) fn cm_pv_client_unregister();
    pub(super) fn cm_pv_device_name(device: Device, name: *mut c_char, size: usize);

    pub(super) fn cm_pv_role(device: Device, role: *mut Role) -> bool;
    pub(super) fn cm_pv_swap_next_id(device: Device, id: u32) -> u32;
    pub(super) fn cm_pv_read_entries(
        device: Device,
        from: c_ulong,
        out: *mut LegacyRecord,
        room: usize,
    ) -> usize;
    pub(super) fn cm_pv_read_requests(
        device: Device,
        from: c_ulong,
        out: *mut LegacyRecord,
        room: usize,
    ) -> usize;
    pub(super) fn cm_pv_empty_tables(device: Device);

    pub(super) fn cm_pv_events_start(device: Device, slot: usize) -> *mut RawEvents;
    pub(super) fn cm_pv_events_stop(events: NonNull<RawEvents>);
    pub(super) fn cm_pv_cleanup_in(events: NonNull<RawEvents>, delay: c_ulong);

    pub(super) fn cm_pv_node_add(device: Device, state: *const c_char) -> *mut RawNode;
    pub(super) fn cm_pv_node_set_state(node: NonNull<RawNode>, state: *const c_char);
    pub(super) fn cm_pv_node_add_functions(node: NonNull<RawNode>, count: u32) -> c_int;
    pub(super) fn cm_pv_node_remove_functions(node: NonNull<RawNode>);
    pub(super) fn cm_pv_node_remove(node: NonNull<RawNode>);

    pub(super) fn cm_pv_debugfs_add();
    pub(super) fn cm_pv_debugfs_remove();

    pub(super) fn cm_pv_may_log() -> bool;
    pub(super) fn cm_pv_trace_translate(
        device: Device,
        before: &MadTrace,
        after: &MadTrace,
        message: Str<'_>,
    );
    pub(super) fn cm_pv_trace_drop(
        device: Device,
        mad: &MadTrace,
        message: Str<'_>,
        reason: Str<'_>,
    );
    pub(super) fn cm_pv_trace_state(
        device: Device,
        entry: &EntryTrace,
        old_state: Str<'_>,
        new_state: Str<'_>,
    );
    pub(super) fn cm_pv_trace_free(
        device: Device,
        entry: &EntryTrace,
        state: Str<'_>,
        reason: Str<'_>,
    );
}
