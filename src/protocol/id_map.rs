// SPDX-License-Identifier: GPL-2.0

//! One device's map: its entries, and the bookkeeping that follows every change to one.

use super::{
    accounts::{position, Accounts},
    entry::{Entry, EntryView, BY_PV_CM_ID, BY_SL_CM_ID},
    failures::{Cause, Failure},
    figures::{Figure, Stats},
    function::{Function, Owner},
    host::{DropReason, Event, FreeReason, Host, Verdict},
    requests::{self, Requests},
    rules::{Class, Connection, News, State},
    store::{Handle, HashKey, Memory, Shortage, Table, SLOTS},
    wire_ids::WireIds,
};

/// The highest quota.
pub const MOST_QUOTA: u32 = 1 << 24;

/// The most entries or request records in one page of a listing.
pub const PAGE_LEN: usize = SLOTS;

/// The most memory that an entry or a request record adds to a growing map, with its indexes.
pub const BYTES_PER_ITEM: usize = 108;

/// The classes that can make room, least valuable first.
const EVICTION_ORDER: [Class; 4] = [
    Class::Finished,
    Class::Disconnecting,
    Class::Sidr,
    Class::Presumed,
];

/// Bounds one call's work after a quota was lowered.
const EVICTIONS_PER_CALL: usize = 256;

/// A function has a queue for each class, in the order that its entries came into that class.
const CLASSES: usize = Class::Inherited as usize + 1;

fn first_queue(function: Function) -> usize {
    position(Some(function))
        .wrapping_mul(CLASSES)
        .wrapping_add(1)
}

fn queue(function: Function, class: Class) -> usize {
    first_queue(function).wrapping_add(class as usize)
}

pub(super) type EntryTable<M> = Table<Entry, M, { Function::COUNT * CLASSES + 1 }>;

/// The randomness that a map starts from.
#[derive(Clone, Copy, Debug)]
pub struct Seed {
    /// The secret of its hash tables.
    pub hash_key: [u64; 5],
    /// Where its wire ids start; the top bit is ignored.
    pub first_id: u32,
}

/// The mappings of one device, for both of its ports.
pub struct IdMap<M: Memory> {
    pub(super) entries: EntryTable<M>,
    pub(super) requests: Requests<M>,
    pub(super) accounts: Accounts<M>,
    pub(super) wire_ids: WireIds,
    /// Entries that no reset has ended.
    live: u64,
    /// The device's peak, which is not the sum of its functions'.
    pub(super) peak: u64,
}

impl<M: Memory> IdMap<M> {
    /// An empty map, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        Some(Self {
            entries: Table::new(HashKey(seed.hash_key))?,
            requests: Requests::new(HashKey(seed.hash_key))?,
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
        let mut sum = Stats::ZERO;
        for account in self.accounts.iter() {
            for &figure in &Figure::ALL {
                sum.add(figure, account.stats.get(figure));
            }
        }
        sum.set(Figure::Peak, self.peak);
        sum
    }

    /// A function's latest failures, oldest first, or with `None` those that named no function.
    pub fn failures(
        &self,
        function: impl Into<Option<Function>>,
    ) -> impl Iterator<Item = &Failure> {
        self.accounts.failures(function.into()).iter()
    }

    /// How many request records are held.
    pub fn request_count(&self) -> usize {
        self.requests.table.count()
    }

    /// One page of the live entries, or `None` past the last. Entries never move, so a reader may
    /// unlock between pages and still sees once each entry that stays.
    pub fn entry_page(&self, page: usize) -> Option<impl Iterator<Item = EntryView> + '_> {
        let entries = self.entries.page(page)?;
        let live = entries.filter(|entry| self.accounts.is_current(entry.owner));
        Some(live.map(Entry::view))
    }

    /// Gives a function a quota of its own, or with `None` the host's again.
    pub fn set_quota(&mut self, function: Function, quota: Option<u32>) {
        self.accounts.of_mut(function).quota = quota;
    }

    /// A function's own quota, if it has one.
    pub fn quota(&self, function: Function) -> Option<u32> {
        self.accounts.of(function).quota
    }

    /// Ends all of a function's entries and records at once, for `reason`: a reset or a flush.
    /// [`Self::expire`] releases their memory.
    pub fn purge(&mut self, function: Function, reason: FreeReason) {
        let account = self.accounts.of_mut(function);
        let entries = account.stats.get(Figure::Total);
        if entries == 0 && account.requests == 0 {
            return;
        }
        (account.owner, account.purged_by) = (account.owner.next_generation(), reason);
        account.stale = account.stale.saturating_add(account.charged);
        (account.charged, account.alive) = (0, 0);
        for &gauge in Figure::ALL.iter().filter(|it| it.is_gauge()) {
            account.stats.set(gauge, 0);
        }
        account.stats.add(reason.figure(), entries);
        self.live = self.live.wrapping_sub(entries);
        for queue in (first_queue(function)..).take(CLASSES) {
            self.entries.condemn(queue);
        }
        self.requests.table.condemn(requests::queue(Some(function)));
    }

    pub(super) fn by_sl_cm_id(&self, owner: Owner, sl_cm_id: u32) -> Option<(Handle, &Entry)> {
        self.entries
            .find::<BY_SL_CM_ID>(Entry::sl_key(owner, sl_cm_id))
    }

    pub(super) fn by_pv_cm_id(&self, pv_cm_id: u32) -> Option<(Handle, &Entry)> {
        let found = self.entries.find::<BY_PV_CM_ID>(Entry::pv_key(pv_cm_id));
        found.filter(|(_, entry)| self.accounts.of(entry.owner.function()).owner == entry.owner)
    }

    #[cold]
    pub(super) fn refuse(&mut self, function: Option<Function>, reason: DropReason) -> Verdict {
        self.accounts.count(function, reason.figure());
        Verdict::Drop(reason)
    }

    /// Whether `function` may have one more entry, after evicting its own if that helps.
    pub(super) fn make_room(&mut self, host: &mut impl Host, function: Function) -> bool {
        let account = self.accounts.of(function);
        let quota = account.quota.unwrap_or_else(|| host.quota());
        // A guest that resets itself again and again must not outrun the cleanup.
        account.stale <= quota
            && (account.charged < quota
                || account.alive < quota && self.evict(host, function, quota))
    }

    #[cold]
    fn evict(&mut self, host: &mut impl Host, function: Function, quota: u32) -> bool {
        (0..EVICTIONS_PER_CALL).any(|_| {
            let oldest = |&class| self.entries.oldest(queue(function, class));
            if let Some(victim) = EVICTION_ORDER.iter().find_map(oldest) {
                self.free(host, victim, FreeReason::Evicted);
            }
            self.accounts.of(function).charged < quota
        })
    }

    pub(super) fn insert(&mut self, host: &mut impl Host, entry: Entry) -> Result<(), Shortage> {
        let (function, connection) = (entry.owner.function(), &entry.connection);
        let (state, class) = (connection.state(), connection.class());
        let handle = self
            .entries
            .insert(entry, queue(function, class), connection.wait.due)?;
        let account = self.accounts.of_mut(function);
        account.count_class(class, 1);
        account.stats.up(state.figure());
        account.stats.up(Figure::Total);
        account.stats.raise_peak(account.stats.get(Figure::Total));
        self.live = self.live.wrapping_add(1);
        self.peak = self.peak.max(self.live);
        self.report(host, Event::Made, handle);
        Ok(())
    }

    /// Lets a rule change a connection, then brings the counters, the queues, the timer, the
    /// request record and the trace in line. No connection changes in any other way.
    pub(super) fn update<H: Host>(
        &mut self,
        host: &mut H,
        handle: Handle,
        rule: impl FnOnce(&mut Connection, &H) -> News,
    ) {
        let Some(entry) = self.entries.get_mut(handle) else {
            return;
        };
        let standing = |it: &Connection| (it.state(), it.class(), it.wait.due, it.requester());
        let (old_state, old_class, old_due, old_requester) = standing(&entry.connection);
        let news = rule(&mut entry.connection, host);
        let (state, class, due, requester) = standing(&entry.connection);
        let (function, answer) = (entry.owner.function(), (entry.owner, entry.sl_cm_id));

        if news != News::None {
            Self::tell(&mut self.accounts, host, entry, news);
        }
        if let Some(ended) = old_requester.filter(|_| requester != old_requester) {
            let keep_until = (state == State::Closing).then_some(due);
            self.requests
                .release(&mut self.accounts, ended, answer, keep_until);
        }
        if due != old_due {
            self.entries.schedule(handle, due);
        }
        let account = self.accounts.of_mut(function);
        if class != old_class {
            account.count_class(old_class, -1);
            account.count_class(class, 1);
            self.entries.enqueue(handle, queue(function, class));
        }
        if state != old_state {
            account.stats.down(old_state.figure());
            account.stats.up(state.figure());
            self.report(host, Event::Left(old_state), handle);
        }
    }

    fn tell(accounts: &mut Accounts<M>, host: &impl Host, entry: &Entry, news: News) {
        let (function, opening) = (entry.owner.function(), &entry.connection.opening);
        let stats = &mut accounts.of_mut(function).stats;
        let (cause, resends) = match news {
            News::None => return,
            News::Resent => return stats.up(Figure::Resends),
            News::Established => {
                if let Some(millis) = opening.age(host.now()).map(|nanos| nanos / 1_000_000) {
                    stats.up(Figure::of_setup(millis));
                    stats.add(Figure::SetupSumMs, millis);
                }
                return stats.up(Figure::Established);
            }
            News::Rejected {
                by,
                reason,
                resends,
            } => (Cause::Rejected { by, reason }, resends),
            News::Overdue { what, by, resends } => (Cause::NoAnswer { by, to: what }, resends),
        };
        let (at, opening, id) = (host.now(), *opening, entry.sl_cm_id);
        accounts.fail(
            Some(function),
            Failure {
                at,
                cause,
                resends,
                opening,
                id,
            },
        );
    }

    /// Frees an entry, be it live or left over from a reset.
    pub(super) fn free(&mut self, host: &mut impl Host, handle: Handle, reason: FreeReason) {
        self.report(host, Event::Freed(reason), handle);
        let Some(entry) = self.entries.get(handle) else {
            return;
        };
        let connection = &entry.connection;
        self.wire_ids.release(entry.pv_cm_id, host.now());
        if let Some(requester) = connection.requester() {
            let answer = (entry.owner, entry.sl_cm_id);
            self.requests
                .release(&mut self.accounts, requester, answer, None);
        }
        let account = self.accounts.of_mut(entry.owner.function());
        if account.owner == entry.owner {
            account.count_class(connection.class(), -1);
            account.stats.down(connection.state().figure());
            account.stats.down(Figure::Total);
            account.stats.up(reason.figure());
            self.live = self.live.wrapping_sub(1);
        } else if !connection.is_inherited {
            // The purge has settled the rest.
            account.stale = account.stale.saturating_sub(1);
        }
        self.entries.remove(handle);
    }

    fn report(&self, host: &mut impl Host, event: Event, handle: Handle) {
        #[cold]
        fn observe(host: &mut impl Host, event: Event, entry: Option<&Entry>) {
            if let Some(entry) = entry {
                host.observe(event, &entry.view());
            }
        }
        if host.is_watching() {
            observe(host, event, self.entries.get(handle));
        }
    }
}
