// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    arena::{Handle, SLOTS},
    entry::Entry,
    eviction::Queues,
    memory::Memory,
    time::{Deadline, Span},
    FreeReason, Function, Host, IdMap, Instant,
};

/// The chunks that one call visits, which bounds how long it holds up the handlers.
const CHUNKS_PER_BATCH: usize = 8;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&self) -> Option<Instant> {
        let (entries, requests) = (&self.entries.arena, &self.requests.table.arena);
        if entries.is_sweeping() || requests.is_sweeping() {
            return Deadline::PASSED.instant();
        }
        entries.due().min(requests.due()).instant()
    }

    /// Frees one batch of what is due.
    pub fn expire(&mut self, host: &mut impl Host) {
        let instant = host.now();
        let now = instant.tick();
        // The tables take turns, so that neither can starve the other.
        for _ in 0..CHUNKS_PER_BATCH {
            let entries = self.entries.arena.next_due(now);
            if let Some(chunk) = entries {
                self.sweep_entries(host, chunk, instant);
            }
            let requests = self.requests.table.arena.next_due(now);
            if let Some(chunk) = requests {
                self.sweep_requests(chunk, instant);
            }
            if entries.is_none() && requests.is_none() {
                self.entries.trim();
                self.requests.table.trim();
                return;
            }
        }
    }

    /// The earliest deadline in a chunk of entries.
    fn earliest(&self, chunk: usize) -> Deadline {
        let entries = self.entries.arena.values(chunk);
        entries.fold(Deadline::NEVER, |earliest, entry| {
            earliest.min(entry.deadline)
        })
    }

    fn sweep_entries(&mut self, host: &mut impl Host, chunk: usize, now: Instant) {
        let is_marked = self.entries.arena.is_marked(chunk);
        // Entries that came together mostly go together.
        let first = self.entries.arena.values(chunk).next();
        if first.is_some_and(|entry| entry.deadline <= now.tick())
            && !is_marked
            && !host.is_watching()
        {
            self.expire_usual(chunk, now);
        }
        let mut due = self.earliest(chunk);
        if is_marked || due <= now.tick() {
            for slot in 0..SLOTS {
                self.visit(host, Handle::new(chunk, slot), now.tick());
            }
            due = self.earliest(chunk);
        }
        self.entries.arena.swept(chunk, due);
    }

    fn visit(&mut self, host: &mut impl Host, handle: Handle, now: Deadline) {
        let Some(entry) = self.entries.get(handle) else {
            return;
        };
        let account = self.accounts.of(entry.owner.function());
        if account.owner != entry.owner {
            self.free(host, handle, account.purged_by);
        } else if entry.deadline <= now {
            match entry.reason_to_expire() {
                Some(reason) => self.free(host, handle, reason),
                None => self.update(host, handle, Entry::presume),
            }
        }
    }

    fn sweep_requests(&mut self, chunk: usize, now: Instant) {
        let mut due = Deadline::NEVER;
        for handle in (0..SLOTS).map(|slot| Handle::new(chunk, slot)) {
            let Some(request) = self.requests.table.get(handle) else {
                continue;
            };
            // Its entry frees an answered record; the visit after that releases the chunk.
            let deadline = match self.entries.get(request.answer) {
                Some(entry) => entry.deadline.max(now.after(Span(0))),
                None => request.deadline,
            };
            if deadline > now.tick() && request.is_current(&self.accounts) {
                due = due.min(deadline);
            } else {
                self.requests
                    .remove_if(&mut self.accounts, handle, |_| true);
            }
        }
        self.requests.table.arena.swept(chunk, due);
    }

    /// Ends all of a function's entries and records at once, for `reason`: a reset or a flush.
    /// [`Self::expire`] releases their memory.
    pub fn purge(&mut self, function: Function, reason: FreeReason) {
        let account = self.accounts.of_mut(function);
        if account.stats.entries == 0 && account.requests == 0 {
            return;
        }
        let entries = core::mem::take(&mut account.stats.entries);
        account.owner = account.owner.next_generation();
        account.purged_by = reason;
        account.stale += core::mem::take(&mut account.charged);
        account.evictable = Queues::default();
        account.stats.by_state = Default::default();
        account.stats.freed[reason as usize] += u64::from(entries);
        self.population.shrink(entries);
        self.entries.arena.schedule_all();
        self.requests.table.arena.schedule_all();
    }
}
