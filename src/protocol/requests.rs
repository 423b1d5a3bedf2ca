// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing, and leads a timeout REJ, which need not carry our
//! id, to its function. Once answered it belongs to that entry, until the handshake is over.

use super::{
    arena::Handle,
    entry::Entry,
    function::{Accounts, Owner},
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
const BY_TRANSACTION: By = By::Second;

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
    /// [`Deadline::NEVER`] once answered.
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
            deadline: at.after_window(timing),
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
            deadline: at.after_window(Timing::DEFAULT),
            kind: Kind::Inherited,
        }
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

    /// Makes or renews a record, if its function has room.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        accounts: &mut Accounts<M>,
        request: Request,
    ) -> Result<(), Need> {
        let sender = self.table.probe(request.key(BY_SENDER));
        if let Some((handle, old)) = self.table.find(BY_SENDER, sender) {
            if old.owner == request.owner && old.answer != Handle::NONE {
                return Ok(());
            }
            self.remove(accounts, handle);
        }

        // A function gets up to twice what is still free, so each flood leaves a third.
        let function = request.owner.known_function();
        let held = accounts.of(function).requests as usize;
        if held >= RESERVED && held >= 2 * SHARED.saturating_sub(self.table.arena.len()) {
            return Ok(());
        }

        let transaction = self.table.probe(request.key(BY_TRANSACTION));
        if let Some((handle, _)) = self.table.find(BY_TRANSACTION, transaction) {
            self.table
                .rekey(BY_TRANSACTION, handle, |old| old.kind = Kind::Superseded)?;
        }
        self.table
            .insert([sender, transaction], request, request.deadline)?;
        accounts.of_mut(function).requests.up();
        Ok(())
    }

    /// The record of the REQ that an outbound REP or MRA answers.
    #[inline(always)]
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad<'_>) -> Option<(Handle, Origin)> {
        let find = |owner, transaction| {
            let key = transaction_key(owner, transaction, answer.remote_id());
            self.table.find(BY_TRANSACTION, self.table.probe(key))
        };
        find(owner, answer.transaction_id())
            .or_else(|| find(Owner::UNKNOWN, answer.transaction_id()))
            .or_else(|| find(owner, UNKNOWN).filter(|(_, found)| found.kind == Kind::Inherited))
            .map(|(handle, request)| (handle, request.origin))
    }

    /// Gives a record to the entry that answered it.
    #[inline(always)]
    pub(super) fn claim(&mut self, handle: Handle, entry: Handle) {
        if let Some(request) = self.table.get_mut(handle) {
            request.answer = entry;
            request.deadline = Deadline::NEVER;
        }
    }

    /// The record of the REQ that a timeout REJ withdraws, which is marked as abandoned.
    pub(super) fn abandon(&mut self, accounts: &Accounts<M>, rej: &Mad<'_>) -> Option<Request> {
        let find = |guid| {
            let probe = self.table.probe(sender_key(guid, rej.local_id()));
            let found = self.table.find(BY_SENDER, probe);
            found.filter(|(_, request)| request.is_current(accounts))
        };
        let (handle, _) = find(rej.rej_ca_guid())
            .or_else(|| find(UNKNOWN).filter(|(_, found)| found.kind == Kind::Inherited))?;
        let request = self.table.get_mut(handle)?;
        request.origin.abandoned = true;
        Some(*request)
    }

    /// Takes back the record that `entry` has claimed, if it still has one, and frees it now or at
    /// `keep_until`.
    #[inline(always)]
    pub(super) fn release(
        &mut self,
        accounts: &mut Accounts<M>,
        entry: Handle,
        requester: Requester,
        keep_until: Option<Deadline>,
    ) {
        let probe = self.table.probe(sender_key(requester.guid, requester.id));
        let found = self.table.find(BY_SENDER, probe);
        let Some((handle, _)) = found.filter(|(_, request)| request.answer == entry) else {
            return;
        };
        match (keep_until, self.table.get_mut(handle)) {
            (Some(deadline), Some(request)) => {
                (request.answer, request.deadline) = (Handle::NONE, deadline);
                self.table.arena.schedule(handle, deadline);
            }
            _ => self.remove(accounts, handle),
        }
    }

    pub(super) fn remove(&mut self, accounts: &mut Accounts<M>, handle: Handle) {
        if let Some(request) = self.table.get(handle) {
            let account = accounts.of_mut(request.owner.known_function());
            account.requests.down();
            self.table.remove(handle);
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

/// Who a passive entry answered, which leads to its record.
#[derive(Clone, Copy)]
pub(super) struct Requester {
    guid: Opaque,
    id: u32,
}

impl Requester {
    #[inline(always)]
    pub(super) fn of(entry: &Entry) -> Self {
        Self {
            guid: entry.peer_guid,
            id: entry.peer_cm_id,
        }
    }
}
