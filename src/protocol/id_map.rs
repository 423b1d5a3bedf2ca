// SPDX-License-Identifier: GPL-2.0

//! One device's map: its entries, and the bookkeeping that follows every change to one.

use super::{
    arena::Handle,
    entry::{Entry, Role, BY_PV_CM_ID},
    eviction::Class,
    function::Accounts,
    index::Hasher,
    memory::Memory,
    requests::{Requester, Requests},
    stats::Tally,
    table::{per_chunk, Need, Probe, Table},
    wire_ids::WireIds,
    DropReason, EntryView, Event, FreeReason, Function, Host, State, Stats, Verdict,
};

pub(super) const ENTRIES_PER_CHUNK: usize = per_chunk::<Entry>();
pub(super) type Entries<M> = Table<Entry, M, ENTRIES_PER_CHUNK>;

/// The randomness that a map starts from.
#[derive(Clone, Copy, Debug)]
pub struct Seed {
    /// The secret of its hash tables.
    pub hash_key: [u64; 3],
    /// Where its wire ids start; the top bit is ignored.
    pub first_id: u32,
}

/// The mappings of one device, for both of its ports.
pub struct IdMap<M: Memory> {
    pub(super) entries: Entries<M>,
    pub(super) requests: Requests<M>,
    pub(super) accounts: Accounts<M>,
    pub(super) wire_ids: WireIds,
    pub(super) live: u32,
    peak: u32,
}

impl<M: Memory> IdMap<M> {
    /// An empty map, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        let hasher = Hasher(seed.hash_key);
        Some(Self {
            entries: Table::new(hasher)?,
            requests: Requests::new(hasher)?,
            accounts: Accounts::new()?,
            wire_ids: WireIds::starting_near(seed.first_id),
            live: 0,
            peak: 0,
        })
    }

    /// One function's figures.
    pub fn function_stats(&self, function: Function) -> &Stats {
        &self.accounts.of(function).stats
    }

    /// The device's figures, with the MADs that named no function.
    pub fn stats(&self) -> Stats {
        let mut sum = Stats {
            peak: self.peak,
            ..Stats::default()
        };
        for account in self.accounts.iter() {
            sum.add(&account.stats);
        }
        sum
    }

    /// How many request records are held.
    pub fn request_count(&self) -> usize {
        self.requests.table.arena.len()
    }

    /// One short page of the live entries, or `None` past the last. Entries never move, so a
    /// reader may unlock between pages and still sees once each entry that stays.
    pub fn entry_page(&self, page: usize) -> Option<impl Iterator<Item = EntryView> + '_> {
        let entries = self.entries.chunk(page)?;
        let live = entries.filter(|entry| self.accounts.is_current(entry.owner));
        Some(live.map(Entry::view))
    }

    #[inline(always)]
    pub(super) fn find_by_pv_cm_id(&self, pv_cm_id: u32) -> Option<(Handle, &Entry)> {
        let probe = self.entries.probe(Entry::pv_key(pv_cm_id));
        let found = self.entries.find(BY_PV_CM_ID, probe);
        found.filter(|(_, entry)| self.accounts.is_current(entry.owner))
    }

    #[cold]
    pub(super) fn refuse(&mut self, function: Option<Function>, reason: DropReason) -> Verdict {
        self.accounts.of_mut(function).stats.drops[reason as usize].up();
        Verdict::Drop(reason)
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        host: &mut impl Host,
        probes: [Probe; 2],
        entry: Entry,
    ) -> Result<Handle, Need> {
        let handle = self.entries.insert(probes, entry, entry.deadline)?;
        let account = self.accounts.of_mut(entry.owner.function());
        if entry.role != Role::Inherited {
            account.charged.up();
        }
        if let Some(class) = Class::of(entry.state, entry.role) {
            account.evictable.push(&mut self.entries, class, handle);
        }
        account.stats.by_state[entry.state as usize].up();
        account.stats.entries.up();
        account.stats.peak = account.stats.peak.max(account.stats.entries);
        self.live.up();
        self.peak = self.peak.max(self.live);
        self.report(host, Event::Made, handle);
        Ok(handle)
    }

    /// Lets `change` alter an entry's state and deadline, then brings all else in line.
    #[inline(always)]
    pub(super) fn update<R>(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        change: impl FnOnce(&mut Entry) -> R,
    ) -> Option<R> {
        let entry = self.entries.get_mut(handle)?;
        let (old_state, old_role, requester) = (entry.state, entry.role, Requester::of(entry));
        let was_awaiting = entry.awaits_requester();
        let result = change(entry);

        let (state, role, deadline) = (entry.state, entry.role, entry.deadline);
        let (function, neighbours) = (entry.owner.function(), entry.neighbours);
        let is_awaiting = entry.awaits_requester();
        self.entries.arena.schedule(handle, deadline);
        if state == old_state {
            return Some(result);
        }

        let account = self.accounts.of_mut(function);
        account.stats.by_state[old_state as usize].down();
        account.stats.by_state[state as usize].up();
        if let Some(class) = Class::of(old_state, old_role) {
            account
                .evictable
                .remove(&mut self.entries, class, neighbours);
        }
        if let Some(class) = Class::of(state, role) {
            account.evictable.push(&mut self.entries, class, handle);
        }
        if was_awaiting && !is_awaiting {
            // A REJ that closed it may be resent, and must still find the function.
            let keep_until = (state == State::Closing).then_some(deadline);
            self.requests
                .release(&mut self.accounts, handle, requester, keep_until);
        }
        self.report(host, Event::Left(old_state), handle);
        Some(result)
    }

    /// Frees an entry, be it live or left over from a reset.
    #[inline(always)]
    pub(super) fn free(&mut self, host: &mut impl Host, handle: Handle, reason: FreeReason) {
        self.report(host, Event::Freed(reason), handle);
        let Some(entry) = self.entries.get(handle) else {
            return;
        };
        let (owner, state, role) = (entry.owner, entry.state, entry.role);
        let neighbours = entry.neighbours;
        self.wire_ids.release(entry.pv_cm_id, host.now());
        if entry.awaits_requester() {
            let requester = Requester::of(entry);
            self.requests
                .release(&mut self.accounts, handle, requester, None);
        }
        self.entries.remove(handle);

        let account = self.accounts.of_mut(owner.function());
        if account.owner != owner {
            // The purge has settled the rest.
            if role != Role::Inherited {
                account.stale.down();
            }
            return;
        }
        if role != Role::Inherited {
            account.charged.down();
        }
        if let Some(class) = Class::of(state, role) {
            account
                .evictable
                .remove(&mut self.entries, class, neighbours);
        }
        account.stats.by_state[state as usize].down();
        account.stats.entries.down();
        account.stats.freed[reason as usize].up();
        self.live.down();
    }

    #[inline(always)]
    fn report(&self, host: &mut impl Host, event: Event, handle: Handle) {
        #[cold]
        #[inline(never)]
        fn tell<M: Memory>(entries: &Entries<M>, host: &mut impl Host, event: Event, at: Handle) {
            if let Some(entry) = entries.get(at) {
                host.observe(event, &entry.view());
            }
        }
        if host.is_watching() {
            tell(&self.entries, host, event, handle);
        }
    }
}
