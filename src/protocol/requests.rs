// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing and its peer, and leads a timeout REJ, which need
//! not carry our id, to its function. It lasts a window, or until its handshake is over.

use super::{
    accounts::Accounts,
    figures::Figure,
    function::{Function, Owner},
    mad::{End, Mad, Message, Opaque, UNKNOWN},
    rules::{rarely, Moment, Opening, Request, Requester, Step, Timing, Wait},
    store::{Full, Handle, HashKey, Key, Memory, Owned, Table, Tick, Value, FIRST, SECOND},
};

/// The key that ib_cm knows a requester by.
const BY_SENDER: bool = FIRST;
/// The key that an answer carries.
const BY_TRANSACTION: bool = SECOND;

/// Records that all functions share. With the reserves and the indexes they fit in 16 MiB.
const SHARED: usize = 115_000;
/// Records that a function can always have.
const RESERVED: usize = 256;
/// Enough for the handshakes of a busy host, in 32 KiB.
const LEAST_BUCKETS: usize = 4096;

/// Senders may share an id and a transaction, so that an answer cannot tell them apart. This many
/// are answered in the order that they came. Any more have a record only for their timeout REJ,
/// which keeps the wire from making one hash chain long.
const TWINS: u8 = 4;

/// The rank of the one record that its sender's id alone finds. That is nearly always enough, and
/// costs one short key in place of two long ones.
const SOLE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) peer_cm_id: u32,
    pub(super) transaction: Opaque,
    pub(super) request: Request,
    pub(super) wait: Wait,
    /// The function's id for it, unless it is new.
    pub(super) sl_cm_id: u32,
}

/// One from the C code, of which nothing is known.
impl Default for Record {
    fn default() -> Self {
        let mut request = Request::UNKNOWN;
        request.is_new = true;
        Self {
            peer_cm_id: 0,
            transaction: UNKNOWN,
            request,
            wait: Wait::FOR_EVER,
            sl_cm_id: 0,
        }
    }
}

impl Record {
    /// The record of a REQ that came through `port`.
    #[inline(always)]
    pub(super) fn of(req: &Mad, port: u8, at: Moment) -> Self {
        let request = Request {
            guid: req.req_ca_guid(),
            timing: Timing::of(req),
            opening: Opening::of(req, Message::Req, End::Peer, port, at.now),
            abandoned: false,
            is_new: true,
        };
        Self {
            peer_cm_id: req.local_id(),
            transaction: req.transaction_id(),
            request,
            wait: Wait::for_answer(request.timing.window_end(at)),
            sl_cm_id: 0,
        }
    }

    /// Whether no other id than this answer's has answered it.
    fn is_open_to(&self, answer: &Mad) -> bool {
        self.request.is_new || self.sl_cm_id == answer.local_id()
    }

    /// Whether another REQ from its sender repeats it, and does not begin another handshake.
    fn is_resent_as(&self, new: &Self) -> bool {
        (self.transaction, self.request.timing) == (new.transaction, new.request.timing)
            && !(self.request.abandoned || self.is_inherited())
    }

    /// Whether it is from the C code, which keeps no GUID or transaction, so that any match.
    fn is_inherited(&self) -> bool {
        self.request.opening.opened_by.is_none()
    }
}

#[derive(Default)]
pub(super) struct Filed {
    pub(super) record: Record,
    pub(super) owner: Owner,
    /// Its place among its twins, or [`SOLE`].
    rank: u8,
}

pub(super) type Found<'a> = Option<(Handle, &'a Filed)>;

fn key(opaque: Opaque, id: u32, rest: u32) -> Key {
    let wide = u64::from_ne_bytes(opaque);
    Key(rest, id, wide as u32, (wide >> 32) as u32)
}

fn transaction_key(owner: Owner, transaction: Opaque, id: u32, rank: u8) -> Key {
    key(transaction, id, (owner.0 << u8::BITS) | u32::from(rank))
}

fn sender_key(guid: Opaque, id: u32) -> Key {
    key(guid, id, 1)
}

fn sole_key(id: u32) -> Key {
    Key(0, id, 0, 0)
}

impl Value for Filed {
    fn key(&self, by: bool) -> Option<Key> {
        let (record, id) = (&self.record, self.record.peer_cm_id);
        match (by, self.rank) {
            (BY_SENDER, SOLE) => Some(sole_key(id)),
            (BY_SENDER, _) => Some(sender_key(record.request.guid, id)),
            (BY_TRANSACTION, TWINS..) => None,
            (BY_TRANSACTION, rank) => {
                Some(transaction_key(self.owner, record.transaction, id, rank))
            }
        }
    }

    fn due(&self) -> Tick {
        self.record.wait.due
    }
}

pub(super) struct Requests<M: Memory> {
    /// Each function's records are in a queue, so that its reset finds them.
    pub(super) table: Table<Filed, M, { Owner::POSITIONS + 1 }>,
    /// How many each function has, with those that a reset has ended.
    held: Owned<M, u32, { Owner::POSITIONS }>,
    /// How many are not [`SOLE`].
    ranked: u32,
}

#[expect(clippy::indexing_slicing, reason = "each position has a count")]
impl<M: Memory> Requests<M> {
    pub(super) fn new(hash_key: HashKey) -> Option<Self> {
        Some(Self {
            table: Table::new(hash_key, LEAST_BUCKETS)?,
            held: M::block(|_| 0)?,
            ranked: 0,
        })
    }

    pub(super) fn held_by(&self, owner: Owner) -> usize {
        self.held.items[owner.position()] as usize
    }

    /// A function gets up to twice what is still free, so each flood leaves a third.
    fn has_room_for(&self, owner: Owner) -> bool {
        let held = self.held_by(owner);
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.count())
    }

    /// Counts a record in, or with -1 out.
    fn count(&mut self, owner: Owner, rank: u8, change: i32) {
        let held = &mut self.held.items[owner.position()];
        *held = held.wrapping_add_signed(change);
        if rank != SOLE {
            self.ranked = self.ranked.wrapping_add_signed(change);
        }
    }

    #[inline(always)]
    fn sole(&self, id: u32) -> Found<'_> {
        self.table.find(BY_SENDER, sole_key(id))
    }

    pub(super) fn sent_by(&self, guid: Opaque, id: u32) -> Found<'_> {
        let sole = self.sole(id).filter(|it| it.1.record.request.guid == guid);
        sole.or_else(|| self.table.find(BY_SENDER, sender_key(guid, id)))
    }

    pub(super) fn inherited(&self, id: u32) -> Found<'_> {
        (self.sent_by(UNKNOWN, id)).filter(|(_, it)| it.record.is_inherited())
    }

    #[cold]
    fn free_rank(&self, owner: Owner, record: &Record) -> u8 {
        let key = |rank| transaction_key(owner, record.transaction, record.peer_cm_id, rank);
        let is_free = |&rank: &u8| self.table.find(BY_TRANSACTION, key(rank)).is_none();
        (0..TWINS).find(is_free).unwrap_or(TWINS)
    }

    /// Makes a record, if its function has room, or renews that of a REQ that was resent.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        accounts: &mut Accounts<M>,
        function: Option<Function>,
        new: Record,
    ) -> Result<(), Full> {
        let (owner, id) = (accounts.of(function).owner, new.peer_cm_id);
        if self.ranked == 0 && self.sole(id).is_none() {
            return self.insert(owner, new, SOLE);
        }
        rarely(move || {
            if let Some((handle, old)) = self.sent_by(new.request.guid, id) {
                let is_resend = (owner == old.owner || owner == Owner::UNKNOWN)
                    && accounts.is_current(old.owner)
                    && old.record.is_resent_as(&new);
                if is_resend {
                    accounts.count(old.owner.known_function(), Figure::Resends);
                    self.update(handle, |it| it.wait.resend(new.wait.due));
                    return Ok(());
                }
                self.remove(handle);
            }
            let rank = self.sole(id).map_or(SOLE, |_| self.free_rank(owner, &new));
            self.insert(owner, new, rank)
        })
    }

    #[inline(always)]
    fn insert(&mut self, owner: Owner, record: Record, rank: u8) -> Result<(), Full> {
        if self.has_room_for(owner) {
            let filed = Filed {
                record,
                owner,
                rank,
            };
            self.table.insert(filed.keys(), |slot| {
                *slot = filed;
                owner.position()
            })?;
            self.count(owner, rank, 1);
        }
        Ok(())
    }

    /// The record of the REQ that an outbound REP, MRA or REJ answers.
    #[inline(always)]
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad) -> Found<'_> {
        let sole = self.sole(answer.remote_id()).filter(|(_, it)| {
            it.record.transaction == answer.transaction_id()
                && (it.owner == owner || it.owner == Owner::UNKNOWN)
        });
        if sole.is_some_and(|(_, it)| it.record.is_open_to(answer)) {
            return sole;
        }
        rarely(move || {
            let (id, transaction) = (answer.remote_id(), answer.transaction_id());
            let mut found = sole;
            for rank in 0..TWINS {
                // On RoCE the map may not have been told whose it is.
                for owner in [owner, Owner::UNKNOWN] {
                    let key = transaction_key(owner, transaction, id, rank);
                    match self.table.find(BY_TRANSACTION, key) {
                        open @ Some((_, it)) if it.record.is_open_to(answer) => return open,
                        taken => found = found.or(taken),
                    }
                }
            }
            found.or_else(|| self.inherited(id).filter(|(_, it)| it.owner == owner))
        })
    }

    /// The REQ that a message answers, if it does, and its record.
    #[inline(always)]
    pub(super) fn behind(&self, owner: Owner, step: Step<'_>) -> (Option<Handle>, &Request) {
        if step.answers_req() {
            if let Some((handle, filed)) = self.answered_by(owner, step.mad) {
                return (Some(handle), &filed.record.request);
            }
        }
        (None, &Request::UNKNOWN)
    }

    /// Notes that `owner` has answered with this id.
    pub(super) fn answer(&mut self, handle: Handle, owner: Owner, sl_cm_id: u32) {
        if let Some(filed) = self.table.get_mut(handle) {
            (filed.record.request.is_new, filed.record.sl_cm_id) = (false, sl_cm_id);
            filed.record.wait.expects_answer = false;
            if filed.owner == Owner::UNKNOWN {
                self.charge(handle, owner);
            }
        }
    }

    /// Moves a record whose function was unknown to that function's share, or frees it if that is
    /// used up. Returns whether it stays.
    pub(super) fn charge(&mut self, handle: Handle, owner: Owner) -> bool {
        let found = self.table.get(handle);
        let Some(filed) = found.filter(|it| it.owner == Owner::UNKNOWN) else {
            return true;
        };
        if !self.has_room_for(owner) {
            self.remove(handle);
            return false;
        }
        let rank = match filed.rank {
            SOLE => SOLE,
            _ => self.free_rank(owner, &filed.record),
        };
        self.count(Owner::UNKNOWN, rank, -1);
        self.count(owner, rank, 1);
        (self.table).rekey(handle, |it| (it.owner, it.rank) = (owner, rank));
        (self.table).update(handle, |it| (it.due(), Some(owner.position())));
        true
    }

    /// Ends the record that an entry has answered: now, or at `until` for a resent REJ.
    #[inline(always)]
    pub(super) fn release(&mut self, from: Requester, answer: (Owner, u32), until: Option<Tick>) {
        let (guid, id) = from;
        let is_answered = move |(_, Filed { record, owner, .. }): &(Handle, &Filed)| {
            let request = &record.request;
            request.guid == guid && !request.is_new && (*owner, record.sl_cm_id) == answer
        };
        if let (None, Some((handle, _))) = (until, self.sole(id).filter(is_answered)) {
            return self.remove(handle);
        }
        rarely(
            move || match (self.sent_by(guid, id).filter(is_answered), until) {
                (Some((handle, _)), Some(due)) => self.update(handle, |it| {
                    (it.wait, it.request.abandoned) = (Wait::until(due), true);
                }),
                (Some((handle, _)), None) => self.remove(handle),
                (None, _) => {}
            },
        );
    }

    /// Lets `change` alter anything but a record's keys.
    #[cold]
    pub(super) fn update(&mut self, handle: Handle, change: impl FnOnce(&mut Record)) {
        self.table.update(handle, |filed| {
            change(&mut filed.record);
            (filed.due(), None)
        });
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, handle: Handle) {
        if let Some(&Filed { owner, rank, .. }) = self.table.get(handle) {
            self.table.remove_all([handle], |_| Some(()));
            self.count(owner, rank, -1);
        }
    }
}
