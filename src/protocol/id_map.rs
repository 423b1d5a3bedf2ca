// SPDX-License-Identifier: GPL-2.0

//! One device's map: its entries, and the bookkeeping that follows every change to one.

use super::{
    arena::Handle,
    entry::{Entry, Links, Role, BY_PV_CM_ID},
    eviction::Class,
    function::Accounts,
    index::Hasher,
    memory::Memory,
    requests::Requests,
    stats::{Population, Tally},
    table::{Need, Table},
    wire_ids::WireIds,
    DropReason, EntryView, Event, FreeReason, Function, Host, State, Stats, Verdict,
};

pub(super) type Entries<M> = Table<Entry, M>;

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
    pub(super) population: Population,
}

impl<M: Memory> IdMap<M> {
    /// An empty map, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        let hasher = Hasher::new(seed.hash_key);
        Some(Self {
            entries: Table::new(hasher)?,
            requests: Requests::new(hasher)?,
            accounts: Accounts::new()?,
            wire_ids: WireIds::starting_near(seed.first_id),
            population: Population::default(),
        })
    }

    /// One function's figures.
    pub fn function_stats(&self, function: Function) -> &Stats {
        &self.accounts.of(function).stats
    }

    /// The device's figures, with the MADs that named no function.
    pub fn stats(&self) -> Stats {
        let mut sum = Stats {
            peak: self.population.peak(),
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
        let entries = self.entries.arena.page(page)?;
        let live = entries.filter(|entry| self.accounts.is_current(entry.owner));
        Some(live.map(Entry::view))
    }

    pub(super) fn find_by_pv_cm_id(&self, pv_cm_id: u32) -> Option<(Handle, &Entry)> {
        let found = self.entries.look_up(BY_PV_CM_ID, Entry::pv_key(pv_cm_id));
        found.filter(|(_, entry)| self.accounts.is_current(entry.owner))
    }

    pub(super) fn refuse(&mut self, function: Option<Function>, reason: DropReason) -> Verdict {
        self.accounts.of_mut(function).stats.drops[reason as usize].up();
        Verdict::Drop(reason)
    }

    pub(super) fn insert(
        &mut self,
        host: &mut impl Host,
        mut entry: Entry,
    ) -> Result<Handle, Need> {
        let account = self.accounts.of_mut(entry.owner.function());
        let class = Class::of(entry.state, entry.role);
        if let Some(class) = class {
            entry.links = account.evictable.end(class);
        }
        let handle = self.entries.insert(entry, entry.deadline)?;
        if entry.role != Role::Inherited {
            account.charged.up();
        }
        if let Some(class) = class {
            account.evictable.push(&mut self.entries, class, handle);
        }
        account.stats.count_new(entry.state);
        self.population.grow();
        self.report(host, Event::Made, handle);
        Ok(handle)
    }

    /// Lets `change` alter an entry's state and deadline, then brings all else in line.
    pub(super) fn update(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        change: impl FnOnce(&mut Entry),
    ) {
        let Some(entry) = self.entries.get_mut(handle) else {
            return;
        };
        let old = *entry;
        change(entry);
        let (state, deadline) = (entry.state, entry.deadline);

        if state != old.state {
            let account = self.accounts.of_mut(old.owner.function());
            let class = Class::of(state, entry.role);
            let is_awaiting = entry.awaits_requester();
            if let Some(class) = class {
                entry.links = account.evictable.end(class);
                account.evictable.push(&mut self.entries, class, handle);
            } else if is_awaiting && !old.awaits_requester() {
                entry.links = Links::default();
            }
            if let Some(class) = Class::of(old.state, old.role) {
                account
                    .evictable
                    .remove(&mut self.entries, class, old.links);
            }
            account.stats.count_move(old.state, state);
            if old.awaits_requester() && !is_awaiting {
                // A REJ that closed it may be resent, and must still find the function.
                let keep_until = (state == State::Closing).then_some(deadline);
                let request = old.links.request();
                self.requests
                    .release(&mut self.accounts, request, handle, keep_until);
            }
            self.report(host, Event::Left(old.state), handle);
        }
        if deadline < old.deadline {
            self.entries.arena.schedule(handle, deadline);
        }
    }

    /// Frees an entry, be it live or left over from a reset.
    pub(super) fn free(&mut self, host: &mut impl Host, handle: Handle, reason: FreeReason) {
        self.report(host, Event::Freed(reason), handle);
        let Some(entry) = self.entries.remove_if(handle, |_| true) else {
            return;
        };
        self.wire_ids.release(entry.pv_cm_id, host.now());
        if entry.awaits_requester() {
            self.release_request(&entry, handle);
        }

        let account = self.accounts.of_mut(entry.owner.function());
        let is_charged = entry.role != Role::Inherited;
        if account.owner != entry.owner {
            // The purge has settled the rest.
            account.stale = account.stale.wrapping_sub(is_charged.into());
            return;
        }
        account.charged = account.charged.wrapping_sub(is_charged.into());
        account.stats.count_free(entry.state, reason);
        self.population.shrink(1);
        if let Some(class) = Class::of(entry.state, entry.role) {
            account
                .evictable
                .remove(&mut self.entries, class, entry.links);
        }
    }

    /// Frees the record that an entry which awaits its requester has claimed.
    pub(super) fn release_request(&mut self, entry: &Entry, handle: Handle) {
        let request = entry.links.request();
        self.requests
            .release(&mut self.accounts, request, handle, None);
    }

    fn report(&self, host: &mut impl Host, event: Event, handle: Handle) {
        if let Some(entry) = self.entries.get(handle).filter(|_| host.is_watching()) {
            host.observe(event, &entry.view());
        }
    }
}
