// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use super::{
    failures::Cause,
    figures::Figure,
    function::Function,
    host::{moment, DropReason, Host, Link, Verdict},
    id_map::IdMap,
    lock::{retry, Lock},
    mad::{End, Mad, Message, REASON_TIMEOUT},
    requests::Record,
    rules::{rarely, State, Step},
    store::{Full, Memory},
};

/// Runs [`IdMap::demux`] until it has the memory that it needs, or none is to be had.
/// Returns `None` if the map is gone.
pub fn demux(lock: &mut impl Lock, port: u8, link: Link, mad: &mut Mad) -> Option<Verdict> {
    let step = |map: &mut IdMap<_>, host: &mut _| map.demux(host, port, link, mad);
    let verdict = retry(lock, |map| &mut map.requests.table, step);
    // Only a REQ asks for memory, and a connection can do without its record.
    verdict
        .ok()
        .or_else(|| lock.with(|map, host| map.judge(addressee(host, port, link, mad))))
}

/// The function that a MAD is for, unless the driver's choice stands, or why it is dropped.
type Outcome = Result<Option<Function>, DropReason>;

/// On InfiniBand a REQ is for the port that it names. Zero is what the unassigned ones have.
#[inline(always)]
fn addressee(host: &impl Host, port: u8, link: Link, req: &Mad) -> Outcome {
    match (link, req.req_target_guid()) {
        (Link::Roce, _) => Ok(None),
        (_, 0) => Err(DropReason::UnknownGid),
        (_, guid) => (host.function_of(port, guid).map(Some)).ok_or(DropReason::UnknownGid),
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
        Ok(match (mad.is_cm_send(), mad.attribute()) {
            // The compiler fits a copy of the rules to each message of a life.
            (true, id) if id == Req as u16 => {
                let outcome = addressee(host, port, link, mad);
                if let Ok(function) = outcome {
                    let record = Record::of(mad, port, moment(host));
                    self.requests.record(&mut self.accounts, function, record)?;
                }
                self.judge(outcome)
            }
            (true, id) if id == Rep as u16 => self.receive(host, link, Rep, mad),
            (true, id) if id == Rtu as u16 => self.receive(host, link, Rtu, mad),
            (true, id) if id == Dreq as u16 => self.receive(host, link, Dreq, mad),
            (true, id) if id == Drep as u16 => self.receive(host, link, Drep, mad),
            _ => rarely(move || self.receive_rarer(host, link, mad)),
        })
    }

    fn judge(&mut self, outcome: Outcome) -> Verdict {
        match outcome.inspect(|&function| self.accounts.count(function, Figure::Demuxed)) {
            Ok(function) => Verdict::Pass(function),
            Err(reason) => self.refuse(None, reason),
        }
    }

    fn receive_rarer(&mut self, host: &mut impl Host, link: Link, mad: &mut Mad) -> Verdict {
        let outcome = match mad.message() {
            None if !mad.is_class_port_info() => Err(DropReason::Malformed),
            // Nothing in them names a function; the driver goes by the GRH, if there is one.
            None | Some(Message::SidrReq) => Ok(None),
            Some(Message::Rej) if mad.rej_gives_up() => self.receive_timeout_rej(host, mad),
            Some(message) => return self.receive(host, link, message, mad),
        };
        self.judge(outcome)
    }

    /// Follows a message that carries a wire id.
    #[inline(always)]
    fn receive(
        &mut self,
        host: &mut impl Host,
        link: Link,
        message: Message,
        mad: &mut Mad,
    ) -> Verdict {
        let pv_cm_id = match message {
            Message::SidrRep => mad.local_id(),
            _ => mad.remote_id(),
        };
        let mut step = Step::new(End::Peer, message, mad);
        step.is_futile = matches!(message, Message::Lap | Message::Apr) && link == Link::Roce;
        if let Some((handle, entry)) = self.by_pv_cm_id(pv_cm_id) {
            let (function, sl_cm_id) = (entry.owner.function(), entry.sl_cm_id);
            if self.follow(host, handle, step) {
                match message {
                    Message::SidrRep => mad.set_local_id(sl_cm_id),
                    _ => mad.set_remote_id(sl_cm_id),
                }
                return self.judge(Ok(Some(function)));
            }
        }
        if message != Message::Dreq {
            return self.judge(Err(DropReason::UnknownId));
        }
        // Any ib_cm answers a DREQ that it does not know, which releases the peer at once.
        self.accounts.count(None, Figure::UnknownDreqs);
        self.judge(Ok(None))
    }

    /// ib_cm finds its connection by the sender's GUID and id. The remote id is 0 unless the
    /// sender has had our REP.
    #[cold]
    fn receive_timeout_rej(&mut self, host: &mut impl Host, mad: &mut Mad) -> Outcome {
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
        let target = answer.or(named).map(|(handle, it)| (handle, it.view()));

        // Only the entry's own function may see its id.
        let shown = target.filter(|(_, entry)| entry.pv_cm_id == mad.remote_id());
        mad.set_remote_id(shown.map_or(0, |(_, entry)| entry.sl_cm_id));
        if let Some((handle, _)) = found.filter(|(_, it)| it.is_new && !it.abandoned) {
            let (by, reason) = (End::Peer, REASON_TIMEOUT);
            self.fail_request(handle, Cause::Rejected { by, reason }, host.now());
        }
        if let Some((handle, _)) = target {
            let step = Step::new(End::Peer, Message::Rej, mad);
            self.update(host, handle, |it, at| it.received(step, at));
        }
        Ok(target.map(|(_, entry)| entry.function).or(requested))
    }
}
