// SPDX-License-Identifier: GPL-2.0

//! Any bytes as the saved state of an upgrade.

#![no_main]

#[path = "../../core/tests/map/forged.rs"]
mod forged;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    forged::run(bytes);
});
