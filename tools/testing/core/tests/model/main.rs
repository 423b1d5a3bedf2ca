// SPDX-License-Identifier: GPL-2.0

//! Simulated ib_cm ends talk through the core, over links that lose, duplicate and delay.
//!
//! `--nocapture` shows the figures, and `MODEL_SEEDS` sets how many runs make them.

mod events;
mod ib_cm;
mod twins;
mod world;

use events::Faults;
use protocol::Link;
use world::{Figures, World};

const CONNECTIONS: usize = 2500;

fn run(name: &str, loss: f64, duplication: f64, delay: f64) -> Figures {
    let seeds = std::env::var("MODEL_SEEDS").map_or(12, |seeds| {
        seeds.parse().expect("MODEL_SEEDS must be a number")
    });
    let faults = Faults {
        loss,
        duplication,
        delay,
    };
    let mut figures = Figures::default();
    for seed in 0..seeds {
        let link = [Link::InfiniBand, Link::Roce][seed as usize % 2];
        World::new(seed, link, faults, &mut figures).run(CONNECTIONS);
    }
    println!("{name}: {figures:?}");
    assert!(figures.live > seeds as usize * CONNECTIONS / 4);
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
