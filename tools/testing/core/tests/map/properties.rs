// SPDX-License-Identifier: GPL-2.0

//! Random sequences, against a naive map.

use crate::sequence::{self, STEP_SIZE};
use protocol::DropReason;

#[test]
fn the_map_agrees_with_a_list() {
    let mut seen = [0; 10];
    for seed in 0..500 {
        let mut bytes = vec![0; 500 * STEP_SIZE];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let (stats, frees) = std::panic::catch_unwind(|| sequence::run(seed, &bytes))
            .unwrap_or_else(|_| panic!("with seed {seed}"));

        use DropReason::*;
        let drops =
            [Malformed, UnknownId, UnknownGid, OverQuota, NoMemory].map(|r| stats.get(r.figure()));
        for (sum, count) in seen.iter_mut().zip(drops.into_iter().chain(frees)) {
            *sum += count;
        }
    }
    assert!(seen.iter().all(|&count| count > 100), "too tame: {seen:?}");
}
