// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    entry::{Entry, BY_PV_CM_ID},
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Link, Verdict},
    id_map::IdMap,
    lock::{retry, Lock, NoMemory},
    mad::{Mad, Message, REASON_TIMEOUT},
    rules::{End, Opening, State, Step, Timing, Wait},
    store::{By, Full, Memory},
};

/// Finds the function that a MAD is for, and puts that function's own id back.
/// Returns `None` if the map is gone.
#[inline(always)]
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad) -> Option<Verdict> {
    let attempt = lock.with(
        #[inline(always)]
        |map, host| map.receive(host, port, link, mad),
    );
    match attempt {
        Some(Ok(Verdict::Pass(function))) => Some(Verdict::Pass(function)),
        _ => demux_rarely(lock, attempt, port, link, mad),
    }
}

#[cold]
#[inline(never)]
fn demux_rarely(
    lock: &mut impl Lock,
    attempt: Option<Result<Verdict, Full>>,
    port: u8,
    link: Link,
    mad: &mut Mad,
) -> Option<Verdict> {
    if let Ok(verdict) = attempt? {
        return Some(verdict);
    }
    match retry(
        lock,
        |map| &mut map.requests.table,
        |map, host| map.receive_any(host, port, link, mad),
    ) {
        Ok(verdict) => Some(verdict),
        // Only a REQ asks for memory, and a connection can do without its record.
        Err(NoMemory) => lock.with(|map, host| match addressee(host, port, link, mad) {
            Ok(function) => map.deliver(function),
            Err(reason) => map.refuse(None, reason),
        }),
    }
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
    /// The same as [`Self::receive_any`], but has the compiler fit a copy to each message of a life.
    #[inline(always)]
    fn receive(
        &mut self,
        host: &mut impl Host,
        port: u8,
        link: Link,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        use Message::*;
        match mad {
            _ if mad.is(Req) => self.receive_req(host, port, link, mad),
            _ if mad.is(Rep) => Ok(self.receive_as(Rep, host, link, mad)),
            _ if mad.is(Rtu) => Ok(self.receive_as(Rtu, host, link, mad)),
            _ if mad.is(Dreq) => Ok(self.receive_as(Dreq, host, link, mad)),
            _ if mad.is(Drep) => Ok(self.receive_as(Drep, host, link, mad)),
            _ => self.receive_any(host, port, link, mad),
        }
    }

    #[cold]
    #[inline(never)]
    fn receive_any(
        &mut self,
        host: &mut impl Host,
        port: u8,
        link: Link,
        mad: &mut Mad,
    ) -> Result<Verdict, Full> {
        Ok(match mad.message() {
            None if !mad.is_class_port_info() => self.refuse(None, DropReason::Malformed),
            // Nothing in them names a function; the driver goes by the GRH, if there is one.
            None | Some(Message::SidrReq) => self.deliver(None),
            Some(Message::Req) => self.receive_req(host, port, link, mad)?,
            Some(Message::Rej) if mad.rej_gives_up() => {
                let function = self.receive_timeout_rej(host, link, mad);
                self.deliver(function)
            }
            Some(message) => self.receive_as(message, host, link, mad),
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
        self.requests.record(
            &mut self.accounts,
            function,
            req.local_id(),
            #[inline(always)]
            move |record| {
                let (at, request) = (moment(host), &mut record.request);
                request.opening = Opening::of(req, Message::Req, End::Peer, port, at.now);
                (request.guid, request.timing) = (req.req_ca_guid(), Timing::of(req));
                record.wait = Wait::for_answer(request.timing.window_end(at));
                record.transaction = req.transaction_id();
            },
        )?;
        Ok(self.deliver(function))
    }

    /// Follows a message that carries a wire id.
    #[inline(always)]
    fn receive_as(
        &mut self,
        message: Message,
        host: &mut impl Host,
        link: Link,
        mad: &mut Mad,
    ) -> Verdict {
        let is_sidr = message == Message::SidrRep;
        let pv_cm_id = match is_sidr {
            true => mad.local_id(),
            false => mad.remote_id(),
        };
        let ids = self.update_if(
            host,
            By::<BY_PV_CM_ID>(Entry::pv_key(pv_cm_id)),
            Some(Step(message, mad, End::Peer)),
            #[inline(always)]
            |entry, accounts| {
                let connection = &entry.connection;
                accounts.of(entry.owner.function()).owner == entry.owner
                    && (is_sidr == (connection.state() == State::Sidr) || connection.is_inherited)
            },
            #[inline(always)]
            |connection, host| connection.received(message, mad, link == Link::Roce, moment(host)),
        );
        let Some((function, sl_cm_id, _)) = ids else {
            return self.receive_unmapped(message);
        };
        match is_sidr {
            true => mad.set_local_id(sl_cm_id),
            false => mad.set_remote_id(sl_cm_id),
        }
        self.deliver(Some(function))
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
        self.update(host, handle, |connection, host| {
            connection.received(Message::Rej, mad, link == Link::Roce, moment(host))
        });
        Some(entry.function)
    }
}
