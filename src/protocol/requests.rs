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
    rules::{Request, Wait},
    store::{Handle, HashKey, Key, Keyed, Memory, Shortage, Table, Tick, FIRST, SECOND},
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

/// Senders may share an id and a transaction, so that an answer cannot tell them apart. This many
/// are answered in the order that they came. Any more have a record only for their timeout REJ,
/// which keeps the wire from making one hash chain long.
const TWINS: u8 = 4;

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
    /// Whether it is from the C code, which keeps no GUID or transaction, so that any match.
    fn is_inherited(&self) -> bool {
        self.request.opening.opened_by.is_none()
    }
}

pub(super) struct Filed {
    pub(super) record: Record,
    pub(super) owner: Owner,
    /// Its place among its twins.
    rank: u8,
}

fn key(opaque: Opaque, id: u32, rest: u32) -> Key {
    let wide = u64::from_ne_bytes(opaque);
    Key(id, wide as u32, (wide >> 32) as u32, rest)
}

fn transaction_key(owner: Owner, transaction: Opaque, id: u32, rank: u8) -> Key {
    key(transaction, id, (owner.0 << u8::BITS) | u32::from(rank))
}

impl Keyed for Filed {
    fn key(&self, by: bool) -> Key {
        let Self {
            record,
            owner,
            rank,
        } = self;
        match by {
            BY_SENDER => key(record.request.guid, record.peer_cm_id, 0),
            BY_TRANSACTION if *rank == TWINS => {
                key(record.request.guid, record.peer_cm_id, u32::MAX)
            }
            BY_TRANSACTION => transaction_key(*owner, record.transaction, record.peer_cm_id, *rank),
        }
    }
}

/// Each function's records are in a queue, so that its reset finds them.
pub(super) fn queue(function: Option<Function>) -> usize {
    position(function).wrapping_add(1)
}

pub(super) type RequestTable<M> = Table<Filed, M, { ACCOUNTS + 1 }>;

pub(super) struct Requests<M: Memory> {
    pub(super) table: RequestTable<M>,
}

impl<M: Memory> Requests<M> {
    pub(super) fn new(hash_key: HashKey) -> Option<Self> {
        Table::new(hash_key).map(|table| Self { table })
    }

    /// A function gets up to twice what is still free, so each flood leaves a third.
    fn has_room_for(&self, account: &Account) -> bool {
        let held = account.requests as usize;
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.count())
    }

    pub(super) fn sent_by(&self, guid: Opaque, id: u32) -> Option<(Handle, &Filed)> {
        self.table.find::<BY_SENDER>(key(guid, id, 0))
    }

    pub(super) fn inherited(&self, id: u32) -> Option<(Handle, &Filed)> {
        self.sent_by(UNKNOWN, id)
            .filter(|(_, it)| it.record.is_inherited())
    }

    fn free_rank(&self, owner: Owner, record: &Record) -> u8 {
        let key = |rank| transaction_key(owner, record.transaction, record.peer_cm_id, rank);
        let is_free = |&rank: &u8| self.table.find::<BY_TRANSACTION>(key(rank)).is_none();
        (0..TWINS).find(is_free).unwrap_or(TWINS)
    }

    /// Makes a record, if its function has room, or renews that of a REQ that was resent.
    pub(super) fn record(
        &mut self,
        accounts: &mut Accounts<M>,
        function: Option<Function>,
        record: Record,
    ) -> Result<(), Shortage> {
        let owner = accounts.of(function).owner;
        if let Some((handle, _)) = self.sent_by(record.request.guid, record.peer_cm_id) {
            if self.renew(accounts, handle, owner, &record) {
                return Ok(());
            }
            self.remove(accounts, handle);
        }
        let account = accounts.of_mut(function);
        if self.has_room_for(account) {
            let rank = self.free_rank(owner, &record);
            let filed = Filed {
                record,
                owner,
                rank,
            };
            self.table.insert(filed, queue(function), record.wait.due)?;
            account.requests = account.requests.wrapping_add(1);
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
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad<'_>) -> Option<(Handle, &Filed)> {
        let (id, transaction) = (answer.remote_id(), answer.transaction_id());
        let mut taken = None;
        for rank in 0..TWINS {
            // On RoCE the map may not have been told whose it is.
            for owner in [owner, Owner::UNKNOWN] {
                let key = transaction_key(owner, transaction, id, rank);
                match self.table.find::<BY_TRANSACTION>(key) {
                    Some(found @ (_, Filed { record, .. }))
                        if record.request.is_new || record.sl_cm_id == answer.local_id() =>
                    {
                        return Some(found)
                    }
                    found => taken = taken.or(found),
                }
            }
        }
        taken.or_else(|| self.inherited(id).filter(|(_, it)| it.owner == owner))
    }

    /// Notes that `function` has answered with this id.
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
    /// used up.
    pub(super) fn charge(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        function: Function,
    ) {
        let Some(filed) = self
            .table
            .get(handle)
            .filter(|it| it.owner == Owner::UNKNOWN)
        else {
            return;
        };
        let account = accounts.of_mut(function);
        if !self.has_room_for(account) {
            return self.remove(accounts, handle);
        }
        let (owner, rank) = (account.owner, self.free_rank(account.owner, &filed.record));
        account.requests = account.requests.wrapping_add(1);
        let unknown = accounts.of_mut(None);
        unknown.requests = unknown.requests.wrapping_sub(1);
        self.table
            .rekey(handle, |it| (it.owner, it.rank) = (owner, rank));
        self.table.enqueue(handle, queue(Some(function)));
    }

    /// Ends the record that an entry has answered: now, or at `keep_until` for a resent REJ.
    pub(super) fn release(
        &mut self,
        accounts: &mut Accounts<M>,
        (guid, id): (Opaque, u32),
        answer: (Owner, u32),
        keep_until: Option<Tick>,
    ) {
        let is_answered =
            |it: &Filed| !it.record.request.is_new && (it.owner, it.record.sl_cm_id) == answer;
        let Some((handle, _)) = self.sent_by(guid, id).filter(|(_, it)| is_answered(it)) else {
            return;
        };
        match (keep_until, self.table.get_mut(handle)) {
            (Some(due), Some(filed)) => {
                (filed.record.wait, filed.record.request.abandoned) = (Wait::until(due), true);
                self.table.schedule(handle, due);
            }
            _ => self.remove(accounts, handle),
        }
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
            let (resends, opening, id) = (
                record.wait.resends,
                record.request.opening,
                record.peer_cm_id,
            );
            accounts.fail(
                owner.known_function(),
                Failure {
                    at,
                    cause,
                    resends,
                    opening,
                    id,
                },
            );
        }
    }

    pub(super) fn remove(&mut self, accounts: &mut Accounts<M>, handle: Handle) {
        if let Some(filed) = self.table.get(handle) {
            let account = accounts.of_mut(filed.owner.known_function());
            account.requests = account.requests.wrapping_sub(1);
            self.table.remove(handle);
        }
    }
}
