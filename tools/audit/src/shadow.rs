// SPDX-License-Identifier: GPL-2.0

//! Gives the protocol core each MAD that the C code got, and compares what they did.
//!
//! The two pick different wire ids. So an inbound MAD gets the core's id in place of the C code's
//! first, as it would have had with the module loaded.

use std::array;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use protocol::{
    About, DropReason, End, EntryView, Event, FreeReason, Function, Instant, Link, Mad, Message,
    Opening, Seed, Service, SimulatedDevice, State, Verdict, REASON_TIMEOUT,
};

use crate::connections::{Connection, Connections};
use crate::findings::{Fault, Findings, Leak};
use crate::legacy::{Driver, Timer};
use crate::passage::{Outcome, Passage};
use crate::probes::Way;
use crate::requests::{Request, Requests};

/// What the module would have done on one device.
pub struct Shadow {
    core: SimulatedDevice,
    driver: Driver,
    connections: Connections,
    requests: Requests,
}

impl Shadow {
    pub fn new(driver: Driver) -> Self {
        // Guests choose the keys of the core's hash tables here too.
        let hash_key = array::from_fn(|_| RandomState::new().hash_one(()));
        let seed = Seed {
            hash_key,
            first_id: 1,
        };
        let mut core = SimulatedDevice::new(seed).expect("the heap does not fail");
        core.host.events = Some(Vec::new());
        Self {
            core,
            driver,
            connections: Connections::default(),
            requests: Requests::default(),
        }
    }

    pub fn advance_to(&mut self, time: Duration, findings: &mut Findings) {
        self.core
            .advance_to(Instant::from_nanos(time.as_nanos() as u64));
        self.follow_core(findings);
    }

    /// Judges one MAD, and returns the function that it belongs to, if the core knows.
    pub fn judge(&mut self, passage: &Passage, findings: &mut Findings) -> Option<Function> {
        match passage.call.way {
            Way::Out(slave) => {
                self.judge_outbound(slave, passage, findings);
                Function::new(slave)
            }
            Way::In(_) | Way::InRoce => self.judge_inbound(passage, findings),
        }
    }

    /// The C code frees nothing at a reset.
    pub fn reset(&mut self, function: Function, findings: &mut Findings) {
        for connection in self.connections.take(|entry| entry.function == function) {
            let leak = ending(&connection.entry).unwrap_or(Leak::Reset);
            blame_if_kept(&connection, leak, findings);
        }
        (self.core.map).purge(function, FreeReason::Reset);
    }

    /// Looks ahead: an entry that is only being held will not be freed by the C code either.
    pub fn finish(mut self, findings: &mut Findings) {
        for connection in self.connections.take(|_| true) {
            if let Some(leak) = ending(&connection.entry) {
                blame_if_kept(&connection, leak, findings);
            }
        }
    }

    /// Keeps the connections in step with the core's entries. Returns an entry that it has made.
    fn follow_core(&mut self, findings: &mut Findings) -> Option<EntryView> {
        let mut made = None;
        for (event, entry) in self.core.host.events.iter_mut().flat_map(|it| it.drain(..)) {
            match (event, self.connections.get(entry.pv_cm_id)) {
                (Event::Made, _) => made = Some(entry),
                (Event::Left(_), Some(connection)) => connection.entry = entry,
                (Event::Freed(reason), Some(connection)) => {
                    let timed_out = (reason == FreeReason::TimedOut).then_some(Leak::Unanswered);
                    if let Some(leak) = ending(&entry).or(timed_out) {
                        blame_if_kept(connection, leak, findings);
                    }
                    self.connections.remove(entry.pv_cm_id);
                }
                (_, None) => {}
            }
        }
        made
    }

    fn judge_outbound(&mut self, slave: i32, passage: &Passage, findings: &mut Findings) {
        let (sent, mut ours) = (Mad(passage.call.mad), passage.call.mad);
        let verdict = self.core.multiplex(slave, &mut ours);
        let key = Mad(ours).local_id();
        let is_sender = |entry: &EntryView| {
            (Some(entry.function), entry.sl_cm_id) == (Function::new(slave), sent.local_id())
        };
        let before = self
            .connections
            .get(key)
            .map(|it| it.entry)
            .filter(is_sender);
        let made = self.follow_core(findings).filter(saw_request);

        findings.over_quota += u64::from(verdict == Verdict::Drop(DropReason::OverQuota));
        let passes = matches!(verdict, Verdict::Pass(_));
        let entry = before.or(made).filter(|_| passes);
        let opening = entry.as_ref().map(|entry| &entry.opening);
        if let Outcome::Dropped = passage.outcome {
            // ClassPortInfo is the one MAD that passes and is no message of a connection.
            let is_class_port_info = passes && sent.message().is_none();
            if entry.is_none() && !is_class_port_info {
                findings.unjudged_drops += 1;
            } else {
                let (mad, outbound) = (name(&sent), true);
                findings.add(
                    Function::new(slave),
                    Fault::Dropped { mad, outbound },
                    opening,
                );
            }
        }

        let (Some(entry), Some(message), Some(theirs)) =
            (entry, sent.message(), passage.translated())
        else {
            return;
        };
        let wire_id = Mad(theirs).local_id();
        let new_timer = Timer::of_new_entry(self.driver);
        let Some(connection) = self.connections.get(key) else {
            return self.connections.add(entry, wire_id, new_timer);
        };
        let fault = match message {
            // It carries the requester's id alone.
            Message::SidrRep => return,
            _ if wire_id == connection.wire_id => {
                return connection.timer.follow(self.driver, message, true);
            }
            // The requester ignores the id in this one.
            Message::Rej if sent.about() == About::Req && !is_timeout_rej(&sent) => return,
            Message::Rej => Fault::UntranslatedRej,
            _ => {
                let now = connection.entry;
                self.connections.add(now, wire_id, new_timer);
                // An id can be used again once its connection is over.
                if matches!(entry.state, State::Closing | State::Presumed)
                    && now.state != entry.state
                {
                    return;
                }
                Fault::WireIdChanged { mad: name(&sent) }
            }
        };
        findings.add(Some(entry.function), fault, opening);
    }

    fn judge_inbound(&mut self, passage: &Passage, findings: &mut Findings) -> Option<Function> {
        let (link, addressee) = match passage.call.way {
            Way::In(slave) => (Link::InfiniBand, Function::new(slave)),
            _ => (Link::Roce, None),
        };
        let is_dropped = matches!(passage.outcome, Outcome::Dropped);
        let mut mad = Mad(passage.call.mad);
        let name = name(&mad);
        let Some((function, opening)) = self.prepare_inbound(&mut mad, passage) else {
            findings.unjudged_drops += u64::from(is_dropped);
            return None;
        };
        let verdict = self.core.demux(link, &mut mad.0);
        self.follow_core(findings);
        let Verdict::Pass(owner) = verdict else {
            return None;
        };

        let function = owner.or(function).or(addressee);
        let fault = match (passage.slave(), function) {
            _ if is_dropped => Fault::Dropped {
                mad: name,
                outbound: false,
            },
            (Some(to), Some(function)) if Function::new(to) != Some(function) => {
                Fault::Misrouted { mad: name, to }
            }
            _ => return function,
        };
        findings.add(function, fault, opening.as_ref());
        function
    }

    /// Makes an inbound MAD ready for the core, and says whom it is about. Gives `None` for one of
    /// a connection that is not followed.
    fn prepare_inbound(
        &mut self,
        mad: &mut Mad,
        passage: &Passage,
    ) -> Option<(Option<Function>, Option<Opening>)> {
        let Some(message) = mad.message() else {
            return Some((None, None));
        };
        if let Message::Req | Message::SidrReq = message {
            let opening = Opening::of(
                mad,
                message,
                End::Peer,
                passage.call.port,
                self.core.host.now,
            );
            if message == Message::Req {
                self.note_request(mad, passage.slave().and_then(Function::new), opening);
            }
            return Some((None, Some(opening)));
        }

        let wire_id = match message {
            Message::SidrRep => mad.local_id(),
            _ => mad.remote_id(),
        };
        let mut connection = self.connections.with_wire_id(wire_id);
        if let (Some(connection), Outcome::Passed(_)) = (&mut connection, passage.outcome) {
            connection.timer.follow(self.driver, message, false);
        }
        // Before a REP this REJ names no id, though the C code may have given out 0.
        if is_timeout_rej(mad) && wire_id == 0 {
            let request = self.requests.find(mad.rej_ca_guid(), mad.local_id())?;
            return Some((request.function, Some(request.opening)));
        }
        let entry = connection?.entry;
        match message {
            Message::SidrRep => mad.set_local_id(entry.pv_cm_id),
            _ => mad.set_remote_id(entry.pv_cm_id),
        }
        Some((Some(entry.function), Some(entry.opening)))
    }

    /// The C code looks a REQ's GUID up in the table that the module would use, so its answer
    /// stands in for that table.
    fn note_request(&mut self, req: &Mad, function: Option<Function>, opening: Opening) {
        self.core.host.guids.fill(0);
        if let Some(function) = function {
            self.core.host.guids[usize::from(function.number())] = req.req_target_guid();
        }
        (self.requests).add(
            req.req_ca_guid(),
            req.local_id(),
            Request { function, opening },
        );
    }
}

fn saw_request(entry: &EntryView) -> bool {
    entry.opening.service != Service::Unknown
}

/// Why an entry is no longer needed, if its state says so.
fn ending(entry: &EntryView) -> Option<Leak> {
    match entry.state {
        // After a DREQ the C code has a timer, so only a REJ matters.
        State::Closing => Some(Leak::Rejected),
        State::Sidr => Some(Leak::Lookup),
        _ => None,
    }
}

fn blame_if_kept(connection: &Connection, leak: Leak, findings: &mut Findings) {
    let EntryView {
        function, opening, ..
    } = connection.entry;
    if connection.timer == Timer::None {
        findings.add(Some(function), Fault::Leaked(leak), Some(&opening));
    }
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.message() == Some(Message::Rej) && mad.rej_reason() == REASON_TIMEOUT
}

fn name(mad: &Mad) -> &'static str {
    match mad.message() {
        _ if is_timeout_rej(mad) => "timeout REJ",
        Some(message) => message.name(),
        None => "ClassPortInfo",
    }
}
