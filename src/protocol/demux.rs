// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Link, Verdict},
    id_map::IdMap,
    lock::{retry, Lock, NoMemory, Short},
    mad::{Mad, Message, REASON_TIMEOUT},
    requests::Record,
    rules::{End, Opening, Request, State, Timing, Wait},
    store::Memory,
};

/// Finds the function that a MAD is for, and puts that function's own id back.
/// Returns `None` if the map is gone.
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad<'_>) -> Option<Verdict> {
    match retry(lock, |map, host| map.demux(host, port, link, mad)) {
        Ok(verdict) => Some(verdict),
        // Only a REQ asks for memory, and a connection can do without its record.
        Err(NoMemory) => lock.with(|map, host| map.conclude(addressee(host, port, link, mad))),
    }
}

/// The function that a MAD goes to, with `None` for the driver's choice, or why it is dropped.
type Route = Result<Option<Function>, DropReason>;

/// On InfiniBand a REQ is for the port that it names. Zero is what the unassigned ones have.
fn addressee(host: &impl Host, port: u8, link: Link, req: &Mad<'_>) -> Route {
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
    fn demux(
        &mut self,
        host: &mut impl Host,
        port: u8,
        link: Link,
        mad: &mut Mad<'_>,
    ) -> Result<Verdict, Short> {
        let route = match mad.message() {
            None if !mad.is_class_port_info() => Err(DropReason::Malformed),
            // Nothing in them names a function; the driver goes by the GRH, if there is one.
            None | Some(Message::SidrReq) => Ok(None),
            Some(Message::Req) => {
                let route = addressee(host, port, link, mad);
                if let Ok(function) = route {
                    self.record_req(host, port, function, mad)?;
                }
                route
            }
            Some(Message::Rej) if mad.rej_gives_up() => {
                Ok(self.receive_timeout_rej(host, link, mad))
            }
            Some(message) => self.receive(host, link, message, mad),
        };
        Ok(self.conclude(route))
    }

    fn conclude(&mut self, route: Route) -> Verdict {
        match route {
            Ok(function) => {
                self.accounts.count(function, Figure::Demuxed);
                Verdict::Pass(function)
            }
            Err(reason) => self.refuse(None, reason),
        }
    }

    fn record_req(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Option<Function>,
        req: &Mad<'_>,
    ) -> Result<(), Short> {
        let (at, timing) = (moment(host), Timing::of(req));
        let record = Record {
            peer_cm_id: req.local_id(),
            transaction: req.transaction_id(),
            request: Request {
                guid: req.req_ca_guid(),
                timing,
                opening: Opening::of(req, Message::Req, End::Peer, port, at.now),
                abandoned: false,
                is_new: true,
            },
            wait: Wait::for_answer(timing.window_end(at)),
            sl_cm_id: 0,
        };
        let recorded = self.requests.record(&mut self.accounts, function, record);
        recorded.map_err(Short::Requests)
    }

    /// Follows a message that names its entry.
    fn receive(
        &mut self,
        host: &mut impl Host,
        link: Link,
        message: Message,
        mad: &mut Mad<'_>,
    ) -> Route {
        let is_sidr = message == Message::SidrRep;
        let found = self.by_pv_cm_id(if is_sidr {
            mad.local_id()
        } else {
            mad.remote_id()
        });
        let Some((handle, entry)) = found.filter(|(_, entry)| {
            is_sidr == (entry.connection.state() == State::Sidr) || entry.connection.is_inherited
        }) else {
            if message != Message::Dreq {
                return Err(DropReason::UnknownId);
            }
            // Any ib_cm answers a DREQ that it does not know, which releases the peer at once.
            self.accounts.count(None, Figure::UnknownDreqs);
            return Ok(None);
        };
        let (function, sl_cm_id) = (entry.owner.function(), entry.sl_cm_id);
        self.update(host, handle, |connection, host| {
            connection.received(message, mad, link == Link::Roce, moment(host))
        });
        match is_sidr {
            true => mad.set_local_id(sl_cm_id),
            false => mad.set_remote_id(sl_cm_id),
        }
        Ok(Some(function))
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    #[cold]
    fn receive_timeout_rej(
        &mut self,
        host: &mut impl Host,
        link: Link,
        mad: &mut Mad<'_>,
    ) -> Option<Function> {
        let found = (self.requests.sent_by(mad.rej_ca_guid(), mad.local_id()))
            .or_else(|| self.requests.inherited(mad.local_id()))
            .filter(|(_, filed)| self.accounts.is_current(filed.owner))
            .map(|(handle, filed)| (handle, filed.owner, filed.record));
        let requested = found.and_then(|(_, owner, _)| owner.known_function());
        let answer = found.and_then(|(_, owner, record)| {
            let requester = Some((record.request.guid, record.peer_cm_id));
            let answer = self.by_sl_cm_id(owner, record.sl_cm_id);
            answer
                .filter(|(_, it)| !record.request.is_new && it.connection.requester() == requester)
        });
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
        if let Some((handle, _, Record { request, .. })) = found {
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
