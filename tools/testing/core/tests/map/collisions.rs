// SPDX-License-Identifier: GPL-2.0

//! Ids and GUIDs that would share a bucket under a careless hash make no call slow.
//!
//! Work is counted in accesses to the map's memory.

use crate::metered::ACCESSES;
use crate::rig::{function, request, Rig};
use mad::{Field, Mad, Message};
use protocol::{Figure, Legacy, State};

const COUNT: u32 = 30_000;
/// A lookup among `COUNT` keys in one chain would take some hundred times this.
const MOST_FOR_A_LOOKUP: usize = 100;

const PATTERNS: [fn(u32) -> u32; 5] = [
    |n| n,
    |n| n.swap_bytes(),
    |n| n.reverse_bits(),
    |n| n << 16,
    |n| n * 0x1_0001,
];

fn work(call: impl FnOnce()) -> usize {
    let before = ACCESSES.get();
    call();
    ACCESSES.get() - before
}

fn assert_quick(mut call: impl FnMut(u32)) {
    let worst = (0..COUNT).map(|n| work(|| call(n))).max().unwrap();
    assert!(worst <= MOST_FOR_A_LOOKUP, "a call took {worst} accesses");
}

#[test]
fn a_guests_ids() {
    for (seed, pattern) in (0..).zip(PATTERNS) {
        let mut rig = Rig::seeded(scenario::host::seed(seed));
        let wire_ids: Vec<_> = (0..COUNT)
            .map(|n| rig.open(1, pattern(n), State::ReqSent))
            .collect();
        assert_quick(|n| assert!(rig.holds(1, pattern(n))));
        assert_quick(|n| assert!(rig.receive(Message::Lap, wire_ids[n as usize]).is_some()));
    }
}

#[test]
fn a_peers_guids_ids_and_transactions() {
    /// The GUID, id and transaction of the nth REQ.
    type Sender = fn(u32) -> (u64, u32, u64);

    let senders: [Sender; 6] = [
        |n| (1, n, 1),
        |n| (n.into(), 1, 1),
        |n| (u64::from(n) << 48, 1, n.into()),
        |n| (n.into(), n, n.into()),
        |n| (u64::from(n).swap_bytes(), n, u64::from(n).swap_bytes()),
        |n| (u64::from(n).swap_bytes(), COUNT - n, 1),
    ];
    for (seed, sender) in (0..).zip(senders) {
        let mut rig = Rig::seeded(scenario::host::seed(seed));
        for (guid, id, tid) in (0..COUNT).map(sender) {
            rig.receive_mad(request(1, guid, id).with(Field::Tid, tid));
        }
        assert_eq!(rig.device.map.request_count(), COUNT as usize);
        assert_quick(|n| assert_eq!(rig.withdraw(sender(n).0, sender(n).1), Some(1)));

        // These also grow the map and sweep it, so only their sum says anything.
        let answers = work(|| {
            for (n, (_, id, tid)) in (0..COUNT).map(|n| (n, sender(n))) {
                let rep = Mad::new(Message::Rep).ids(n, id).with(Field::Tid, tid);
                rig.send_mad(1, rep).unwrap();
            }
            rig.wait(300);
        });
        assert!(answers <= COUNT as usize * 2 * MOST_FOR_A_LOOKUP);
    }
}

#[test]
fn a_long_run_of_wire_ids_in_use() {
    let mut rig = Rig::starting_at(i32::MAX as u32);
    for id in 1..=COUNT {
        rig.inherit(function(2), id, id, Legacy::Established);
    }
    // This takes the last id, so that the next comes round to the run.
    rig.open(1, 0, State::ReqSent);
    let accesses = work(|| assert!(rig.open(1, 1, State::ReqSent) > COUNT));
    assert!(accesses <= 10 * MOST_FOR_A_LOOKUP, "{accesses} accesses");
}

#[test]
fn one_call_of_the_sweep_is_short_however_much_is_due() {
    let mut rig = Rig::new();
    for id in 0..2 * COUNT {
        rig.open(1, id, State::Closing);
    }
    let device = &mut rig.device;
    device.host.now = device.map.next_deadline().unwrap();
    device.map.expire(&mut device.host);
    assert!((1..=4096).contains(&rig.figure(Figure::Expired)));
}
