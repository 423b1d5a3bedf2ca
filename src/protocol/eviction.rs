// SPDX-License-Identifier: GPL-2.0

//! A function's quota, and the order in which its entries make room.

use super::{
    arena::Handle,
    entry::Role,
    id_map::{Entries, IdMap},
    memory::Memory,
    stats::Tally,
    FreeReason, Function, Host, State,
};

/// Bounds one call's work after a quota was lowered.
const EVICTIONS_PER_CALL: usize = 256;

/// The states that can be evicted, least valuable first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Closing,
    Sidr,
    Presumed,
}

impl Class {
    #[inline(always)]
    pub(super) fn of(state: State, role: Role) -> Option<Self> {
        match state {
            _ if role == Role::Inherited => None,
            State::Closing => Some(Self::Closing),
            State::Sidr => Some(Self::Sidr),
            State::Presumed => Some(Self::Presumed),
            _ => None,
        }
    }
}

/// An entry's place in its queue.
#[derive(Clone, Copy, Default)]
pub(super) struct Neighbours {
    older: Handle,
    newer: Handle,
}

#[derive(Default)]
struct Queue {
    oldest: Handle,
    newest: Handle,
}

/// One function's evictable entries, in the order that they became so.
#[derive(Default)]
pub(super) struct Queues {
    by_class: [Queue; 3],
    len: u32,
}

impl Queues {
    #[inline(always)]
    pub(super) fn push<M: Memory>(&mut self, entries: &mut Entries<M>, class: Class, new: Handle) {
        let queue = &mut self.by_class[class as usize];
        let older = core::mem::replace(&mut queue.newest, new);
        if let Some(entry) = entries.get_mut(new) {
            let newer = Handle::NONE;
            entry.neighbours = Neighbours { older, newer };
        }
        match entries.get_mut(older) {
            Some(entry) => entry.neighbours.newer = new,
            None => queue.oldest = new,
        }
        self.len.up();
    }

    #[inline(always)]
    pub(super) fn remove<M: Memory>(
        &mut self,
        entries: &mut Entries<M>,
        class: Class,
        Neighbours { older, newer }: Neighbours,
    ) {
        let queue = &mut self.by_class[class as usize];
        match entries.get_mut(older) {
            Some(entry) => entry.neighbours.newer = newer,
            None => queue.oldest = newer,
        }
        match entries.get_mut(newer) {
            Some(entry) => entry.neighbours.older = older,
            None => queue.newest = older,
        }
        self.len.down();
    }

    fn victim(&self) -> Option<Handle> {
        let mut oldest = self.by_class.iter().map(|queue| queue.oldest);
        oldest.find(|&handle| handle != Handle::NONE)
    }
}

impl<M: Memory> IdMap<M> {
    /// Gives a function a quota of its own, or with `None` the host's again.
    pub fn set_quota(&mut self, function: Function, quota: Option<u32>) {
        self.accounts.of_mut(function).quota = quota;
    }

    /// A function's own quota, if it has one.
    pub fn quota(&self, function: Function) -> Option<u32> {
        self.accounts.of(function).quota
    }

    /// Whether `function` may have one more entry, after evicting its own if that helps.
    #[inline(always)]
    pub(super) fn make_room(&mut self, host: &mut impl Host, function: Function) -> bool {
        let account = self.accounts.of(function);
        let quota = account.quota.unwrap_or_else(|| host.quota());
        // A guest that resets itself again and again must not outrun the sweep.
        account.stale <= quota && (account.charged < quota || self.evict(host, function, quota))
    }

    #[cold]
    fn evict(&mut self, host: &mut impl Host, function: Function, quota: u32) -> bool {
        let account = self.accounts.of(function);
        if account.charged.saturating_sub(account.evictable.len) >= quota {
            return false;
        }
        (0..EVICTIONS_PER_CALL).any(|_| {
            if let Some(victim) = self.accounts.of(function).evictable.victim() {
                self.free(host, victim, FreeReason::Evicted);
            }
            self.accounts.of(function).charged < quota
        })
    }
}
