// SPDX-License-Identifier: GPL-2.0

//! Gives the protocol core each MAD that the C code got, and compares what they did.
//!
//! The two pick different wire ids. So an inbound MAD gets the core's id in place of the C code's
//! first, as it would have had with the module loaded.
//!
//! Neither is blamed on a guess. The probes do not show a connection's past, a function's QPs or
//! the card's limit on them, so an older connection is not judged, every QP is taken to be held,
//! and no quota refuses anything.

mod inbound;
mod outbound;

use std::array;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use protocol::{
    EntryView, Event, FreeReason, Function, Instant, Mad, Message, Opening, Seed, SimulatedDevice,
    State, REASON_TIMEOUT,
};

use crate::connections::{Connection, Connections};
use crate::findings::{Fault, Findings, Harm, Leak, Struck};
use crate::freed::{Freed, FreedEntries};
use crate::legacy::{Driver, Timer};
use crate::passage::Passage;
use crate::probes::Way;
use crate::recent::Recent;

/// How many entries of one function are followed, so that a flood cannot take the host's memory.
/// No ConnectX-3 is known to let a function have as many QPs.
const MOST_ENTRIES: u32 = 1 << 19;

/// Far from the C code's wire ids, which count from 0, so that no MAD names one of the core's by
/// a likelier chance than it would with the module loaded.
const FIRST_WIRE_ID: u32 = 0x5a00_0000;

/// An inbound REQ, which says whom a timeout REJ is about.
#[derive(Clone, Copy)]
struct Request {
    function: Option<Function>,
    opening: Opening,
}

/// What the module would have done on one device.
pub struct Shadow {
    core: SimulatedDevice,
    driver: Driver,
    connections: Connections,
    freed: FreedEntries,
    /// By the requester's CA GUID and its id.
    requests: Recent<([u8; 8], u32), Request>,
}

impl Shadow {
    /// `min_hold_secs` is the module's parameter, if the operator has set it.
    pub fn new(driver: Driver, min_hold_secs: Option<u32>) -> Self {
        // Guests choose the keys of the core's hash tables here too.
        let hash_key = array::from_fn(|_| RandomState::new().hash_one(()));
        let seed = Seed {
            hash_key,
            first_id: FIRST_WIRE_ID,
        };
        let mut core = SimulatedDevice::new(seed).expect("the heap does not fail");
        core.host.events = Some(Vec::new());
        core.host.holds_every_qp = true;
        core.host.quota = MOST_ENTRIES;
        core.host.min_hold_secs = min_hold_secs.unwrap_or(core.host.min_hold_secs);
        Self {
            core,
            driver,
            connections: Connections::default(),
            freed: FreedEntries::default(),
            requests: Recent::default(),
        }
    }

    pub fn advance_to(&mut self, time: Duration, findings: &mut Findings) {
        self.core
            .advance_to(Instant::from_nanos(time.as_nanos() as u64));
        self.follow_core(findings);
    }

    /// Judges one MAD, and returns the function that it belongs to, if the core knows.
    pub fn judge(&mut self, passage: &Passage, findings: &mut Findings) -> Option<Function> {
        self.core.port = passage.call.port;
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
            self.freed.add(&connection, FreeReason::Reset);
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
        for (event, entry) in (self.core.host.events.iter_mut()).flat_map(|all| all.drain(..)) {
            match event {
                Event::Made => {
                    self.freed.replace_with(&entry);
                    made = Some(entry);
                }
                Event::Left(_) => {
                    if let Some(connection) = self.connections.get(entry.pv_cm_id) {
                        connection.entry = entry;
                    }
                }
                Event::Freed(reason) => {
                    let Some(connection) = self.connections.remove(entry.pv_cm_id) else {
                        continue;
                    };
                    let timed_out = (reason == FreeReason::TimedOut).then_some(Leak::Unanswered);
                    if let Some(leak) = ending(&entry).or(timed_out) {
                        blame_if_kept(&connection, leak, findings);
                    }
                    // An eviction comes of the audit's own limit, and says nothing of the module.
                    if reason != FreeReason::Evicted {
                        self.freed.add(&connection, reason);
                    }
                }
            }
        }
        made
    }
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
        (findings.faults).add(Some(function), Fault::Leaked(leak), Some(&opening));
    }
}

/// The C code has passed `mad` with an entry that the module would no longer have had.
fn blame_early_free(freed: &Freed, mad: &Mad, outbound: bool, findings: &mut Findings) {
    if (mad.message()).is_some_and(|message| freed.can_spare(message, outbound)) {
        findings.stragglers += 1;
        return;
    }
    let harm = Harm::FreedEarly {
        struck: struck(mad, outbound),
        reason: freed.reason.name(),
    };
    (findings.harms).add(Some(freed.entry.function), harm, Some(&freed.entry.opening));
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.message() == Some(Message::Rej) && mad.rej_reason() == REASON_TIMEOUT
}

fn name(mad: &Mad) -> &'static str {
    const CLASS_PORT_INFO: u16 = 1;
    match mad.message() {
        _ if is_timeout_rej(mad) => "timeout REJ",
        Some(message) => message.name(),
        None if mad.attribute() == CLASS_PORT_INFO => "ClassPortInfo",
        None => "MAD",
    }
}

fn struck(mad: &Mad, outbound: bool) -> Struck {
    Struck {
        mad: name(mad),
        outbound,
    }
}
