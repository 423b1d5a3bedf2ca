// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.
//!
//! A local id on the wire is 0, a wire id that its sender owns or, in a DREP, one that nobody owns.

use super::{
    entry::Entry,
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    host::{moment, DropReason, Host, Verdict},
    id_map::IdMap,
    lock::{supply, Lock},
    mad::{End, Mad, Message},
    quota::{make_room, Room, Search},
    rules::{Connection, Opening, Request, State, Step},
    store::{Full, Handle, Memory, Shortage},
};

/// Replaces the id of the function that the driver calls `slave` with its wire id. Returns `None`
/// if the map is gone.
pub fn multiplex(lock: &mut impl Lock, port: u8, slave: i32, mad: &mut Mad) -> Option<Verdict> {
    let Some(function) = Function::new(slave) else {
        return lock.with(|map, host| map.drop_mad(host, None, DropReason::Malformed));
    };
    let mut search = None;
    let mut has_memory = true;
    loop {
        let attempt = |map: &mut IdMap<_>, host: &mut _| {
            let owner = map.accounts.of(function).owner;
            let mut outbound = Outbound {
                map,
                host,
                owner,
                port,
                mad,
                has_memory,
            };
            let local_id = outbound.translate(&mut search)?;
            map.accounts.count(function, Figure::Multiplexed);
            mad.set_local_id(local_id);
            Ok(())
        };
        match lock.with(attempt)? {
            Ok(()) => return Some(Verdict::Pass(Some(function))),
            Err(Stop::Dropped(verdict)) => return Some(verdict),
            Err(Stop::Searching) => {}
            Err(Stop::Lacking(shortage)) => {
                has_memory = supply(lock, |map| &mut map.entries.table, shortage)
            }
        }
    }
}

/// Why an attempt has not given the MAD its id on the wire.
enum Stop {
    /// It is dropped, and has been counted.
    Dropped(Verdict),
    /// The search for room goes on, once others have had their turn at the lock.
    Searching,
    /// Its entry needs memory.
    Lacking(Option<Shortage>),
}

/// A MAD from a function, while the map is locked.
struct Outbound<'a, M: Memory, H: Host> {
    map: &'a mut IdMap<M>,
    host: &'a mut H,
    owner: Owner,
    port: u8,
    mad: &'a Mad,
    /// Whether every allocation for this MAD has succeeded.
    has_memory: bool,
}

impl<M: Memory, H: Host> Outbound<'_, M, H> {
    /// The local id that the MAD leaves with.
    fn translate(&mut self, search: &mut Option<Search>) -> Result<u32, Stop> {
        let local_id = match self.mad.message() {
            None if !self.mad.is_class_port_info() => return Err(self.drop(DropReason::Malformed)),
            // Neither carries an id of the function's.
            None | Some(Message::SidrRep) => self.mad.local_id(),
            Some(message) => self.find_wire_id(message, search)?,
        };
        match self.map.is_broken(self.host) {
            true => Err(self.drop(DropReason::Broken)),
            false => Ok(local_id),
        }
    }

    fn find_wire_id(&mut self, message: Message, search: &mut Option<Search>) -> Result<u32, Stop> {
        let mad = self.mad;
        let step = Step::sent(message, mad, self.port, moment(self.host));
        match self.map.entries.by_sl_cm_id(self.owner, mad.local_id()) {
            Some((handle, entry)) if entry.connection.owns(&step) => {
                let pv_cm_id = entry.pv_cm_id;
                self.follow(handle, &step);
                Ok(pv_cm_id)
            }
            None if step.can_open() => self.open(&step, search),
            _ => self.pass_without_entry(message),
        }
    }

    /// Follows a message in its entry.
    fn follow(&mut self, handle: Handle, step: &Step<'_>) -> Option<()> {
        let answered = self.request_behind(step);
        let step = step.answering(answered.as_ref().map(|(_, request)| request));
        self.map.follow(self.host, handle, &step);
        if step.sender_qpn().is_some() {
            (self.map.entries).claim_qp(self.host, &mut self.map.accounts, handle);
        }
        let (record, request) = answered?;
        let entry = self.map.entries.table.get(handle)?;
        // A straggler leaves its entry as it was, and so answers nothing.
        if entry.connection.requester() == Some((request.guid, self.mad.remote_id())) {
            self.map.requests.answer(record, entry);
        }
        Some(())
    }

    /// Makes an entry, if there is room or some can be made.
    fn open(&mut self, step: &Step<'_>, search: &mut Option<Search>) -> Result<u32, Stop> {
        let function = self.owner.function();
        match make_room(self.map, self.host, function, step.sender_qpn(), search) {
            Room::Made => {}
            // The search might never end in a table that is broken.
            Room::Undecided if self.map.is_broken(self.host) => {
                return Err(self.drop(DropReason::Broken))
            }
            Room::Undecided => return Err(Stop::Searching),
            Room::Refused => return Err(self.refuse(Cause::OverQuota, DropReason::OverQuota)),
        }
        // Making room can free a record, so this comes after.
        let answered = self.request_behind(step);
        let step = step.answering(answered.as_ref().map(|(_, request)| request));
        let mut entry = Entry {
            owner: self.owner,
            sl_cm_id: self.mad.local_id(),
            pv_cm_id: 0,
            connection: Connection::opened_by(&step),
        };
        if let Err(Full) = (self.map.entries).open(self.host, &mut self.map.accounts, &mut entry) {
            return Err(match self.has_memory {
                true => Stop::Lacking(self.map.entries.table.shortage()),
                false => self.refuse(Cause::NoMemory, DropReason::NoMemory),
            });
        }
        if let Some((record, _)) = answered {
            self.map.requests.answer(record, &entry);
        }
        Ok(entry.pv_cm_id)
    }

    /// The record of the REQ that a message answers, if there is one, and what that REQ said.
    fn request_behind(&self, step: &Step<'_>) -> Option<(Handle, Request)> {
        if !step.answers_req() {
            return None;
        }
        let (handle, filed) = self.map.requests.answered_by(self.owner, self.mad)?;
        Some((handle, filed.record.request))
    }

    /// Judges a message that no entry owns, and that cannot make one.
    #[cold]
    fn pass_without_entry(&mut self, message: Message) -> Result<u32, Stop> {
        let mad = self.mad;
        let named = (self.map.entries).by_pv_cm_id(&self.map.accounts, mad.local_id());
        let named = named.map(|(_, entry)| entry.connection.state());
        // The peer matches these two by the local id alone, which may be a neighbour's.
        let needs_id = mad.rej_gives_up() || mad.rej_calls_rep_stale();
        match message {
            // ib_cm's echo of a DREQ that passed unchanged, as it names no connection.
            Message::Drep if matches!(named, None | Some(State::Sidr)) => Ok(mad.local_id()),
            // A requester that has had no REP knows no id of ours, and matches 0.
            Message::Rej if mad.rej_refuses_req() || (named.is_none() && !needs_id) => {
                self.fail(Cause::Rejected {
                    by: End::Function,
                    reason: mad.rej_reason(),
                });
                Ok(0)
            }
            _ => Err(self.drop(DropReason::UnknownId)),
        }
    }

    fn drop(&mut self, reason: DropReason) -> Stop {
        Stop::Dropped((self.map).drop_mad(self.host, Some(self.owner.function()), reason))
    }

    /// Drops a MAD that needs an entry, and lists that as a failure, which also counts it.
    #[cold]
    fn refuse(&mut self, cause: Cause, reason: DropReason) -> Stop {
        if self.map.is_broken(self.host) {
            return self.drop(DropReason::Broken);
        }
        self.fail(cause);
        Stop::Dropped(Verdict::Drop(reason))
    }

    /// Counts and lists a handshake that fails before it has an entry.
    fn fail(&mut self, cause: Cause) {
        let IdMap {
            requests, accounts, ..
        } = self.map;
        let mad = self.mad;
        let now = self.host.now();
        let message = mad.message().unwrap_or(Message::Rej);
        let mut opening = Opening::of(mad, message, End::Function, self.port, now);

        let is_answer = !matches!(message, Message::Req | Message::SidrReq);
        if let Some((handle, filed)) = requests.answered_by(self.owner, mad).filter(|_| is_answer) {
            opening = filed.record.request.opening;
            if filed.record.request.is_new && requests.charge(handle, self.owner) {
                return requests.fail(accounts, handle, cause, now);
            }
        }
        let id = match message {
            Message::Rej => mad.remote_id(),
            _ => mad.local_id(),
        };
        accounts.fail(
            self.owner.function(),
            Failure::new(now, cause, 0, opening, id),
        );
    }
}
