// SPDX-License-Identifier: GPL-2.0

//! One device's map, which keeps its entries, its request records and its accounts in step.

use super::{
    accounts::Accounts,
    entries::{Entries, Found},
    entry::{Entry, EntryView},
    failures::{Cause, Failure, Loss},
    figures::{Figure, Stats},
    function::Function,
    host::{DropReason, Host, Verdict},
    mad::{End, Mad, Message},
    requests::{Filed, Requests},
    rules::{
        Class, Connection, FreeReason, News, Opening, Peer, QpStatus, Standing, State, Step,
        Unanswered, Wait,
    },
    store::{Handle, HashKey, Memory, SLOTS},
    time::{Instant, Span, Tick},
};

/// The most entries or request records in one page of a listing.
pub const PAGE_LEN: usize = SLOTS;

/// The most memory that an entry or a request record adds to a growing map, with its indexes.
pub const BYTES_PER_ITEM: usize = 120;

/// The values of each table that one call of the cleanup visits. It bounds how long the handlers
/// wait.
const BATCH: usize = 512;

/// How long the cleanup rests after it has met a broken invariant, which it may never get past.
const REST_WHEN_BROKEN: Span = Span::from_secs(1);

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
    pub(super) entries: Entries<M>,
    pub(super) requests: Requests<M>,
    pub(super) accounts: Accounts<M>,
    /// When an invariant was last found broken.
    broken_at: Option<Instant>,
}

/// What the map shows, and what an operator can do to it.
impl<M: Memory> IdMap<M> {
    /// An empty map, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        Some(Self {
            entries: Entries::new(HashKey(seed.hash_key), seed.first_id)?,
            requests: Requests::new(HashKey(seed.hash_key))?,
            accounts: Accounts::new()?,
            broken_at: None,
        })
    }

    /// One function's figures.
    pub fn function_stats(&self, function: Function) -> &Stats {
        &self.accounts.of(function).stats
    }

    /// The device's figures, with the MADs that named no function.
    pub fn stats(&self) -> Stats {
        let mut sum = self.accounts.sum();
        // The functions need not have had their peaks at the same time.
        sum.set(Figure::Peak, self.entries.peak);
        sum
    }

    /// A function's latest failures, oldest first, or with `None` those that named no function.
    pub fn failures(
        &self,
        function: impl Into<Option<Function>>,
    ) -> impl Iterator<Item = &Failure> {
        self.accounts.failures(function).iter()
    }

    /// How many request records are held.
    pub fn request_count(&self) -> usize {
        self.requests.table.count()
    }

    /// One page of the live entries, or `None` past the last. Entries never move, so a reader may
    /// unlock between pages and still sees once each entry that stays.
    pub fn entry_page(&self, page: usize) -> Option<impl Iterator<Item = EntryView> + '_> {
        let entries = self.entries.table.page(page)?;
        let live = entries.filter(|entry| self.accounts.is_current(entry.owner));
        Some(live.map(Entry::view))
    }

    /// One page of the REQs that a timeout REJ may still follow, each as its function and its
    /// sender's id, or `None` past the last.
    pub fn request_page(&self, page: usize) -> Option<impl Iterator<Item = (Function, u32)> + '_> {
        let records = self.requests.table.page(page)?;
        let live = records.filter(|filed| self.accounts.is_current(filed.owner));
        Some(
            live.filter_map(|filed| Some((filed.owner.known_function()?, filed.record.peer_cm_id))),
        )
    }

    /// What has become of an entry's QP.
    pub fn qp_status(&self, host: &impl Host, entry: &EntryView) -> QpStatus {
        let found = self.entries.by_pv_cm_id(&self.accounts, entry.pv_cm_id);
        found.map_or(QpStatus::Unknown, |(_, entry)| {
            self.shown_qp_status(host, entry)
        })
    }

    fn shown_qp_status(&self, host: &impl Host, entry: &Entry) -> QpStatus {
        match (
            self.entries.look_up_qp(host, entry),
            entry.connection.qp_status,
        ) {
            // The newer connection has ended. Only one of the older ones can get the QP back, and
            // which that is is decided at the quota.
            (QpStatus::Held, QpStatus::Reused) => QpStatus::Reused,
            (status, _) => status,
        }
    }

    /// How many entries of one page count against a function's quota and cannot be given up, or
    /// `None` past the last page.
    pub fn live_in_page(&self, host: &impl Host, function: Function, page: usize) -> Option<usize> {
        let account = self.accounts.of(function);
        let spares_some = account.entries(Standing::WithoutQp) > Standing::KEPT_WITHOUT_QP
            && host.has_qp_lookup();
        let is_live = |entry: &&Entry| {
            entry.owner == account.owner
                && entry.connection.phase.standing().class() == Class::Alive
                && !(spares_some && entry.connection.standing() == Standing::WithoutQp)
                && matches!(
                    self.shown_qp_status(host, entry),
                    QpStatus::Held | QpStatus::Unknown
                )
        };
        Some(self.entries.table.page(page)?.filter(is_live).count())
    }

    /// Gives a function a quota of its own, or with `None` the host's again.
    pub fn set_quota(&mut self, function: Function, quota: Option<u32>) {
        self.accounts.of_mut(function).quota = quota;
    }

    /// A function's own quota, if it has one.
    pub fn quota(&self, function: Function) -> Option<u32> {
        self.accounts.of(function).quota
    }

    /// Forgets a function's counters, peak and failures. The device's counters do not fall.
    pub fn clear_history(&mut self, function: Function) {
        self.accounts.clear_history(function);
    }

    /// Ends all of a function's entries and records at once, for `reason`: a reset or a flush.
    /// [`Self::expire`] releases their memory.
    pub fn purge(&mut self, function: Function, reason: FreeReason) {
        let account = self.accounts.of(function);
        let owner = account.owner;
        if account.stats.get(Figure::Total) != 0 || self.requests.held_by(owner) != 0 {
            self.entries.purge(&mut self.accounts, function, reason);
            self.requests.table.condemn(owner.position());
        }
    }
}

/// What the driver does with a MAD after the map has passed it.
impl<M: Memory> IdMap<M> {
    /// Charges the record of a REQ from RoCE to the function that it turned out to be for.
    pub fn charge_request(&mut self, function: Function, req: &Mad) {
        let record = self.requests.sent_by(req.req_ca_guid(), req.local_id());
        if let (Some(Message::Req), Some((handle, _))) = (req.message(), record) {
            (self.requests).charge(handle, self.accounts.of(function).owner);
        }
    }

    /// Whether a MAD that was translated for `owner` is from the peer of the connection that it
    /// names. `source` is the GID that it came from, if that is known.
    ///
    /// A guest that bonds two functions gets its MADs through the other one after a fail-over, and
    /// its ib_cm accepts them. So such a MAD may go where it is addressed, and a stranger's may
    /// not.
    pub fn is_from_peer(&self, owner: Function, source: Option<[u8; 16]>, mad: &Mad) -> bool {
        let Some(message) = mad.message() else {
            return false;
        };
        // On RoCE a GID is the IP address that rdma_cm names.
        let is_at_source = |opening: &Opening| {
            opening.peer == Peer::UNKNOWN || source.is_none_or(|gid| opening.peer == Peer(gid))
        };
        if message == Message::Rej && mad.rej_gives_up() {
            if let Some((_, filed)) = self.requests.withdrawn_by(&self.accounts, mad) {
                return filed.owner.known_function() == Some(owner)
                    && is_at_source(&filed.record.request.opening);
            }
        }
        let owner = self.accounts.of(owner).owner;
        let entry = self.entries.by_sl_cm_id(owner, mad.receiver_id(message));
        entry.is_some_and(|(_, Entry { connection, .. })| {
            is_at_source(&connection.opening) && connection.may_be_from_peer(message, mad)
        })
    }

    /// Counts and lists a translated MAD that was from `function`, or should have reached it.
    pub fn count_loss(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        loss: Loss,
        outbound: bool,
        mad: &Mad,
    ) {
        let owner = self.accounts.of(function).owner;
        let now = host.now();
        let entry = match (outbound, mad.message()) {
            (_, None) | (true, Some(Message::SidrRep)) => None,
            (false, Some(Message::Req | Message::SidrReq)) => None,
            (true, Some(_)) => self.entries.by_pv_cm_id(&self.accounts, mad.local_id()),
            (false, Some(message)) => self.entries.by_sl_cm_id(owner, mad.receiver_id(message)),
        };
        let opening = match (entry, mad.message()) {
            (Some((_, entry)), _) => entry.connection.opening,
            (None, Some(message)) if !outbound => Opening::of(mad, message, End::Peer, port, now),
            _ => Opening::UNKNOWN,
        };
        let failure = Failure::new(now, Cause::Lost(loss), 0, opening, mad.local_id());
        self.accounts.fail(function, failure);
    }
}

/// The cleanup, which frees what is past its deadline or its function's reset, a batch at a time.
impl<M: Memory> IdMap<M> {
    /// When [`Self::expire`] next has work. That may be in the past.
    pub fn next_deadline(&mut self) -> Option<Instant> {
        let earliest = (self.entries.table.earliest()).min(self.requests.table.earliest());
        let rested = self.broken_at.map(|at| at.deadline_in(REST_WHEN_BROKEN));
        earliest.max(rested.unwrap_or(Tick::ORIGIN)).instant()
    }

    /// Whether that may have moved sooner since it was last asked for.
    pub fn may_be_due_sooner(&self) -> bool {
        self.entries.table.is_sooner() || self.requests.table.is_sooner()
    }

    /// Frees one batch of what is due and, if that leaves time, of what resets have ended.
    pub fn expire(&mut self, host: &mut impl Host) {
        let now = host.now();
        let mut budget = BATCH;
        while let Some(due) = self.entries.table.take_work(now.tick(), &mut budget) {
            for handle in due {
                self.expire_entry(host, handle, now);
            }
        }
        let mut budget = BATCH;
        while let Some(due) = self.requests.table.take_work(now.tick(), &mut budget) {
            for handle in due {
                self.expire_request(handle, now);
            }
        }
        self.is_broken(host);
    }

    fn expire_entry(&mut self, host: &mut impl Host, handle: Handle, now: Instant) -> Option<()> {
        let mut entry = self.entries.table.get(handle)?;
        let function = entry.owner.function();
        if !self.accounts.is_current(entry.owner) {
            let reason = self.accounts.of(function).purged_by;
            self.entries
                .remove(host, &mut self.accounts, handle, reason);
            return Some(());
        }
        if entry.connection.wait.overdue <= now.tick() {
            self.update(host, handle, |connection| connection.miss_answer(now));
            entry = self.entries.table.get(handle)?;
        }
        if entry.connection.wait.deadline <= now.tick() {
            let holds_qp = |qpn| host.holds_qp(function, qpn) == Some(true);
            match entry.connection.end(holds_qp) {
                Some(reason) => _ = self.free(host, handle, reason),
                None => self.update(host, handle, |connection| connection.presume(now)),
            }
        }
        Some(())
    }

    fn expire_request(&mut self, handle: Handle, now: Instant) -> Option<()> {
        let filed = self.requests.table.get(handle)?;
        let mut wait = filed.record.wait;
        if !self.accounts.is_current(filed.owner) {
            wait = Wait::until(now, Tick::ORIGIN);
        } else if let Some((_, entry)) = self.answer_to(filed) {
            // Its entry frees it, when the handshake is over.
            let next_tick = now.deadline_in(Span(0));
            wait = Wait::until(now, entry.connection.wait.deadline.max(next_tick));
        } else if wait.overdue <= now.tick() {
            wait.expect_no_answer();
            // A lone REQ is a late copy of one that was answered, or its sender would have resent.
            if wait.resends != 0 {
                let cause = Cause::NoAnswer {
                    by: End::Function,
                    to: Unanswered::Req,
                };
                self.requests.fail(&mut self.accounts, handle, cause, now);
            }
        }
        match wait.deadline > now.tick() {
            true => self.requests.update(handle, |record| record.wait = wait),
            false => self.requests.remove(handle),
        }
        Some(())
    }
}

/// What the handlers build on.
impl<M: Memory> IdMap<M> {
    /// The entry that has answered a request, while its handshake lasts.
    pub(super) fn answer_to(&self, filed: &Filed) -> Found<'_> {
        let record = &filed.record;
        let requester = Some((record.request.guid, record.peer_cm_id));
        let answer = self.entries.by_sl_cm_id(filed.owner, record.answer()?);
        answer.filter(|(_, entry)| entry.connection.requester() == requester)
    }

    /// Follows a message in the entry that owns it.
    pub(super) fn follow(&mut self, host: &mut impl Host, handle: Handle, step: &Step<'_>) {
        self.update(host, handle, |connection| connection.follow(step));
    }

    /// Lets `change` alter a connection, and ends its request record with its handshake.
    pub(super) fn update(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        change: impl FnOnce(&mut Connection) -> News,
    ) {
        let requests = &mut self.requests;
        self.entries
            .update(host, &mut self.accounts, handle, |entry| {
                let requester = entry.connection.requester();
                let news = change(&mut entry.connection);
                if let Some(old) =
                    requester.filter(|&old| Some(old) != entry.connection.requester())
                {
                    match entry.connection.state() {
                        State::Closing => requests.keep_for_stragglers(old, entry),
                        _ => requests.release(old, entry),
                    }
                }
                news
            });
    }

    /// Frees a live entry, and its request record.
    pub(super) fn free(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        reason: FreeReason,
    ) -> Option<()> {
        let entry = self.entries.table.get(handle)?;
        if let Some(requester) = entry.connection.requester() {
            self.requests.release(requester, entry);
        }
        (self.entries).remove(host, &mut self.accounts, handle, reason)
    }

    /// Counts a MAD that is dropped. If an invariant was found broken, that is the reason.
    #[cold]
    pub(super) fn drop_mad(
        &mut self,
        host: &mut impl Host,
        function: Option<Function>,
        mut reason: DropReason,
    ) -> Verdict {
        if self.is_broken(host) {
            reason = DropReason::Broken;
        }
        self.accounts.count(function, reason.figure());
        Verdict::Drop(reason)
    }

    /// Whether an invariant was found broken since this was last asked. The host hears of the
    /// first.
    pub(super) fn is_broken(&mut self, host: &mut impl Host) -> bool {
        let is_broken = self.entries.table.is_broken() || self.requests.table.is_broken();
        if is_broken {
            self.report_broken(host);
        }
        is_broken
    }

    #[cold]
    fn report_broken(&mut self, host: &mut impl Host) {
        let what = (self.entries.table.take_broken()).or(self.requests.table.take_broken());
        if let (None, Some(what)) = (self.broken_at.replace(host.now()), what) {
            host.report_broken(what);
        }
    }
}
