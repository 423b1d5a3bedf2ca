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
    lock::{retry, Lock, NoMemory, Short},
    mad::{Mad, Message},
    rules::{Connection, End, News, Opening, Request, State},
    store::{Handle, Memory},
    time::Instant,
};

/// Replaces the id of the function that the driver calls `slave` with its wire id.
/// Returns `None` if the map is gone.
pub fn multiplex(lock: &mut impl Lock, port: u8, slave: i32, mad: &mut Mad<'_>) -> Option<Verdict> {
    let Some(function) = Function::new(slave) else {
        return lock.with(|map, _| map.refuse(None, DropReason::Malformed));
    };
    match retry(lock, |map, host| map.multiplex(host, port, function, mad)) {
        Ok(verdict) => Some(verdict),
        Err(NoMemory) => lock.with(|map, host| {
            map.fail_unmapped(host, port, function, mad, Cause::NoMemory);
            Verdict::Drop(DropReason::NoMemory)
        }),
    }
}

impl<M: Memory> IdMap<M> {
    fn multiplex(
        &mut self,
        host: &mut impl Host,
        port: u8,
        function: Function,
        mad: &mut Mad<'_>,
    ) -> Result<Verdict, Short> {
        let owner = self.accounts.of(function).owner;
        let wire_id = match mad.message() {
            None if !mad.is_class_port_info() => Err(DropReason::Malformed),
            // Neither carries an id of the function's.
            None | Some(Message::SidrRep) => Ok(mad.local_id()),
            Some(message) => match self.by_sl_cm_id(owner, mad.local_id()) {
                Some((handle, entry)) if entry.connection.owns(message, mad) => {
                    let pv_cm_id = entry.pv_cm_id;
                    if Connection::can_open(message, mad) {
                        self.open_again(host, port, owner, handle, message, mad);
                    } else {
                        self.update(host, handle, |it, host| it.sent(message, mad, moment(host)));
                    }
                    Ok(pv_cm_id)
                }
                None if Connection::can_open(message, mad) => {
                    self.open(host, port, owner, message, mad)?
                }
                _ => self.unmapped(host, port, function, message, mad),
            },
        };
        Ok(match wire_id {
            Ok(wire_id) => {
                mad.set_local_id(wire_id);
                self.accounts.count(function, Figure::Multiplexed);
                Verdict::Pass(Some(function))
            }
            Err(DropReason::OverQuota) => {
                self.fail_unmapped(host, port, function, mad, Cause::OverQuota);
                Verdict::Drop(DropReason::OverQuota)
            }
            Err(reason) => self.refuse(Some(function), reason),
        })
    }

    /// Makes an entry, and returns its wire id.
    fn open(
        &mut self,
        host: &mut impl Host,
        port: u8,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) -> Result<Result<u32, DropReason>, Short> {
        if !self.make_room(host, owner.function()) {
            return Ok(Err(DropReason::OverQuota));
        }
        let at = moment(host);
        let (sl_cm_id, pv_cm_id) = (mad.local_id(), self.unused_wire_id(at.now));
        let (record, request) = self.request_behind(owner, message, mad);
        let connection = Connection::open(message, mad, port, request, at);
        let entry = Entry {
            owner,
            sl_cm_id,
            pv_cm_id,
            connection,
        };
        self.insert(host, entry).map_err(Short::Entries)?;
        self.wire_ids.advance(at.now);
        if let Some(record) = record {
            self.requests
                .answer(&mut self.accounts, record, owner.function(), sl_cm_id);
        }
        Ok(Ok(pv_cm_id))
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
        mad: &Mad<'_>,
    ) {
        let (record, &request) = self.request_behind(owner, message, mad);
        let mut requester = None;
        self.update(host, handle, |connection, host| {
            let (at, mut news) = (moment(host), News::None);
            if connection.is_replaced_by(message, mad, &request, at) {
                // The wire id stays, as ib_cm's own does: to the peer this may be one long attempt.
                *connection = Connection::open(message, mad, port, &request, at);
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

    /// The local id for a message that no entry owns.
    #[cold]
    fn unmapped(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        message: Message,
        mad: &Mad<'_>,
    ) -> Result<u32, DropReason> {
        let named = self
            .by_pv_cm_id(mad.local_id())
            .map(|(_, it)| it.connection.state());
        // The peer matches these two by the local id alone, which may be a neighbour's.
        let needs_id = mad.rej_gives_up() || mad.rej_calls_rep_stale();
        match message {
            // ib_cm's echo of a DREQ that passed unchanged, as it names no connection.
            Message::Drep if matches!(named, None | Some(State::Sidr)) => Ok(mad.local_id()),
            // A requester that has had no REP knows no id of ours, and matches 0.
            Message::Rej if mad.rej_refuses_req() || (named.is_none() && !needs_id) => {
                let (by, reason) = (End::Function, mad.rej_reason());
                self.fail_unmapped(host, port, function, mad, Cause::Rejected { by, reason });
                Ok(0)
            }
            _ => Err(DropReason::UnknownId),
        }
    }

    /// Counts and lists a handshake that fails before it has an entry.
    #[cold]
    fn fail_unmapped(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        mad: &Mad<'_>,
        cause: Cause,
    ) {
        let (owner, at) = (self.accounts.of(function).owner, host.now());
        let message = mad.message().unwrap_or(Message::Rej);
        let answered = self.requests.answered_by(owner, mad).filter(|(_, filed)| {
            filed.record.request.is_new && !matches!(message, Message::Req | Message::SidrReq)
        });
        if let Some((record, _)) = answered {
            self.requests.charge(&mut self.accounts, record, function);
            if self.requests.table.get(record).is_some() {
                return self.requests.fail(&mut self.accounts, record, cause, at);
            }
        }
        let opening = Opening::of(mad, message, End::Function, port, at);
        let (resends, id) = (
            0,
            if message == Message::Rej {
                mad.remote_id()
            } else {
                mad.local_id()
            },
        );
        self.accounts.fail(
            Some(function),
            Failure {
                at,
                cause,
                resends,
                opening,
                id,
            },
        );
    }

    fn request_behind(
        &self,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) -> (Option<Handle>, &Request) {
        let answers = Connection::answers_req(message, mad);
        match answers.then(|| self.requests.answered_by(owner, mad)) {
            Some(Some((handle, filed))) => (Some(handle), &filed.record.request),
            _ => (None, &Request::UNKNOWN),
        }
    }

    fn unused_wire_id(&mut self, now: Instant) -> u32 {
        let mut stride: u32 = 1;
        loop {
            let id = self.wire_ids.candidate();
            if self
                .entries
                .find::<BY_PV_CM_ID>(Entry::pv_key(id))
                .is_none()
            {
                return id;
            }
            // Old ids come in runs as long as the map, too long to walk one by one.
            self.wire_ids.skip(stride, now);
            stride = stride.saturating_add(stride / 8).saturating_add(1);
        }
    }
}
