// SPDX-License-Identifier: GPL-2.0

//! One device's map: its entries, and the bookkeeping that follows every change to one.

use super::{
    accounts::{position, Accounts, CLASSES},
    entry::{Entry, EntryView, BY_PV_CM_ID, BY_SL_CM_ID},
    failures::{Cause, Failure},
    figures::{Figure, Stats},
    function::{Function, Owner},
    host::{DropReason, Event, FreeReason, Host, Verdict},
    requests::{self, Filed, Requests},
    rules::{Class, Connection, News, State, Step},
    store::{By, Full, Handle, HashKey, Memory, Table, Which, SLOTS},
    time::Instant,
    wire_ids::WireIds,
};

/// The highest quota.
pub const MOST_QUOTA: u32 = 1 << 24;

/// The most entries or request records in one page of a listing.
pub const PAGE_LEN: usize = SLOTS;

/// The most memory that an entry or a request record adds to a growing map, with its indexes.
pub const BYTES_PER_ITEM: usize = 100;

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
fn first_queue(function: Function) -> usize {
    position(Some(function))
        .wrapping_mul(CLASSES)
        .wrapping_add(1)
}

fn queue(function: Function, class: Class) -> usize {
    first_queue(function).wrapping_add(class as usize)
}

/// An entry's function, the id that this chose, and its wire id.
pub(super) type Ids = (Function, u32, u32);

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
    pub(super) entries: Table<Entry, M, { Function::COUNT * CLASSES + 1 }>,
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
        account.stale = account.stale.saturating_add(account.charged());
        account.classes = [0; CLASSES];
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

    #[inline(always)]
    pub(super) fn by_sl_cm_id(&self, owner: Owner, sl_cm_id: u32) -> Option<(Handle, &Entry)> {
        self.entries
            .find(By::<BY_SL_CM_ID>(Entry::sl_key(owner, sl_cm_id)))
    }

    #[inline(always)]
    pub(super) fn by_pv_cm_id(&self, pv_cm_id: u32) -> Option<(Handle, &Entry)> {
        let found = self
            .entries
            .find(By::<BY_PV_CM_ID>(Entry::pv_key(pv_cm_id)));
        found.filter(|(_, entry)| self.accounts.of(entry.owner.function()).owner == entry.owner)
    }

    /// The entry that has answered a request, while its handshake lasts.
    pub(super) fn answer_to(
        &self,
        Filed { record, owner, .. }: &Filed,
    ) -> Option<(Handle, &Entry)> {
        let requester = Some((record.request.guid, record.peer_cm_id));
        let answer = self.by_sl_cm_id(*owner, record.sl_cm_id);
        answer.filter(|(_, it)| !record.request.is_new && it.connection.requester() == requester)
    }

    #[cold]
    pub(super) fn refuse(&mut self, function: Option<Function>, reason: DropReason) -> Verdict {
        self.accounts.count(function, reason.figure());
        Verdict::Drop(reason)
    }

    /// Whether `function` may have one more entry, after evicting its own if that helps.
    #[inline(always)]
    pub(super) fn make_room(&mut self, host: &mut impl Host, function: Function) -> bool {
        let account = self.accounts.of(function);
        let quota = account.quota.unwrap_or_else(|| host.quota());
        // A guest that resets itself again and again must not outrun the cleanup.
        account.stale <= quota && (account.charged() < quota || self.evict(host, function, quota))
    }

    #[cold]
    fn evict(&mut self, host: &mut impl Host, function: Function, quota: u32) -> bool {
        let can_help = self.accounts.of(function).entries_of(Class::Alive) < quota;
        can_help
            && (0..EVICTIONS_PER_CALL).any(|_| {
                let oldest = |&class| self.entries.oldest(queue(function, class));
                if let Some(victim) = EVICTION_ORDER.iter().find_map(oldest) {
                    self.free(host, victim, FreeReason::Evicted);
                }
                self.accounts.of(function).charged() < quota
            })
    }

    /// Adds an entry, which `fill` builds in its slot.
    #[inline(always)]
    pub(super) fn insert<H: Host>(
        &mut self,
        host: &mut H,
        fill: impl FnOnce(&mut Entry, &H, &Requests<M>),
    ) -> Result<(), Full> {
        let handle = self.entries.insert(
            #[inline(always)]
            |entry| {
                fill(entry, host, &self.requests);
                let (function, class) = (entry.owner.function(), entry.connection.class());
                let account = self.accounts.of_mut(function);
                account.count_entry(entry.connection.state(), class, 1);
                account.stats.up(Figure::Total);
                account.stats.raise_peak(account.stats.get(Figure::Total));
                queue(function, class)
            },
        )?;
        self.live = self.live.wrapping_add(1);
        self.peak = self.peak.max(self.live);
        if host.is_watching() {
            self.entries
                .get(handle)
                .inspect(|it| report(host, Event::Made, it));
        }
        Ok(())
    }

    /// Lets a rule change the connection of an entry that passes a test, then brings the counters,
    /// the queues, the timer, the request record and the trace in line. No connection changes in
    /// any other way.
    #[inline(always)]
    pub(super) fn update_if<H: Host>(
        &mut self,
        host: &mut H,
        which: impl Which,
        step: Option<Step<'_>>,
        test: impl FnOnce(&Entry, &Accounts<M>) -> bool,
        rule: impl FnOnce(&mut Connection, &H) -> News,
    ) -> Option<Ids> {
        let (accounts, requests) = (&mut self.accounts, &mut self.requests);
        self.entries.try_update(
            which,
            #[inline(always)]
            |entry| {
                if !test(entry, accounts) {
                    return None;
                }
                // The arms are alike, but the compiler fits each to what it knows there.
                let queue = match step {
                    Some(step) if step.is_usual_for(&entry.connection) => {
                        Self::follow(entry, rule, accounts, requests, host)
                    }
                    Some(step) if step.is_usual_for_inherited(&entry.connection) => {
                        Self::follow(entry, rule, accounts, requests, host)
                    }
                    _ => {
                        rarely();
                        Self::follow(entry, rule, accounts, requests, host)
                    }
                };
                let ids = (entry.owner.function(), entry.sl_cm_id, entry.pv_cm_id);
                Some((ids, queue))
            },
        )
    }

    /// Returns the queue that the entry must move to, if any.
    #[inline(always)]
    fn follow<H: Host>(
        entry: &mut Entry,
        rule: impl FnOnce(&mut Connection, &H) -> News,
        accounts: &mut Accounts<M>,
        requests: &mut Requests<M>,
        host: &mut H,
    ) -> Option<usize> {
        let (function, old) = (entry.owner.function(), &entry.connection);
        let (old_state, old_class, requester) = (old.state(), old.class(), old.requester());
        let news = rule(&mut entry.connection, host);
        let new = &entry.connection;
        let (state, class) = (new.state(), new.class());
        let ended = requester.filter(|_| requester != new.requester());

        let account = accounts.of_mut(function);
        account.count_entry(old_state, old_class, -1);
        account.count_entry(state, class, 1);
        Self::tell(accounts, host, function, entry, news);
        if let Some(ended) = ended {
            let keep_until = (state == State::Closing).then_some(new.wait.due);
            requests.release(accounts, ended, (entry.owner, entry.sl_cm_id), keep_until);
        }
        if state != old_state && host.is_watching() {
            report(host, Event::Left(old_state), entry);
        }
        (class != old_class).then(|| queue(function, class))
    }

    /// The same for an entry that was found already, out of the usual MADs' way.
    #[cold]
    #[inline(never)]
    pub(super) fn update<H: Host>(
        &mut self,
        host: &mut H,
        handle: Handle,
        rule: impl FnOnce(&mut Connection, &H) -> News,
    ) {
        self.update_if(host, handle, None, |_, _| true, rule);
    }

    #[inline(always)]
    fn tell(
        accounts: &mut Accounts<M>,
        host: &impl Host,
        function: Function,
        entry: &Entry,
        news: News,
    ) {
        let opening = &entry.connection.opening;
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
        let failure = Failure::new(host.now(), cause, resends, *opening, entry.sl_cm_id);
        accounts.fail(Some(function), failure);
    }

    #[cold]
    pub(super) fn free(&mut self, host: &mut impl Host, handle: Handle, reason: FreeReason) {
        self.free_if(host, handle, host.now(), |_| Some(reason));
    }

    /// Frees an entry that is left over from a reset, or for which there is a reason.
    #[inline(always)]
    pub(super) fn free_if(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        now: Instant,
        reason: impl FnOnce(&Connection) -> Option<FreeReason>,
    ) -> bool {
        let Self {
            entries,
            requests,
            accounts,
            wire_ids,
            live,
            ..
        } = self;
        entries.remove_if(
            handle,
            #[inline(always)]
            |entry| {
                let (account, connection) =
                    (accounts.of_mut(entry.owner.function()), &entry.connection);
                let reason = if account.owner == entry.owner {
                    let Some(reason) = reason(connection) else {
                        return false;
                    };
                    account.count_entry(connection.state(), connection.class(), -1);
                    account.stats.down(Figure::Total);
                    account.stats.up(reason.figure());
                    *live = live.wrapping_sub(1);
                    reason
                } else {
                    // The purge has settled the rest.
                    account.stale = account
                        .stale
                        .saturating_sub((!connection.is_inherited).into());
                    account.purged_by
                };
                if host.is_watching() {
                    report(host, Event::Freed(reason), entry);
                }
                wire_ids.release(entry.pv_cm_id, now);
                if connection.requester().is_some() {
                    release_request(requests, accounts, entry);
                }
                true
            },
        )
    }
}

/// Marks a branch as cold.
#[cold]
fn rarely() {}

#[cold]
fn release_request<M: Memory>(
    requests: &mut Requests<M>,
    accounts: &mut Accounts<M>,
    entry: &Entry,
) {
    if let Some(requester) = entry.connection.requester() {
        requests.release(accounts, requester, (entry.owner, entry.sl_cm_id), None);
    }
}

#[cold]
fn report(host: &mut impl Host, event: Event, entry: &Entry) {
    host.observe(event, &entry.view());
}
