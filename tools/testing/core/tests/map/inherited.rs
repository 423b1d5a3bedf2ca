// SPDX-License-Identifier: GPL-2.0

//! Entries that come from the C code, and what it is told when they go back.

use crate::rig::{function, request, Rig};
use mad::{Field, Mad, Message};
use protocol::{DropReason, Legacy, State, Verdict};

const ID: u32 = 0xa;
const WIRE_ID: u32 = 1000;

fn with(legacy: Legacy) -> Rig {
    let mut rig = Rig::new();
    rig.inherit(function(1), ID, WIRE_ID, legacy);
    rig
}

#[test]
fn any_wire_id_is_kept_and_every_message_translates() {
    for wire_id in [0, 1, 1 << 31, u32::MAX] {
        let mut rig = Rig::new();
        rig.inherit(function(1), ID, wire_id, Legacy::Established);
        for (message, ..) in Message::KNOWN {
            if !matches!(message, Message::SidrRep | Message::ClassPortInfo) {
                assert_eq!(rig.send(1, message, ID), Ok(wire_id), "{message}");
            }
            if !matches!(
                message,
                Message::Req | Message::SidrReq | Message::ClassPortInfo
            ) {
                assert_eq!(rig.receive(message, wire_id), Some((1, ID)), "{message}");
            }
        }
    }
}

#[test]
fn wire_id_zero_catches_no_timeout_rej() {
    let mut rig = Rig::new();
    rig.inherit(function(1), ID, 0, Legacy::Established);
    assert_eq!(rig.withdraw(1, 1), None);
    assert_eq!(rig.only_entry().deadline, None);
}

#[test]
fn the_c_codes_timers_run_no_shorter() {
    for (legacy, seconds) in [(Legacy::Handshake, 60), (Legacy::Closing, 30)] {
        let mut rig = with(legacy);
        rig.device.host.min_hold_secs = 1;
        rig.inherit(function(2), ID, WIRE_ID + 1, legacy);
        rig.wait(seconds);
        assert!(rig.holds(1, ID) && rig.holds(2, ID));
        rig.wait(60);
        assert_eq!(rig.device.entries(), []);
    }
}

#[test]
fn an_rtu_from_either_end_clears_a_handshakes_deadline() {
    let (mut active, mut passive) = (with(Legacy::Handshake), with(Legacy::Handshake));
    active.send(1, Message::Rtu, ID).unwrap();
    passive.receive(Message::Rtu, WIRE_ID).unwrap();
    assert_eq!(active.only_entry().deadline, None);
    assert_eq!(passive.only_entry().deadline, None);
}

#[test]
fn a_handshake_message_extends_a_deadline_and_never_sets_one() {
    for message in [Message::Req, Message::Rep, Message::Mra, Message::SidrReq] {
        for legacy in [Legacy::Handshake, Legacy::Established] {
            let mut rig = with(legacy);
            rig.wait(50);
            rig.send(1, message, ID).unwrap();
            rig.wait(100);
            assert!(rig.holds(1, ID), "{message}");
            rig.wait(1200);
            assert_eq!(rig.holds(1, ID), legacy == Legacy::Established, "{message}");
        }
    }
}

#[test]
fn any_peer_can_close_one_and_no_rtu_reopens_it() {
    for message in [Message::Dreq, Message::Rej] {
        let mut rig = with(Legacy::Established);
        rig.receive(message, WIRE_ID).unwrap();
        rig.receive(Message::Rtu, WIRE_ID).unwrap();
        rig.wait(115);
        assert!(!rig.holds(1, ID), "{message}");
    }
}

#[test]
fn they_are_outside_the_quota_and_never_evicted() {
    let mut rig = Rig::new();
    rig.device.host.quota = 1;
    for id in 0..10 {
        rig.inherit(function(1), id, id, Legacy::Closing);
    }
    rig.open(1, 10, State::ReqSent);
    let refused = rig.send(1, Message::Req, 11);
    assert_eq!(refused, Err(Verdict::Drop(DropReason::OverQuota)));
    assert!((0..10).all(|id| rig.holds(1, id)));
}

#[test]
fn an_inherited_request_matches_any_guid_and_transaction() {
    let mut rig = Rig::new();
    protocol::inherit_request(&mut rig.device.lock(), function(3), 5).unwrap();
    let mra = Mad::new(Message::Mra).ids(ID, 5).with(Field::Tid, 0x77);
    rig.send_mad(3, mra).unwrap();
    rig.wait(200);
    assert_eq!(rig.withdraw(0x99, 6), None);
    assert_eq!(rig.withdraw(0x99, 5), Some(3));
    assert_eq!(rig.only_entry().state, State::Closing);
}

#[test]
fn each_state_goes_back_as_the_nearest_that_the_c_code_has() {
    for (state, seconds, legacy) in [
        (State::ReqSent, 0, Legacy::Handshake),
        (State::RepRcvd, 0, Legacy::Handshake),
        (State::MraSent, 0, Legacy::Handshake),
        (State::RepSent, 0, Legacy::Handshake),
        (State::Sidr, 0, Legacy::Handshake),
        (State::RepSent, 120, Legacy::Established),
        (State::Established, 0, Legacy::Established),
        (State::Closing, 0, Legacy::Closing),
    ] {
        let mut rig = Rig::new();
        rig.open(1, ID, state);
        rig.wait(seconds);
        assert_eq!(rig.only_entry().legacy, legacy, "{state:?}");
    }
}

#[test]
fn requests_go_back_until_their_handshake_is_over() {
    let mut rig = Rig::new();
    for id in 1..=3 {
        rig.receive_mad(request(id as u8, 9, id));
    }
    let rep = |id: u32| {
        Mad::new(Message::Rep)
            .ids(ID, id)
            .with(Field::Tid, id.into())
    };
    rig.send_mad(2, rep(2)).unwrap();
    let wire_id = rig.send_mad(3, rep(3)).unwrap();
    rig.receive_mad(Mad::new(Message::Rtu).ids(3, wire_id));

    let pages = (0..).map_while(|page| rig.device.map.request_page(page));
    let mut requests: Vec<_> = pages.flatten().collect();
    requests.sort();
    assert_eq!(requests, [(function(1), 1), (function(2), 2)]);
}
