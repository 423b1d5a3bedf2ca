// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    failures::Cause,
    host::Host,
    id_map::IdMap,
    mad::End,
    rules::{rarely, Connection, Phase, Unanswered, Wait},
    store::{Handle, Memory, Tick},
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
        let (now, mut budget) = (host.now(), BATCH);
        let usual =
            |it: &Connection| matches!(it.phase, Phase::Disconnected).then(|| it.ending())?;
        while let Some(due) = self.entries.take_work(now.tick(), &mut budget) {
            for handle in self.free_if(host, due, now, usual) {
                rarely(|| {
                    for handle in self.free_if(host, [handle].into(), now, Connection::ending) {
                        self.update(host, handle, |connection, _| connection.wake());
                    }
                });
            }
        }
        budget = BATCH;
        while let Some(due) = self.requests.table.take_work(now.tick(), &mut budget) {
            due.for_each(|handle| self.visit_request(handle, now));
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
            self.fail_request(handle, Cause::NoAnswer { by, to }, now);
        }
        match wait.due > now.tick() {
            true => self.requests.update(handle, |it| it.wait = wait),
            false => self.requests.remove(handle),
        }
    }
}
