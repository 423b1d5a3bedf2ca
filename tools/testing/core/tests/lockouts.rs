// SPDX-License-Identifier: GPL-2.0

//! Under the default settings the quota refuses no connection, and ends none that has a QP of its
//! own. These are the ways in which a guest could be locked out, at their full size.

use mad::{Field, Mad, Message};
use protocol::saved::Interim;
use protocol::{default_quota, Figure, Function, Legacy};
use scenario::host::Host;
use scenario::play::Device;
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

const GUEST: u8 = 1;
/// The most connections that anyone reports on one function, on a card that allows little more.
const MOST_CONNECTIONS: usize = 130_810;
/// The QPs that a function may have: on the smallest real card, on the model of one, and on that one.
const QP_LIMITS: [u32; 3] = [66_000, 107_813, 131_000];

#[derive(Clone, Copy)]
struct Connection {
    id: u32,
    wire_id: u32,
    qpn: u32,
}

/// One function's guest, which opens and accepts connections in turn.
struct Guest {
    host: Host,
    qp_limit: u32,
    qps: HashSet<u32>,
    last_qpn: u32,
    last_id: u32,
    now: Duration,
}

impl Guest {
    fn new(qp_limit: u32) -> Self {
        let mut host = Host::new(0);
        host.core.host.quota = default_quota(qp_limit);
        Self {
            host,
            qp_limit,
            qps: HashSet::new(),
            last_qpn: 0,
            last_id: 0,
            now: Duration::ZERO,
        }
    }

    fn figure(&self, figure: Figure) -> u64 {
        self.host.core.map.stats().get(figure)
    }

    /// A function may have about half of the card's QPs, whose numbers come round again.
    fn create_qp(&mut self) -> u32 {
        assert!(self.qps.len() < self.qp_limit as usize);
        loop {
            self.last_qpn = self.last_qpn % (2 * self.qp_limit) + 1;
            if self.qps.insert(self.last_qpn) {
                self.host.create_qp(GUEST, self.last_qpn).unwrap();
                return self.last_qpn;
            }
        }
    }

    fn destroy_qp(&mut self, qpn: u32) {
        assert!(self.qps.remove(&qpn));
        self.host.destroy_qp(GUEST, qpn).unwrap();
    }

    /// Returns the wire id. The peer numbers its end of a connection as the guest does.
    fn send(&mut self, mad: Mad, id: u32) -> u32 {
        let mut mad = mad.ids(id, id);
        let status = self.host.multiplex(1, GUEST, &mut mad).unwrap();
        assert_eq!(status, 0, "{mad:?} was dropped");
        mad.local()
    }

    fn receive(&mut self, mad: Mad, id: u32, wire_id: u32) {
        let (mut mad, mut function) = (mad.ids(id, wire_id), 0);
        let status = self.host.demux(1, Some(&mut function), &mut mad).unwrap();
        assert_eq!((status, function), (0, GUEST.into()), "for {mad:?}");
    }

    fn connect_qp(&mut self, qpn: u32) -> Connection {
        self.now += Duration::from_millis(1);
        self.host.advance(self.now);
        self.last_id += 1;
        let id = self.last_id;
        let with_qp = |message| Mad::new(message).with(Field::Qpn, qpn.into());
        let wire_id;
        if id % 2 == 0 {
            wire_id = self.send(with_qp(Message::Req), id);
            self.receive(Mad::new(Message::Rep), id, wire_id);
            self.send(Mad::new(Message::Rtu), id);
        } else {
            let target = self.host.port_guid(1, GUEST);
            self.receive(Mad::new(Message::Req).with(Field::Target, target), id, 0);
            wire_id = self.send(with_qp(Message::Rep), id);
            self.receive(Mad::new(Message::Rtu), id, wire_id);
        }
        Connection { id, wire_id, qpn }
    }

    fn connect(&mut self) -> Connection {
        let qpn = self.create_qp();
        self.connect_qp(qpn)
    }

    fn connect_many(&mut self, count: usize) -> Vec<Connection> {
        (0..count).map(|_| self.connect()).collect()
    }

    fn disconnect(&mut self, Connection { id, wire_id, qpn }: Connection) {
        assert_eq!(self.send(Mad::new(Message::Dreq), id), wire_id);
        self.receive(Mad::new(Message::Drep), id, wire_id);
        self.destroy_qp(qpn);
    }

    /// Ends the test: a day later each live connection disconnects cleanly.
    fn finish(mut self, live: impl IntoIterator<Item = Connection>) {
        self.host.advance(self.now + Duration::from_secs(86_400));
        live.into_iter()
            .for_each(|connection| self.disconnect(connection));
        assert_eq!(self.figure(Figure::OverQuota), 0);
        assert!(self.qps.is_empty());
        let lookups = self.host.core.host.qp_lookups.get();
        println!(
            "{} connections took {lookups} lookups of a QP",
            self.last_id
        );
    }
}

#[test]
fn the_most_connections_that_anyone_reports() {
    let mut guest = Guest::new(QP_LIMITS[2]);
    let live = guest.connect_many(MOST_CONNECTIONS);
    assert_eq!(guest.figure(Figure::Evicted), 0);
    guest.finish(live);
}

#[test]
fn connections_that_end_with_no_dreq() {
    for qp_limit in QP_LIMITS {
        let mut guest = Guest::new(qp_limit);
        // The oldest entries are a long run of live ones, and few QPs are left for the rest.
        let old = guest.connect_many(qp_limit as usize - 1000);
        let mut recent = VecDeque::from(guest.connect_many(1000));
        for _ in 0..300_000 {
            guest.destroy_qp(recent.pop_front().unwrap().qpn);
            recent.push_back(guest.connect());
        }
        assert_eq!(guest.figure(Figure::Peak), default_quota(qp_limit).into());
        guest.finish(old.into_iter().chain(recent));
    }
}

#[test]
fn connections_that_end_with_no_dreq_and_pass_their_qp_on() {
    let mut guest = Guest::new(QP_LIMITS[0]);
    let old = guest.connect_many(QP_LIMITS[0] as usize - 1);
    let mut latest = guest.connect();
    for _ in 0..300_000 {
        latest = guest.connect_qp(latest.qpn);
    }
    assert_eq!(
        guest.figure(Figure::Peak),
        default_quota(QP_LIMITS[0]).into()
    );
    guest.finish(old.into_iter().chain([latest]));
}

#[test]
fn a_full_guest_that_reboots_during_an_upgrade() {
    for c_code in [Interim::Timed, Interim::Untimed] {
        let mut guest = Guest::new(QP_LIMITS[1]);
        let quota = default_quota(QP_LIMITS[1]);
        for _ in QP_LIMITS[1]..quota {
            let dead = guest.connect();
            guest.destroy_qp(dead.qpn);
        }
        let before = guest.connect_many(QP_LIMITS[1] as usize);

        // Neither module hears of the reset, so each entry comes back as established.
        guest.host.core.upgrade_through(c_code);
        before.iter().for_each(|dead| guest.destroy_qp(dead.qpn));
        assert_eq!(guest.figure(Figure::InEstablished), quota.into());

        let live = guest.connect_many(QP_LIMITS[1] as usize);
        guest.finish(live);
    }
}

#[test]
fn inherited_connections_that_reconnect() {
    for sends_dreqs in [true, false] {
        let mut guest = Guest::new(QP_LIMITS[1]);
        let function = Function::new(GUEST.into()).unwrap();
        let mut inherit = |id| {
            let (wire_id, qpn) = (id + 1000, guest.create_qp());
            (guest
                .host
                .core
                .inherit(function, id, wire_id, Legacy::Established))
            .unwrap();
            Connection { id, wire_id, qpn }
        };
        let inherited: Vec<_> = (1..=100_000).map(&mut inherit).collect();
        guest.last_id = 100_000;

        let reconnect = |old: Connection| {
            match sends_dreqs {
                true => guest.disconnect(old),
                false => guest.destroy_qp(old.qpn),
            }
            guest.connect()
        };
        let live: Vec<_> = inherited.into_iter().map(reconnect).collect();
        guest.finish(live);
    }
}
