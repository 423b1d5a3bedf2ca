// SPDX-License-Identifier: GPL-2.0

//! A failed allocation costs one MAD at most.

use crate::metered::{Metered, BYTES, FAILURES, FAIL_AFTER};
use crate::rig::{request, Rig};
use mad::{Field, Mad, Message};
use protocol::{DropReason, Figure, IdMap, Lock, SimulatedHost, Verdict};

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
        let point = FAIL_AFTER.take();
        let mut rig = Rig::new();
        FAIL_AFTER.set(point);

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
