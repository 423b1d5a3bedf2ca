// SPDX-License-Identifier: GPL-2.0

//! The kernel as the protocol core sees it.

use core::cell::Cell;

use kernel::prelude::*;

use crate::{
    glue::{self, Guids, PageBox},
    protocol::{self, EntryView, Event, Function, Host, Instant, Memory, Owned, Span},
    report, settings,
};

pub(crate) type IdMap = protocol::IdMap<KernelMemory>;

pub(crate) struct KernelMemory;

impl Memory for KernelMemory {
    type Box<T> = PageBox<T>;
    type Directory<T> = KVVec<T>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        PageBox::new(item)
    }
}

const HINTS: usize = 1024;

/// The surroundings of a device's map.
pub(crate) struct KernelHost {
    pub(crate) guids: Guids,
    /// Who last owned a GUID with each hash. A hint is checked against the driver's table, so a
    /// wrong one only costs a search of that table.
    hints: Owned<KernelMemory, Cell<Function>, HINTS>,
}

impl KernelHost {
    pub(crate) fn new(guids: Guids) -> Option<Self> {
        let hints = KernelMemory::block(|_| Cell::new(Function::PHYSICAL))?;
        Some(Self { guids, hints })
    }

    #[cold]
    fn search(&self, port: u8, guid: u64) -> Option<Function> {
        Function::all().find(|&function| self.guids.of(port, function) == guid)
    }
}

impl Host for KernelHost {
    fn now(&self) -> Instant {
        glue::now()
    }

    fn quota(&self) -> u32 {
        settings::quota()
    }

    fn min_hold(&self) -> Span {
        settings::min_hold()
    }

    fn function_of(&self, port: u8, guid: u64) -> Option<Function> {
        // Fibonacci hashing, as in the kernel's hash_64().
        let hash = guid.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINTS.ilog2());
        let hint = self.hints.items.get(hash as usize)?;
        if self.guids.of(port, hint.get()) != guid {
            hint.set(self.search(port, guid)?);
        }
        Some(hint.get())
    }

    fn is_watching(&self, _event: Event) -> bool {
        settings::is_watched()
    }

    fn observe(&mut self, event: Event, entry: &EntryView) {
        report::entry_event(self.guids.device(), event, entry);
    }
}
