// SPDX-License-Identifier: GPL-2.0

//! A quota that is just above a function's QPs, as the default is, refuses nothing and ends no
//! connection that has a QP of its own. `world.rs` checks each eviction.

use crate::card::Card;
use crate::events::Faults;
use crate::plan::{Limits, Plan, Workload};
use crate::world::World;
use protocol::State;

const RUNS_PER_SEED: u64 = 10;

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

fn run(name: &str, loss: f64, qps: usize) {
    let faults = Faults {
        loss,
        ..Faults::default()
    };
    let (runs, mut live, mut evicted) = (crate::seeds() * RUNS_PER_SEED, 0, Vec::new());
    for seed in 0..runs {
        let plan = Plan::new(seed, workload(qps, true));
        let world = World::run(&plan, faults, Some(Card::new(&plan)));
        assert_eq!(world.refusals, 0, "with seed {seed}");
        let is_judged = |&&attempt: &&usize| world.around.outcomes.is_judged(attempt);
        if let Some(&attempt) = world.lost.iter().find(is_judged) {
            panic!(
                "a mapping was lost:\n{}",
                world.card.unwrap().story.of(attempt)
            );
        }
        live += world.live;
        evicted.extend(world.evicted.iter().map(|entry| entry.state));
    }

    let states = [
        State::ReqSent,
        State::RepRcvd,
        State::RepSent,
        State::Presumed,
        State::Established,
    ];
    let counts = states.map(|state| (state, evicted.iter().filter(|&&was| was == state).count()));
    println!(
        "{name}: {live} live, {} evicted, among them {counts:?}",
        evicted.len()
    );
    assert!(
        counts.iter().all(|&(_, count)| count > 0),
        "the plans are too tame"
    );
}

#[test]
fn perfect_links() {
    run("4 QPs, perfect links", 0.0, 4);
}

#[test]
fn lossy_links() {
    run("4 QPs, 5% loss", 0.05, 4);
}

#[test]
fn a_single_qp() {
    run("1 QP, 5% loss", 0.05, 1);
}
