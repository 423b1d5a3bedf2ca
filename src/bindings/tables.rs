// SPDX-License-Identifier: GPL-2.0

//! The C code's tables on a physical function, and keeping the driver from tearing them down.

use core::marker::PhantomData;

use super::{raw, Master};
use crate::protocol::{Function, Mad};

pub(crate) use raw::cm_pv_legacy as LegacyRecord;

/// The records that are copied each time that one of the C code's spinlocks is held.
const BATCH: usize = 32;

/// One of the C code's two tables.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Entries,
    Requests,
}

impl Table {
    pub(crate) const BOTH: [Self; 2] = [Self::Entries, Self::Requests];
}

/// The sizes of the C code's structures, and whether it has a timer for a handshake.
pub(crate) fn legacy_traits() -> raw::cm_pv_legacy_traits {
    // SAFETY: It only returns constants.
    unsafe { raw::cm_pv_describe_legacy() }
}

/// A running master whose removal has to wait.
///
/// # Invariants
///
/// This thread has the hold of `cm_pv_hold` on the master, so the driver's work queues and the C
/// code's tables are set up, and stay.
pub(crate) struct Held<'a> {
    master: &'a Master,
    _same_thread: PhantomData<*mut ()>,
}

impl<'a> Held<'a> {
    /// Fails while the driver is still probing the device, and once it has begun to remove it.
    pub(crate) fn new(master: &'a Master) -> Option<Self> {
        // SAFETY: By the invariants of `Master` the device is a master of the known layout.
        let is_held = unsafe { raw::cm_pv_hold(master.device().as_raw()) };
        is_held.then(|| Self {
            master,
            _same_thread: PhantomData,
        })
    }

    pub(crate) fn master(&self) -> &'a Master {
        self.master
    }

    fn as_raw(&self) -> *mut raw::ib_device {
        self.master.device().as_raw()
    }

    /// Waits for the work that has begun on the queues which serve the functions' tunnels.
    pub(crate) fn flush_tunnels(&self) {
        for port in self.master.ports() {
            // SAFETY: By the type invariants each port's queue exists.
            unsafe { raw::cm_pv_flush_tunnels(self.as_raw(), port) };
        }
    }

    /// Waits for the work that has begun on the queues which serve the wire.
    pub(crate) fn flush_wire(&self) {
        for port in self.master.ports() {
            // SAFETY: By the type invariants each port's queue exists.
            unsafe { raw::cm_pv_flush_wire(self.as_raw(), port) };
        }
    }

    /// Visits a copy of each record of a table, until `visit` fails. No spinlock is held meanwhile.
    pub(crate) fn for_each<E>(
        &self,
        table: Table,
        mut visit: impl FnMut(&LegacyRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let read = match table {
            Table::Entries => raw::cm_pv_read_entries,
            Table::Requests => raw::cm_pv_read_requests,
        };
        let mut buffer = [LegacyRecord::default(); BATCH];
        let mut from = 0;
        loop {
            // SAFETY: By the type invariants the tables exist, and `buffer` has the length given.
            let count = unsafe { read(self.as_raw(), from, buffer.as_mut_ptr(), BATCH) };
            let Some(batch @ [.., last]) = buffer.get(..count) else {
                return Ok(());
            };
            from = u64::from(last.id) + 1;
            batch.iter().try_for_each(&mut visit)?;
            super::yield_cpu();
        }
    }

    /// # Safety
    ///
    /// While the result exists, no other thread may be in one of the C code's handlers for this
    /// device. They use their records with no lock held.
    pub(crate) unsafe fn tables(&self) -> Tables<'_> {
        Tables(self)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants this thread has the hold.
        unsafe { raw::cm_pv_release() }
    }
}

/// The right to change the C code's tables.
///
/// # Invariants
///
/// The device is held, and no other thread is in one of the C code's handlers for it.
pub(crate) struct Tables<'a>(&'a Held<'a>);

impl Tables<'_> {
    pub(crate) fn held(&self) -> &Held<'_> {
        self.0
    }

    /// The wire id that the C code tries next.
    pub(crate) fn next_id(&self) -> u32 {
        // SAFETY: By the type invariants the device is held.
        unsafe { raw::cm_pv_next_id(self.0.as_raw()) }
    }

    pub(crate) fn set_next_id(&self, id: u32) {
        // SAFETY: By the type invariants the device is held, and no handler is taking an id.
        unsafe { raw::cm_pv_set_next_id(self.0.as_raw(), id) }
    }

    /// Frees a record, unless its timer is about to.
    pub(crate) fn free(&self, table: Table, id: u32) {
        let free = match table {
            Table::Entries => raw::cm_pv_free_entry,
            Table::Requests => raw::cm_pv_free_request,
        };
        // SAFETY: By the type invariants the tables exist, and no handler is using the record.
        unsafe { free(self.0.as_raw(), id) }
    }

    /// Gives a MAD to the C code's multiplex handler, and says whether it passed.
    pub(crate) fn multiplex(&self, from: Function, mad: &mut Mad) -> bool {
        let slave = from.number().into();
        let mad = mad.0.as_mut_ptr().cast();
        // SAFETY: By the type invariants the tables exist. Every device has a port 1.
        unsafe { raw::cm_pv_original_multiplex(self.0.as_raw(), 1, slave, mad) == 0 }
    }

    /// Gives a MAD to the C code's demux handler, as from an InfiniBand port.
    pub(crate) fn demux(&self, port: u8, mad: &mut Mad) {
        if self.0.master.ports().contains(&port) {
            let mad = mad.0.as_mut_ptr().cast();
            // SAFETY: By the type invariants the tables exist, and the port was just checked.
            unsafe { raw::cm_pv_original_demux(self.0.as_raw(), port.into(), &mut 0, mad) };
        }
    }
}
