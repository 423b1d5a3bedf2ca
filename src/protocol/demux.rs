// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    entry::Role,
    mad::{REASON_TIMEOUT, UNKNOWN},
    memory::Memory,
    requests::Request,
    stats::Tally,
    transitions::Moment,
    DropReason, Function, Host, IdMap, Link, Mad, Message, Shortage, State, Verdict,
};

impl<M: Memory> IdMap<M> {
    /// Finds the function that a MAD is for, and puts that function's own id back.
    pub fn demux(&mut self, host: &mut impl Host, link: Link, mad: &mut Mad<'_>) -> Verdict {
        match mad.message() {
            Some(Message::Req) => self.receive_req(host, link, mad),
            // Nothing in it names a function; the driver goes by the GRH, if there is one.
            Some(Message::SidrReq) => self.deliver(None),
            Some(Message::SidrRep) => self.receive_sidr_rep(mad),
            Some(Message::Rej) if mad.rej_reason() == REASON_TIMEOUT => {
                self.receive_timeout_rej(host, mad)
            }
            Some(message) => self.receive(host, message, mad),
            None if mad.is_class_port_info() => self.deliver(None),
            None => self.refuse(None, DropReason::Malformed),
        }
    }

    fn deliver(&mut self, function: Option<Function>) -> Verdict {
        self.accounts.of_mut(function).stats.demuxed.up();
        Verdict::Pass(function)
    }

    fn receive(&mut self, host: &mut impl Host, message: Message, mad: &mut Mad<'_>) -> Verdict {
        let found = self.find_by_pv_cm_id(mad.remote_id());
        let Some((handle, entry)) = found.filter(|(_, entry)| entry.state != State::Sidr) else {
            return self.refuse(None, DropReason::UnknownId);
        };
        let (function, sl_cm_id) = (entry.owner.function(), entry.sl_cm_id);
        let at = Moment::of(host);
        self.update(host, handle, |entry| entry.received(message, mad, at));
        mad.set_remote_id(sl_cm_id);
        self.deliver(Some(function))
    }

    /// The function whose port an InfiniBand REQ names. Zero is what the unassigned ones have.
    #[inline(always)]
    pub(super) fn addressee(host: &impl Host, req: &Mad<'_>) -> Option<Function> {
        match req.req_target_guid() {
            0 => None,
            guid => host.function_of(guid),
        }
    }

    fn receive_req(&mut self, host: &impl Host, link: Link, mad: &Mad<'_>) -> Verdict {
        let function = match link {
            Link::Roce => None,
            Link::InfiniBand => match Self::addressee(host, mad) {
                None => return self.refuse(None, DropReason::UnknownGid),
                function => function,
            },
        };
        let request = Request::seen(self.accounts.of(function).owner, mad, Moment::of(host));
        match self.requests.record(&mut self.accounts, request) {
            Err(need) if !host.out_of_memory() => Verdict::Retry(Shortage::of_requests(need)),
            // A connection can do without its record.
            _ => self.deliver(function),
        }
    }

    /// The entry stays until its deadline, since the tunnel may yet lose this reply.
    fn receive_sidr_rep(&mut self, mad: &mut Mad<'_>) -> Verdict {
        match self.find_by_pv_cm_id(mad.local_id()) {
            Some((_, entry)) if entry.state == State::Sidr || entry.role == Role::Inherited => {
                mad.set_local_id(entry.sl_cm_id);
                self.deliver(Some(entry.owner.function()))
            }
            _ => self.refuse(None, DropReason::UnknownId),
        }
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    fn receive_timeout_rej(&mut self, host: &mut impl Host, mad: &mut Mad<'_>) -> Verdict {
        let request = self.requests.abandon(&self.accounts, mad);
        let requested = request.and_then(|request| request.owner.known_function());
        let answer = request.and_then(|request| {
            let entry = self.entries.get(request.answer)?;
            let current = self.accounts.is_current(entry.owner);
            current.then_some((request.answer, entry))
        });
        let named = self.find_by_pv_cm_id(mad.remote_id()).filter(|(_, entry)| {
            entry.pv_cm_id != 0
                && entry.state != State::Sidr
                && requested.is_none_or(|function| function == entry.owner.function())
        });

        let Some((handle, entry)) = answer.or(named) else {
            mad.set_remote_id(0);
            return self.deliver(requested);
        };
        let function = entry.owner.function();
        let from_peer = entry.has_peer(mad.local_id())
            && entry.state != State::ReqSent
            && [UNKNOWN, mad.rej_ca_guid()].contains(&entry.peer_guid);
        let is_named = entry.pv_cm_id == mad.remote_id();
        mad.set_remote_id(if is_named { entry.sl_cm_id } else { 0 });
        if from_peer {
            let at = Moment::of(host);
            self.update(host, handle, |entry| entry.rejected(mad, at));
        }
        self.deliver(Some(function))
    }
}
