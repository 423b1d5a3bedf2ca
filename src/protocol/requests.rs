// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing and its peer, and leads a timeout REJ, which need
//! not carry our id, to its function. It lasts a window, or until its handshake is over.

use super::{
    accounts::Accounts,
    entry::Entry,
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    mad::{End, Mad, Message, Token, UNKNOWN},
    rules::{Moment, Opening, Phase, Request, Requester, Timing, Wait},
    store::{Full, Handle, HashKey, Key, Memory, Owned, Table, Value},
    time::{Instant, Tick},
};

/// The index by the sender's GUID and id, which is how ib_cm knows a requester.
const BY_SENDER: usize = 0;
/// The index by what an answer carries: its function, the sender's id and the transaction id.
const BY_TRANSACTION: usize = 1;
const INDEXES: usize = 2;

/// Records that all functions share. With the reserves and the indexes they fit in 16 MiB.
const SHARED: usize = 105_000;
/// Records that a function can always have.
const RESERVED: usize = 256;
/// Enough for the handshakes of a busy host, in 32 KiB.
const LEAST_BUCKETS: usize = 4096;

/// Senders may share an id and a transaction, so that an answer cannot tell them apart. This many
/// such twins are answered in the order that they came. Any more have a record only for their
/// timeout REJ, which keeps the wire from making one hash chain long.
const TWINS: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) peer_cm_id: u32,
    pub(super) transaction: Token,
    pub(super) request: Request,
    pub(super) wait: Wait,
    /// The function's id for it, unless it is new.
    pub(super) sl_cm_id: u32,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            peer_cm_id: 0,
            transaction: UNKNOWN,
            request: Request::UNKNOWN,
            wait: Wait::for_ever(Instant::ORIGIN),
            sl_cm_id: 0,
        }
    }
}

impl Record {
    /// The record of a REQ that came through `port`.
    pub(super) fn of(req: &Mad, port: u8, at: Moment) -> Self {
        let request = Request {
            guid: req.req_ca_guid(),
            timing: Timing::of(req),
            opening: Opening::of(req, Message::Req, End::Peer, port, at.now),
            is_abandoned: false,
            is_new: true,
        };
        Self {
            peer_cm_id: req.local_id(),
            transaction: req.transaction_id(),
            request,
            wait: Wait::for_answer(at.now, request.timing.window_end(at)),
            sl_cm_id: 0,
        }
    }

    /// A record from the C code, which keeps only the sender's id.
    pub(super) fn inherited(peer_cm_id: u32, at: Moment) -> Self {
        Self {
            peer_cm_id,
            request: Request {
                is_new: true,
                ..Request::UNKNOWN
            },
            wait: Wait::until(at.now, Timing::DEFAULT.window_end(at)),
            ..Self::default()
        }
    }

    /// The id with which the function has answered it.
    pub(super) fn answer(&self) -> Option<u32> {
        (!self.request.is_new).then_some(self.sl_cm_id)
    }

    /// Whether another REQ from its sender repeats it, and does not begin another handshake.
    fn is_resent_as(&self, new: &Self) -> bool {
        self.transaction == new.transaction
            && self.request.timing == new.request.timing
            && !self.request.is_abandoned
            && !self.is_inherited()
    }

    fn is_inherited(&self) -> bool {
        self.request.opening.opened_by.is_none()
    }
}

/// A record as the table holds it.
#[derive(Clone, Copy, Default)]
pub(super) struct Filed {
    pub(super) record: Record,
    pub(super) owner: Owner,
    /// Its place among its [twins](TWINS).
    rank: u8,
}

pub(super) type Found<'a> = Option<(Handle, &'a Filed)>;

fn key(token: Token, id: u32, rest: u32) -> Key {
    let wide = u64::from_ne_bytes(token);
    Key(rest, id, wide as u32, (wide >> u32::BITS) as u32)
}

fn sender_key(guid: Token, id: u32) -> Key {
    key(guid, id, 0)
}

fn transaction_key(owner: Owner, transaction: Token, id: u32, rank: u8) -> Key {
    key(transaction, id, (owner.0 << u8::BITS) | u32::from(rank))
}

impl Value for Filed {
    fn key(&self, index: usize) -> Option<Key> {
        let Record {
            peer_cm_id,
            transaction,
            request,
            ..
        } = &self.record;
        match index {
            BY_SENDER => Some(sender_key(request.guid, *peer_cm_id)),
            _ if self.rank < TWINS => Some(transaction_key(
                self.owner,
                *transaction,
                *peer_cm_id,
                self.rank,
            )),
            _ => None,
        }
    }

    /// Each function's records are in a queue, so that its reset finds them.
    fn queue(&self) -> usize {
        self.owner.position()
    }

    fn due(&self) -> Tick {
        self.record.wait.due()
    }
}

pub(super) struct Requests<M: Memory> {
    pub(super) table: Table<Filed, M, INDEXES, { Owner::POSITIONS + 1 }>,
    /// How many each function has, with those that a reset has ended.
    held: Owned<M, u32, { Owner::POSITIONS }>,
}

#[expect(clippy::indexing_slicing, reason = "each position has a count")]
impl<M: Memory> Requests<M> {
    pub(super) fn new(hash_key: HashKey) -> Option<Self> {
        Some(Self {
            table: Table::new(hash_key, LEAST_BUCKETS)?,
            held: M::block(|_| 0)?,
        })
    }

    /// Allocates one page for so many records, up to [`SHARED`], and returns whether any lacked.
    pub(super) fn reserve(&mut self, records: usize) -> Result<bool, Full> {
        self.table.reserve(records.min(SHARED))
    }

    pub(super) fn held_by(&self, owner: Owner) -> usize {
        self.held.items[owner.position()] as usize
    }

    /// A function may hold twice as many shared records as are still free. A flood aimed at one
    /// function therefore takes two thirds of what was free, and leaves the rest to the others.
    fn has_room_for(&self, owner: Owner) -> bool {
        let held = self.held_by(owner);
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.count())
    }

    /// Counts a record in, or with -1 out.
    fn count(&mut self, owner: Owner, change: i32) {
        let held = &mut self.held.items[owner.position()];
        *held = held.wrapping_add_signed(change);
    }

    pub(super) fn sent_by(&self, guid: Token, id: u32) -> Found<'_> {
        self.table.find(BY_SENDER, sender_key(guid, id))
    }

    /// A record from the C code, which any GUID and any transaction match.
    pub(super) fn inherited(&self, id: u32) -> Found<'_> {
        (self.sent_by(UNKNOWN, id)).filter(|(_, filed)| filed.record.is_inherited())
    }

    /// The live record of the REQ that a timeout REJ from the wire gives up.
    pub(super) fn withdrawn_by(&self, accounts: &Accounts<M>, rej: &Mad) -> Found<'_> {
        (self.sent_by(rej.rej_ca_guid(), rej.local_id()))
            .or_else(|| self.inherited(rej.local_id()))
            .filter(|(_, filed)| accounts.is_current(filed.owner))
    }

    /// The record of the REQ that an outbound REP, MRA or REJ answers. Among twins it is the first
    /// that no other id has answered.
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad) -> Found<'_> {
        let id = answer.remote_id();
        let mut first = None;
        for rank in 0..TWINS {
            // On RoCE the map may not have been told whose it is.
            for owner in [owner, Owner::UNKNOWN] {
                let key = transaction_key(owner, answer.transaction_id(), id, rank);
                let Some((handle, filed)) = self.table.find(BY_TRANSACTION, key) else {
                    continue;
                };
                if (filed.record.answer()).is_none_or(|sl_cm_id| sl_cm_id == answer.local_id()) {
                    return Some((handle, filed));
                }
                first.get_or_insert((handle, filed));
            }
        }
        first.or_else(|| self.inherited(id).filter(|(_, filed)| filed.owner == owner))
    }

    /// The first place among its twins that is free for a record, or [`TWINS`] if none is.
    fn free_rank(&self, owner: Owner, record: &Record) -> u8 {
        let key = |rank| transaction_key(owner, record.transaction, record.peer_cm_id, rank);
        let is_free = |&rank: &u8| self.table.find(BY_TRANSACTION, key(rank)).is_none();
        (0..TWINS).find(is_free).unwrap_or(TWINS)
    }

    /// Makes a record, if its function has room, or renews that of a REQ that was resent.
    pub(super) fn record(
        &mut self,
        accounts: &mut Accounts<M>,
        function: Option<Function>,
        record: Record,
    ) -> Result<(), Full> {
        let owner = accounts.of(function).owner;
        if let Some((handle, old)) = self.sent_by(record.request.guid, record.peer_cm_id) {
            let is_resend = (owner == old.owner || owner == Owner::UNKNOWN)
                && accounts.is_current(old.owner)
                && old.record.is_resent_as(&record);
            if is_resend {
                accounts.count(old.owner.known_function(), Figure::Resends);
                self.update(handle, |old| old.wait.resend(record.wait.deadline));
                return Ok(());
            }
            self.remove(handle);
        }
        if self.has_room_for(owner) {
            let rank = self.free_rank(owner, &record);
            self.table.insert(&Filed {
                record,
                owner,
                rank,
            })?;
            self.count(owner, 1);
        }
        Ok(())
    }

    /// Notes that an entry has answered a record.
    pub(super) fn answer(&mut self, handle: Handle, entry: &Entry) {
        self.update(handle, |record| {
            record.request.is_new = false;
            record.sl_cm_id = entry.sl_cm_id;
            record.wait.expect_no_answer();
        });
        self.charge(handle, entry.owner);
    }

    /// Moves a record whose function was unknown to that function's share, or frees it if that is
    /// used up. Returns whether it stays.
    pub(super) fn charge(&mut self, handle: Handle, owner: Owner) -> bool {
        let found = self.table.get(handle);
        let Some(filed) = found.filter(|filed| filed.owner == Owner::UNKNOWN) else {
            return true;
        };
        if !self.has_room_for(owner) {
            self.remove(handle);
            return false;
        }
        let rank = self.free_rank(owner, &filed.record);
        self.table.update(handle, |filed| {
            filed.owner = owner;
            filed.rank = rank;
        });
        self.count(Owner::UNKNOWN, -1);
        self.count(owner, 1);
        true
    }

    /// Counts and lists a handshake that never came to have an entry. Its record stays for
    /// stragglers.
    pub(super) fn fail(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        cause: Cause,
        now: Instant,
    ) {
        self.table.update(handle, |Filed { record, owner, .. }| {
            record.wait.expect_no_answer();
            record.request.is_abandoned |= matches!(cause, Cause::Rejected { .. });
            let Record {
                wait,
                request,
                peer_cm_id,
                ..
            } = *record;
            let failure = Failure::new(now, cause, wait.resends, request.opening, peer_cm_id);
            accounts.fail(owner.known_function(), failure);
        });
    }

    /// The record that an entry has answered for a requester.
    fn answered_with(&self, (guid, id): Requester, entry: &Entry) -> Option<Handle> {
        let (handle, filed) = self.sent_by(guid, id)?;
        let is_its_own =
            filed.owner == entry.owner && filed.record.answer() == Some(entry.sl_cm_id);
        is_its_own.then_some(handle)
    }

    /// Frees the record that an entry has answered, if it has one.
    pub(super) fn release(&mut self, requester: Requester, entry: &Entry) {
        if let Some(handle) = self.answered_with(requester, entry) {
            self.remove(handle);
        }
    }

    /// Keeps that record for as long as an entry that has closed, in case a timeout REJ is sent
    /// again.
    pub(super) fn keep_for_stragglers(&mut self, requester: Requester, entry: &Entry) {
        let closed = &entry.connection;
        if let Some(handle) = self.answered_with(requester, entry) {
            self.update(handle, |record| {
                record.wait = Wait::until(record.wait.since, closed.wait.due());
                // A requester that calls a REP stale goes on asking.
                record.request.is_abandoned = closed.phase != Phase::CalledStale;
            });
        }
    }

    pub(super) fn update(&mut self, handle: Handle, change: impl FnOnce(&mut Record)) {
        self.table.update(handle, |filed| change(&mut filed.record));
    }

    pub(super) fn remove(&mut self, handle: Handle) {
        if let Some(&Filed { owner, .. }) = self.table.get(handle) {
            self.table.remove(handle);
            self.count(owner, -1);
        }
    }
}
