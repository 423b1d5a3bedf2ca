// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    failures::Cause,
    host::{FreeReason, Host},
    id_map::IdMap,
    rules::{End, Unanswered, Wait},
    store::{Handle, Memory},
    time::{Instant, Span},
};

/// The entries, and as many records, that one call visits. It bounds how long the handlers wait.
const BATCH: usize = 1024;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&self) -> Option<Instant> {
        Instant::of(self.entries.earliest().min(self.requests.table.earliest()))
    }

    /// Frees one batch of what is due.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now();
        for _ in 0..BATCH {
            let Some(handle) = self.entries.next_due(now.tick()) else {
                break;
            };
            self.visit_entry(host, handle, now);
        }
        for _ in 0..BATCH {
            let Some(handle) = self.requests.table.next_due(now.tick()) else {
                break;
            };
            self.visit_request(handle, now);
        }
    }

    fn visit_entry(&mut self, host: &mut impl Host, handle: Handle, now: Instant) {
        let Some(entry) = self.entries.get(handle) else {
            return;
        };
        let (account, connection) = (self.accounts.of(entry.owner.function()), &entry.connection);
        if account.owner != entry.owner {
            self.free(host, handle, account.purged_by);
        } else if connection.wait.due > now.tick() {
            self.entries.schedule(handle, connection.wait.due);
        } else if let Some(ending) = connection.ending() {
            self.free(host, handle, FreeReason::of(ending));
        } else {
            self.update(host, handle, |connection, _| connection.wake());
        }
    }

    fn visit_request(&mut self, handle: Handle, now: Instant) {
        let Some(filed) = self.requests.table.get(handle) else {
            return;
        };
        let (record, mut wait) = (&filed.record, filed.record.wait);
        if !self.accounts.is_current(filed.owner) {
            return self.requests.remove(&mut self.accounts, handle);
        }
        let requester = Some((record.request.guid, record.peer_cm_id));
        let answer = (self.by_sl_cm_id(filed.owner, record.sl_cm_id))
            .filter(|(_, it)| !record.request.is_new && it.connection.requester() == requester);
        if let Some((_, entry)) = answer {
            // Its entry frees it, when the handshake is over.
            wait = Wait::until(entry.connection.wait.deadline().max(now.after(Span(0))));
        } else if wait.due <= now.tick() && wait.settle() && wait.resends != 0 {
            // A lone REQ is a late copy of one that was answered, or its sender would have resent.
            let (by, to) = (End::Function, Unanswered::Req);
            self.requests
                .fail(&mut self.accounts, handle, Cause::NoAnswer { by, to }, now);
        }
        match self.requests.table.get_mut(handle) {
            Some(filed) if wait.due > now.tick() => {
                filed.record.wait = wait;
                self.requests.table.schedule(handle, wait.due);
            }
            _ => self.requests.remove(&mut self.accounts, handle),
        }
    }
}
