// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.
//!
//! A local id on the wire is 0, a wire id that its sender owns or, in a DREP, one that nobody owns.

use super::{
    entry::{Entry, BY_PV_CM_ID},
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    host::{moment, DropReason, Host, Verdict},
    id_map::IdMap,
    lock::{retry, Lock},
    mad::{End, Mad, Message},
    rules::{rarely, News, Opening, State, Step},
    store::{Full, Handle, Memory},
};

/// Where a MAD comes from.
#[derive(Clone, Copy)]
struct Source {
    owner: Owner,
    port: u8,
}

/// The local id that a MAD leaves with.
type Outcome = Result<u32, DropReason>;

/// Runs [`IdMap::multiplex`] until it has the memory that it needs, or none is to be had.
/// Returns `None` if the map is gone.
pub fn multiplex(lock: &mut impl Lock, port: u8, slave: i32, mad: &mut Mad) -> Option<Verdict> {
    let step = |map: &mut IdMap<_>, host: &mut _| map.multiplex(host, port, slave, mad);
    retry(lock, |map| &mut map.entries, step).ok().or_else(|| {
        let function = Function::new(slave)?;
        lock.with(|map, host| {
            let owner = map.accounts.of(function).owner;
            map.fail_unmapped(host, Source { owner, port }, mad, Cause::NoMemory);
            Verdict::Drop(DropReason::NoMemory)
        })
    })
}

impl<M: Memory> IdMap<M> {
    /// Replaces the id of the function that the driver calls `slave` with its wire id.
    #[inline(always)]
    pub fn multiplex(
        &mut self,
        host: &mut impl Host,
        port: u8,
        slave: i32,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        use Message::*;
        let Some(function) = Function::new(slave) else {
            return Ok(self.refuse(None, DropReason::Malformed));
        };
        let owner = self.accounts.of(function).owner;
        let from = Source { owner, port };
        let step = |message| Step::new(End::Function, message, mad);
        let outcome = match (mad.is_cm_send(), mad.attribute()) {
            // The compiler fits a copy of the rules to each message of a life.
            (true, id) if id == Req as u16 => self.send(host, from, step(Req)),
            (true, id) if id == Rep as u16 => self.send(host, from, step(Rep)),
            (true, id) if id == Rtu as u16 => self.send(host, from, step(Rtu)),
            (true, id) if id == Dreq as u16 => self.send(host, from, step(Dreq)),
            (true, id) if id == Drep as u16 => self.send(host, from, step(Drep)),
            _ => self.send_rarer(host, from, mad),
        };
        match outcome {
            Ok(local_id) => mad.set_local_id(local_id),
            Err(DropReason::NoMemory) => return Err(Full),
            // It was counted as a failure.
            Err(reason @ DropReason::OverQuota) => return Ok(Verdict::Drop(reason)),
            Err(reason) => return Ok(self.refuse(Some(function), reason)),
        }
        self.accounts.count(function, Figure::Multiplexed);
        Ok(Verdict::Pass(Some(function)))
    }

    #[cold]
    #[inline(never)]
    fn send_rarer(&mut self, host: &mut impl Host, from: Source, mad: &Mad) -> Outcome {
        match mad.message() {
            None if !mad.is_class_port_info() => Err(DropReason::Malformed),
            // Neither carries an id of the function's.
            None | Some(Message::SidrRep) => Ok(mad.local_id()),
            Some(message) => self.send(host, from, Step::new(End::Function, message, mad)),
        }
    }

    /// Follows a message that carries an id of the function's.
    #[inline(always)]
    fn send(&mut self, host: &mut impl Host, from: Source, step: Step<'_>) -> Outcome {
        if let Some((handle, entry)) = self.by_sl_cm_id(from.owner, step.mad.local_id()) {
            // The wire id stays, as ib_cm's own does: to the peer this may be one long attempt.
            let pv_cm_id = entry.pv_cm_id;
            if step.can_open() && entry.connection.can_be_replaced() {
                rarely(move || self.open_again(host, from, step, handle));
                return Ok(pv_cm_id);
            } else if self.follow(host, handle, step) {
                return Ok(pv_cm_id);
            }
        } else if step.can_open() {
            return self.open(host, from, step);
        }
        rarely(move || self.unmapped(host, from, step))
    }

    /// Makes an entry, if there is room or some can be made.
    #[inline(always)]
    fn open(&mut self, host: &mut impl Host, from: Source, step: Step<'_>) -> Outcome {
        if self.has_room(host, from.owner.function()) && !self.wire_ids.may_be_in_use {
            return self.add(host, from, step);
        }
        rarely(move || {
            if !self.make_room(host, from.owner.function()) {
                self.fail_unmapped(host, from, step.mad, Cause::OverQuota);
                return Err(DropReason::OverQuota);
            }
            let is_in_use = |id| self.entries.find(BY_PV_CM_ID, Entry::pv_key(id)).is_some();
            self.wire_ids.skip_while(host.now(), is_in_use);
            self.add(host, from, step)
        })
    }

    #[inline(always)]
    fn add(&mut self, host: &mut impl Host, from: Source, step: Step<'_>) -> Outcome {
        let (owner, sl_cm_id) = (from.owner, step.mad.local_id());
        let (at, pv_cm_id, mut answered) = (moment(host), self.wire_ids.next, None);
        let inserted = self.insert(
            host,
            (owner, sl_cm_id, pv_cm_id),
            #[inline(always)]
            |connection, requests| {
                let (record, request) = requests.behind(owner, step);
                connection.open(step, from.port, request, at);
                answered = record;
            },
        );
        inserted.map_err(|Full| DropReason::NoMemory)?;
        self.wire_ids.advance(at.now);
        if let Some(record) = answered {
            self.requests.answer(record, owner, sl_cm_id);
        }
        Ok(pv_cm_id)
    }

    /// Follows a message that could open a connection, under an id that has one already.
    fn open_again(&mut self, host: &mut impl Host, from: Source, step: Step<'_>, entry: Handle) {
        let (owner, mut requester) = (from.owner, None);
        let (record, &request) = self.requests.behind(owner, step);
        self.update(host, entry, |connection, at| {
            let mut news = News::None;
            match connection.is_replaced_by(step, &request, at) {
                true => connection.open(step, from.port, &request, at),
                false => news = connection.sent(step, at),
            }
            requester = connection.requester();
            news
        });
        let is_answer = requester == Some((request.guid, step.mad.remote_id()));
        if let Some(record) = record.filter(|_| is_answer) {
            self.requests.answer(record, owner, step.mad.local_id());
        }
    }

    /// Follows a message that no entry owns.
    fn unmapped(&mut self, host: &impl Host, from: Source, step: Step<'_>) -> Outcome {
        let Step { message, mad, .. } = step;
        let named = (self.by_pv_cm_id(mad.local_id())).map(|(_, it)| it.connection.state());
        // The peer matches these two by the local id alone, which may be a neighbour's.
        let needs_id = mad.rej_gives_up() || mad.rej_calls_rep_stale();
        match message {
            // ib_cm's echo of a DREQ that passed unchanged, as it names no connection.
            Message::Drep if matches!(named, None | Some(State::Sidr)) => Ok(mad.local_id()),
            // A requester that has had no REP knows no id of ours, and matches 0.
            Message::Rej if mad.rej_refuses_req() || (named.is_none() && !needs_id) => {
                let (by, reason) = (End::Function, mad.rej_reason());
                self.fail_unmapped(host, from, mad, Cause::Rejected { by, reason });
                Ok(0)
            }
            _ => Err(DropReason::UnknownId),
        }
    }

    /// Counts and lists a handshake that fails before it has an entry.
    #[cold]
    fn fail_unmapped(&mut self, host: &impl Host, from: Source, mad: &Mad, cause: Cause) {
        let (owner, at) = (from.owner, host.now());
        let message = mad.message().unwrap_or(Message::Rej);
        let is_answer = !matches!(message, Message::Req | Message::SidrReq);
        let answered = self.requests.answered_by(owner, mad).filter(|_| is_answer);
        let answered = answered.map(|(handle, filed)| (handle, filed.record.request));
        if let Some((record, _)) = answered.filter(|(_, request)| request.is_new) {
            if self.requests.charge(record, owner) {
                return self.fail_request(record, cause, at);
            }
        }
        let opening = match answered {
            Some((_, request)) => request.opening,
            None => Opening::of(mad, message, End::Function, from.port, at),
        };
        let id = match message {
            Message::Rej => mad.remote_id(),
            _ => mad.local_id(),
        };
        let failure = Failure::new(at, cause, 0, opening, id);
        self.accounts.fail(Some(from.owner.function()), failure);
    }
}
