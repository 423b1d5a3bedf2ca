// SPDX-License-Identifier: GPL-2.0

//! One device's map: its entries, and the bookkeeping that follows every change to one.

use super::{
    accounts::{Account, Accounts, CLASSES},
    entry::{Entry, EntryView, QpStatus, BY_PV_CM_ID, BY_SL_CM_ID},
    failures::{Cause, Failure, Failures},
    figures::{Figure, Stats},
    function::{Function, Owner},
    host::{moment, DropReason, Event, Host, Verdict},
    mad::{End, Mad},
    requests::{Filed, Requests},
    rules::{rarely, Case, Class, Connection, FreeReason, Moment, News, State, Step},
    store::{Full, Handle, Handles, HashKey, Memory, Table, SLOTS},
    time::Instant,
    wire_ids::WireIds,
};

/// The highest quota.
pub const MOST_QUOTA: u32 = 1 << 24;

/// The default quota on a card that lets a function have `max_qps` QPs. It is a quarter more, so
/// that a full function has many entries without a QP of their own, and a short search finds one.
pub fn default_quota(max_qps: u32) -> u32 {
    (max_qps.saturating_add(max_qps / 4)).clamp(1 << 16, MOST_QUOTA)
}

/// The most entries or request records in one page of a listing.
pub const PAGE_LEN: usize = SLOTS;

/// The most memory that an entry or a request record adds to a growing map, with its indexes.
pub const BYTES_PER_ITEM: usize = 100;

/// Most hosts never have more entries, and so never pay for rehashing. The buckets take 512 KiB.
const LEAST_BUCKETS: usize = 1 << 16;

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
fn queue(owner: Owner, class: usize) -> usize {
    let first = usize::from(owner.function().number()).wrapping_mul(CLASSES);
    first.wrapping_add(class)
}

/// A change to a connection.
pub(super) trait Rule: FnOnce(&mut Connection, Moment) -> News {}

impl<F: FnOnce(&mut Connection, Moment) -> News> Rule for F {}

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
    pub(super) wire_ids: WireIds<M>,
    /// Entries that a reset has ended, and that are not freed yet.
    ended: usize,
    /// The most entries that were live before one ended.
    pub(super) past_peak: u64,
}

impl<M: Memory> IdMap<M> {
    /// An empty map, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        Some(Self {
            entries: Table::new(HashKey(seed.hash_key), LEAST_BUCKETS)?,
            requests: Requests::new(HashKey(seed.hash_key))?,
            accounts: Accounts::new()?,
            wire_ids: WireIds::starting_near(seed.first_id)?,
            ended: 0,
            past_peak: 0,
        })
    }

    /// One function's figures.
    pub fn function_stats(&self, function: Function) -> &Stats {
        &self.accounts.of(function).stats
    }

    /// The device's figures, with the MADs that named no function.
    pub fn stats(&self) -> Stats {
        let mut sum = Stats::ZERO;
        for function in Function::all().map(Some).chain([None]) {
            for figure in Figure::ALL {
                sum.add(figure, self.accounts.of(function).stats.get(figure));
            }
        }
        sum.set(Figure::Peak, self.peak());
        sum
    }

    /// The device's peak, which is not the sum of its functions'.
    pub(super) fn peak(&self) -> u64 {
        (self.past_peak).max(self.entries.count().wrapping_sub(self.ended) as u64)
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

    /// What has become of an entry's QP.
    pub fn qp_status(&self, host: &impl Host, entry: &EntryView) -> QpStatus {
        match entry.qpn.and_then(|qpn| host.holds_qp(entry.function, qpn)) {
            Some(true) => QpStatus::Held,
            Some(false) => QpStatus::Gone,
            None => QpStatus::Unknown,
        }
    }

    /// How many entries of one page count against a function's quota and cannot be given up, or
    /// `None` past the last page.
    pub fn live_in_page(&self, host: &impl Host, function: Function, page: usize) -> Option<usize> {
        let is_live = |entry: &EntryView| {
            (entry.function, entry.class) == (function, Class::Alive)
                && self.qp_status(host, entry) != QpStatus::Gone
        };
        Some(self.entry_page(page)?.filter(is_live).count())
    }

    /// Forgets a function's counters, peak and failures. The device's counters do not fall.
    pub fn clear_history(&mut self, function: Function) {
        for figure in Figure::ALL.into_iter().filter(|figure| !figure.is_gauge()) {
            let stats = &mut self.accounts.of_mut(function).stats;
            let value = stats.get(figure);
            if figure == Figure::Peak {
                stats.set(figure, stats.get(Figure::Total));
            } else {
                stats.set(figure, 0);
                self.accounts.of_mut(None).stats.add(figure, value);
            }
        }
        *self.accounts.failures_mut(Some(function)) = Failures::NONE;
    }

    /// Whether a MAD that was translated for `owner` comes from the peer of the entry that it names.
    pub fn is_from_peer(&self, owner: Function, mad: &Mad) -> bool {
        let entry = self.by_sl_cm_id(self.accounts.of(owner).owner, mad.remote_id());
        entry.is_some_and(|(_, entry)| entry.connection.peer_cm_id == mad.local_id())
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
        let (owner, entries) = (account.owner, account.stats.get(Figure::Total));
        if entries == 0 && self.requests.held_by(owner) == 0 {
            return;
        }
        (account.owner, account.purged_by) = (owner.next_generation(), reason);
        account.stale = account.stale.saturating_add(account.charged);
        (account.charged, account.alive) = (0, 0);
        for &gauge in Figure::ALL.iter().filter(|it| it.is_gauge()) {
            account.stats.set(gauge, 0);
        }
        account.stats.add(reason.figure(), entries);
        (self.past_peak, self.ended) = (self.peak(), self.ended.wrapping_add(entries as usize));
        (0..CLASSES).for_each(|class| self.entries.condemn(queue(owner, class)));
        self.requests.table.condemn(owner.position());
    }

    #[inline(always)]
    pub(super) fn by_sl_cm_id(&self, owner: Owner, sl_cm_id: u32) -> Option<(Handle, &Entry)> {
        self.entries
            .find(BY_SL_CM_ID, Entry::sl_key(owner, sl_cm_id))
    }

    #[inline(always)]
    pub(super) fn by_pv_cm_id(&self, pv_cm_id: u32) -> Option<(Handle, &Entry)> {
        let found = self.entries.find(BY_PV_CM_ID, Entry::pv_key(pv_cm_id));
        found.filter(|(_, entry)| self.accounts.of(entry.owner.function()).owner == entry.owner)
    }

    /// The entry that has answered a request, while its handshake lasts.
    pub(super) fn answer_to(&self, filed: &Filed) -> Option<(Handle, &Entry)> {
        let record = &filed.record;
        let requester = Some((record.request.guid, record.peer_cm_id));
        let answer = self.by_sl_cm_id(filed.owner, record.sl_cm_id);
        answer.filter(|(_, it)| !record.request.is_new && it.connection.requester() == requester)
    }

    #[cold]
    pub(super) fn refuse(&mut self, function: Option<Function>, reason: DropReason) -> Verdict {
        self.accounts.count(function, reason.figure());
        Verdict::Drop(reason)
    }

    /// Ends a handshake that never came to have an entry. The record stays for stragglers.
    #[cold]
    pub(super) fn fail_request(&mut self, handle: Handle, cause: Cause, at: Instant) {
        if let Some(Filed { record, owner, .. }) = self.requests.table.get_mut(handle) {
            record.wait.expects_answer = false;
            record.request.abandoned |= matches!(cause, Cause::Rejected { .. });
            let (resends, opening) = (record.wait.resends, record.request.opening);
            let failure = Failure::new(at, cause, resends, opening, record.peer_cm_id);
            self.accounts.fail(owner.known_function(), failure);
        }
    }

    /// A function's quota. It is 0 while resets have left more than that to be freed, so that a
    /// guest which resets itself again and again cannot outrun the cleanup.
    fn quota_now(&self, host: &impl Host, function: Function) -> u32 {
        let account = self.accounts.of(function);
        let quota = account.quota.unwrap_or_else(|| host.quota());
        Some(quota).filter(|&it| account.stale <= it).unwrap_or(0)
    }

    /// Whether `function` may have one more entry.
    pub(super) fn has_room(&self, host: &impl Host, function: Function) -> bool {
        self.accounts.of(function).charged < self.quota_now(host, function)
    }

    /// The same, after evicting its own entries if that helps.
    pub(super) fn make_room(&mut self, host: &mut impl Host, function: Function) -> bool {
        let Account { owner, alive, .. } = *self.accounts.of(function);
        for _ in 0..EVICTIONS_PER_CALL {
            if self.has_room(host, function) || alive >= self.quota_now(host, function) {
                break;
            }
            let oldest = |class| self.entries.oldest(queue(owner, class as usize));
            if let Some(victim) = EVICTION_ORDER.into_iter().find_map(oldest) {
                self.free(host, victim, FreeReason::Evicted);
            }
        }
        self.has_room(host, function)
    }

    /// Adds an entry, whose connection `fill` builds in its slot.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        host: &mut impl Host,
        (owner, sl_cm_id, pv_cm_id): (Owner, u32, u32),
        fill: impl FnOnce(&mut Connection, &Requests<M>),
    ) -> Result<(), Full> {
        let account = self.accounts.of_mut(owner.function());
        let keys = [Entry::sl_key(owner, sl_cm_id), Entry::pv_key(pv_cm_id)];
        let handle = self.entries.insert(
            keys.map(Some),
            #[inline(always)]
            |entry| {
                (entry.owner, entry.sl_cm_id, entry.pv_cm_id) = (owner, sl_cm_id, pv_cm_id);
                fill(&mut entry.connection, &self.requests);
                let (state, class) = (entry.connection.state(), entry.connection.class());
                account.count_entry(state, class, 1);
                account.stats.raise_peak(account.stats.get(Figure::Total));
                queue(owner, class as usize)
            },
        )?;
        if host.is_watching(Event::Made) {
            let made = self.entries.get(handle);
            made.inspect(|it| report(host, Event::Made, it));
        }
        Ok(())
    }

    /// Follows a message in an entry, and returns whether that owns it.
    #[inline(always)]
    pub(super) fn follow(&mut self, host: &mut impl Host, handle: Handle, step: Step<'_>) -> bool {
        // The rules are the same in each case, but the compiler fits a copy of them to each.
        self.follow_if(host, handle, step, Case::ByTheBook) || {
            // A cold call tells it to give the registers to the case above.
            rarely(|| core::hint::black_box(()));
            self.follow_if(host, handle, step, Case::Inherited)
                || rarely(move || self.follow_if(host, handle, step, Case::Any))
        }
    }

    #[inline(always)]
    fn follow_if(&mut self, host: &mut impl Host, at: Handle, step: Step<'_>, case: Case) -> bool {
        let Some(Entry { connection, .. }) = self.entries.get(at) else {
            return false;
        };
        let applies = case.fits(step, connection) && connection.owns(step);
        if applies {
            self.update(
                host,
                at,
                #[inline(always)]
                |it, at| match step.sender {
                    End::Function => it.sent(step, at),
                    End::Peer => it.received(step, at),
                },
            );
        }
        applies
    }

    /// Runs a rule, then brings the counters, the queues, the timer, the request record and the
    /// trace in line. No connection changes in any other way.
    #[inline(always)]
    pub(super) fn update(&mut self, host: &mut impl Host, handle: Handle, rule: impl Rule) {
        let (accounts, requests) = (&mut self.accounts, &mut self.requests);
        self.entries.update(
            handle,
            #[inline(always)]
            |entry| {
                let (at, old) = (moment(host), &entry.connection);
                let (owner, sl_cm_id) = (entry.owner, entry.sl_cm_id);
                let account = accounts.of_mut(owner.function());
                let (old_state, old_class, requester) = (old.state(), old.class(), old.requester());
                let news = rule(&mut entry.connection, at);
                let new = &entry.connection;
                let (state, class, due) = (new.state(), new.class(), new.wait.due);
                let ended = requester.filter(|_| requester != new.requester());

                account.count_entry(old_state, old_class, -1);
                account.count_entry(state, class, 1);
                account.count_news(news, || new.opening.age(at.now));
                if let Some((cause, resends)) = Cause::of(news) {
                    let failure = Failure::new(at.now, cause, resends, new.opening, sl_cm_id);
                    accounts.fail(Some(owner.function()), failure);
                }
                if state != old_state {
                    report(host, Event::Left(old_state), entry);
                }
                if let Some(ended) = ended {
                    let keep_until = (state == State::Closing).then_some(due);
                    requests.release(ended, (owner, sl_cm_id), keep_until);
                }
                let moved_to = (class != old_class).then(|| queue(owner, class as usize));
                (due, moved_to)
            },
        )
    }

    /// Frees each entry that is left over from a reset or has a reason, and returns the others.
    #[inline(always)]
    pub(super) fn free_if(
        &mut self,
        host: &mut impl Host,
        handles: Handles,
        now: Instant,
        reason: impl Fn(&Connection) -> Option<FreeReason>,
    ) -> Handles {
        self.past_peak = self.peak();
        let (accounts, requests) = (&mut self.accounts, &mut self.requests);
        self.entries.remove_all(
            handles,
            #[inline(always)]
            |entry| {
                let (account, old) = (accounts.of_mut(entry.owner.function()), &entry.connection);
                let (reason, requester) = if account.owner == entry.owner {
                    let (reason, requester) = (reason(old)?, old.requester());
                    account.count_entry(old.state(), old.class(), -1);
                    account.stats.add(reason.figure(), 1);
                    (reason, requester)
                } else {
                    // The purge has settled the rest, and condemned any record.
                    account.stale = account.stale.saturating_sub((!old.is_inherited).into());
                    self.ended = self.ended.wrapping_sub(1);
                    (account.purged_by, None)
                };
                self.wire_ids.release(entry.pv_cm_id, now);
                if let Some(requester) = requester {
                    requests.release(requester, (entry.owner, entry.sl_cm_id), None);
                }
                report(host, Event::Freed(reason), entry);
                Some(())
            },
        )
    }

    #[cold]
    pub(super) fn free(&mut self, host: &mut impl Host, handle: Handle, reason: FreeReason) {
        self.free_if(host, [handle].into(), host.now(), |_| Some(reason));
    }
}

fn report(host: &mut impl Host, event: Event, entry: &Entry) {
    if host.is_watching(event) {
        rarely(move || host.observe(event, &entry.view()));
    }
}
