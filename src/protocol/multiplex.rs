// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.
//!
//! A local id on the wire is 0 or a wire id that its sender owns, never one that a guest chose.

use super::{
    arena::Handle,
    entry::{Entry, Links, BY_PV_CM_ID, BY_SL_CM_ID},
    function::Owner,
    mad::{About, REASON_TIMEOUT},
    memory::Memory,
    stats::Tally,
    transitions::{Moment, Origin},
    DropReason, Function, Host, IdMap, Mad, Message, Shortage, Verdict,
};

impl<M: Memory> IdMap<M> {
    /// Replaces the id of the function that the driver calls `slave` with its wire id.
    pub fn multiplex(&mut self, host: &mut impl Host, slave: i32, mad: &mut Mad<'_>) -> Verdict {
        let Some(function) = Function::new(slave) else {
            return self.refuse(None, DropReason::Malformed);
        };
        let outcome = match mad.message() {
            // It carries the requester's id alone.
            Some(Message::SidrRep) => Ok(()),
            Some(message) => self.send(host, function, message, mad),
            None if mad.is_class_port_info() => Ok(()),
            None => Err(Failure::Refused(DropReason::Malformed)),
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

    fn send(
        &mut self,
        host: &mut impl Host,
        function: Function,
        message: Message,
        mad: &mut Mad<'_>,
    ) -> Result<(), Failure> {
        let owner = self.accounts.of(function).owner;
        let found = self
            .entries
            .look_up(BY_SL_CM_ID, Entry::sl_key(owner, mad.local_id()));

        let rejects_req = message == Message::Rej
            && mad.about() == About::Req
            && mad.rej_reason() != REASON_TIMEOUT;
        let pv_cm_id = match found {
            // The requester ignores this id, so it needs no entry.
            _ if rejects_req && !found.is_some_and(|(_, entry)| entry.owns_rej_of_req(mad)) => 0,
            Some((handle, entry)) => {
                let pv_cm_id = entry.pv_cm_id;
                self.follow(host, handle, message, mad);
                pv_cm_id
            }
            None if opens_connection(message, mad) => self.open(host, owner, message, mad)?,
            None => return Err(Failure::Refused(DropReason::UnknownId)),
        };
        mad.set_local_id(pv_cm_id);
        Ok(())
    }

    /// Applies any message to the entry that it names.
    fn follow(&mut self, host: &mut impl Host, handle: Handle, message: Message, mad: &Mad<'_>) {
        let Some(&old) = self.entries.get(handle) else {
            return;
        };
        let at = Moment::of(host);
        let (request, origin) = self.request_answered_by(old.owner, message, mad);
        if old.is_restarted_by(message, mad, at) {
            // The wire id stays, as ib_cm's own does: to the peer this may be one long attempt.
            if old.awaits_requester() && old.links.request() != request {
                self.release_request(&old, handle);
            }
            self.update(host, handle, |entry| entry.start(message, mad, &origin, at));
        } else {
            self.update(host, handle, |entry| entry.sent(message, mad, at));
        }

        // Back in a handshake, it must be found by a timeout REJ again.
        let entry = self.entries.get_mut(handle);
        if let Some(entry) =
            entry.filter(|it| it.awaits_requester() && it.has_peer(mad.remote_id()))
        {
            if request != Handle::NONE
                && !self.requests.is_claimed_by(entry.links.request(), handle)
            {
                entry.peer_guid = origin.guid;
                entry.links = Links::to_request(request);
                self.requests.claim(request, handle);
            }
        }
    }

    /// Makes an entry, and returns its wire id.
    fn open(
        &mut self,
        host: &mut impl Host,
        owner: Owner,
        message: Message,
        mad: &Mad<'_>,
    ) -> Result<u32, Failure> {
        if !self.make_room(host, owner.function()) {
            return Err(Failure::Refused(DropReason::OverQuota));
        }
        let at = Moment::of(host);
        let mut entry = Entry::blank(owner, mad.local_id(), at.now);
        entry.pv_cm_id = self.unused_wire_id(at);
        let (request, origin) = self.request_answered_by(owner, message, mad);
        entry.start(message, mad, &origin, at);
        entry.links = Links::to_request(request);

        let handle = self
            .insert(host, entry)
            .map_err(|need| Failure::Short(Shortage::of_entries(need)))?;
        self.wire_ids.advance(|| at.now);
        self.requests.claim(request, handle);
        Ok(entry.pv_cm_id)
    }

    fn unused_wire_id(&mut self, at: Moment) -> u32 {
        let mut stride = 1;
        loop {
            let id = self.wire_ids.candidate();
            if self
                .entries
                .look_up(BY_PV_CM_ID, Entry::pv_key(id))
                .is_none()
            {
                return id;
            }
            // Old ids come in runs as long as the map, too long to walk one by one.
            self.wire_ids.skip(stride, at.now);
            stride = stride.saturating_add(stride / 8 + 1);
        }
    }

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
fn opens_connection(message: Message, mad: &Mad<'_>) -> bool {
    match message {
        Message::Req | Message::Rep | Message::SidrReq => true,
        Message::Mra => mad.about() == About::Req,
        _ => false,
    }
}
