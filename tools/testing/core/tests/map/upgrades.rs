// SPDX-License-Identifier: GPL-2.0

//! Saved state: what it brings back, what overrules it, and what is refused.

use crate::rig::{function, Rig, PEER};
use mad::Message;
use protocol::saved::{Damaged, Interim, Record, SIZE};
use protocol::{Class, Figure, Legacy, State};

const ID: u32 = 0xa;

/// What the first module with each format wrote for [`busy`].
const FORMAT_1: &[u8] = include_bytes!("saved-1.bin");
const FORMAT_2: &[u8] = include_bytes!("saved-2.bin");

/// A new map with an entry that was saved in `state`, and that the C code has as `legacy` by now.
fn resumed(state: State, legacy: Legacy, interim: Interim) -> (Rig, u32) {
    let (mut old, mut new) = (Rig::new(), Rig::starting_at(1));
    let wire_id = old.open(1, ID, state);
    new.inherit(function(1), ID, wire_id, legacy);
    new.device.restore(&old.device.save(), interim);
    (new, wire_id)
}

/// Something of every kind.
fn busy() -> Rig {
    let mut rig = Rig::new();
    use State::*;
    for (id, state) in (1..).zip([
        ReqSent,
        RepRcvd,
        MraSent,
        RepSent,
        Established,
        Closing,
        Sidr,
    ]) {
        rig.open(1, id, state);
    }
    rig.inherit(function(2), 1, 1, Legacy::Established);
    rig.receive_mad(crate::rig::request(3, 9, 9));
    rig.device.map.set_quota(function(1), Some(77));
    rig
}

#[test]
fn what_happened_in_between_wins() {
    use {Interim::*, State::*};
    for (saved, legacy, interim, at_once, at_last) in [
        (
            Established,
            Legacy::Established,
            Timed,
            Established,
            Some(Established),
        ),
        (Established, Legacy::Closing, Timed, Closing, None),
        (ReqSent, Legacy::Handshake, Timed, ReqSent, None),
        (
            ReqSent,
            Legacy::Established,
            Timed,
            Established,
            Some(Established),
        ),
        (
            ReqSent,
            Legacy::Established,
            Untimed,
            ReqSent,
            Some(Presumed),
        ),
        (
            MraSent,
            Legacy::Established,
            Untimed,
            MraSent,
            Some(Presumed),
        ),
        (
            RepSent,
            Legacy::Established,
            Timed,
            Established,
            Some(Established),
        ),
        (RepSent, Legacy::Closing, Untimed, Closing, None),
        (Sidr, Legacy::Established, Untimed, Sidr, None),
        (Sidr, Legacy::Established, Timed, Inherited, Some(Inherited)),
        (Closing, Legacy::Closing, Timed, Closing, None),
        (
            Closing,
            Legacy::Established,
            Timed,
            Inherited,
            Some(Inherited),
        ),
    ] {
        let case = format!("{saved:?}, then {legacy:?} in {interim:?} C code");
        let (mut rig, _) = resumed(saved, legacy, interim);
        assert_eq!(rig.only_entry().state, at_once, "{case}");
        assert_eq!(
            rig.only_entry().class == Class::Inherited,
            at_once == Inherited,
            "{case}"
        );
        rig.wait(1300);
        assert_eq!(
            rig.device.entries().first().map(|it| it.state),
            at_last,
            "{case}"
        );
        assert!(rig.device.map.failures(function(1)).count() <= usize::from(saved == Closing));
    }
}

#[test]
fn a_rep_that_passed_in_between_is_followed_by_its_rtu() {
    let (mut active, _) = resumed(State::ReqSent, Legacy::Handshake, Interim::Timed);
    active.send(1, Message::Rtu, ID).unwrap();
    let (mut passive, wire_id) = resumed(State::MraSent, Legacy::Handshake, Interim::Timed);
    passive.receive(Message::Rtu, wire_id);
    for rig in [active, passive] {
        assert_eq!(
            (rig.only_entry().state, rig.only_entry().peer_cm_id),
            (State::Established, Some(PEER))
        );
    }
}

#[test]
fn a_connection_made_in_between_ends_with_its_disconnect() {
    for interim in [Interim::Timed, Interim::Untimed] {
        let (mut rig, wire_id) = resumed(State::ReqSent, Legacy::Established, interim);
        rig.receive(Message::Dreq, wire_id).unwrap();
        rig.send(1, Message::Drep, ID).unwrap();
        rig.wait(40);
        assert_eq!(rig.device.entries(), []);
    }
}

#[test]
fn it_makes_no_entry_and_alters_none_that_has_other_ids() {
    let (mut old, mut new) = (Rig::new(), Rig::new());
    let wire_id = old.open(1, ID, State::Established);
    old.open(1, ID + 1, State::Established);
    new.inherit(function(1), ID, wire_id + 9, Legacy::Established);
    new.device.restore(&old.device.save(), Interim::Timed);
    assert_eq!(new.only_entry().state, State::Inherited);
}

#[test]
fn restoring_again_after_a_kill_at_any_record_changes_nothing() {
    let state = busy().device.save();
    let mut restored_once = busy();
    restored_once.device.upgrade_through(Interim::Timed);
    for killed_at in 0..=state.len() {
        let mut rig = busy();
        rig.device.reload();
        rig.device.restore(&state[..killed_at], Interim::Timed);
        rig.device.restore(&state, Interim::Timed);
        assert_eq!(rig.device.save(), restored_once.device.save());
    }
}

#[test]
fn the_quota_counts_what_it_counted_before() {
    let mut rig = Rig::new();
    rig.device.host.quota = 10;
    for round in 0..4 {
        (0..10).for_each(|id| _ = rig.send(1, Message::Req, round * 10 + id));
        rig.device.upgrade_through(Interim::Timed);
    }
    assert_eq!(
        [Figure::Total, Figure::OverQuota].map(|it| rig.figure(it)),
        [10, 30]
    );
}

#[test]
fn any_flipped_bit_is_refused() {
    for record in busy().device.save() {
        for bit in 0..8 * SIZE {
            let mut damaged = record;
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Record::decode(&damaged), Err(Damaged::Checksum));
        }
    }
}

#[test]
fn forged_records_are_refused_or_do_no_harm() {
    let state = [busy().device.save(), records(FORMAT_1)].concat();
    let mut random = fastrand::Rng::with_seed(0);
    let accepted = (0..3000).map(|_| {
        let mut bytes = state[random.usize(..state.len())];
        bytes[random.usize(..64)] = random.u8(..) >> random.u8(..8);
        crate::forged::run(&bytes)
    });
    assert!((500..2500).contains(&accepted.sum::<usize>()));
}

fn records(bytes: &[u8]) -> Vec<[u8; SIZE]> {
    bytes
        .chunks(SIZE)
        .map(|record| record.try_into().unwrap())
        .collect()
}

#[test]
fn each_released_format_is_still_read() {
    for (version, stored) in [(1, FORMAT_1), (2, FORMAT_2)] {
        assert_eq!(stored[0], version);
        let (mut rig, expected) = (busy(), busy());
        rig.device.reload();
        rig.device.restore(&records(stored), Interim::Timed);
        assert_eq!(rig.device.entries(), expected.device.entries());
        assert_eq!(rig.device.map.stats(), expected.device.map.stats());
        assert!(
            (rig.device.map.failures(function(1))).eq(expected.device.map.failures(function(1)))
        );
        assert_eq!(rig.device.map.quota(function(1)), Some(77));
        assert_eq!(rig.withdraw(9, 9), Some(3));
    }
}
