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
    lock::{with_memory, Lock},
    mad::{End, Mad, Message},
    quota::{make_room, Room, Search},
    rules::{Connection, Opening, Request, State, Step},
    store::{Full, Handle, Memory},
};

/// Replaces the id of the function that the driver calls `slave` with its wire id. Returns `None`
/// if the map is gone.
pub fn multiplex(lock: &mut impl Lock, port: u8, slave: i32, mad: &mut Mad) -> Option<Verdict> {
    let Some(function) = Function::new(slave) else {
        return lock.with(|map, _| map.drop_mad(None, DropReason::Malformed));
    };
    let mut search = None;
    loop {
        let attempt = |map: &mut IdMap<_>, host: &mut _| {
            let outcome = Outbound::new(map, host, function, port, mad).translate(&mut search)?;
            Ok(conclude(map, host, function, outcome, mad))
        };
        match with_memory(lock, |map| &mut map.entries.table, attempt) {
            Ok(Some(verdict)) => return Some(verdict),
            // The search for room goes on, now that others have had their turn at the lock.
            Ok(None) => {}
            Err(Full) => break,
        }
    }
    lock.with(|map, host| {
        if map.is_broken(host) {
            return map.drop_mad(Some(function), DropReason::Broken);
        }
        Outbound::new(map, host, function, port, mad).fail(Cause::NoMemory);
        Verdict::Drop(DropReason::NoMemory)
    })
}

enum Outcome {
    /// The MAD leaves with this local id.
    Send(u32),
    Drop(DropReason),
    /// It is dropped, and has been counted as a failure.
    OverQuota,
    /// The search for room is not over.
    Undecided,
}

/// Rewrites the MAD and counts it, if its outcome is decided.
fn conclude<M: Memory>(
    map: &mut IdMap<M>,
    host: &mut impl Host,
    function: Function,
    outcome: Outcome,
    mad: &mut Mad,
) -> Option<Verdict> {
    if map.is_broken(host) {
        return Some(map.drop_mad(Some(function), DropReason::Broken));
    }
    match outcome {
        Outcome::Send(local_id) => {
            mad.set_local_id(local_id);
            map.accounts.count(function, Figure::Multiplexed);
            Some(Verdict::Pass(Some(function)))
        }
        Outcome::Drop(reason) => Some(map.drop_mad(Some(function), reason)),
        Outcome::OverQuota => Some(Verdict::Drop(DropReason::OverQuota)),
        Outcome::Undecided => None,
    }
}

/// A MAD from a function, while the map is locked.
struct Outbound<'a, M: Memory, H: Host> {
    map: &'a mut IdMap<M>,
    host: &'a mut H,
    owner: Owner,
    port: u8,
    mad: &'a Mad,
}

impl<'a, M: Memory, H: Host> Outbound<'a, M, H> {
    fn new(
        map: &'a mut IdMap<M>,
        host: &'a mut H,
        function: Function,
        port: u8,
        mad: &'a Mad,
    ) -> Self {
        Self {
            owner: map.accounts.of(function).owner,
            map,
            host,
            port,
            mad,
        }
    }

    fn translate(&mut self, search: &mut Option<Search>) -> Result<Outcome, Full> {
        let mad = self.mad;
        let message = match mad.message() {
            None if !mad.is_class_port_info() => return Ok(Outcome::Drop(DropReason::Malformed)),
            // Neither carries an id of the function's.
            None | Some(Message::SidrRep) => return Ok(Outcome::Send(mad.local_id())),
            Some(message) => message,
        };
        let step = Step {
            message,
            mad,
            sender: End::Function,
            port: self.port,
            link: None,
            request: &Request::UNKNOWN,
            at: moment(self.host),
        };
        match self.map.entries.by_sl_cm_id(self.owner, mad.local_id()) {
            Some((handle, entry)) if entry.connection.owns(&step) => {
                let pv_cm_id = entry.pv_cm_id;
                self.follow(handle, &step);
                Ok(Outcome::Send(pv_cm_id))
            }
            None if step.can_open() => self.open(&step, search),
            _ => Ok(self.pass_without_entry(message)),
        }
    }

    /// Follows a message in its entry.
    fn follow(&mut self, handle: Handle, step: &Step<'_>) -> Option<()> {
        let answered = self.request_behind(step);
        let step = step.answering(answered.as_ref().map(|(_, request)| request));
        (self.map).update(self.host, handle, |connection| connection.follow(&step));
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
    fn open(&mut self, step: &Step<'_>, search: &mut Option<Search>) -> Result<Outcome, Full> {
        let function = self.owner.function();
        match make_room(self.map, self.host, function, step.sender_qpn(), search) {
            Room::Made => {}
            Room::Undecided => return Ok(Outcome::Undecided),
            Room::Refused => {
                self.fail(Cause::OverQuota);
                return Ok(Outcome::OverQuota);
            }
        }
        let answered = self.request_behind(step);
        let step = step.answering(answered.as_ref().map(|(_, request)| request));
        let mut entry = Entry {
            owner: self.owner,
            sl_cm_id: self.mad.local_id(),
            pv_cm_id: 0,
            connection: Connection::opened_by(&step),
        };
        (self.map.entries).open(self.host, &mut self.map.accounts, &mut entry)?;
        if let Some((record, _)) = answered {
            self.map.requests.answer(record, &entry);
        }
        Ok(Outcome::Send(entry.pv_cm_id))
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
    fn pass_without_entry(&mut self, message: Message) -> Outcome {
        let mad = self.mad;
        let named = (self.map.entries).by_pv_cm_id(&self.map.accounts, mad.local_id());
        let named = named.map(|(_, entry)| entry.connection.state());
        // The peer matches these two by the local id alone, which may be a neighbour's.
        let needs_id = mad.rej_gives_up() || mad.rej_calls_rep_stale();
        match message {
            // ib_cm's echo of a DREQ that passed unchanged, as it names no connection.
            Message::Drep if matches!(named, None | Some(State::Sidr)) => {
                Outcome::Send(mad.local_id())
            }
            // A requester that has had no REP knows no id of ours, and matches 0.
            Message::Rej if mad.rej_refuses_req() || (named.is_none() && !needs_id) => {
                self.fail(Cause::Rejected {
                    by: End::Function,
                    reason: mad.rej_reason(),
                });
                Outcome::Send(0)
            }
            _ => Outcome::Drop(DropReason::UnknownId),
        }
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
