// SPDX-License-Identifier: GPL-2.0

//! One connection through the map, with every way of losing, repeating or delaying up to three of
//! its MADs, and either end giving up at any point.
//!
//! No wire id may change, and no connection that both ends hold may lose its entry. Each test has
//! the exact list of what breaks that all the same. `--nocapture` shows a shortest trace of each.

mod map;
mod search;

use crate::events::{Millis, Node};
use crate::plan::{Attempt, Conduct, Fabric, Kind, Limits, Plan, Side};
use protocol::saved::Interim;
use search::Violation::{self, *};
use search::{search, Budget, LIFETIME};

/// Long enough for an MRA, and for one resend at the interval that this sets.
const SLOW: Millis = 71_680;

#[derive(Clone, Copy, Debug)]
struct Setting {
    /// The end that is behind the map.
    guest: Side,
    /// The end whose application is slow to accept.
    slow: Option<Side>,
    /// Whether the client calls the first REP stale.
    is_stale: bool,
    retries: u64,
    fabric: Fabric,
    budget: Budget,
}

/// Four retries outlast three losses, and are the fewest of which the map judges that they ran out.
const CLIENT: Setting = Setting {
    guest: Side::Client,
    slow: None,
    is_stale: false,
    retries: 4,
    fabric: Fabric::InfiniBand,
    budget: Budget {
        faults: 3,
        endings: 1,
    },
};
const SERVER: Setting = Setting {
    guest: Side::Server,
    ..CLIENT
};

impl Setting {
    fn slow(self, side: Side) -> Self {
        let slow = Some(side);
        Self { slow, ..self }
    }

    fn stale(mut self) -> Self {
        self.is_stale = true;
        self
    }

    /// With rdma_cm's retries and both ends giving up, but one fault fewer, to keep the search short.
    fn on_roce(mut self) -> Self {
        self.fabric = Fabric::Roce;
        self.retries = 15;
        self.budget.endings += 1;
        self.budget.faults -= 1;
        self
    }

    fn plan(self) -> Plan {
        let conduct = |side| {
            let node = match side == self.guest {
                true => Node::Function(map::FUNCTION),
                false => Node::Peer(1),
            };
            Conduct {
                decides_after: if self.slow == Some(side) { SLOW } else { 0 },
                disconnects_after: LIFETIME,
                ..Conduct::plain(node)
            }
        };
        let attempt = Attempt {
            start: 0,
            kind: Kind::Connection,
            timeout: 20,
            retries: self.retries,
            turned_away: None,
            stale_replies: self.is_stale.into(),
            client: conduct(Side::Client),
            server: conduct(Side::Server),
        };
        Plan {
            seed: 0,
            fabric: self.fabric,
            c_code: Interim::Timed,
            limits: Limits::AMPLE,
            attempts: vec![attempt],
            mishaps: Vec::new(),
        }
    }

    fn check(self, known: &[Finding]) {
        let report = search(&self.plan(), self.budget);
        let (states, held) = (report.states, report.held);
        println!("{self:?}: {states} states, in {held} of which both ends hold the connection");
        let mut found = Vec::new();
        for (violation, (faults, trace)) in report.violations {
            println!("# {violation:?}\n{trace}");
            found.push((violation, faults));
        }
        assert_eq!(found, known);
        assert!(held > 0, "the ends never connect");
    }
}

/// A violation, and the fewest faults that lead to it.
type Finding = (Violation, u8);

/// An MRA has put the guest's resends 67 s apart. The peer's REJ or DREQ passes the map and is lost
/// or ignored below it, so the entry is freed before the next resend. No cm_id knows the old id.
const fn resend_to_nobody(faults: u8) -> Finding {
    (WireIdChangedAfterPeerLeft, faults)
}

/// Out REQ, in MRA, in REP (lost below the map), in REJ, out REQ. That REQ reaches a new server, and
/// begins the entry anew without the MRA. With so few retries it is freed before the next resend.
const MRA_IS_FORGOTTEN: Finding = (WireIdChanged, 1);

/// Out REQ, in REP (lost below the map), in REJ, in REP of a second server (delayed below the map),
/// out REQ, out RTU. The last REQ begins the entry anew, so the RTU follows no REP that it knows.
const REP_IS_FORGOTTEN: Finding = (EntryLost, 3);

/// In REQ, out REP, out REP, whose RTU is lost while data flows. The REJ that called the first REP
/// stale comes late, and is lost below the map.
const LATE_REJ_IS_BELIEVED: Finding = (EntryLost, 3);

#[test]
fn a_client() {
    CLIENT.check(&[resend_to_nobody(2), REP_IS_FORGOTTEN]);
}

#[test]
fn a_slow_client() {
    CLIENT.slow(Side::Client).check(&[resend_to_nobody(2)]);
}

#[test]
fn a_client_of_a_slow_server() {
    CLIENT
        .slow(Side::Server)
        .check(&[MRA_IS_FORGOTTEN, resend_to_nobody(1)]);
}

#[test]
fn a_client_that_calls_a_rep_stale() {
    CLIENT
        .stale()
        .check(&[resend_to_nobody(2), REP_IS_FORGOTTEN]);
}

#[test]
fn a_client_on_roce() {
    CLIENT.on_roce().check(&[resend_to_nobody(2)]);
}

#[test]
fn a_server() {
    SERVER.check(&[resend_to_nobody(3)]);
}

#[test]
fn a_slow_server() {
    SERVER.slow(Side::Server).check(&[resend_to_nobody(1)]);
}

#[test]
fn a_server_of_a_slow_client() {
    SERVER.slow(Side::Client).check(&[resend_to_nobody(1)]);
}

#[test]
fn a_server_whose_rep_is_called_stale() {
    SERVER
        .stale()
        .check(&[resend_to_nobody(3), LATE_REJ_IS_BELIEVED]);
}

#[test]
fn a_server_on_roce() {
    SERVER.on_roce().check(&[]);
}
