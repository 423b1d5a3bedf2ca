// SPDX-License-Identifier: GPL-2.0

//! Passes a capture's CM MADs through a device, as if one of its ends had been a guest.
//!
//! A MAD from that end must leave with nothing but its local id changed. A MAD for it is given
//! the wire id that the peer would then have used, and must arrive exactly as it was captured.

mod recording;

use crate::capture::End;
use crate::host::Host;
use crate::play::Device;
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::Duration;

pub use recording::{Recording, Seen};

pub const GUEST: u8 = 1;
const PORT: u8 = 1;
/// Every timer has run out by then, so a longer pause would change nothing.
const LONGEST_PAUSE: Duration = Duration::from_secs(1300);

/// A capture does not show the card, so the guest gets the default quota of the largest known.
const MOST_QPS: u32 = 318_000;

/// A new device, with a clock that starts at 0.
pub trait Stage: Device {
    /// Returns once the clock shows `time`.
    fn wait_until(&mut self, time: Duration);
    /// Gives a function's GID another interface id.
    fn assign(&mut self, port: u8, function: u8, guid: u64) -> io::Result<()>;
}

/// The protocol core as a stage. It keeps no list of QPs, which a capture could make millions long.
pub fn core_stage() -> Host {
    let mut host = Host::new(0);
    host.core.host.qps = None;
    host.core.host.holds_every_qp = true;
    host
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub multiplexed: usize,
    pub demuxed: usize,
    /// MADs of connections that began before the capture did, which were left out.
    pub unopened: usize,
    pub faults: usize,
}

/// Replays the MADs of `guest`, and gives `on_fault` the frame and the cause of each that goes
/// wrong. An error means that a MAD could not be read, or the device not be asked.
pub fn replay(
    guest: End,
    mads: impl Iterator<Item = io::Result<Seen>>,
    stage: &mut impl Stage,
    mut on_fault: impl FnMut(usize, String),
) -> io::Result<Report> {
    stage.set_quota(GUEST, protocol::default_quota(MOST_QPS))?;
    let mut replay = Replay {
        stage,
        is_infiniband: matches!(guest, End::Lid(_)),
        wire_ids: BTreeMap::new(),
        unanswered: BTreeMap::new(),
        requesters: BTreeSet::new(),
        report: Report::default(),
    };
    let mut clock = Duration::ZERO;
    let mut latest = None;

    for seen in mads {
        let seen = seen?;
        let previous = *latest.get_or_insert(seen.time);
        clock += seen.time.saturating_sub(previous).min(LONGEST_PAUSE);
        latest = latest.max(Some(seen.time));
        replay.stage.wait_until(clock);

        let fault = match seen.outbound {
            true => replay.send(seen.mad)?,
            false => replay.receive(seen.mad)?,
        };
        if let Some(cause) = fault {
            replay.report.faults += 1;
            on_fault(seen.frame, format!("{:?}: {cause}", seen.mad));
        }
    }
    Ok(replay.report)
}

/// The maps are trees, since a hash table of millions needs too much memory while it grows.
struct Replay<'a, S> {
    stage: &'a mut S,
    is_infiniband: bool,
    /// By the guest's id.
    wire_ids: BTreeMap<u32, u32>,
    /// A digest of each of the guest's REQs and SIDR_REQs that it may still resend, by its id.
    unanswered: BTreeMap<u32, u64>,
    /// The GUID and id in each REQ for the guest.
    requesters: BTreeSet<(u64, u32)>,
    report: Report,
}

/// How a MAD's result was wrong, if it was.
type Fault = io::Result<Option<String>>;

impl<S: Stage> Replay<'_, S> {
    fn send(&mut self, captured: Mad) -> Fault {
        let (message, id) = (captured.message(), captured.local());
        let about_req = captured.get(Field::About) == 0;
        let known = self.wire_ids.get(&id).copied();
        let (opens, needs_no_entry) = match message {
            Message::Req | Message::Rep | Message::SidrReq => (true, false),
            Message::Mra => (about_req, false),
            Message::Rej => (false, about_req && !is_timeout_rej(&captured)),
            Message::SidrRep | Message::ClassPortInfo => (false, true),
            _ => (false, false),
        };
        if known.is_none() && !opens && !needs_no_entry {
            self.report.unopened += 1;
            return Ok(None);
        }
        // Only a new request may use an id whose entry has since been freed.
        let is_new_request = matches!(message, Message::Req | Message::SidrReq) && {
            let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(captured.0);
            self.unanswered.insert(id, digest) != Some(digest)
        };

        if let Message::Req | Message::Rep = message {
            // A capture does not show when a QP goes, so it stays.
            let qpn = match captured.get(Field::Qpn) {
                0 => captured.get(Field::XrcQpn),
                qpn => qpn,
            };
            self.stage.create_qp(GUEST, qpn as u32)?;
        }

        let mut mad = captured;
        let status = self.stage.multiplex(PORT, GUEST, &mut mad)?;
        let wire_id = mad.local();
        let expected = match message {
            Message::SidrRep | Message::ClassPortInfo => captured,
            _ => captured.with(Field::Local, wire_id.into()),
        };
        if let Some(fault) = fault(status, &expected, &mad) {
            return Ok(Some(fault));
        }
        match known {
            _ if needs_no_entry => {}
            Some(known) if known != wire_id && !is_new_request => {
                let how = if wire_id == id {
                    "it left untranslated"
                } else {
                    "its wire id changed"
                };
                return Ok(Some(how.into()));
            }
            _ => drop(self.wire_ids.insert(id, wire_id)),
        }
        self.report.multiplexed += 1;
        Ok(None)
    }

    fn receive(&mut self, captured: Mad) -> Fault {
        let sender = (captured.get(Field::Guid), captured.local());
        let mut mad = captured;
        // The driver's own choice is the physical function, unless a GRH names another.
        let mut function = 0;
        match (captured.message(), self.wire_ids.get(&captured.remote())) {
            (Message::Req, _) => {
                self.stage
                    .assign(PORT, GUEST, captured.get(Field::Target))?;
                self.requesters.insert(sender);
            }
            // Nothing but a GRH can bring these to a guest.
            (Message::SidrReq | Message::ClassPortInfo, _) => function = GUEST.into(),
            (message, Some(&wire_id)) => {
                mad = mad.with(Field::Remote, wire_id.into());
                if matches!(message, Message::Rej | Message::Rep | Message::SidrRep) {
                    self.unanswered.remove(&captured.remote());
                }
            }
            _ if is_timeout_rej(&captured)
                && captured.remote() == 0
                && self.requesters.contains(&sender) => {}
            _ => {
                self.report.unopened += 1;
                return Ok(None);
            }
        }

        let sent = mad;
        let choice = self.is_infiniband.then_some(&mut function);
        let status = self.stage.demux(PORT, choice, &mut mad)?;
        if status == 0 && mad == sent && mad != captured {
            return Ok(Some("it arrived untranslated".into()));
        }
        if let Some(fault) = fault(status, &captured, &mad) {
            return Ok(Some(fault));
        }
        if self.is_infiniband && function != GUEST.into() {
            return Ok(Some(format!("it went to function {function}")));
        }
        self.report.demuxed += 1;
        Ok(None)
    }
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.get(Field::Reason) == REASON_TIMEOUT
}

fn fault(status: i32, expected: &Mad, got: &Mad) -> Option<String> {
    match status {
        0 => (expected.first_difference(got)).map(|at| format!("byte {at} is wrong")),
        _ => Some(format!("it was dropped with status {status}")),
    }
}
