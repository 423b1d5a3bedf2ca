// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    failures::Cause,
    host::{FreeReason, Host},
    id_map::IdMap,
    rules::{End, Unanswered, Wait},
    store::{Handle, Memory, SLOTS},
    time::{Instant, Span},
};

/// The chunks of each table that one call visits. It bounds how long the handlers wait.
const BATCH: usize = 24;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&self) -> Option<Instant> {
        Instant::of(self.entries.earliest().min(self.requests.table.earliest()))
    }

    /// Frees one batch of what is due and, if that leaves time, of what resets have ended.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now();
        let (mut entries_left, mut records_left) = (BATCH * SLOTS, BATCH * SLOTS);
        while entries_left != 0 {
            let Some(due) = self.entries.take_due(now.tick()) else {
                break;
            };
            // A chunk in which nothing is due costs about as much as one entry.
            let visited = due.map(|handle| self.visit_entry(host, handle)).count();
            entries_left = entries_left.saturating_sub(visited.max(1));
        }
        for _ in 0..entries_left {
            let Some(handle) = self.entries.condemned() else {
                break;
            };
            self.visit_entry(host, handle);
        }
        while records_left != 0 {
            let Some(due) = self.requests.table.take_due(now.tick()) else {
                break;
            };
            let visited = due.map(|handle| self.visit_request(handle, now)).count();
            records_left = records_left.saturating_sub(visited.max(1));
        }
        for _ in 0..records_left {
            let Some(handle) = self.requests.table.condemned() else {
                break;
            };
            self.visit_request(handle, now);
        }
    }

    #[inline(always)]
    fn visit_entry(&mut self, host: &mut impl Host, handle: Handle) {
        if !self.free_if(
            host,
            handle,
            #[inline(always)]
            |it| it.ending().map(FreeReason::of),
        ) {
            self.update_rarely(host, handle, |connection, _| connection.wake());
        }
    }

    fn visit_request(&mut self, handle: Handle, now: Instant) {
        let Some(filed) = self.requests.table.get(handle) else {
            return;
        };
        let mut wait = filed.record.wait;
        if !self.accounts.is_current(filed.owner) {
            wait = Wait::until(now.tick());
        } else if let Some((_, entry)) = self.answer_to(filed) {
            // Its entry frees it, when the handshake is over.
            wait = Wait::until(entry.connection.wait.deadline().max(now.after(Span(0))));
        } else if wait.settle() && wait.resends != 0 {
            // A lone REQ is a late copy of one that was answered, or its sender would have resent.
            let (by, to) = (End::Function, Unanswered::Req);
            self.requests
                .fail(&mut self.accounts, handle, Cause::NoAnswer { by, to }, now);
        }
        match wait.due > now.tick() {
            true => self.requests.set_wait(handle, wait),
            false => self.requests.remove(&mut self.accounts, handle),
        }
    }
}
