// SPDX-License-Identifier: GPL-2.0

//! A failed allocation costs one MAD at most.

use crate::metered::{without_failures, Metered, BYTES, FAILURES, FAIL_AFTER};
use crate::rig::{function, request, Rig};
use mad::{Field, Mad, Message};
use protocol::{DropReason, Figure, IdMap, Legacy, Lock, SimulatedHost, Verdict};
use std::iter;

/// Enough for both tables to outgrow their first directory, and the records their first index.
const CONNECTIONS: u32 = 4400;

/// Runs `work` with its first allocation failing, then its second, and so on.
fn with_each_failure(work: impl Fn()) -> usize {
    let fails = |&point: &usize| {
        let before = FAILURES.get();
        FAIL_AFTER.set(Some(point));
        work();
        assert_eq!(BYTES.get(), 0, "leaked at allocation {point}");
        FAILURES.get() > before
    };
    (0..).take_while(fails).count()
}

#[test]
fn at_each_point_of_making_a_map() {
    let points = with_each_failure(|| {
        let before = FAILURES.get();
        let made = IdMap::<Metered>::new(scenario::host::seed(0)).is_some();
        assert_eq!(made, FAILURES.get() == before);
    });
    assert!(points > 0);
}

#[test]
fn at_each_point_of_filling_it() {
    let points = with_each_failure(|| {
        let mut rig = without_failures(Rig::new);
        let wire_ids: Vec<_> = (1..=CONNECTIONS).map(|id| accept(&mut rig, id)).collect();
        for (id, wire_id) in (1..).zip(wire_ids) {
            let rtu = Mad::new(Message::Rtu).ids(peer_id(id), wire_id);
            assert_eq!(rig.receive_mad(rtu), Some((1, id)));
        }
        assert_eq!(rig.figure(Figure::InEstablished), CONNECTIONS.into());
        assert_eq!(rig.figure(Figure::Total), CONNECTIONS.into());
        assert_eq!(rig.device.map.request_count(), 0);
    });
    // For each table, 110 chunks under six directories. For the records, one more page of
    // buckets under a new one.
    assert_eq!(points, 2 * (110 + 6) + 1 + 1);
}

/// Two peers share each id, so that records use both of their indexes.
fn peer_id(connection: u32) -> u32 {
    connection.div_ceil(2)
}

/// A REQ passes even without its record. A REP is dropped as it was, and its resend passes.
fn accept(rig: &mut Rig, id: u32) -> u32 {
    assert_eq!(
        rig.receive_mad(request(1, id.into(), peer_id(id))),
        Some((1, 0))
    );

    let rep = Mad::new(Message::Rep)
        .ids(id, peer_id(id))
        .with(Field::Tid, peer_id(id).into());
    let (before, mut mad) = (FAILURES.get(), rep);
    let verdict = rig.device.multiplex(1, &mut mad.0);
    if FAILURES.get() == before {
        assert!(matches!(verdict, Verdict::Pass(_)));
        return mad.local();
    }
    assert_eq!((verdict, mad), (Verdict::Drop(DropReason::NoMemory), rep));
    assert_eq!(rig.device.entries().len() as u32, id - 1);
    rig.send_mad(1, rep).unwrap()
}

/// A lock under which the other port's handler sends a REQ whenever it is dropped.
struct Contended<'a> {
    rig: &'a mut Rig,
    next_id: &'a mut u32,
}

impl Lock for Contended<'_> {
    type Memory = Metered;
    type Host = SimulatedHost;

    fn with<R>(
        &mut self,
        action: impl FnOnce(&mut IdMap<Metered>, &mut SimulatedHost) -> R,
    ) -> Option<R> {
        for _ in 0..*self.next_id % 3 {
            self.rig.send(2, Message::Req, *self.next_id).unwrap();
            *self.next_id += 3;
        }
        *self.next_id += 1;
        self.rig.device.lock().with(action)
    }
}

/// The lock is dropped to allocate, so both ports' handlers may meet the same shortage.
#[test]
fn memory_that_is_supplied_twice_or_late_does_no_harm() {
    let (mut rig, mut next_id) = (Rig::new(), 0);
    for id in 0..5000 {
        let mut lock = Contended {
            rig: &mut rig,
            next_id: &mut next_id,
        };
        let req = Mad::new(Message::Req).ids(id, 0);
        let verdict = protocol::multiplex(&mut lock, 1, 1, &mut protocol::Mad(req.0));
        assert!(matches!(verdict, Some(Verdict::Pass(_))));
    }
    assert!((0..5000).all(|id| rig.holds(1, id)));
    assert_eq!(
        rig.device.entries().len() as u64,
        rig.figure(Figure::Multiplexed) - 5000
    );
    rig.wait(115);
    assert_eq!(rig.device.entries(), []);
}

/// A batch of the cleanup may end exactly with the last entry.
#[test]
fn an_emptied_map_gives_its_memory_back_wherever_a_batch_ends() {
    let mut rig = Rig::new();
    let empty = BYTES.get();
    for count in 480..540 {
        for id in 0..count {
            rig.send(1, Message::Req, id).unwrap();
        }
        rig.wait(115);
        assert_eq!(
            (rig.device.entries(), BYTES.get()),
            (vec![], empty),
            "{count} entries"
        );
    }
}

/// Enough to outgrow the buckets of a new map, and within one function's share of the records.
const INHERITED: u32 = 60_000;

fn reserved_for(entries: u32) -> Rig {
    let (mut rig, count) = (Rig::new(), entries as usize);
    while rig.device.map.reserve(count, count).unwrap() {}
    rig
}

fn inherit(rig: &mut Rig, entries: u32) {
    for id in 1..=entries {
        rig.inherit(function(1), id, id, Legacy::Established);
        protocol::inherit_request(&mut rig.device.lock(), function(1), id).unwrap();
    }
}

#[test]
fn inheriting_what_was_reserved_for_allocates_nothing() {
    for entries in [1, 40, 41, 1 << 15, INHERITED] {
        let mut rig = reserved_for(entries);
        let reserved = BYTES.get();
        inherit(&mut rig, entries);
        assert!(!rig.device.map.trim(), "{entries} entries");
        assert_eq!(BYTES.get(), reserved, "{entries} entries");
    }
}

#[test]
fn what_was_reserved_in_vain_is_given_back() {
    for entries in [0, 1, 40, 41, 2000] {
        let mut unreserved = Rig::new();
        inherit(&mut unreserved, entries);
        let needed = BYTES.get();
        drop(unreserved);

        let mut rig = reserved_for(INHERITED);
        inherit(&mut rig, entries);
        while rig.device.map.trim() {}
        // The directories keep their room: 32 KiB for each slab, and 4 KiB for its indexes.
        // A record's two indexes may each keep eight buckets for it, as after any shrinking.
        let slack = (72 << 10) + entries as usize * 2 * 8 * size_of::<u32>();
        assert!(BYTES.get() <= needed + slack, "{entries} entries");

        for id in 1..=entries {
            assert_eq!(rig.send(1, Message::Dreq, id), Ok(id));
        }
        for id in 1..=100 {
            rig.send(2, Message::Req, id).unwrap();
        }
        assert_eq!(rig.device.entries().len() as u32, entries + 100);
    }
}

#[test]
fn at_each_point_of_reserving() {
    let points = with_each_failure(|| {
        let mut rig = without_failures(Rig::new);
        let before = FAILURES.get();
        let mut steps = iter::repeat_with(|| rig.device.map.reserve(1000, 1000));
        let last = steps.find(|step| !matches!(step, Ok(true))).unwrap();
        assert_eq!(last.is_err(), FAILURES.get() > before);
    });
    // For each table, 25 chunks under two directories.
    assert_eq!(points, 2 * (25 + 2));
}
