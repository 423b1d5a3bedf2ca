// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.
//!
//! A local id on the wire is 0, a wire id that its sender owns or, in a DREP, one that nobody owns.

use super::{
    entry::{Entry, BY_PV_CM_ID, BY_SL_CM_ID},
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    host::{moment, DropReason, Host, Verdict},
    id_map::IdMap,
    lock::{retry, Lock},
    mad::{Mad, Message},
    requests::Requests,
    rules::{rarely, Connection, End, News, Opening, Request, State, Step},
    store::{Full, Handle, Memory, Which},
    time::Instant,
};

/// Runs [`IdMap::multiplex`] until it has the memory that it needs, or none is to be had.
/// Returns `None` if the map is gone.
pub fn multiplex(lock: &mut impl Lock, port: u8, slave: i32, mad: &mut Mad) -> Option<Verdict> {
    let verdict = retry(
        lock,
        |map| &mut map.entries,
        |map, host| map.multiplex(host, port, slave, mad),
    );
    verdict.ok().or_else(|| {
        lock.with(|map, host| {
            if let Some(function) = Function::new(slave) {
                map.fail_unmapped(host, port, function, mad, Cause::NoMemory);
            }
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
        match mad {
            // The compiler fits a copy of the rules to each message of a life.
            _ if mad.is(Req) => self.send(Req, host, port, function, mad),
            _ if mad.is(Rep) => self.send(Rep, host, port, function, mad),
            _ if mad.is(Rtu) => self.send(Rtu, host, port, function, mad),
            _ if mad.is(Dreq) => self.send(Dreq, host, port, function, mad),
            _ if mad.is(Drep) => self.send(Drep, host, port, function, mad),
            _ => rarely(move || match mad.message() {
                None if !mad.is_class_port_info() => {
                    Ok(self.refuse(Some(function), DropReason::Malformed))
                }
                // Neither carries an id of the function's.
                None | Some(SidrRep) => Ok(self.pass(function, mad, mad.local_id())),
                Some(message) => self.send(message, host, port, function, mad),
            }),
        }
    }

    /// Follows a message that carries an id of the function's.
    #[inline(always)]
    fn send(
        &mut self,
        message: Message,
        host: &mut impl Host,
        port: u8,
        function: Function,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        let owner = self.accounts.of(function).owner;
        if Connection::can_open(message, mad) {
            match self.by_sl_cm_id(owner, mad.local_id()) {
                None => return self.open(host, port, function, message, mad),
                Some((handle, entry)) if entry.connection.can_be_replaced() => {
                    let pv_cm_id = entry.pv_cm_id;
                    self.open_again(host, port, owner, handle, message, mad);
                    return Ok(self.pass(function, mad, pv_cm_id));
                }
                Some(_) => {}
            }
        }
        let which = Which::By(BY_SL_CM_ID, Entry::sl_key(owner, mad.local_id()));
        let step = Step {
            message,
            mad,
            sender: End::Function,
        };
        let ids = self.follow(
            host,
            which,
            step,
            #[inline(always)]
            move |it, at| it.sent(message, step.mad, at),
        );
        let Some((_, pv_cm_id)) = ids else {
            return Ok(self.unmapped(host, port, function, message, mad));
        };
        mad.set_local_id(pv_cm_id);
        Ok(Verdict::Pass(Some(function)))
    }

    #[inline(always)]
    fn pass(&mut self, function: Function, mad: &mut Mad, local_id: u32) -> Verdict {
        mad.set_local_id(local_id);
        self.accounts.count(function, Figure::Multiplexed);
        Verdict::Pass(Some(function))
    }

    /// Makes an entry, if there is room or some can be made.
    #[inline(always)]
    fn open(
        &mut self,
        host: &mut impl Host,
        port: u8,
        function: Function,
        message: Message,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        if self.has_room(host, function) && !self.wire_ids.may_be_in_use() {
            return self.add(host, port, function, message, mad);
        }
        rarely(move || {
            if !self.make_room(host, function) {
                self.fail_unmapped(host, port, function, mad, Cause::OverQuota);
                return Ok(Verdict::Drop(DropReason::OverQuota));
            }
            self.skip_wire_ids_in_use(host.now());
            self.add(host, port, function, message, mad)
        })
    }

    #[inline(always)]
    fn add(
        &mut self,
        host: &mut impl Host,
        port: u8,
        function: Function,
        message: Message,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        let owner = self.accounts.of(function).owner;
        let (at, pv_cm_id, mut answered) = (moment(host), self.wire_ids.candidate(), None);
        self.insert(
            host,
            (function, mad.local_id(), pv_cm_id),
            #[inline(always)]
            |connection, requests| {
                let (record, request) = request_behind(requests, owner, message, mad);
                connection.open(message, mad, port, request, at);
                answered = record;
            },
        )?;
        self.wire_ids.advance(at.now);
        if let Some(record) = answered {
            self.requests
                .answer(&mut self.accounts, record, function, mad.local_id());
        }
        Ok(self.pass(function, mad, pv_cm_id))
    }

    /// Follows a message that could open a connection, under an id that has one already.
    #[cold]
    fn open_again(
        &mut self,
        host: &mut impl Host,
        port: u8,
        owner: Owner,
        handle: Handle,
        message: Message,
        mad: &Mad,
    ) {
        let (record, &request) = request_behind(&self.requests, owner, message, mad);
        let mut requester = None;
        self.update(host, handle, |connection, at| {
            let mut news = News::None;
            if connection.is_replaced_by(message, mad, &request, at) {
                // The wire id stays, as ib_cm's own does: to the peer this may be one long attempt.
                connection.open(message, mad, port, &request, at);
            } else {
                news = connection.sent(message, mad, at);
            }
            requester = connection.requester();
            news
        });
        if let Some(record) = record.filter(|_| requester == Some((request.guid, mad.remote_id())))
        {
            self.requests
                .answer(&mut self.accounts, record, owner.function(), mad.local_id());
        }
    }

    /// Follows a message that no entry owns.
    #[cold]
    fn unmapped(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        message: Message,
        mad: &mut Mad,
    ) -> Verdict {
        let named = self
            .by_pv_cm_id(mad.local_id())
            .map(|(_, it)| it.connection.state());
        // The peer matches these two by the local id alone, which may be a neighbour's.
        let needs_id = mad.rej_gives_up() || mad.rej_calls_rep_stale();
        match message {
            // ib_cm's echo of a DREQ that passed unchanged, as it names no connection.
            Message::Drep if matches!(named, None | Some(State::Sidr)) => {
                self.pass(function, mad, mad.local_id())
            }
            // A requester that has had no REP knows no id of ours, and matches 0.
            Message::Rej if mad.rej_refuses_req() || (named.is_none() && !needs_id) => {
                let (by, reason) = (End::Function, mad.rej_reason());
                self.fail_unmapped(host, port, function, mad, Cause::Rejected { by, reason });
                self.pass(function, mad, 0)
            }
            _ => self.refuse(Some(function), DropReason::UnknownId),
        }
    }

    /// Counts and lists a handshake that fails before it has an entry.
    #[cold]
    fn fail_unmapped(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        mad: &Mad,
        cause: Cause,
    ) {
        let (owner, at) = (self.accounts.of(function).owner, host.now());
        let message = mad.message().unwrap_or(Message::Rej);
        let is_answer = !matches!(message, Message::Req | Message::SidrReq);
        let answered = self.requests.answered_by(owner, mad).filter(|_| is_answer);
        let answered = answered.map(|(handle, filed)| (handle, filed.record.request));
        if let Some((record, _)) = answered.filter(|(_, request)| request.is_new) {
            if self.requests.charge(&mut self.accounts, record, function) {
                return self.requests.fail(&mut self.accounts, record, cause, at);
            }
        }
        let opening = match answered {
            Some((_, request)) => request.opening,
            None => Opening::of(mad, message, End::Function, port, at),
        };
        let id = match message {
            Message::Rej => mad.remote_id(),
            _ => mad.local_id(),
        };
        let failure = Failure::new(at, cause, 0, opening, id);
        self.accounts.fail(Some(function), failure);
    }

    #[cold]
    fn skip_wire_ids_in_use(&mut self, now: Instant) {
        let mut stride: u32 = 1;
        loop {
            let id = self.wire_ids.candidate();
            if self.entries.find(BY_PV_CM_ID, Entry::pv_key(id)).is_none() {
                return;
            }
            // Old ids come in runs as long as the map, too long to walk one by one.
            self.wire_ids.skip(stride, now);
            stride = stride.saturating_add(stride / 8).saturating_add(1);
        }
    }
}

/// The REQ that a message answers, if it does, and its record.
#[inline(always)]
fn request_behind<'a, M: Memory>(
    requests: &'a Requests<M>,
    owner: Owner,
    message: Message,
    mad: &Mad,
) -> (Option<Handle>, &'a Request) {
    if Connection::answers_req(message, mad) {
        if let Some((handle, filed)) = requests.answered_by(owner, mad) {
            return (Some(handle), &filed.record.request);
        }
    }
    (None, &Request::UNKNOWN)
}
