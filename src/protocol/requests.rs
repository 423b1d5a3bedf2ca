// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing, and leads a timeout REJ, which need not carry our
//! id, to its function. Once answered it belongs to that entry, until the handshake is over.

use super::{
    arena::Handle,
    function::{Account, Accounts, Owner},
    index::{Hasher, Key},
    mad::{Opaque, UNKNOWN},
    memory::Memory,
    stats::Tally,
    table::{per_chunk, By, Keyed, Need, Table},
    time::Deadline,
    timing::Timing,
    transitions::{Moment, Origin},
    Function, Mad,
};

/// The key that ib_cm knows a requester by.
const BY_SENDER: By = By::First;
/// The key that an answer carries.
pub(super) const BY_TRANSACTION: By = By::Second;

/// Records that all functions share. With the reserves and indexes they fit in 16 MiB.
const SHARED: usize = 200_000;
/// Records that a function can always have.
const RESERVED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Seen,
    /// A later REQ from another sender has the same id and transaction, and takes the answer.
    Superseded,
    /// From the C code, which keeps no GUID or transaction, so that any match.
    Inherited,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) owner: Owner,
    pub(super) peer_cm_id: u32,
    transaction: Opaque,
    pub(super) origin: Origin,
    /// The entry that answered it.
    pub(super) answer: Handle,
    /// An answered record outlives it.
    pub(super) deadline: Deadline,
    kind: Kind,
}

fn sender_key(guid: Opaque, id: u32) -> Key {
    Key(u64::from_ne_bytes(guid), u64::from(id))
}

fn transaction_key(owner: Owner, transaction: Opaque, id: u32) -> Key {
    Key(
        u64::from_ne_bytes(transaction),
        (owner.bits() << 32) | u64::from(id),
    )
}

/// The key of the record that a REP or an MRA answers, if it was made for `owner`.
#[inline(always)]
pub(super) fn answer_key(owner: Owner, answer: &Mad<'_>) -> Key {
    transaction_key(owner, answer.transaction_id(), answer.remote_id())
}

impl Keyed for Request {
    #[inline(always)]
    fn key(&self, by: By) -> Key {
        match by {
            BY_SENDER => sender_key(self.origin.guid, self.peer_cm_id),
            // Still unique, and no answer's key, since no owner has all bits set.
            BY_TRANSACTION if self.kind == Kind::Superseded => Key(
                u64::from_ne_bytes(self.origin.guid),
                (u64::MAX << 32) | u64::from(self.peer_cm_id),
            ),
            BY_TRANSACTION => transaction_key(self.owner, self.transaction, self.peer_cm_id),
        }
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn seen(owner: Owner, req: &Mad<'_>, at: Moment) -> Self {
        let timing = req.req_timing();
        Self {
            owner,
            peer_cm_id: req.local_id(),
            transaction: req.transaction_id(),
            origin: Origin {
                guid: req.req_ca_guid(),
                timing,
                abandoned: false,
            },
            answer: Handle::NONE,
            deadline: at.after_window(&timing),
            kind: Kind::Seen,
        }
    }

    pub(super) fn inherited(owner: Owner, peer_cm_id: u32, at: Moment) -> Self {
        Self {
            owner,
            peer_cm_id,
            transaction: UNKNOWN,
            origin: Origin::UNKNOWN,
            answer: Handle::NONE,
            deadline: at.after_window(&Timing::DEFAULT),
            kind: Kind::Inherited,
        }
    }

    /// Gives it to the entry that answered it.
    #[inline(always)]
    pub(super) fn claim(&mut self, entry: Handle) {
        self.answer = entry;
    }

    /// Whether its function, if known, has not been reset since.
    #[inline(always)]
    pub(super) fn is_current<M: Memory>(&self, accounts: &Accounts<M>) -> bool {
        self.owner == Owner::UNKNOWN || accounts.is_current(self.owner)
    }
}

pub(super) const REQUESTS_PER_CHUNK: usize = per_chunk::<Request>();
pub(super) type RequestTable<M> = Table<Request, M, REQUESTS_PER_CHUNK>;

pub(super) struct Requests<M: Memory> {
    pub(super) table: RequestTable<M>,
}

impl<M: Memory> Requests<M> {
    pub(super) fn new(hasher: Hasher) -> Option<Self> {
        Table::new(hasher).map(|table| Self { table })
    }

    /// A function gets up to twice what is still free, so each flood leaves a third.
    #[inline(always)]
    pub(super) fn has_room_for(&self, account: &Account) -> bool {
        let held = account.requests as usize;
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.arena.len())
    }

    /// Makes or renews a record, if its function has room.
    pub(super) fn record(&mut self, accounts: &mut Accounts<M>, new: Request) -> Result<(), Need> {
        if let Some((handle, old)) = self.table.look_up(BY_SENDER, new.key(BY_SENDER)) {
            if old.owner == new.owner && old.answer != Handle::NONE {
                return Ok(());
            }
            self.remove_if(accounts, handle, |_| true);
        }
        let account = accounts.of_mut(new.owner.known_function());
        if !self.has_room_for(account) {
            return Ok(());
        }
        if let Some((handle, _)) = self.table.look_up(BY_TRANSACTION, new.key(BY_TRANSACTION)) {
            self.table
                .rekey(BY_TRANSACTION, handle, |old| old.kind = Kind::Superseded)?;
        }
        self.table.insert(new, new.deadline)?;
        account.requests.up();
        Ok(())
    }

    /// The record of the REQ that an outbound REP or MRA answers.
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad<'_>) -> Option<(Handle, Origin)> {
        let made_for = |owner| {
            self.table
                .look_up(BY_TRANSACTION, answer_key(owner, answer))
        };
        let inherited = transaction_key(owner, UNKNOWN, answer.remote_id());
        made_for(owner)
            .or_else(|| made_for(Owner::UNKNOWN))
            .or_else(|| self.find_inherited(BY_TRANSACTION, inherited))
            .map(|(handle, request)| (handle, request.origin))
    }

    fn find_inherited(&self, by: By, key: Key) -> Option<(Handle, &Request)> {
        let found = self.table.look_up(by, key);
        found.filter(|(_, request)| request.kind == Kind::Inherited)
    }

    pub(super) fn is_claimed_by(&self, handle: Handle, entry: Handle) -> bool {
        self.table.get(handle).is_some_and(|it| it.answer == entry)
    }

    pub(super) fn claim(&mut self, handle: Handle, entry: Handle) {
        if let Some(request) = self.table.get_mut(handle) {
            request.claim(entry);
        }
    }

    /// The record of the REQ that a timeout REJ withdraws, which is marked as abandoned.
    pub(super) fn abandon(&mut self, accounts: &Accounts<M>, rej: &Mad<'_>) -> Option<Request> {
        let key = |guid| sender_key(guid, rej.local_id());
        let (handle, _) = (self.table.look_up(BY_SENDER, key(rej.rej_ca_guid())))
            .or_else(|| self.find_inherited(BY_SENDER, key(UNKNOWN)))
            .filter(|(_, request)| request.is_current(accounts))?;
        let request = self.table.get_mut(handle)?;
        request.origin.abandoned = true;
        Some(*request)
    }

    /// Takes a record back from `entry`, unless it has lost it since, and frees it now or at
    /// `keep_until`.
    #[inline(always)]
    pub(super) fn release(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        entry: Handle,
        keep_until: Option<Deadline>,
    ) {
        let Some(deadline) = keep_until else {
            return self.remove_if(accounts, handle, |request| request.answer == entry);
        };
        if let Some(request) = self.table.get_mut(handle).filter(|it| it.answer == entry) {
            (request.answer, request.deadline) = (Handle::NONE, deadline);
            self.table.arena.schedule(handle, deadline);
        }
    }

    #[inline(always)]
    pub(super) fn remove_if(
        &mut self,
        accounts: &mut Accounts<M>,
        handle: Handle,
        test: impl FnOnce(&Request) -> bool,
    ) {
        if let Some(request) = self.table.remove_if(handle, test) {
            accounts
                .of_mut(request.owner.known_function())
                .requests
                .down();
        }
    }

    /// The function and the sender's id of each InfiniBand record in one chunk.
    pub(super) fn chunk<'a>(
        &'a self,
        accounts: &'a Accounts<M>,
        number: usize,
    ) -> Option<impl Iterator<Item = (Function, u32)> + 'a> {
        let requests = self.table.chunk(number)?;
        Some(requests.filter_map(|request| {
            let function = request.owner.known_function()?;
            let current = request.is_current(accounts);
            current.then_some((function, request.peer_cm_id))
        }))
    }
}
