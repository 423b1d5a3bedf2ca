// SPDX-License-Identifier: GPL-2.0

//! A function's quota, and the order in which its entries make room.

use super::{
    arena::Handle,
    entry::{Links, Role},
    id_map::{Entries, IdMap},
    memory::Memory,
    stats::Tally,
    FreeReason, Function, Host, State,
};

/// Bounds one call's work after a quota was lowered.
const EVICTIONS_PER_CALL: usize = 256;

/// One of the states that can be evicted, counted from the least valuable.
#[derive(Clone, Copy)]
pub(super) struct Class(usize);

impl Class {
    pub(super) const CLOSING: Self = Self(0);
    const COUNT: usize = State::COUNT - State::Closing as usize;

    #[inline(always)]
    pub(super) fn of(state: State, role: Role) -> Option<Self> {
        let rank = (state as usize).checked_sub(State::Closing as usize)?;
        (role != Role::Inherited).then_some(Self(rank.min(Self::COUNT - 1)))
    }
}

#[derive(Default)]
struct Queue {
    oldest: Handle,
    newest: Handle,
}

/// One function's evictable entries, in the order that they became so.
#[derive(Default)]
pub(super) struct Queues {
    by_class: [Queue; Class::COUNT],
    len: u32,
}

impl Queues {
    /// The links that an entry must have when it is pushed next.
    #[inline(always)]
    pub(super) fn end(&self, class: Class) -> Links {
        Links {
            older: self.by_class[class.0].newest,
            newer: Handle::NONE,
        }
    }

    #[inline(always)]
    pub(super) fn push<M: Memory>(&mut self, entries: &mut Entries<M>, class: Class, new: Handle) {
        let queue = &mut self.by_class[class.0];
        match entries.linked_mut(core::mem::replace(&mut queue.newest, new)) {
            Some(older) => older.links.newer = new,
            None => queue.oldest = new,
        }
        self.len.up();
    }

    #[inline(always)]
    pub(super) fn remove<M: Memory>(
        &mut self,
        entries: &mut Entries<M>,
        class: Class,
        Links { older, newer }: Links,
    ) {
        let queue = &mut self.by_class[class.0];
        match entries.linked_mut(older) {
            Some(entry) => entry.links.newer = newer,
            None => queue.oldest = newer,
        }
        match entries.linked_mut(newer) {
            Some(entry) => entry.links.older = older,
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
    pub(super) fn make_room(&mut self, host: &mut impl Host, function: Function) -> bool {
        let account = self.accounts.of(function);
        let quota = account.quota_under(host);
        // A guest that resets itself again and again must not outrun the sweep.
        account.stale <= quota && (account.charged < quota || self.evict(host, function, quota))
    }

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
