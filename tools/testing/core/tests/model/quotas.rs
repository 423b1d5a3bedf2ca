// SPDX-License-Identifier: GPL-2.0

//! A quota that is just above a function's QPs, as the default is, refuses nothing and ends no
//! connection that has a QP of its own. `world.rs` checks each eviction.

use crate::card::Card;
use crate::events::Faults;
use crate::plan::{Limits, Plan, Workload};
use crate::world::World;
use protocol::State;

/// Killed processes whose last DREQ never leaves, and lost MADs, leave dead entries behind.
fn workload(qps: usize, qp_lookup: bool) -> Workload {
    Workload {
        attempts: 400,
        span: 6_000_000,
        rough: true,
        reboots: 2,
        upgrades: 2,
        upgrades_take_time: false,
        flushes: 0,
        limits: Limits {
            quota: Some(qps as u32 + 1),
            qps: Some(qps),
            qp_lookup,
        },
    }
}

#[test]
fn with_no_qp_lookup_dead_entries_lock_guests_out() {
    let mut refusals = 0;
    for seed in 0..8 {
        let plan = Plan::new(seed, workload(4, false));
        let world = World::run(&plan, Faults::default(), Some(Card::new(&plan)));
        refusals += world.refusals;
        assert!(world
            .evicted
            .iter()
            .all(|entry| entry.state != State::Established));
    }
    assert!(refusals > 0);
}
