// SPDX-License-Identifier: GPL-2.0

//! Sequences of MADs, waits, resets and failed allocations, held against the naive map.

#![no_main]

#[path = "../../core/tests/map/metered.rs"]
mod metered;
#[path = "../../core/tests/map/naive.rs"]
mod naive;
#[path = "../../core/tests/map/sequence.rs"]
mod sequence;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sequence::run(0, bytes);
});
