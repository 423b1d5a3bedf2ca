// SPDX-License-Identifier: GPL-2.0

//! What a device is to SR-IOV, and the C code's tables on a physical function.

use core::mem::MaybeUninit;

use kernel::prelude::*;

use super::{bindings, ClosedGate, DeviceRef, IbDevice};
use crate::protocol::{Function, Mad};

pub(crate) use bindings::cm_pv_legacy as LegacyRecord;

const _: () = assert!(Function::COUNT == bindings::CM_PV_FUNCTIONS as usize);

/// What a device is to SR-IOV.
pub(crate) enum Role<'a> {
    /// Its driver is another build, so none of its structures can be read.
    WrongBuild,
    NoSriov,
    VirtualFunction,
    /// A physical function, before `cm.c` is set up or while it goes down.
    IdleMaster,
    /// A physical function whose functions' resets are being reported, or the reason why they
    /// cannot be.
    Master(Result<Master<'a>>),
}

/// One of the C code's two tables.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Entries,
    Requests,
}

/// The sizes of the C code's structures, and whether it has a timer for a handshake.
pub(crate) fn legacy_traits() -> bindings::cm_pv_legacy_traits {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_describe_legacy() }
}

/// Reads a device's role, unless its driver is another build.
///
/// # Safety
///
/// The device must be registered, and its driver patched.
pub(super) unsafe fn read_role(device: &IbDevice) -> Option<bindings::cm_pv_role> {
    let mut role = MaybeUninit::uninit();
    // SAFETY: As the caller promises. On success the call has set every field.
    unsafe { bindings::cm_pv_role(device.as_raw(), role.as_mut_ptr()).then(|| role.assume_init()) }
}

/// A physical function with SR-IOV.
///
/// # Invariants
///
/// `'a` is within a call from the shim. For that long the device is registered, and its driver is
/// patched, is the build that the shim was compiled for and has set up `cm.c`'s tables. `role` is
/// that device's.
pub(crate) struct Master<'a> {
    pub(super) device: &'a IbDevice,
    pub(super) role: bindings::cm_pv_role,
}

impl<'a> Master<'a> {
    pub(crate) fn device(&self) -> &'a IbDevice {
        self.device
    }

    /// How many functions it has, itself included.
    pub(crate) fn functions(&self) -> u32 {
        let count = self.role.num_vfs.saturating_add(1);
        count.min(Function::COUNT as u32)
    }

    pub(crate) fn guids(&self) -> Guids {
        Guids {
            device: self.device.into(),
            caches: self.role.guid_caches,
        }
    }

    pub(crate) fn ports(&self) -> core::ops::RangeInclusive<u8> {
        1..=self.role.num_ports
    }

    pub(crate) fn close_gate(&self) -> ClosedGate<'a> {
        // SAFETY: By the type invariants.
        unsafe { ClosedGate::close() }
    }

    /// Copies out the records of a table with an id of `from` or more, in order.
    pub(crate) fn read<'b>(
        &self,
        table: Table,
        from: u64,
        out: &'b mut [LegacyRecord],
    ) -> &'b [LegacyRecord] {
        let read = match table {
            Table::Entries => bindings::cm_pv_read_entries,
            Table::Requests => bindings::cm_pv_read_requests,
        };
        // SAFETY: By the type invariants, and `out` has the length given.
        let count = unsafe { read(self.device.as_raw(), from, out.as_mut_ptr(), out.len()) };
        out.get(..count).unwrap_or_default()
    }

    /// Frees up to `most` records of each table, and says whether any are left.
    pub(crate) fn free_some(&self, _gate: &ClosedGate<'_>, most: usize) -> bool {
        // SAFETY: By the type invariants, and with the gate closed no handler uses a record.
        unsafe { bindings::cm_pv_free_some(self.device.as_raw(), most) }
    }

    /// Sets the id that the C code tries next, and returns the former one.
    pub(crate) fn swap_next_id(&self, _gate: &ClosedGate<'_>, id: u32) -> u32 {
        // SAFETY: By the type invariants.
        unsafe { bindings::cm_pv_swap_next_id(self.device.as_raw(), id) }
    }

    /// Gives a MAD to the C code's multiplex handler, and says whether it passed.
    pub(crate) fn multiplex(&self, _gate: &ClosedGate<'_>, from: Function, mad: &mut Mad) -> bool {
        let (device, mad) = (self.device.as_raw(), mad.0.as_mut_ptr().cast());
        // SAFETY: By the type invariants, and every device has a port 1.
        unsafe { bindings::cm_pv_original_multiplex(device, 1, from.number().into(), mad) == 0 }
    }

    /// Gives a MAD to the C code's demux handler, as from an InfiniBand port.
    pub(crate) fn demux(&self, _gate: &ClosedGate<'_>, port: u8, mad: &mut Mad) {
        if self.ports().contains(&port) {
            let (device, mad) = (self.device.as_raw(), mad.0.as_mut_ptr().cast());
            // SAFETY: By the type invariants, and the port exists.
            unsafe { bindings::cm_pv_original_demux(device, port.into(), &mut 0, mad) };
        }
    }
}

/// The driver's table of each function's GUID on each port.
///
/// # Invariants
///
/// Each cache is part of the memory that `device` keeps, and has a word for every function.
pub(crate) struct Guids {
    device: DeviceRef,
    caches: [*const u64; bindings::CM_PV_PORTS as usize],
}

// SAFETY: Any thread may read the caches.
unsafe impl Send for Guids {}

impl Guids {
    pub(crate) fn device(&self) -> &IbDevice {
        &self.device
    }

    /// A function's GUID on a port, or 0 if it has none or there is no such port.
    pub(crate) fn of(&self, port: u8, function: Function) -> u64 {
        let Some(cache) = self.caches.get(usize::from(port).wrapping_sub(1)) else {
            return 0;
        };
        // SAFETY: By the type invariants. The driver too reads it with no lock.
        u64::from_be(unsafe { cache.add(function.number().into()).read_volatile() })
    }
}
