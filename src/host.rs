// SPDX-License-Identifier: GPL-2.0

//! The kernel as the protocol core sees it.

use core::cell::Cell;

use kernel::{alloc::flags::__GFP_NOWARN, prelude::*};

use crate::{
    glue::{self, Master},
    protocol::{self, EntryView, Event, Function, Host, Instant, Memory, Span},
    report, settings,
};

pub(crate) type IdMap = protocol::IdMap<KernelMemory>;

/// A failure is counted and logged under a rate limit, so the allocator need not warn too.
pub(crate) struct KernelMemory;

impl Memory for KernelMemory {
    type Block<T, const N: usize> = KVBox<[T; N]>;
    type Slice<T> = KVVec<T>;

    fn block<T, const N: usize>(element: impl FnMut(usize) -> T) -> Option<KVBox<[T; N]>> {
        let elements = pin_init::init_array_from_fn(element);
        KVBox::init(elements, GFP_KERNEL | __GFP_NOWARN).ok()
    }

    fn slice<T: Default>(len: usize) -> Option<KVVec<T>> {
        let mut slice = KVVec::with_capacity(len, GFP_KERNEL | __GFP_NOWARN).ok()?;
        for _ in 0..len {
            slice.push_within_capacity(T::default()).ok()?;
        }
        Some(slice)
    }
}

const HINTS: usize = 1024;

/// The surroundings of a device's map.
pub(crate) struct KernelHost {
    pub(crate) master: Master,
    /// Where the inbound MAD in hand arrived.
    pub(crate) port: i32,
    /// Whether an allocation for the MAD in hand has failed.
    pub(crate) out_of_memory: bool,
    /// Who last owned a GUID with this hash, which saves searching the driver's table.
    hints: KVBox<[Cell<Function>; HINTS]>,
}

impl KernelHost {
    pub(crate) fn new(master: Master) -> Option<Self> {
        Some(Self {
            master,
            port: 0,
            out_of_memory: false,
            hints: KernelMemory::block(|_| Cell::new(Function::PHYSICAL))?,
        })
    }

    #[cold]
    fn search(&self, guid: u64) -> Option<Function> {
        Function::all().find(|&function| self.master.guid(self.port, function) == guid)
    }
}

impl Host for KernelHost {
    #[inline(always)]
    fn now(&self) -> Instant {
        glue::now()
    }

    #[inline(always)]
    fn quota(&self) -> u32 {
        settings::quota()
    }

    #[inline(always)]
    fn min_hold(&self) -> Span {
        settings::min_hold()
    }

    #[inline(always)]
    fn function_of(&self, guid: u64) -> Option<Function> {
        let hash = guid.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINTS.ilog2());
        let hint = &self.hints[hash as usize];
        if self.master.guid(self.port, hint.get()) != guid {
            hint.set(self.search(guid)?);
        }
        Some(hint.get())
    }

    #[inline(always)]
    fn out_of_memory(&self) -> bool {
        self.out_of_memory
    }

    #[inline(always)]
    fn is_watching(&self) -> bool {
        settings::is_watched()
    }

    fn observe(&mut self, event: Event, entry: &EntryView) {
        report::entry_event(self.master.device, event, entry);
    }
}
