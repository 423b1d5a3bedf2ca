// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Verdict},
    id_map::IdMap,
    lock::{with_memory, Lock},
    mad::{End, Mad, Message, REASON_TIMEOUT},
    requests::Record,
    rules::{Link, Request, State, Step},
    store::{Full, Memory},
};

/// Finds the function that a MAD is for, and puts that function's own id back. Returns `None` if
/// the map is gone.
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad) -> Option<Verdict> {
    let attempt = |map: &mut IdMap<_>, host: &mut _| {
        let outcome = Inbound {
            map,
            host,
            port,
            link,
            mad,
        }
        .translate()?;
        Ok(conclude(map, host, outcome, mad))
    };
    if let Ok(verdict) = with_memory(lock, |map| &mut map.requests.table, attempt) {
        return Some(verdict);
    }
    // Only a REQ asks for memory, and a connection can do without its record.
    lock.with(|map, host| {
        let outcome = Inbound {
            map,
            host,
            port,
            link,
            mad,
        }
        .route_req();
        conclude(map, host, outcome, mad)
    })
}

#[derive(Clone, Copy)]
enum Outcome {
    /// The MAD goes to this function as it is. With `None` the driver's choice stands.
    Pass(Option<Function>),
    /// The same, with this id in place of the wire id.
    Translate(Option<Function>, Message, u32),
    Drop(DropReason),
}

/// Rewrites the MAD and counts it.
#[inline(always)]
fn conclude<M: Memory>(
    map: &mut IdMap<M>,
    host: &mut impl Host,
    outcome: Outcome,
    mad: &mut Mad,
) -> Verdict {
    if map.is_broken(host) {
        return map.drop_mad(None, DropReason::Broken);
    }
    let function = match outcome {
        Outcome::Pass(function) => function,
        Outcome::Translate(function, message, sl_cm_id) => {
            mad.set_receiver_id(message, sl_cm_id);
            function
        }
        Outcome::Drop(reason) => return map.drop_mad(None, reason),
    };
    map.accounts.count(function, Figure::Demuxed);
    Verdict::Pass(function)
}

/// A MAD from the wire, while the map is locked.
struct Inbound<'a, M: Memory, H: Host> {
    map: &'a mut IdMap<M>,
    host: &'a mut H,
    port: u8,
    link: Link,
    mad: &'a Mad,
}

impl<'a, M: Memory, H: Host> Inbound<'a, M, H> {
    fn translate(&mut self) -> Result<Outcome, Full> {
        Ok(match self.mad.message() {
            None if !self.mad.is_class_port_info() => Outcome::Drop(DropReason::Malformed),
            // Nothing in them names a function; the driver goes by the GRH, if there is one.
            None | Some(Message::SidrReq) => Outcome::Pass(None),
            Some(Message::Req) => self.record_req()?,
            Some(Message::Rej) if self.mad.rej_gives_up() => self.follow_timeout_rej(),
            Some(message) => self.follow(message),
        })
    }

    fn step(&self, message: Message) -> Step<'a> {
        Step {
            message,
            mad: self.mad,
            sender: End::Peer,
            port: self.port,
            link: Some(self.link),
            request: &Request::UNKNOWN,
            at: moment(self.host),
        }
    }

    /// On InfiniBand a REQ is for the port that it names.
    fn route_req(&self) -> Outcome {
        let function = match (self.link, self.mad.req_target_guid()) {
            (Link::Roce, _) => return Outcome::Pass(None),
            // That is what the unassigned ports have.
            (Link::InfiniBand, 0) => None,
            (Link::InfiniBand, guid) => self.host.function_of(self.port, guid),
        };
        match function {
            Some(_) => Outcome::Pass(function),
            None => Outcome::Drop(DropReason::UnknownGid),
        }
    }

    fn record_req(&mut self) -> Result<Outcome, Full> {
        let outcome = self.route_req();
        if let Outcome::Pass(function) = outcome {
            let record = Record::of(self.mad, self.port, moment(self.host));
            (self.map.requests).record(&mut self.map.accounts, function, record)?;
        }
        Ok(outcome)
    }

    /// Follows a message that carries a wire id.
    fn follow(&mut self, message: Message) -> Outcome {
        let step = self.step(message);
        let pv_cm_id = self.mad.receiver_id(message);
        match self.map.entries.by_pv_cm_id(&self.map.accounts, pv_cm_id) {
            Some((handle, entry)) if entry.connection.owns(&step) => {
                let outcome =
                    Outcome::Translate(Some(entry.owner.function()), message, entry.sl_cm_id);
                (self.map).update(self.host, handle, |connection| connection.follow(&step));
                outcome
            }
            // Any ib_cm answers a DREQ that it does not know, which releases the peer at once.
            _ if message == Message::Dreq => {
                self.map.accounts.count(None, Figure::UnknownDreqs);
                Outcome::Pass(None)
            }
            _ => Outcome::Drop(DropReason::UnknownId),
        }
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    fn follow_timeout_rej(&mut self) -> Outcome {
        let step = self.step(Message::Rej);
        let map = &mut *self.map;
        let pv_cm_id = self.mad.remote_id();

        let record = map.requests.withdrawn_by(&map.accounts, self.mad);
        let requested = record.and_then(|(_, filed)| filed.owner.known_function());
        let named = map
            .entries
            .by_pv_cm_id(&map.accounts, pv_cm_id)
            .filter(|(_, entry)| {
                pv_cm_id != 0
                    && entry.connection.state() != State::Sidr
                    && requested.is_none_or(|function| function == entry.owner.function())
            });
        let target = record.and_then(|(_, filed)| map.answer_to(filed)).or(named);
        let function = target
            .map(|(_, entry)| entry.owner.function())
            .or(requested);
        // Only the entry's own function may see its id.
        let shown = target.filter(|(_, entry)| entry.pv_cm_id == pv_cm_id);
        let sl_cm_id = shown.map_or(0, |(_, entry)| entry.sl_cm_id);

        let target = target.map(|(handle, _)| handle);
        let is_awaited = |request: &Request| request.is_new && !request.is_abandoned;
        if let Some((handle, _)) = record.filter(|(_, filed)| is_awaited(&filed.record.request)) {
            let cause = Cause::Rejected {
                by: End::Peer,
                reason: REASON_TIMEOUT,
            };
            map.requests
                .fail(&mut map.accounts, handle, cause, step.at.now);
        }
        if let Some(handle) = target {
            map.update(self.host, handle, |connection| connection.follow(&step));
        }
        Outcome::Translate(function, Message::Rej, sl_cm_id)
    }
}
