// SPDX-License-Identifier: GPL-2.0

//! What one function, or the wire, can make the map hold.

use crate::metered::BYTES;
use crate::rig::{function, request, Rig};
use mad::Message;
use protocol::{DropReason, Figure, FreeReason, Link, State, Verdict};

const OVER_QUOTA: Result<u32, Verdict> = Err(Verdict::Drop(DropReason::OverQuota));
const MIB: usize = 1 << 20;
const FLOOD: u32 = 400_000;

#[test]
fn eviction_takes_closing_then_sidr_then_presumed_oldest_first() {
    let mut rig = Rig::new();
    rig.device.host.quota = 9;
    rig.open(2, 1, State::RepSent);
    for id in [6, 5] {
        rig.open(1, id, State::RepSent);
        rig.wait(120);
    }
    rig.open(2, 2, State::Closing);
    for (id, state) in [
        (4, State::Sidr),
        (2, State::Closing),
        (7, State::Established),
        (3, State::Sidr),
        (1, State::Closing),
        (8, State::ReqSent),
        (9, State::RepSent),
    ] {
        rig.open(1, id, state);
    }

    for (new, victim) in (100..).zip([2, 1, 4, 3, 6, 5]) {
        assert!(rig.holds(1, victim));
        rig.open(1, new, State::ReqSent);
        assert!(!rig.holds(1, victim));
    }
    assert_eq!(rig.send(1, Message::Req, 200), OVER_QUOTA);
    assert!([7, 8, 9].into_iter().all(|id| rig.holds(1, id)));
    assert!(rig.holds(2, 1) && rig.holds(2, 2));
    assert_eq!(rig.figure(Figure::Evicted), 6);
}

#[test]
fn a_finished_entry_goes_before_an_older_one_that_awaits_its_drep() {
    let mut rig = Rig::new();
    rig.device.host.quota = 1000;
    for id in 0..1000 {
        let wire_id = rig.open(1, id, State::Established);
        rig.send(1, Message::Dreq, id).unwrap();
        if id >= 10 {
            rig.receive(Message::Drep, wire_id).unwrap();
        }
    }
    for id in 1000..1990 {
        rig.open(1, id, State::ReqSent);
    }
    assert!((0..10).all(|id| rig.holds(1, id)));
    rig.open(1, 1990, State::ReqSent);
    assert!(!rig.holds(1, 0) && rig.holds(1, 1));
}

#[test]
fn a_flood_at_one_roce_function_costs_a_neighbour_no_record() {
    let mut rig = Rig::new();
    let mut deliver = |to: u8, id: u32| {
        let mut req = request(to, to.into(), id);
        let _ = rig.device.demux(Link::Roce, &mut req.0);
        (rig.device.map).charge_request(function(to), &protocol::Mad(req.0));
    };
    (0..FLOOD).for_each(|id| deliver(1, id));
    (0..10_000).for_each(|id| deliver(2, id));
    assert!(BYTES.get() <= 16 * MIB, "{} bytes", BYTES.get());
    assert!((0..10_000).all(|id| rig.withdraw(2, id) == Some(2)));
}

#[test]
fn a_lower_quota_ends_no_connection() {
    let mut rig = Rig::new();
    for id in 0..10 {
        rig.open(1, id, State::Established);
    }
    rig.open(1, 10, State::Closing);
    rig.device.host.quota = 2;
    assert_eq!(rig.send(1, Message::Req, 11), OVER_QUOTA);
    assert!((0..=10).all(|id| rig.holds(1, id)));

    rig.device.map.set_quota(function(1), Some(12));
    rig.open(1, 11, State::ReqSent);
    rig.device.map.set_quota(function(1), None);
    assert_eq!(rig.send(1, Message::Req, 12), OVER_QUOTA);
}

#[test]
fn a_guests_flood_is_bounded_and_leaves_nothing() {
    let mut rig = Rig::new();
    let at_start = BYTES.get();
    let passed = (0..FLOOD).filter(|&id| rig.send(1, Message::Req, id).is_ok());
    assert_eq!(passed.count(), 65_536);
    assert!(BYTES.get() < 8 * MIB, "{} bytes", BYTES.get());

    rig.open(2, 1, State::Closing);
    rig.wait(115);
    assert_eq!(rig.device.entries(), []);
    assert!(BYTES.get() < at_start + MIB / 16, "{} bytes", BYTES.get());
}

#[test]
fn resets_do_not_let_a_guest_outrun_the_sweep() {
    let mut rig = Rig::new();
    rig.device.host.quota = 1000;
    let mut passed = 0;
    for _ in 0..20 {
        passed += (0..1000)
            .filter(|&id| rig.send(1, Message::Req, id).is_ok())
            .count();
        rig.device.map.purge(function(1), FreeReason::Reset);
    }
    assert!(passed <= 2000, "{passed} entries await the sweep");
    rig.wait(0);
    rig.open(1, 1, State::Established);
}

#[test]
fn a_flood_from_the_wire_is_capped_and_costs_a_neighbour_no_record() {
    let mut rig = Rig::new();
    rig.receive_mad(request(2, 2, 1));
    for id in 0..FLOOD {
        assert_eq!(rig.receive_mad(request(1, 1, id)), Some((1, 0)));
    }
    for id in 2..=10_000 {
        rig.receive_mad(request(2, 2, id));
    }
    assert!(BYTES.get() <= 16 * MIB, "{} bytes", BYTES.get());
    assert!((1..=10_000).all(|id| rig.withdraw(2, id) == Some(2)));

    rig.wait(115);
    assert_eq!(rig.device.map.request_count(), 0);
    assert!(BYTES.get() < MIB, "{} bytes", BYTES.get());
}

#[test]
fn floods_for_every_function_stay_in_16_mib_and_leave_the_last_some_records() {
    let mut rig = Rig::new();
    for id in 0..FLOOD {
        let _ = (rig.device).demux(Link::Roce, &mut request(0, 1000, id).0);
    }
    for to in 0..127 {
        for id in 0..FLOOD / 4 / (u32::from(to) + 1) {
            rig.receive_mad(request(to, to.into(), id));
        }
    }
    for id in 0..256 {
        rig.receive_mad(request(127, 127, id));
    }
    assert!(BYTES.get() <= 16 * MIB, "{} bytes", BYTES.get());
    assert!((0..256).all(|id| rig.withdraw(127, id) == Some(127)));
}
