// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing and its peer, and leads a timeout REJ, which need
//! not carry our id, to its function. It lasts a window, or until its handshake is over.

use super::{
    accounts::{position, Account, Accounts, ACCOUNTS},
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    mad::{Mad, Opaque, UNKNOWN},
    rules::{rarely, Request, Wait},
    store::{Full, Handle, HashKey, Key, Memory, Table, Tick, Value, Which, FIRST, SECOND},
    time::Instant,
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

impl Record {
    pub(super) const fn new(
        peer_cm_id: u32,
        transaction: Opaque,
        request: Request,
        wait: Wait,
    ) -> Self {
        let request = Request {
            is_new: true,
            ..request
        };
        Self {
            peer_cm_id,
            transaction,
            request,
            wait,
            sl_cm_id: 0,
        }
    }

    /// Whether no other id than this answer's has answered it.
    fn is_open_to(&self, answer: &Mad) -> bool {
        self.request.is_new || self.sl_cm_id == answer.local_id()
    }

    /// Whether it is from the C code, which keeps no GUID or transaction, so that any match.
    fn is_inherited(&self) -> bool {
        self.request.opening.opened_by.is_none()
    }
}

pub(super) struct Filed {
    pub(super) record: Record,
    pub(super) owner: Owner,
    /// Its place among its twins, or [`SOLE`].
    rank: u8,
}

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

impl Default for Filed {
    fn default() -> Self {
        Self {
            record: Record::new(0, UNKNOWN, Request::UNKNOWN, Wait::FOR_EVER),
            owner: Owner(0),
            rank: 0,
        }
    }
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

/// Each function's records are in a queue, so that its reset finds them.
pub(super) fn queue(function: Option<Function>) -> usize {
    position(function).wrapping_add(1)
}

pub(super) struct Requests<M: Memory> {
    pub(super) table: Table<Filed, M, { ACCOUNTS + 1 }>,
    /// How many records are not [`SOLE`].
    ranked: usize,
}

impl<M: Memory> Requests<M> {
    pub(super) fn new(hash_key: HashKey) -> Option<Self> {
        Table::new(hash_key, LEAST_BUCKETS).map(|table| Self { table, ranked: 0 })
    }

    /// A function gets up to twice what is still free, so each flood leaves a third.
    fn has_room_for(&self, account: &Account) -> bool {
        let held = account.requests as usize;
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.count())
    }

    #[inline(always)]
    fn sole(&self, id: u32) -> Option<(Handle, &Filed)> {
        self.table.find(BY_SENDER, sole_key(id))
    }

    pub(super) fn sent_by(&self, guid: Opaque, id: u32) -> Option<(Handle, &Filed)> {
        match self.sole(id) {
            Some((handle, filed)) if filed.record.request.guid == guid => Some((handle, filed)),
            _ => self.table.find(BY_SENDER, sender_key(guid, id)),
        }
    }

    pub(super) fn inherited(&self, id: u32) -> Option<(Handle, &Filed)> {
        self.sent_by(UNKNOWN, id)
            .filter(|(_, it)| it.record.is_inherited())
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
        if self.ranked == 0 && self.sole(new.peer_cm_id).is_none() {
            return self.insert(accounts, function, new, SOLE);
        }
        rarely(move || {
            let (owner, id) = (accounts.of(function).owner, new.peer_cm_id);
            if let Some((handle, _)) = self.sent_by(new.request.guid, id) {
                if self.renew(accounts, handle, owner, &new) {
                    return Ok(());
                }
                self.remove(accounts, handle);
            }
            let rank = self.sole(id).map_or(SOLE, |_| self.free_rank(owner, &new));
            self.insert(accounts, function, new, rank)
        })
    }

    #[inline(always)]
    fn insert(
        &mut self,
        accounts: &mut Accounts<M>,
        function: Option<Function>,
        record: Record,
        rank: u8,
    ) -> Result<(), Full> {
        let account = accounts.of_mut(function);
        if self.has_room_for(account) {
            let filed = Filed {
                record,
                owner: account.owner,
                rank,
            };
            self.table.insert(filed.keys(), |slot| {
                *slot = filed;
                queue(function)
            })?;
            account.requests = account.requests.wrapping_add(1);
            self.ranked = self.ranked.wrapping_add((rank != SOLE).into());
        }
        Ok(())
    }

    /// Follows a REQ from a sender that has a record, unless it begins another handshake.
    #[cold]
    fn renew(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        owner: Owner,
        new: &Record,
    ) -> bool {
        let Some(old) = self.table.get_mut(handle) else {
            return false;
        };
        let is_resend = (owner == old.owner || owner == Owner::UNKNOWN)
            && accounts.is_current(old.owner)
            && !old.record.request.abandoned
            && !old.record.is_inherited()
            && (old.record.transaction, old.record.request.timing)
                == (new.transaction, new.request.timing);
        if is_resend {
            old.record.wait.resend(new.wait.due);
            accounts.count(old.owner.known_function(), Figure::Resends);
        }
        is_resend
    }

    /// The record of the REQ that an outbound REP, MRA or REJ answers.
    #[inline(always)]
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad) -> Option<(Handle, &Filed)> {
        let (id, transaction) = (answer.remote_id(), answer.transaction_id());
        let sole = self.sole(id).filter(|(_, it)| {
            it.record.transaction == transaction
                && (it.owner == owner || it.owner == Owner::UNKNOWN)
        });
        match sole {
            Some((_, filed)) if filed.record.is_open_to(answer) => sole,
            _ => self.ranked_answered_by(owner, answer, sole),
        }
    }

    #[cold]
    fn ranked_answered_by<'a>(
        &'a self,
        owner: Owner,
        answer: &Mad,
        mut taken: Option<(Handle, &'a Filed)>,
    ) -> Option<(Handle, &'a Filed)> {
        let (id, transaction) = (answer.remote_id(), answer.transaction_id());
        for rank in 0..TWINS {
            // On RoCE the map may not have been told whose it is.
            for owner in [owner, Owner::UNKNOWN] {
                let key = transaction_key(owner, transaction, id, rank);
                match self.table.find(BY_TRANSACTION, key) {
                    Some((handle, it)) if it.record.is_open_to(answer) => {
                        return Some((handle, it))
                    }
                    found => taken = taken.or(found),
                }
            }
        }
        taken.or_else(|| self.inherited(id).filter(|(_, it)| it.owner == owner))
    }

    /// Notes that `function` has answered with this id.
    #[inline(always)]
    pub(super) fn answer(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        function: Function,
        sl_cm_id: u32,
    ) {
        if let Some(Filed { record, owner, .. }) = self.table.get_mut(handle) {
            (record.request.is_new, record.sl_cm_id) = (false, sl_cm_id);
            record.wait.expects_answer = false;
            if *owner == Owner::UNKNOWN {
                self.charge(accounts, handle, function);
            }
        }
    }

    /// Moves a record whose function was unknown to that function's share, or frees it if that is
    /// used up. Returns whether it stays.
    pub(super) fn charge(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        function: Function,
    ) -> bool {
        let found = self.table.get(handle);
        let Some(filed) = found.filter(|it| it.owner == Owner::UNKNOWN) else {
            return true;
        };
        let account = accounts.of_mut(function);
        if !self.has_room_for(account) {
            self.remove(accounts, handle);
            return false;
        }
        let (owner, mut rank) = (account.owner, filed.rank);
        if rank != SOLE {
            rank = self.free_rank(owner, &filed.record);
        }
        account.requests = account.requests.wrapping_add(1);
        let unknown = accounts.of_mut(None);
        unknown.requests = unknown.requests.wrapping_sub(1);
        self.table
            .rekey(handle, |it| (it.owner, it.rank) = (owner, rank));
        _ = self.table.update(Which::At(handle), |it| {
            Some(((), it.due(), Some(queue(Some(function)))))
        });
        true
    }

    /// Ends the record that an entry has answered: now, or at `keep_until` for a resent REJ.
    #[inline(always)]
    pub(super) fn release(
        &mut self,
        accounts: &mut Accounts<M>,
        (guid, id): (Opaque, u32),
        answer: (Owner, u32),
        keep_until: Option<Tick>,
    ) {
        let is_answered = move |Filed { record, owner, .. }: &Filed| {
            let request = &record.request;
            request.guid == guid && !request.is_new && (*owner, record.sl_cm_id) == answer
        };
        let sole = Which::By(BY_SENDER, sole_key(id));
        if keep_until.is_none() && self.remove_if(accounts, sole, is_answered) {
            return;
        }
        rarely(move || {
            let found = self.sent_by(guid, id).filter(|(_, it)| is_answered(it));
            match (found, keep_until) {
                (Some((handle, _)), Some(due)) => self.set_wait(handle, Wait::until(due), true),
                (Some((handle, _)), None) => self.remove(accounts, handle),
                (None, _) => {}
            }
        });
    }

    #[cold]
    pub(super) fn set_wait(&mut self, handle: Handle, wait: Wait, is_abandoned: bool) {
        _ = self.table.update(Which::At(handle), |filed| {
            let record = &mut filed.record;
            record.wait = wait;
            record.request.abandoned |= is_abandoned;
            Some(((), wait.due, None))
        });
    }

    /// Ends a handshake that never came to have an entry. The record stays for stragglers.
    #[cold]
    pub(super) fn fail(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        cause: Cause,
        at: Instant,
    ) {
        if let Some(Filed { record, owner, .. }) = self.table.get_mut(handle) {
            record.wait.expects_answer = false;
            record.request.abandoned |= matches!(cause, Cause::Rejected { .. });
            let (resends, opening) = (record.wait.resends, record.request.opening);
            let failure = Failure::new(at, cause, resends, opening, record.peer_cm_id);
            accounts.fail(owner.known_function(), failure);
        }
    }

    #[inline(never)]
    pub(super) fn remove(&mut self, accounts: &mut Accounts<M>, handle: Handle) {
        self.remove_if(accounts, Which::At(handle), |_| true);
    }

    #[inline(always)]
    fn remove_if(
        &mut self,
        accounts: &mut Accounts<M>,
        which: Which,
        test: impl FnOnce(&Filed) -> bool,
    ) -> bool {
        let removed = (self.table).remove(which, |it| test(it).then_some((it.owner, it.rank)));
        if let Some((owner, rank)) = removed {
            self.ranked = self.ranked.wrapping_sub((rank != SOLE).into());
            let account = accounts.of_mut(owner.known_function());
            account.requests = account.requests.wrapping_sub(1);
        }
        removed.is_some()
    }
}
