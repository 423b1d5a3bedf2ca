// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    failures::Cause,
    host::{FreeReason, Host},
    id_map::IdMap,
    rules::{rarely, Connection, End, Phase, Unanswered, Wait},
    store::{Handle, Handles, Memory, Table, Tick, Value},
    time::{Instant, Span},
};

/// The values of each table that one call visits. It bounds how long the handlers wait.
const BATCH: usize = 512;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&mut self) -> Option<Instant> {
        let earliest = self.entries.earliest().min(self.requests.table.earliest());
        (earliest != Tick::NEVER).then(|| Instant::at(earliest))
    }

    /// Whether that may have moved sooner since it was last asked for.
    pub fn may_be_due_sooner(&self) -> bool {
        self.entries.is_sooner() | self.requests.table.is_sooner()
    }

    /// Frees one batch of what is due and, if that leaves time, of what resets have ended.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now();
        self.visit_batch(
            now.tick(),
            |map| &mut map.entries,
            #[inline(always)]
            |map, due| map.visit_entries(host, due, now),
        );
        self.visit_batch(
            now.tick(),
            |map| &mut map.requests.table,
            |map, due| due.for_each(|handle| map.visit_request(handle, now)),
        );
    }

    fn visit_batch<T: Value, const QUEUES: usize>(
        &mut self,
        now: Tick,
        table: impl Fn(&mut Self) -> &mut Table<T, M, QUEUES>,
        mut visit: impl FnMut(&mut Self, Handles),
    ) {
        let mut left = BATCH;
        while left > 0 {
            let due = table(self).take_due(now);
            let Some(due) = due.or_else(|| table(self).condemned().map(Into::into)) else {
                break;
            };
            // Looking at a chunk costs about as much as a value, even if nothing is due.
            left = left.saturating_sub(due.len()).saturating_sub(1);
            visit(self, due);
        }
        table(self).trim();
    }

    #[inline(always)]
    fn visit_entries(&mut self, host: &mut impl Host, due: Handles, now: Instant) {
        let ending = |it: &Connection| it.ending().map(FreeReason::of);
        let usual =
            |it: &Connection| matches!(it.phase, Phase::Disconnected).then(|| ending(it))?;
        for handle in self.free_if(host, due, now, usual) {
            rarely(|| {
                for handle in self.free_if(host, handle.into(), now, ending) {
                    self.update(host, handle, |connection, _| connection.wake());
                }
            });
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
            true => self.requests.set_wait(handle, wait, false),
            false => self.requests.remove(&mut self.accounts, handle),
        }
    }
}
