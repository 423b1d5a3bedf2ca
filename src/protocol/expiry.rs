// SPDX-License-Identifier: GPL-2.0

//! Freeing what is past its deadline or its function's reset, a batch at a time.

use super::{
    arena::Handle, entry::Entry, eviction::Queues, id_map::ENTRIES_PER_CHUNK, memory::Memory,
    requests::REQUESTS_PER_CHUNK, time::Deadline, FreeReason, Function, Host, IdMap, Instant,
};

/// The chunks that one call visits, which bounds how long it holds up the handlers.
const CHUNKS_PER_BATCH: usize = 32;

impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    #[inline(always)]
    pub fn next_deadline(&self) -> Option<Instant> {
        let (entries, requests) = (&self.entries.arena, &self.requests.table.arena);
        if entries.is_sweeping() || requests.is_sweeping() {
            return Deadline::PASSED.instant();
        }
        entries.due().min(requests.due()).instant()
    }

    /// Frees one batch of what is due.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now().tick();
        // The tables take turns, so that neither can starve the other.
        for _ in 0..CHUNKS_PER_BATCH {
            let entries = self.entries.arena.next_due(now);
            if let Some(chunk) = entries {
                self.sweep_entries(host, chunk, now);
            }
            let requests = self.requests.table.arena.next_due(now);
            if let Some(chunk) = requests {
                self.sweep_requests(chunk, now);
            }
            if entries.is_none() && requests.is_none() {
                self.entries.trim();
                self.requests.table.trim();
                return;
            }
        }
    }

    fn sweep_entries(&mut self, host: &mut impl Host, chunk: usize, now: Deadline) {
        let mut due = Deadline::NEVER;
        // From the back, where the newer entries are, which are nearer their chains' heads.
        for handle in (0..ENTRIES_PER_CHUNK)
            .rev()
            .map(|slot| Handle::new(chunk, slot))
        {
            let Some(entry) = self.entries.get(handle) else {
                continue;
            };
            let account = self.accounts.of(entry.owner.function());
            let reason = if account.owner != entry.owner {
                account.purged_by
            } else if entry.deadline > now {
                due = due.min(entry.deadline);
                continue;
            } else if let Some(reason) = entry.reason_to_expire() {
                reason
            } else {
                self.presume(host, handle);
                continue;
            };
            self.free(host, handle, reason);
        }
        self.entries.arena.swept(chunk, due);
    }

    #[cold]
    fn presume(&mut self, host: &mut impl Host, handle: Handle) {
        self.update(host, handle, Entry::presume);
    }

    fn sweep_requests(&mut self, chunk: usize, now: Deadline) {
        let mut due = Deadline::NEVER;
        for handle in (0..REQUESTS_PER_CHUNK).map(|slot| Handle::new(chunk, slot)) {
            match self.requests.table.get(handle) {
                Some(request) if request.deadline > now && request.is_current(&self.accounts) => {
                    due = due.min(request.deadline);
                }
                Some(_) => self.requests.remove(&mut self.accounts, handle),
                None => {}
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
        self.live = self.live.saturating_sub(entries);
        self.entries.arena.schedule_all();
        self.requests.table.arena.schedule_all();
    }
}
