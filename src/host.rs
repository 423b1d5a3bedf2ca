// SPDX-License-Identifier: GPL-2.0

//! The kernel as the protocol core sees it.

use kernel::{alloc::flags::__GFP_NOWARN, prelude::*};

use crate::{
    glue::{self, Master},
    protocol::{self, EntryView, Event, Function, Host, Instant, Memory},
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

/// The surroundings of one call into a device's map.
pub(crate) struct KernelHost<'a> {
    pub(crate) master: &'a Master,
    /// Where an inbound MAD arrived.
    pub(crate) port: i32,
    pub(crate) out_of_memory: bool,
}

impl<'a> KernelHost<'a> {
    /// For a call that is about no MAD.
    pub(crate) fn new(master: &'a Master) -> Self {
        Self {
            master,
            port: 0,
            out_of_memory: false,
        }
    }
}

impl Host for KernelHost<'_> {
    #[inline(always)]
    fn now(&self) -> Instant {
        glue::now()
    }

    #[inline(always)]
    fn quota(&self) -> u32 {
        settings::quota()
    }

    #[inline(always)]
    fn min_hold_secs(&self) -> u32 {
        settings::min_hold_secs()
    }

    #[inline(always)]
    fn function_of(&self, guid: u64) -> Option<Function> {
        self.master.function_of(self.port, guid)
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
