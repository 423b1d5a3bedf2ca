// SPDX-License-Identifier: GPL-2.0

//! Passes a capture's CM MADs through the core, as if one of its ends had been a guest.
//!
//! A MAD from that end must leave with nothing but its local id changed. A MAD for it is given
//! the wire id that the peer would then have used, and must arrive exactly as it was captured.

use crate::capture::{Captured, End};
use crate::host::Host;
use crate::play::Device;
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::{BTreeSet, HashMap};

const GUEST: u8 = 1;
const PORT: u8 = 1;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub multiplexed: usize,
    pub demuxed: usize,
    /// MADs of connections that began before the capture did, which were left out.
    pub unopened: usize,
    /// Each with its frame number.
    pub faults: Vec<(usize, String)>,
}

pub fn ends(capture: &[Captured]) -> BTreeSet<End> {
    (capture.iter().flat_map(|mad| [mad.from, mad.to])).collect()
}

pub fn replay(capture: &[Captured], guest: End) -> Report {
    let mut replay = Replay {
        host: Host::new(0),
        wire_ids: HashMap::new(),
        report: Report::default(),
    };
    for captured in capture {
        (replay.host).advance(captured.time.saturating_sub(capture[0].time));
        // Both hold for a connection within one machine.
        let results = [
            (captured.from == guest).then(|| replay.send(captured.mad)),
            (captured.to == guest).then(|| replay.receive(captured.mad, guest)),
        ];
        for cause in results.into_iter().flatten().filter_map(Result::err) {
            let fault = format!("{:?}: {cause}", captured.mad);
            replay.report.faults.push((captured.frame, fault));
        }
    }
    replay.report
}

struct Replay {
    host: Host,
    /// By the guest's id.
    wire_ids: HashMap<u32, u32>,
    report: Report,
}

impl Replay {
    fn send(&mut self, captured: Mad) -> Result<(), String> {
        let about_req = captured.get(Field::About) == 0;
        let known = self.wire_ids.get(&captured.local()).copied();
        let (opens, needs_no_entry) = match captured.message() {
            Message::Req | Message::Rep | Message::SidrReq => (true, false),
            Message::Mra => (about_req, false),
            Message::Rej => (false, about_req && !is_timeout_rej(&captured)),
            Message::SidrRep | Message::ClassPortInfo => (false, true),
            _ => (false, false),
        };
        if known.is_none() && !opens && !needs_no_entry {
            self.report.unopened += 1;
            return Ok(());
        }

        let mut mad = captured;
        passed(self.host.multiplex(PORT, GUEST, &mut mad))?;
        let wire_id = mad.local();
        let expected = match captured.message() {
            Message::SidrRep | Message::ClassPortInfo => captured,
            _ => captured.with(Field::Local, wire_id.into()),
        };
        same(&expected, &mad)?;
        if opens && known != Some(wire_id) {
            // Only a new request may use an id whose entry has since been freed.
            if known.is_some() && !matches!(captured.message(), Message::Req | Message::SidrReq) {
                return Err("its wire id changed".into());
            }
            self.wire_ids.insert(captured.local(), wire_id);
        } else if !needs_no_entry && known != Some(wire_id) {
            return Err("its wire id changed".into());
        }
        self.report.multiplexed += 1;
        Ok(())
    }

    fn receive(&mut self, captured: Mad, guest: End) -> Result<(), String> {
        let mut mad = captured;
        let mut routed = true;
        match (captured.message(), self.wire_ids.get(&captured.remote())) {
            (Message::Req, _) => self.host.assign(captured.get(Field::Target), GUEST),
            (Message::SidrReq | Message::ClassPortInfo, _) => routed = false,
            (_, Some(&wire_id)) => mad = mad.with(Field::Remote, wire_id.into()),
            _ if is_timeout_rej(&captured) && captured.remote() == 0 => routed = false,
            _ => {
                self.report.unopened += 1;
                return Ok(());
            }
        }

        let mut function = 0;
        let choice = matches!(guest, End::Lid(_)).then_some(&mut function);
        routed &= choice.is_some();
        passed(self.host.demux(PORT, choice, &mut mad))?;
        same(&captured, &mad)?;
        if routed && function != GUEST.into() {
            return Err(format!("it went to function {function}"));
        }
        self.report.demuxed += 1;
        Ok(())
    }
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.get(Field::Reason) == REASON_TIMEOUT
}

fn passed(status: std::io::Result<i32>) -> Result<(), String> {
    match status.map_err(|error| error.to_string())? {
        0 => Ok(()),
        status => Err(format!("it was dropped with status {status}")),
    }
}

fn same(expected: &Mad, got: &Mad) -> Result<(), String> {
    match expected.first_difference(got) {
        Some(at) => Err(format!("byte {at} is wrong")),
        None => Ok(()),
    }
}
