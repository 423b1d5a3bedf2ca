// SPDX-License-Identifier: GPL-2.0

//! Simulated ib_cm ends talk through the core.
//!
//! `--nocapture` shows the figures, and `MODEL_SEEDS` sets how many runs make them.

mod c_code;
mod card;
mod cm_id;
mod events;
mod exhaustive;
mod faulty_links;
mod ib_cm;
mod outcomes;
mod plan;
mod quotas;
mod story;
mod two_runs;
mod world;

fn seeds() -> u64 {
    let given = |seeds: String| seeds.parse().expect("MODEL_SEEDS must be a number");
    std::env::var("MODEL_SEEDS").map_or(12, given)
}
