// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Verdict},
    id_map::IdMap,
    lock::{supply, Lock},
    mad::{End, Mad, Message, REASON_TIMEOUT},
    requests::Record,
    rules::{Link, Request, State, Step},
    store::{Full, Memory},
};

/// Finds the function that a MAD is for, and puts that function's own id back. Returns `None` if
/// the map is gone.
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad) -> Option<Verdict> {
    let mut has_memory = true;
    loop {
        let attempt = |map: &mut IdMap<_>, host: &mut _| {
            let mut inbound = Inbound {
                map,
                host,
                port,
                link,
                mad,
            };
            inbound
                .translate(has_memory)
                .map_err(|Full| inbound.map.requests.table.shortage())
        };
        match lock.with(attempt)? {
            Ok(verdict) => return Some(verdict),
            Err(shortage) => has_memory = supply(lock, |map| &mut map.requests.table, shortage),
        }
    }
}

/// A MAD from the wire, while the map is locked.
struct Inbound<'a, M: Memory, H: Host> {
    map: &'a mut IdMap<M>,
    host: &'a mut H,
    port: u8,
    link: Link,
    mad: &'a mut Mad,
}

impl<M: Memory, H: Host> Inbound<'_, M, H> {
    fn translate(&mut self, has_memory: bool) -> Result<Verdict, Full> {
        Ok(match self.mad.message() {
            None if !self.mad.is_class_port_info() => self.drop(DropReason::Malformed),
            // Nothing in them names a function; the driver goes by the GRH, if there is one.
            None | Some(Message::SidrReq) => self.pass(None),
            Some(Message::Req) => self.record_req(has_memory)?,
            Some(Message::Rej) if self.mad.rej_gives_up() => self.follow_timeout_rej(),
            Some(message) => self.follow(message),
        })
    }

    /// Counts a MAD that goes to `function`. With `None` the driver's choice stands.
    fn pass(&mut self, function: Option<Function>) -> Verdict {
        if self.map.is_broken(self.host) {
            return self.drop(DropReason::Broken);
        }
        self.map.accounts.count(function, Figure::Demuxed);
        Verdict::Pass(function)
    }

    /// The same, with the function's own id in place of the wire id.
    fn pass_as(&mut self, function: Option<Function>, message: Message, sl_cm_id: u32) -> Verdict {
        let verdict = self.pass(function);
        if let Verdict::Pass(_) = verdict {
            self.mad.set_receiver_id(message, sl_cm_id);
        }
        verdict
    }

    fn drop(&mut self, reason: DropReason) -> Verdict {
        self.map.drop_mad(self.host, None, reason)
    }

    fn record_req(&mut self, has_memory: bool) -> Result<Verdict, Full> {
        let mut function = None;
        // On InfiniBand a REQ is for the port that it names. The unassigned ones have GUID 0.
        if self.link == Link::InfiniBand {
            let guid = Some(self.mad.req_target_guid()).filter(|&guid| guid != 0);
            function = guid.and_then(|guid| self.host.function_of(self.port, guid));
            if function.is_none() {
                return Ok(self.drop(DropReason::UnknownGid));
            }
        }
        // A connection can do without its record.
        if has_memory {
            let record = Record::of(self.mad, self.port, moment(self.host));
            (self.map.requests).record(&mut self.map.accounts, function, record)?;
        }
        Ok(self.pass(function))
    }

    /// Follows a message that carries a wire id.
    fn follow(&mut self, message: Message) -> Verdict {
        let step = Step::received(message, self.mad, self.port, self.link, moment(self.host));
        let pv_cm_id = self.mad.receiver_id(message);
        match self.map.entries.by_pv_cm_id(&self.map.accounts, pv_cm_id) {
            Some((handle, entry)) if entry.connection.owns(&step) => {
                let (function, sl_cm_id) = (entry.owner.function(), entry.sl_cm_id);
                self.map.follow(self.host, handle, &step);
                self.pass_as(Some(function), message, sl_cm_id)
            }
            // Any ib_cm answers a DREQ that it does not know, which releases the peer at once.
            _ if message == Message::Dreq => {
                self.map.accounts.count(None, Figure::UnknownDreqs);
                self.pass(None)
            }
            _ => self.drop(DropReason::UnknownId),
        }
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    #[cold]
    fn follow_timeout_rej(&mut self) -> Verdict {
        let step = Step::received(
            Message::Rej,
            self.mad,
            self.port,
            self.link,
            moment(self.host),
        );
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
            map.follow(self.host, handle, &step);
        }
        self.pass_as(function, Message::Rej, sl_cm_id)
    }
}
