// SPDX-License-Identifier: GPL-2.0

//! What the map tells an operator about a connection, and about each way in which one fails.

use crate::rig::{function, request, Rig, PEER, SECOND};
use mad::{Field, Mad, Message};
use protocol::saved::Interim;
use protocol::{Figure, FreeReason, Instant, Loss, State};

const ID: u32 = 0xa;
const TO_NVME: &str = "peer=192.0.2.2 service=4420 opened_by=function port=1";
const FROM_NFS: &str = "peer=2001:db8::1 service=20049 opened_by=peer port=1";

fn between(mad: Mad, source: &str, destination: &str) -> Mad {
    mad.between(source.parse().unwrap(), destination.parse().unwrap())
}

fn connect(rig: &mut Rig) -> u32 {
    let req = between(Mad::new(Message::Req), "192.0.2.1:9", "192.0.2.2:4420");
    rig.send_mad(1, req.ids(ID, 0)).unwrap_or(0)
}

fn be_asked(rig: &mut Rig) {
    let req = between(
        request(1, 1, PEER),
        "[2001:db8::1]:9",
        "[2001:db8::2]:20049",
    );
    rig.receive_mad(req).unwrap();
}

fn answer(rig: &mut Rig, mad: Mad) -> u32 {
    let mad = mad.ids(ID, PEER).with(Field::Tid, PEER.into());
    rig.send_mad(1, mad).unwrap()
}

fn refusal(reason: u64) -> Mad {
    Mad::new(Message::Rej)
        .with(Field::About, 0)
        .with(Field::Reason, reason)
}

/// Sends 16 times, as rdma_cm does, and waits until two minutes after the first.
fn in_vain<R>(rig: &mut Rig, mut send: impl FnMut(&mut Rig) -> R) {
    for _ in 0..16 {
        send(rig);
        rig.wait(5);
    }
    rig.wait(40);
}

fn failures(rig: &Rig) -> Vec<String> {
    rig.device
        .map
        .failures(function(1))
        .map(ToString::to_string)
        .collect()
}

/// The failure is there now, and is still the only one when its entry has gone.
fn assert_failed(rig: &mut Rig, what: &str, opening: &str, figure: Figure, count: u64) {
    for _ in 0..2 {
        assert_eq!(failures(rig), [format!("{what} {opening}")]);
        assert_eq!(
            rig.device.map.function_stats(function(1)).get(figure),
            count
        );
        rig.wait(1300);
    }
}

#[test]
fn a_clean_life_is_counted_and_timed_and_is_no_failure() {
    let mut rig = Rig::new();
    be_asked(&mut rig);
    rig.wait(2);
    let wire_id = answer(&mut rig, Mad::new(Message::Rep));
    rig.receive(Message::Rtu, wire_id);
    rig.wait(86_400);
    let opening = rig.only_entry().opening;
    assert_eq!(opening.to_string(), FROM_NFS);
    assert_eq!(
        (opening.age(rig.device.host.now).unwrap() + SECOND / 2) / SECOND,
        86_402
    );

    rig.send(1, Message::Dreq, ID).unwrap();
    rig.receive(Message::Drep, wire_id);
    rig.wait(1300);
    assert_eq!(failures(&rig), [""; 0]);
    let figures = [Figure::Established, Figure::Setup10S, Figure::Resends];
    assert_eq!(figures.map(|it| rig.figure(it)), [1, 1, 0]);
    assert!((1995..=2005).contains(&rig.figure(Figure::SetupSumMs)));
}

#[test]
fn without_rdma_cm_the_peer_is_a_gid() {
    let req = request(1, 1, PEER)
        .with(Field::SourcePrefix, 0xfe80 << 48)
        .with(Field::Source, 5);
    let mut login = req.with(Field::ServiceId, 0x0002_c903_0000_0001);
    login.0[164 + 25] = 6;
    for (req, service) in [
        (req.with(Field::ServiceId, 0x1000_0000_0000_0048), "ipoib"),
        (login, "srp"),
        (req.with(Field::ServiceId, 77), "other"),
    ] {
        let mut rig = Rig::new();
        rig.device.port = 2;
        rig.receive_mad(req);
        answer(&mut rig, Mad::new(Message::Rep));
        let expected = format!("peer=fe80::5 service={service} opened_by=peer port=2");
        assert_eq!(rig.only_entry().opening.to_string(), expected);
    }
}

#[test]
fn no_listener_at_either_end() {
    let mut rig = Rig::new();
    let wire_id = connect(&mut rig);
    for _ in 0..2 {
        rig.receive_mad(refusal(8).ids(0, wire_id));
    }
    let what = "cause=rejected by=peer reason=8 resends=0";
    assert_failed(&mut rig, what, TO_NVME, Figure::ReceivedNoListener, 1);

    let mut rig = Rig::new();
    be_asked(&mut rig);
    answer(&mut rig, refusal(8));
    let what = "cause=rejected by=function reason=8 resends=0";
    assert_failed(&mut rig, what, FROM_NFS, Figure::SentNoListener, 1);
}

#[test]
fn a_req_that_either_end_does_not_answer() {
    let mut rig = Rig::new();
    in_vain(&mut rig, connect);
    let what = "cause=no_answer_req by=peer reason=- resends=15";
    assert_failed(&mut rig, what, TO_NVME, Figure::ReqTimeouts, 1);
    assert_eq!(rig.figure(Figure::Resends), 15);

    let mut rig = Rig::new();
    in_vain(&mut rig, be_asked);
    let what = "cause=no_answer_req by=function reason=- resends=15";
    assert_failed(&mut rig, what, FROM_NFS, Figure::ReqTimeouts, 1);
}

#[test]
fn a_rep_fails_only_if_it_is_resent_to_the_end() {
    let mut rig = Rig::new();
    be_asked(&mut rig);
    in_vain(&mut rig, |rig| answer(rig, Mad::new(Message::Rep)));
    let what = "cause=no_answer_rep by=peer reason=- resends=15";
    assert_failed(&mut rig, what, FROM_NFS, Figure::RepTimeouts, 1);

    rig.open(1, ID, State::RepSent);
    rig.wait(120);
    assert_eq!(
        (rig.only_entry().state, failures(&rig).len()),
        (State::Presumed, 1)
    );
}

/// Each way in which one end asks for more time: how the wait begins, how the answer comes, and
/// what is listed meanwhile.
type Slow = (
    fn(&mut Rig) -> u32,
    fn(&mut Rig, u32),
    &'static str,
    &'static str,
);

const SLOW_ENDS: [Slow; 4] = [
    (
        |rig| {
            let wire_id = connect(rig);
            rig.receive(Message::Mra, wire_id);
            wire_id
        },
        |rig, wire_id| {
            rig.receive(Message::Rep, wire_id).unwrap();
            rig.send(1, Message::Rtu, ID).unwrap();
        },
        "peer",
        TO_NVME,
    ),
    (
        |rig| {
            be_asked(rig);
            answer(rig, Mad::new(Message::Mra))
        },
        |rig, wire_id| {
            answer(rig, Mad::new(Message::Rep));
            rig.receive(Message::Rtu, wire_id).unwrap();
        },
        "function",
        FROM_NFS,
    ),
    (
        |rig| {
            be_asked(rig);
            let wire_id = answer(rig, Mad::new(Message::Rep));
            rig.receive_mad(
                Mad::new(Message::Mra)
                    .ids(PEER, wire_id)
                    .with(Field::About, 1),
            );
            wire_id
        },
        |rig, wire_id| _ = rig.receive(Message::Rtu, wire_id).unwrap(),
        "peer",
        FROM_NFS,
    ),
    (
        |rig| {
            let wire_id = connect(rig);
            rig.receive(Message::Rep, wire_id);
            answer(rig, Mad::new(Message::Mra).with(Field::About, 1))
        },
        |rig, _| _ = rig.send(1, Message::Rtu, ID).unwrap(),
        "function",
        TO_NVME,
    ),
];

fn timeouts(rig: &Rig) -> u64 {
    let figures = Figure::ALL
        .into_iter()
        .filter(|figure| figure.folder() == "timeouts");
    figures.map(|figure| rig.figure(figure)).sum()
}

#[test]
fn a_slow_answer_is_listed_while_it_is_awaited_and_is_no_failure() {
    for (begin, finish, by, opening) in SLOW_ENDS {
        for seconds in [130, 900] {
            let mut rig = Rig::new();
            let wire_id = begin(&mut rig);
            rig.wait(seconds);
            let row = format!("cause=waiting by={by} reason=- resends=0 {opening}");
            assert_eq!(failures(&rig), [row]);

            finish(&mut rig, wire_id);
            assert_eq!(failures(&rig), [""; 0]);
            rig.wait(3000);
            assert_eq!(rig.only_entry().state, State::Established);
            assert_eq!((failures(&rig), timeouts(&rig)), (vec![], 0));
        }
    }
}

#[test]
fn a_stalled_server_is_counted_once_its_client_has_given_up() {
    for (begin, _, by, opening) in &SLOW_ENDS[..2] {
        let mut rig = Rig::new();
        begin(&mut rig);
        rig.wait(1000);
        assert_eq!(timeouts(&rig), 0);
        rig.wait(145);
        let what = format!("cause=stalled by={by} reason=- resends=0");
        assert_failed(&mut rig, &what, opening, Figure::MraTimeouts, 1);
    }
}

#[test]
fn nothing_is_left_waiting_after_a_reset_a_rej_or_an_upgrade() {
    let endings: [fn(&mut Rig); 3] = [
        |rig| rig.device.map.purge(function(1), FreeReason::Reset),
        |rig| _ = rig.send_mad(1, Mad::timeout_rej(1).ids(ID, 0)),
        |rig| rig.device.upgrade_through(Interim::Timed),
    ];
    for end in endings {
        let mut rig = Rig::new();
        SLOW_ENDS[0].0(&mut rig);
        rig.wait(130);
        end(&mut rig);
        assert!(failures(&rig).iter().all(|row| !row.contains("waiting")));
    }
}

#[test]
fn a_client_that_tries_again_and_again_takes_one_row_at_each_end() {
    let tries: [fn(&mut Rig, u32); 2] = [
        |rig, id| {
            let req = between(Mad::new(Message::Req), "192.0.2.1:9", "192.0.2.2:4420");
            let wire_id = rig.send_mad(1, req.ids(id, 0)).unwrap();
            rig.receive_mad(refusal(8).ids(0, wire_id));
        },
        |rig, id| {
            let client = format!("192.0.2.2:{id}");
            rig.receive_mad(between(request(1, 1, id), &client, "192.0.2.1:4420"));
            rig.send_mad(1, refusal(8).ids(0, id).with(Field::Tid, id.into()))
                .unwrap();
        },
    ];
    for try_once in tries {
        let mut rig = Rig::new();
        rig.open(1, 1, State::Closing);
        for id in 100..134 {
            rig.wait(10);
            try_once(&mut rig, id);
        }
        let seconds = |at: Instant| (at.nanos_since(Instant::ORIGIN) + SECOND / 2) / SECOND;
        for _ in 0..2 {
            let rows = rig.device.map.failures(function(1));
            let rows = rows.map(|row| (row.count, seconds(row.first_at), seconds(row.at)));
            assert_eq!(Vec::from_iter(rows), [(1, 0, 0), (34, 10, 340)]);
            rig.device.upgrade_through(Interim::Timed);
        }
    }
}

#[test]
fn clearing_a_history_leaves_the_entries_the_neighbours_and_the_devices_counters() {
    let mut rig = Rig::new();
    for number in [1, 2] {
        rig.open(number, 1, State::Established);
        rig.open(number, 2, State::Closing);
    }
    rig.wait(60);
    let device = rig.device.map.stats();
    let neighbour = rig.device.map.function_stats(function(2)).clone();

    rig.device.map.clear_history(function(1));
    let map = &rig.device.map;
    let left = Figure::ALL.map(|figure| (figure, map.function_stats(function(1)).get(figure)));
    assert_eq!(
        Vec::from_iter(left.into_iter().filter(|(_, value)| *value != 0)),
        [
            (Figure::InEstablished, 1),
            (Figure::Total, 1),
            (Figure::Peak, 1)
        ]
    );
    assert_eq!(
        [1, 2].map(|number| map.failures(function(number)).count()),
        [0, 1]
    );
    assert_eq!(
        (map.stats(), map.function_stats(function(2))),
        (device, &neighbour)
    );
}

#[test]
fn a_client_that_gives_up_is_listed_once_with_an_entry_or_without() {
    for has_entry in [false, true] {
        let mut rig = Rig::new();
        be_asked(&mut rig);
        if has_entry {
            answer(&mut rig, Mad::new(Message::Mra));
        }
        for _ in 0..2 {
            assert_eq!(rig.withdraw(1, PEER), Some(1));
        }
        let what = "cause=given_up by=peer reason=4 resends=0";
        assert_failed(&mut rig, what, FROM_NFS, Figure::ReceivedTimeout, 1);
    }
}

#[test]
fn an_unanswered_dreq() {
    let mut rig = Rig::new();
    let wire_id = connect(&mut rig);
    rig.receive(Message::Rep, wire_id);
    rig.send(1, Message::Rtu, ID).unwrap();
    in_vain(&mut rig, |rig| rig.send(1, Message::Dreq, ID));
    let what = "cause=no_answer_dreq by=peer reason=- resends=15";
    assert_failed(&mut rig, what, TO_NVME, Figure::DreqTimeouts, 1);

    assert_eq!(rig.receive(Message::Dreq, wire_id), None);
    assert_eq!(
        [Figure::UnknownDreqs, Figure::UnknownId].map(|it| rig.figure(it)),
        [1, 0]
    );
}

#[test]
fn the_resends_of_a_refused_message_share_a_row() {
    let mut rig = Rig::new();
    rig.device.host.quota = 1;
    rig.open(1, 1, State::Established);
    in_vain(&mut rig, connect);
    let what = "cause=over_quota by=host reason=- resends=15";
    assert_failed(&mut rig, what, TO_NVME, Figure::OverQuota, 16);
}

#[test]
fn a_loss_in_the_driver_names_its_connection() {
    let mut rig = Rig::new();
    let wire_id = connect(&mut rig);
    let (req, device) = (Mad::new(Message::Req).ids(wire_id, 0), &mut rig.device);
    let req = protocol::Mad(req.0);
    (device.map).count_loss(&device.host, 1, function(1), Loss::RingFull, true, &req);
    let what = format!("cause=lost_ring_full by=host reason=- resends=0 {TO_NVME}");
    assert_eq!(
        (failures(&rig), rig.figure(Figure::LostRingFull)),
        (vec![what], 1)
    );
}

#[test]
fn a_lost_request_names_the_port_that_it_came_by() {
    let mut rig = Rig::new();
    let (req, device) = (protocol::Mad(Mad::new(Message::Req).0), &mut rig.device);
    (device.map).count_loss(&device.host, 2, function(1), Loss::Pkey, false, &req);
    let failures = failures(&rig);
    assert!(
        failures[0].ends_with("opened_by=peer port=2"),
        "{failures:?}"
    );
}

#[test]
fn a_guest_pushes_out_only_its_own_failures_oldest_first() {
    let mut rig = Rig::new();
    rig.open(1, 1, State::Closing);
    for id in 0..1000 {
        rig.send_mad(2, refusal(id).ids(0, id as u32)).ok();
    }
    assert_eq!(failures(&rig).len(), 1);
    let causes = rig
        .device
        .map
        .failures(function(2))
        .map(ToString::to_string);
    let expected = (968..1000).map(|reason| format!("reason={reason} "));
    assert_eq!(
        causes
            .zip(expected)
            .filter(|(row, reason)| row.contains(reason))
            .count(),
        32
    );
}

#[test]
fn refusing_the_resend_of_an_answered_request_names_its_peer() {
    let mut rig = Rig::new();
    be_asked(&mut rig);
    answer(&mut rig, Mad::new(Message::Rep));
    // The server has ended meanwhile, so no cm_id answers.
    be_asked(&mut rig);
    let rej = refusal(8).ids(0, PEER).with(Field::Tid, PEER.into());
    rig.send_mad(1, rej).unwrap();
    let row = format!("cause=rejected by=function reason=8 resends=0 {FROM_NFS}");
    assert_eq!(failures(&rig), [row]);
}
