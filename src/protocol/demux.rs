// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    entry::{Entry, BY_PV_CM_ID},
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Link, Verdict},
    id_map::IdMap,
    lock::{retry, Lock},
    mad::{Mad, Message, REASON_TIMEOUT},
    requests::Record,
    rules::{rarely, End, Opening, Request, State, Step, Timing, Wait},
    store::{Full, Memory, Which},
};

/// Runs [`IdMap::demux`] until it has the memory that it needs, or none is to be had.
/// Returns `None` if the map is gone.
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad) -> Option<Verdict> {
    let verdict = retry(
        lock,
        |map| &mut map.requests.table,
        |map, host| map.demux(host, port, link, mad),
    );
    // Only a REQ asks for memory, and a connection can do without its record.
    verdict.ok().or_else(|| {
        lock.with(|map, host| match addressee(host, port, link, mad) {
            Ok(function) => map.deliver(function),
            Err(reason) => map.refuse(None, reason),
        })
    })
}

/// On InfiniBand a REQ is for the port that it names. Zero is what the unassigned ones have.
#[inline(always)]
fn addressee(
    host: &impl Host,
    port: u8,
    link: Link,
    req: &Mad,
) -> Result<Option<Function>, DropReason> {
    match (link, req.req_target_guid()) {
        (Link::Roce, _) => Ok(None),
        (Link::InfiniBand, 0) => Err(DropReason::UnknownGid),
        (Link::InfiniBand, guid) => host
            .function_of(port, guid)
            .map(Some)
            .ok_or(DropReason::UnknownGid),
    }
}

impl<M: Memory> IdMap<M> {
    /// Finds the function that a MAD is for, and puts that function's own id back.
    #[inline(always)]
    pub fn demux(
        &mut self,
        host: &mut impl Host,
        port: u8,
        link: Link,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        use Message::*;
        Ok(match mad {
            // The compiler fits a copy of the rules to each message of a life.
            _ if mad.is(Req) => self.receive_req(host, port, link, mad)?,
            _ if mad.is(Rep) => self.receive(Rep, host, link, mad),
            _ if mad.is(Rtu) => self.receive(Rtu, host, link, mad),
            _ if mad.is(Dreq) => self.receive(Dreq, host, link, mad),
            _ if mad.is(Drep) => self.receive(Drep, host, link, mad),
            _ => rarely(move || match mad.message() {
                None if !mad.is_class_port_info() => self.refuse(None, DropReason::Malformed),
                // Nothing in them names a function; the driver goes by the GRH, if there is one.
                None | Some(SidrReq) => self.deliver(None),
                Some(Rej) if mad.rej_gives_up() => {
                    let function = self.receive_timeout_rej(host, link, mad);
                    self.deliver(function)
                }
                Some(message) => self.receive(message, host, link, mad),
            }),
        })
    }

    #[inline(always)]
    fn deliver(&mut self, function: Option<Function>) -> Verdict {
        self.accounts.count(function, Figure::Demuxed);
        Verdict::Pass(function)
    }

    #[inline(always)]
    fn receive_req(
        &mut self,
        host: &impl Host,
        port: u8,
        link: Link,
        req: &Mad,
    ) -> Result<Verdict, Full> {
        let function = match addressee(host, port, link, req) {
            Ok(function) => function,
            Err(reason) => return Ok(self.refuse(None, reason)),
        };
        let at = moment(host);
        let request = Request {
            guid: req.req_ca_guid(),
            timing: Timing::of(req),
            opening: Opening::of(req, Message::Req, End::Peer, port, at.now),
            ..Request::UNKNOWN
        };
        let wait = Wait::for_answer(request.timing.window_end(at));
        let record = Record::new(req.local_id(), req.transaction_id(), request, wait);
        self.requests.record(&mut self.accounts, function, record)?;
        Ok(self.deliver(function))
    }

    /// Follows a message that carries a wire id.
    #[inline(always)]
    fn receive(
        &mut self,
        message: Message,
        host: &mut impl Host,
        link: Link,
        mad: &mut Mad,
    ) -> Verdict {
        let is_sidr = message == Message::SidrRep;
        let pv_cm_id = if is_sidr {
            mad.local_id()
        } else {
            mad.remote_id()
        };
        let step = Step {
            message,
            mad,
            sender: End::Peer,
        };
        let ids = self.follow(
            host,
            Which::By(BY_PV_CM_ID, Entry::pv_key(pv_cm_id)),
            step,
            #[inline(always)]
            move |it, at| it.received(message, step.mad, link == Link::Roce, at),
        );
        let Some((function, sl_cm_id)) = ids else {
            return self.receive_unmapped(message);
        };
        match is_sidr {
            true => mad.set_local_id(sl_cm_id),
            false => mad.set_remote_id(sl_cm_id),
        }
        Verdict::Pass(Some(function))
    }

    #[cold]
    fn receive_unmapped(&mut self, message: Message) -> Verdict {
        if message != Message::Dreq {
            return self.refuse(None, DropReason::UnknownId);
        }
        // Any ib_cm answers a DREQ that it does not know, which releases the peer at once.
        self.accounts.count(None, Figure::UnknownDreqs);
        self.deliver(None)
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    #[cold]
    fn receive_timeout_rej(
        &mut self,
        host: &mut impl Host,
        link: Link,
        mad: &mut Mad,
    ) -> Option<Function> {
        let found = (self.requests.sent_by(mad.rej_ca_guid(), mad.local_id()))
            .or_else(|| self.requests.inherited(mad.local_id()))
            .filter(|(_, filed)| self.accounts.is_current(filed.owner));
        let requested = found.and_then(|(_, filed)| filed.owner.known_function());
        let answer = found.and_then(|(_, filed)| self.answer_to(filed));
        let found = found.map(|(handle, filed)| (handle, filed.record.request));
        let named = self.by_pv_cm_id(mad.remote_id()).filter(|(_, entry)| {
            entry.pv_cm_id != 0
                && entry.connection.state() != State::Sidr
                && requested.is_none_or(|function| function == entry.owner.function())
        });
        let target = answer
            .or(named)
            .map(|(handle, entry)| (handle, entry.view()));

        // Only the entry's own function may see its id.
        let shown = target.filter(|(_, entry)| entry.pv_cm_id == mad.remote_id());
        mad.set_remote_id(shown.map_or(0, |(_, entry)| entry.sl_cm_id));
        if let Some((handle, request)) = found {
            if request.is_new && !request.abandoned {
                let (by, reason) = (End::Peer, REASON_TIMEOUT);
                self.requests.fail(
                    &mut self.accounts,
                    handle,
                    Cause::Rejected { by, reason },
                    host.now(),
                );
            }
        }
        let Some((handle, entry)) = target else {
            return requested;
        };
        self.update(host, handle, |connection, at| {
            connection.received(Message::Rej, mad, link == Link::Roce, at)
        });
        Some(entry.function)
    }
}
