// SPDX-License-Identifier: GPL-2.0

//! Any file is either refused with a line that it has, or can be run.

#![no_main]

use scenario::{host, parse::parse, script::Scenario};

fn is_short(scenario: &&Scenario) -> bool {
    scenario.lines.iter().all(|line| line.count <= 100)
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match parse(file) {
        Ok(scenarios) => {
            for scenario in scenarios.iter().filter(is_short) {
                host::run(scenario, 0);
            }
        }
        Err(error) => {
            let breaks = file.iter().filter(|byte| b"\r\n".contains(byte)).count();
            assert!((1..=breaks + 1).contains(&error.line), "{error}");
            assert!(!error.cause.contains(char::is_control), "{error:?}");
        }
    }
});
