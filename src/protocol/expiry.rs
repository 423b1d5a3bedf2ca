// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    failures::Cause,
    host::{FreeReason, Host},
    id_map::IdMap,
    rules::{End, Unanswered, Wait},
    store::{Handle, Memory, Table, Tick, Value},
    time::{Instant, Span},
};

/// The values of each table that one call visits. It bounds how long the handlers wait.
const BATCH: i32 = 1024;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&self) -> Option<Instant> {
        Some(self.busy_from()).filter(|&it| it != Instant::NEVER)
    }

    /// The same, with [`Instant::NEVER`] for none, which is quicker to compare.
    pub fn busy_from(&self) -> Instant {
        Instant::at(self.entries.earliest().min(self.requests.table.earliest()))
    }

    /// Frees one batch of what is due and, if that leaves time, of what resets have ended.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now();
        self.visit_batch(
            now.tick(),
            |map| &mut map.entries,
            #[inline(always)]
            |map, handle| map.visit_entry(host, handle, now),
        );
        self.visit_batch(
            now.tick(),
            |map| &mut map.requests.table,
            |map, handle| map.visit_request(handle, now),
        );
    }

    fn visit_batch<T: Value, const QUEUES: usize>(
        &mut self,
        now: Tick,
        table: impl Fn(&mut Self) -> &mut Table<T, M, QUEUES>,
        mut visit: impl FnMut(&mut Self, Handle),
    ) {
        let mut left = BATCH;
        while left > 0 {
            let Some(due) = table(self)
                .take_due(now)
                .or_else(|| table(self).condemned().map(Into::into))
            else {
                return;
            };
            // Looking at a chunk costs about as much as a value, even if nothing is due.
            left = left.wrapping_sub(1);
            for handle in due {
                left = left.wrapping_sub(1);
                visit(self, handle);
            }
        }
    }

    #[inline(always)]
    fn visit_entry(&mut self, host: &mut impl Host, handle: Handle, now: Instant) {
        if !self.free_if(
            host,
            handle,
            now,
            #[inline(always)]
            |it| {
                if it.ends_as_usual() {
                    it.ending().map(FreeReason::of)
                } else {
                    None
                }
            },
        ) {
            self.visit_entry_rarely(host, handle, now);
        }
    }

    #[inline(never)]
    fn visit_entry_rarely(&mut self, host: &mut impl Host, handle: Handle, now: Instant) {
        if !self.free_if(host, handle, now, |it| it.ending().map(FreeReason::of)) {
            self.update(host, handle, |connection, _| connection.wake());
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
