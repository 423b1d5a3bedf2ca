// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.
//!
//! A local id on the wire is 0 or a wire id that its sender owns, never one that a guest chose.

use super::{
    arena::Handle,
    entry::{Entry, BY_PV_CM_ID, BY_SL_CM_ID},
    function::Owner,
    mad::{About, REASON_TIMEOUT},
    memory::Memory,
    requests::Requester,
    stats::Tally,
    table::Probe,
    transitions::{Moment, Origin},
    DropReason, Function, Host, IdMap, Mad, Message, Shortage, Verdict,
};

impl<M: Memory> IdMap<M> {
    /// Replaces the id of the function that the driver calls `slave` with its wire id.
    #[inline(always)]
    pub fn multiplex(&mut self, host: &mut impl Host, slave: i32, mad: &mut Mad<'_>) -> Verdict {
        let Some(function) = Function::new(slave) else {
            return self.refuse(None, DropReason::Malformed);
        };
        // With the message a constant, each common one gets a path with no other's tests in it.
        let outcome = match mad.message() {
            Some(Message::Req) => self.send(host, function, Message::Req, mad),
            Some(Message::Rep) => self.send(host, function, Message::Rep, mad),
            Some(Message::Rtu) => self.send(host, function, Message::Rtu, mad),
            Some(Message::Dreq) => self.send(host, function, Message::Dreq, mad),
            Some(Message::Drep) => self.send(host, function, Message::Drep, mad),
            other => self.send_rare(host, function, other, mad),
        };
        match outcome {
            Ok(()) => {
                self.accounts.of_mut(function).stats.multiplexed.up();
                Verdict::Pass(Some(function))
            }
            Err(Failure::Short(shortage)) if !host.out_of_memory() => Verdict::Retry(shortage),
            Err(Failure::Short(_)) => self.refuse(Some(function), DropReason::NoMemory),
            Err(Failure::Refused(reason)) => self.refuse(Some(function), reason),
        }
    }

    #[inline(never)]
    fn send_rare(
        &mut self,
        host: &mut impl Host,
        function: Function,
        message: Option<Message>,
        mad: &mut Mad<'_>,
    ) -> Result<(), Failure> {
        match message {
            // It carries the requester's id alone.
            Some(Message::SidrRep) => Ok(()),
            Some(message) => self.send(host, function, message, mad),
            None if mad.is_class_port_info() => Ok(()),
            None => Err(Failure::Refused(DropReason::Malformed)),
        }
    }

    #[inline(always)]
    fn send(
        &mut self,
        host: &mut impl Host,
        function: Function,
        message: Message,
        mad: &mut Mad<'_>,
    ) -> Result<(), Failure> {
        let owner = self.accounts.of(function).owner;
        let probe = self.entries.probe(Entry::sl_key(owner, mad.local_id()));
        let found = self.entries.find(BY_SL_CM_ID, probe);

        let rejects_req = message == Message::Rej
            && mad.about() == About::Req
            && mad.rej_reason() != REASON_TIMEOUT;
        let pv_cm_id = match found {
            // The requester ignores this id, so it needs no entry.
            _ if rejects_req && !found.is_some_and(|(_, entry)| entry.owns_rej_of_req(mad)) => 0,
            Some((handle, entry)) => {
                let pv_cm_id = entry.pv_cm_id;
                self.follow(host, handle, owner, message, mad);
                pv_cm_id
            }
            None if opens_connection(message, mad) => {
                self.open(host, owner, probe, message, mad)?
            }
            None => return Err(Failure::Refused(DropReason::UnknownId)),
        };
        mad.set_local_id(pv_cm_id);
        Ok(())
    }

    /// Applies a message to the entry that it names.
    #[inline(always)]
    fn follow(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) {
        let Some(entry) = self.entries.get(handle) else {
            return;
        };
        if entry.is_restarted_by(message, mad) {
            return self.restart(host, handle, owner, message, mad);
        }
        let revived = message == Message::Rep && entry.is_revived_by_rep();
        let at = Moment::of(host);
        self.update(host, handle, |entry| entry.sent(message, mad, at));
        if revived {
            self.reclaim_request(handle, owner, mad);
        }
    }

    /// Keeps the wire id, as ib_cm keeps its own: to the peer this may be one long attempt.
    #[cold]
    fn restart(
        &mut self,
        host: &mut impl Host,
        handle: Handle,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) {
        if let Some(requester) = self.entries.get(handle).map(Requester::of) {
            self.requests
                .release(&mut self.accounts, handle, requester, None);
        }
        let (request, origin) = self.request_answered_by(owner, message, mad);
        let at = Moment::of(host);
        self.update(host, handle, |entry| entry.start(message, mad, origin, at));
        self.requests.claim(request, handle);
    }

    /// A REP has overruled the peer's REJ, so a timeout REJ must find the entry again.
    #[cold]
    fn reclaim_request(&mut self, handle: Handle, owner: Owner, rep: &Mad<'_>) {
        let found = self.requests.answered_by(owner, rep);
        if let (Some((request, origin)), Some(entry)) = (found, self.entries.get_mut(handle)) {
            entry.peer_guid = origin.guid;
            self.requests.claim(request, handle);
        }
    }

    /// Makes an entry, and returns its wire id.
    #[inline(always)]
    fn open(
        &mut self,
        host: &mut impl Host,
        owner: Owner,
        by_sl_cm_id: Probe,
        message: Message,
        mad: &Mad<'_>,
    ) -> Result<u32, Failure> {
        if !self.make_room(host, owner.function()) {
            return Err(Failure::Refused(DropReason::OverQuota));
        }
        let at = Moment::of(host);
        let mut entry = Entry::blank(owner, mad.local_id(), at.now);
        let by_pv_cm_id = self.unused_wire_id(&mut entry, at);
        let (request, origin) = self.request_answered_by(owner, message, mad);
        entry.start(message, mad, origin, at);

        let handle = self
            .insert(host, [by_sl_cm_id, by_pv_cm_id], entry)
            .map_err(|need| Failure::Short(Shortage::of_entries(need)))?;
        self.wire_ids.advance(at.now);
        self.requests.claim(request, handle);
        Ok(entry.pv_cm_id)
    }

    #[inline(always)]
    fn unused_wire_id(&mut self, entry: &mut Entry, at: Moment) -> Probe {
        let mut stride = 1;
        loop {
            entry.pv_cm_id = self.wire_ids.candidate();
            let probe = self.entries.probe(Entry::pv_key(entry.pv_cm_id));
            if self.entries.find(BY_PV_CM_ID, probe).is_none() {
                return probe;
            }
            // Old ids come in runs as long as the map, too long to walk one by one.
            self.wire_ids.skip(stride, at.now);
            stride = stride.saturating_add(stride / 8 + 1);
        }
    }

    #[inline(always)]
    fn request_answered_by(
        &self,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) -> (Handle, Origin) {
        let found = match message {
            Message::Rep | Message::Mra => self.requests.answered_by(owner, mad),
            _ => None,
        };
        found.unwrap_or((Handle::NONE, Origin::UNKNOWN))
    }
}

enum Failure {
    Refused(DropReason),
    Short(Shortage),
}

/// Whether a message can be the first that a cm_id sends.
#[inline(always)]
fn opens_connection(message: Message, mad: &Mad<'_>) -> bool {
    match message {
        Message::Req | Message::Rep | Message::SidrReq => true,
        Message::Mra => mad.about() == About::Req,
        _ => false,
    }
}
