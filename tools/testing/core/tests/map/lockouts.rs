// SPDX-License-Identifier: GPL-2.0

//! Dead connections make way at the quota, and those with a QP of their own never do.

use crate::rig::{function, request, Rig, PEER};
use mad::{Field, Mad, Message};
use protocol::saved::Interim;
use protocol::{default_quota, Figure, Legacy, QpStatus, State};
use std::collections::HashSet;
use std::ops::Range;

/// The most connections that anyone reports on one function.
const MAX_QPS: u32 = 130_810;

/// The lookups of a look ahead, which is repeated if the map has to wait for memory.
const SHORT_SEARCH: u64 = 3 * 17;

/// Function 1, whose connection with the id N is on the QP N unless a test says otherwise.
struct Guest {
    rig: Rig,
    /// The most lookups that one MAD has caused.
    worst: u64,
}

impl Guest {
    fn new(quota: u32) -> Self {
        let mut rig = Rig::new();
        rig.device.host.quota = quota;
        rig.device.host.qps = Some(HashSet::new());
        Self { rig, worst: 0 }
    }

    fn set_qp(&mut self, qpn: u32, is_held: bool) {
        let qps = self.rig.device.host.qps.as_mut().unwrap();
        match is_held {
            true => qps.insert((function(1), qpn)),
            false => qps.remove(&(function(1), qpn)),
        };
    }

    fn lookups(&self) -> u64 {
        self.rig.device.host.qp_lookups.get()
    }

    /// The wire id of a REQ or a REP, unless it is refused.
    fn send(&mut self, message: Message, id: u32, qpn: u32) -> Option<u32> {
        let before = self.lookups();
        let mad = Mad::new(message).ids(id, PEER).with(Field::Qpn, qpn.into());
        let wire_id = self.rig.send_mad(1, mad).ok();
        self.worst = self.worst.max(self.lookups() - before);
        wire_id
    }

    fn connect_on(&mut self, id: u32, qpn: u32) -> bool {
        self.set_qp(qpn, true);
        let wire_id = self.send(Message::Rep, id, qpn);
        wire_id.is_some_and(|wire_id| self.rig.receive(Message::Rtu, wire_id).is_some())
    }

    fn connect(&mut self, ids: Range<u32>) {
        for id in ids {
            assert!(self.connect_on(id, id), "{id} was refused");
        }
    }

    /// Connections that end with no MAD.
    fn leak(&mut self, ids: Range<u32>) {
        for id in ids {
            self.connect(id..id + 1);
            self.set_qp(id, false);
        }
    }

    fn holds(&mut self, mut ids: Range<u32>) -> bool {
        ids.all(|id| self.rig.holds(1, id))
    }

    fn live(&self) -> usize {
        let device = &self.rig.device;
        (0..)
            .map_while(|page| device.map.live_in_page(&device.host, function(1), page))
            .sum()
    }
}

#[test]
fn the_default_quota_is_above_the_cards_qps_and_at_least_65536() {
    assert_eq!([0, 50_000].map(default_quota), [65_536; 2]);
    assert!([65_536, MAX_QPS, 318_000]
        .iter()
        .all(|&qps| default_quota(qps) > qps));
    assert_eq!(default_quota(u32::MAX), protocol::MOST_QUOTA);
}

#[test]
fn behind_a_run_of_all_its_qps_a_guest_leaks_without_a_refusal_or_a_long_search() {
    let mut guest = Guest::new(default_quota(MAX_QPS));
    guest.connect(1..MAX_QPS);
    assert_eq!(guest.lookups(), 0);
    guest.leak(MAX_QPS..MAX_QPS + 300_000);
    assert!(guest.holds(1..MAX_QPS));
    assert_eq!(guest.live(), MAX_QPS as usize - 1);
    assert_eq!(
        guest.rig.figure(Figure::Peak),
        default_quota(MAX_QPS).into()
    );
    assert!(
        guest.worst <= SHORT_SEARCH,
        "one MAD took {} lookups",
        guest.worst
    );
}

#[test]
fn connections_that_die_at_random_and_qp_numbers_that_come_round_cause_no_refusal() {
    const QPS: u32 = 52_000;
    let mut guest = Guest::new(default_quota(QPS));
    let mut random = fastrand::Rng::with_seed(0);
    guest.connect(1..QPS + 1);
    let mut live = Vec::from_iter((1..=QPS).map(|id| (id, id)));
    let mut unused = Vec::from_iter(QPS + 1..2 * QPS);
    for id in QPS + 1..200_000 {
        let (_, freed) = live.swap_remove(random.usize(..live.len()));
        guest.set_qp(freed, false);
        unused.push(freed);
        let qpn = unused.swap_remove(random.usize(..unused.len()));
        assert!(guest.connect_on(id, qpn), "{id} was refused");
        live.push((id, qpn));
    }
    assert!(live.iter().all(|&(id, _)| guest.rig.holds(1, id)));
    assert!(
        guest.worst <= SHORT_SEARCH,
        "one MAD took {} lookups",
        guest.worst
    );
}

#[test]
fn a_full_guest_that_reboots_during_an_upgrade_connects() {
    // Its new QPs may have the old numbers, or others.
    for first_qpn in [1, 500_000] {
        let mut guest = Guest::new(2000);
        guest.connect(1..2001);
        guest.rig.device.upgrade_through(Interim::Timed);
        guest.rig.device.host.qps = Some(HashSet::new());
        assert!((0..2000).all(|n| guest.connect_on(10_000 + n, first_qpn + n)));
        assert!(guest.holds(10_000..12_000));
    }
}

#[test]
fn a_guest_reconnects_all_that_was_inherited() {
    let mut guest = Guest::new(default_quota(MAX_QPS));
    for id in 0..100_000 {
        guest.rig.inherit(function(1), id, id, Legacy::Established);
    }
    guest.connect(100_000..200_000);
    assert!(guest.holds(0..200_000));
}

#[test]
fn an_upgrade_remembers_which_connection_on_a_qp_is_the_newest() {
    let mut guest = Guest::new(3);
    // The newer connection gets the earlier slot, and so is restored first.
    guest.rig.open(1, 9, State::Closing);
    guest.connect_on(1, 7);
    guest.rig.wait(60);
    guest.connect_on(2, 7);
    guest.rig.device.upgrade_through(Interim::Timed);
    guest.connect(3..5);
    assert!(!guest.holds(1..2) && guest.holds(2..5));
}

#[test]
fn an_entry_in_any_state_makes_way_once_its_qp_is_gone_or_reused_and_only_at_the_quota() {
    for (first, answer, seconds) in [
        (Message::Req, None, 0),
        (Message::Req, Some(Message::Rep), 0),
        (Message::Req, Some(Message::Rep), 120),
        (Message::Rep, None, 0),
        (Message::Rep, None, 120),
        (Message::Rep, Some(Message::Rtu), 120),
    ] {
        for is_reused in [false, true] {
            // The older, presumed connection has its QP, and must stay.
            let mut guest = Guest::new(3);
            guest.set_qp(1, true);
            guest.send(Message::Rep, 1, 1).unwrap();
            guest.rig.wait(120);
            guest.set_qp(2, true);
            let wire_id = guest.send(first, 2, 2).unwrap();
            answer.map(|answer| guest.rig.receive(answer, wire_id));
            guest.rig.wait(seconds);

            guest.set_qp(2, is_reused);
            guest.connect(3..4);
            assert!(guest.holds(1..4));
            assert!(guest.connect_on(4, if is_reused { 2 } else { 4 }));
            let held = [1, 2, 3, 4].map(|id| guest.rig.holds(1, id));
            assert_eq!(
                held,
                [true, false, true, true],
                "{first} {answer:?} {seconds}"
            );
        }
    }
}

#[test]
fn a_connection_gets_its_qp_back_when_the_newer_one_has_ended() {
    let mut guest = Guest::new(2);
    guest.connect(1..2);
    guest.send(Message::Req, 2, 1).unwrap();
    guest.rig.wait(120);
    guest.connect(3..4);
    assert!(!guest.connect_on(4, 4));
    assert!(guest.holds(1..2));
}

#[test]
fn an_operators_quota_binds_and_one_death_anywhere_makes_room() {
    let mut guest = Guest::new(10_000);
    guest.connect(1..10_001);
    for (id, dead) in (20_000..).zip([10_000, 1, 5000, 20_002]) {
        assert!(!guest.connect_on(id, id));
        guest.set_qp(dead, false);
        guest.connect(id..id + 1);
        assert!(!guest.rig.holds(1, dead));
        guest.rig.wait(1);
    }
    assert_eq!(guest.rig.figure(Figure::Evicted), 4);
}

#[test]
fn a_lowered_quota_ends_nothing_unless_that_makes_room() {
    let mut guest = Guest::new(10_000);
    guest.connect(1..101);
    guest.leak(101..5000);
    guest.rig.device.host.quota = 100;
    assert!(!guest.connect_on(6000, 6000) && guest.holds(1..5000));
    guest.rig.device.host.quota = 101;
    assert!(guest.connect_on(6000, 6000) && guest.holds(1..101));
    assert_eq!(guest.rig.figure(Figure::Total), 101);
}

#[test]
fn a_guest_cannot_make_a_long_search_of_each_mad() {
    const QUOTA: u32 = 20_000;
    const MADS: u32 = 20_000;
    /// The QP that the Nth MAD of the flood names, after the guest has done what it likes.
    type Flood = fn(&mut Guest, u32) -> u32;

    let floods: [Flood; 3] = [
        // Every entry is alive.
        |guest, n| {
            guest.set_qp(QUOTA + n, true);
            QUOTA + n
        },
        // The one dead entry is always the last that a search comes to.
        |_, n| QUOTA + n,
        // One QP at a time dies, far from the last.
        |guest, n| {
            guest.set_qp(1 + n * 7919 % QUOTA, n % 500 != 0);
            guest.set_qp(QUOTA + n, true);
            QUOTA + n
        },
    ];
    for flood in floods {
        let mut guest = Guest::new(QUOTA);
        guest.connect(1..QUOTA);
        let before = guest.lookups();
        for n in 0..MADS {
            let qpn = flood(&mut guest, n);
            guest.send(Message::Req, QUOTA + n, qpn);
        }
        let mean = (guest.lookups() - before) / u64::from(MADS);
        assert!(mean <= 30, "{mean} lookups for each MAD");
    }
}

#[test]
fn entries_that_all_name_one_qp_need_no_search() {
    let mut guest = Guest::new(65_536);
    assert!((0..150_000).all(|id| guest.connect_on(id, 7)));
    assert!(guest.holds(150_000 - 65_536..150_000));
    assert!(guest.worst <= 4, "one MAD took {} lookups", guest.worst);
    assert_eq!(guest.live(), 1);
}

#[test]
fn requests_that_await_their_accept_do_not_fill_the_default_quota() {
    let mut guest = Guest::new(65_536);
    guest.connect(1..50_000);
    assert!((50_000..100_000).all(|id| guest.rig.send(1, Message::Mra, id).is_ok()));
    guest.connect(100_000..102_000);
    assert!(guest.holds(1..50_000));

    let mut guest = Guest::new(1);
    guest.rig.open(1, 1, State::MraSent);
    assert!(!guest.connect_on(2, 2));
}

#[test]
fn without_the_lookup_no_qp_counts_as_lost() {
    let mut guest = Guest::new(2);
    guest.rig.device.host.qps = None;
    let passed = [1, 2, 3].map(|id| guest.send(Message::Req, id, 7).is_some());
    assert_eq!((passed, guest.live()), ([true, true, false], 2));
}

#[test]
fn reps_that_ran_out_leave_a_presumed_entry_only_if_the_qp_is_held() {
    for is_held in [false, true] {
        let mut guest = Guest::new(10);
        guest.set_qp(1, is_held);
        for _ in 0..16 {
            guest.send(Message::Rep, 1, 1).unwrap();
            guest.rig.wait(5);
        }
        guest.rig.wait(1300);
        let state = guest.rig.device.entries().first().map(|entry| entry.state);
        assert_eq!(state, is_held.then_some(State::Presumed));
    }
}

#[test]
fn a_listing_tells_what_has_become_of_each_qp() {
    let mut guest = Guest::new(10);
    guest.connect(1..4);
    guest.set_qp(2, false);
    guest.connect_on(4, 3);
    guest.rig.open(1, 5, State::Sidr);
    let device = &guest.rig.device;
    let statuses = device
        .entries()
        .into_iter()
        .map(|entry| device.map.qp_status(&device.host, &entry));
    use QpStatus::*;
    assert_eq!(
        Vec::from_iter(statuses),
        [Held, Gone, Reused, Held, Unknown]
    );
    assert_eq!(guest.live(), 2);
}

/// The RTU is lost each time, and data establishes the connection.
#[test]
fn a_connection_that_follows_a_stale_rej_is_presumed_while_its_qp_is_held() {
    let stale = Mad::new(Message::Rej)
        .with(Field::About, 1)
        .with(Field::Reason, 10);

    let mut client = Guest::new(10);
    client.set_qp(1, true);
    let wire_id = client.send(Message::Req, 1, 1).unwrap();
    for peer in [PEER, PEER + 1] {
        client
            .rig
            .receive_mad(Mad::new(Message::Rep).ids(peer, wire_id));
        // The second is a late copy.
        client.rig.send_mad(1, stale.ids(1, PEER)).unwrap();
    }

    let mut server = Guest::new(10);
    server.set_qp(2, true);
    server
        .rig
        .receive_mad(request(1, 9, PEER).with(Field::Tid, 0));
    let wire_id = server.send(Message::Rep, 1, 1).unwrap();
    server.rig.receive_mad(stale.ids(PEER, wire_id));
    server.send(Message::Rep, 2, 2).unwrap();

    for mut guest in [client, server] {
        guest.rig.wait(1300);
        assert_eq!(guest.rig.only_entry().state, State::Presumed);
    }
}

/// The record of the REQ goes with the first answer's entry, while the second is being made.
#[test]
fn an_answer_may_evict_an_earlier_answer_to_its_req() {
    let mut guest = Guest::new(1);
    assert!(guest.rig.receive_mad(request(1, 7, PEER)).is_some());
    for (id, records) in [(1, 1), (2, 0)] {
        let rep = Mad::new(Message::Rep).ids(id, PEER);
        let rep = rep
            .with(Field::Tid, PEER.into())
            .with(Field::Qpn, id.into());
        guest.rig.send_mad(1, rep).unwrap();
        assert_eq!(guest.rig.only_entry().sl_cm_id, id);
        assert_eq!(guest.rig.device.map.request_count(), records);
    }
}
