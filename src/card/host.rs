// SPDX-License-Identifier: GPL-2.0

//! The kernel as the protocol core sees it.

use kernel::prelude::*;

use crate::{
    bindings::{self, BlockBox, Master},
    protocol::{self, EntryView, Event, Function, Host, Instant, Memory, Owned, Span},
    report, settings,
};

pub(crate) type IdMap = protocol::IdMap<KernelMemory>;

pub(crate) struct KernelMemory;

impl Memory for KernelMemory {
    type Box<T> = BlockBox<T>;
    type Directory<T> = KVVec<T>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        BlockBox::new(item)
    }
}

impl Host for Master {
    fn now(&self) -> Instant {
        bindings::now()
    }

    fn quota(&self) -> u32 {
        settings::quota(self.max_qps())
    }

    fn min_hold(&self) -> Span {
        settings::min_hold()
    }

    fn function_of(&self, port: u8, guid: u64) -> Option<Function> {
        self.function_with_guid(port, guid)
    }

    fn holds_qp(&self, function: Function, qpn: u32) -> Option<bool> {
        Master::holds_qp(self, function, qpn)
    }

    fn has_qp_lookup(&self) -> bool {
        bindings::has_qp_lookup()
    }

    fn report_broken(&mut self, what: &'static str) {
        bindings::warn_once(what);
    }

    fn is_watching(&self, event: Event) -> bool {
        report::is_wanted(event)
    }

    fn observe(&mut self, event: Event, entry: &EntryView) {
        report::entry_event(self.device(), event, entry);
    }
}
