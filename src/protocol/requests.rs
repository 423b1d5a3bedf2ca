// SPDX-License-Identifier: GPL-2.0

//! Records of the REQs that came from the wire.
//!
//! A record gives the answer's entry its timing, and leads a timeout REJ, which need not carry our
//! id, to its function. Once answered it belongs to that entry, until the handshake is over.
//!
//! The sender's id is nearly always enough to find a record, and costs one index. Records whose id
//! is taken are indexed by their full keys, so that any number of peers can share one.

use super::{
    arena::Handle,
    function::{Account, Accounts, Owner},
    index::{Hasher, Key},
    mad::{Opaque, UNKNOWN},
    memory::Memory,
    stats::Tally,
    table::{By, Keyed, Need, Table},
    time::Deadline,
    timing::Timing,
    transitions::{Moment, Origin},
    Function, Mad,
};

/// The id alone.
pub(super) const BY_ID: By = By::First;
/// The key that ib_cm knows a requester by.
const BY_SENDER: By = By::First;
/// The key that an answer carries.
const BY_TRANSACTION: By = By::Second;

/// Records that all functions share. With the reserves and indexes they fit in 16 MiB.
const SHARED: usize = 190_000;
/// Records that a function can always have.
const RESERVED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The one record that its id finds. All other kinds have both full keys.
    First,
    Further,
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

/// No sender's key, since it has a bit above the id.
#[inline(always)]
pub(super) fn id_key(id: u32) -> Key {
    Key(0, (1 << 32) | u64::from(id))
}

impl Keyed for Request {
    const BLANK: Self = Self {
        owner: Owner::UNKNOWN,
        peer_cm_id: 0,
        transaction: UNKNOWN,
        origin: Origin::UNKNOWN,
        answer: Handle::NONE,
        deadline: Deadline::NEVER,
        kind: Kind::Inherited,
    };

    #[inline(always)]
    fn key(&self, by: By) -> Key {
        match by {
            BY_ID if self.kind == Kind::First => id_key(self.peer_cm_id),
            BY_SENDER => sender_key(self.origin.guid, self.peer_cm_id),
            // Still unique, and no answer's key, since no owner has all bits set.
            BY_TRANSACTION if self.kind == Kind::Superseded => Key(
                u64::from_ne_bytes(self.origin.guid),
                (u64::MAX << 32) | u64::from(self.peer_cm_id),
            ),
            BY_TRANSACTION => transaction_key(self.owner, self.transaction, self.peer_cm_id),
        }
    }

    #[inline(always)]
    fn has_second_key(&self) -> bool {
        self.kind != Kind::First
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
            kind: Kind::First,
        }
    }

    pub(super) fn inherited(owner: Owner, peer_cm_id: u32, at: Moment) -> Self {
        Self {
            owner,
            peer_cm_id,
            deadline: at.after_window(&Timing::DEFAULT),
            ..Self::BLANK
        }
    }

    /// Whether a REP or an MRA that has its id, and is from `owner`, answers it.
    #[inline(always)]
    pub(super) fn is_answered_by(&self, owner: Owner, answer: &Mad<'_>) -> bool {
        self.transaction == answer.transaction_id()
            && (self.owner == owner || self.owner == Owner::UNKNOWN)
    }

    /// Whether its function, if known, has not been reset since.
    #[inline(always)]
    pub(super) fn is_current<M: Memory>(&self, accounts: &Accounts<M>) -> bool {
        self.owner == Owner::UNKNOWN || accounts.is_current(self.owner)
    }
}

pub(super) type RequestTable<M> = Table<Request, M>;

pub(super) struct Requests<M: Memory> {
    pub(super) table: RequestTable<M>,
    /// How many have full keys.
    further: u32,
}

impl<M: Memory> Requests<M> {
    pub(super) fn new(hasher: Hasher) -> Option<Self> {
        Table::new(hasher).map(|table| Self { table, further: 0 })
    }

    /// A function gets up to twice what is still free, so each flood leaves a third.
    #[inline(always)]
    pub(super) fn has_room_for(&self, account: &Account) -> bool {
        let held = account.requests as usize;
        held < RESERVED || held / 2 < SHARED.saturating_sub(self.table.arena.len())
    }

    /// Whether the sender of a REQ has a record that its id does not find.
    #[inline(always)]
    pub(super) fn has_further_from(&self, req: &Mad<'_>) -> bool {
        #[cold]
        fn search<M: Memory>(table: &RequestTable<M>, key: Key) -> bool {
            table.look_up(BY_SENDER, key).is_some()
        }
        self.further != 0 && search(&self.table, sender_key(req.req_ca_guid(), req.local_id()))
    }

    fn first_with(&self, id: u32) -> Option<(Handle, &Request)> {
        self.table.look_up(BY_ID, id_key(id))
    }

    fn sent_by(&self, guid: Opaque, id: u32) -> Option<(Handle, &Request)> {
        let first = self.first_with(id).filter(|(_, it)| it.origin.guid == guid);
        first.or_else(|| self.table.look_up(BY_SENDER, sender_key(guid, id)))
    }

    /// Makes or renews a record, if its function has room.
    pub(super) fn record(
        &mut self,
        accounts: &mut Accounts<M>,
        mut new: Request,
    ) -> Result<(), Need> {
        if let Some((handle, old)) = self.sent_by(new.origin.guid, new.peer_cm_id) {
            if old.owner == new.owner && old.answer != Handle::NONE {
                return Ok(());
            }
            self.remove_if(accounts, handle, |_| true);
        }
        let account = accounts.of_owner(new.owner);
        if !self.has_room_for(account) {
            return Ok(());
        }
        if new.kind == Kind::First && self.first_with(new.peer_cm_id).is_some() {
            new.kind = Kind::Further;
        }
        if new.has_second_key() {
            if let Some((handle, _)) = self.table.look_up(BY_TRANSACTION, new.key(BY_TRANSACTION)) {
                self.table
                    .rekey(handle, |old| old.kind = Kind::Superseded)?;
            }
        }
        self.table.insert(new, new.deadline)?;
        account.requests.up();
        self.further += u32::from(new.has_second_key());
        Ok(())
    }

    /// The record of the REQ that an outbound REP or MRA answers.
    pub(super) fn answered_by(&self, owner: Owner, answer: &Mad<'_>) -> Option<(Handle, Origin)> {
        let (id, transaction) = (answer.remote_id(), answer.transaction_id());
        let first = self
            .first_with(id)
            .filter(|(_, it)| it.is_answered_by(owner, answer));
        let further = |owner| {
            self.table
                .look_up(BY_TRANSACTION, transaction_key(owner, transaction, id))
        };
        first
            .filter(|(_, request)| request.answer == Handle::NONE)
            .or_else(|| further(owner))
            .or_else(|| further(Owner::UNKNOWN))
            .or(first)
            .or_else(|| self.find_inherited(BY_TRANSACTION, transaction_key(owner, UNKNOWN, id)))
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
            request.answer = entry;
        }
    }

    /// The record of the REQ that a timeout REJ withdraws, which is marked as abandoned.
    pub(super) fn abandon(&mut self, accounts: &Accounts<M>, rej: &Mad<'_>) -> Option<Request> {
        let (handle, _) = (self.sent_by(rej.rej_ca_guid(), rej.local_id()))
            .or_else(|| self.find_inherited(BY_SENDER, sender_key(UNKNOWN, rej.local_id())))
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
            accounts.of_owner(request.owner).requests.down();
            if request.has_second_key() {
                self.further.down();
            }
        }
    }

    /// The function and the sender's id of each InfiniBand record in one page.
    pub(super) fn page<'a>(
        &'a self,
        accounts: &'a Accounts<M>,
        number: usize,
    ) -> Option<impl Iterator<Item = (Function, u32)> + 'a> {
        let requests = self.table.arena.page(number)?;
        Some(requests.filter_map(|request| {
            let function = request.owner.known_function()?;
            let current = request.is_current(accounts);
            current.then_some((function, request.peer_cm_id))
        }))
    }
}
