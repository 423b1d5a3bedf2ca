// SPDX-License-Identifier: GPL-2.0

//! Counts the mappings that the core loses or keeps when links lose, duplicate and delay MADs.

use crate::card::Card;
use crate::events::Faults;
use crate::plan::{Limits, Plan, Workload};
use crate::world::World;
use protocol::State;

const WORKLOAD: Workload = Workload {
    attempts: 2500,
    span: 600_000,
    rough: false,
    reboots: 0,
    upgrades: 0,
    upgrades_take_time: false,
    flushes: 0,
    limits: Limits::AMPLE,
};

#[derive(Debug, Default)]
struct Figures {
    /// Functions' ends of connections that both ends held when the first of them disconnected.
    live: usize,
    /// Those whose mapping was gone.
    lost: usize,
    /// Entries made.
    entries: usize,
    /// Those still there long after every connection had ended.
    kept: usize,
    /// Those of the kept that are not presumed.
    pinned: usize,
}

fn run(name: &str, loss: f64, duplication: f64, delay: f64) -> Figures {
    let faults = Faults {
        loss,
        duplication,
        delay,
    };
    let mut figures = Figures::default();
    for seed in 0..crate::seeds() {
        let plan = Plan::new(seed, WORKLOAD);
        let world = World::run(&plan, faults, Some(Card::new(&plan)));
        let card = world.card.unwrap();

        figures.live += world.live;
        figures.lost += world.lost.len();
        figures.entries += card.owners.len();
        for attempt in world.lost {
            println!("# lost\n{}", card.story.of(attempt));
        }
        for entry in card.host.core.entries() {
            figures.kept += 1;
            if entry.state != State::Presumed {
                let attempt = card.holder((entry.function.number(), entry.sl_cm_id));
                println!("# kept as {:?}\n{}", entry.state, card.story.of(attempt));
                figures.pinned += 1;
            }
        }
    }
    println!("{name}: {figures:?}");
    assert!(figures.live > crate::seeds() as usize * WORKLOAD.attempts / 4);
    figures
}

// A REP that no RTU follows may be a live connection or a dead one, so some dead ones are kept.

#[test]
fn perfect_links() {
    let figures = run("perfect links", 0.0, 0.0, 0.0);
    assert_eq!((figures.lost, figures.pinned), (0, 0));
    assert!(figures.kept <= figures.entries / 1000);
}

#[test]
fn light_faults() {
    let figures = run("1% of each fault", 0.01, 0.01, 0.01);
    assert_eq!((figures.lost, figures.pinned), (0, 0));
    assert!(figures.kept <= figures.entries / 300);
}

#[test]
fn heavy_loss() {
    let figures = run("10% loss", 0.1, 0.0, 0.0);
    assert!(figures.lost <= figures.live / 25_000);
    assert!(figures.kept <= figures.entries / 75);
    assert!(figures.pinned <= figures.entries / 25_000);
}

#[test]
fn heavy_faults() {
    let figures = run("10% of each fault", 0.1, 0.1, 0.1);
    assert!(figures.lost <= figures.live / 10_000);
    assert!(figures.kept <= figures.entries / 55);
    assert!(figures.pinned <= figures.entries / 10_000);
}
