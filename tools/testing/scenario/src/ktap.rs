// SPDX-License-Identifier: GPL-2.0

//! Collects results in the kernel's test format.

use std::fmt::{self, Write as _};

pub enum Verdict {
    Pass,
    Fail,
    Skip(&'static str),
}

#[derive(Default)]
pub struct Ktap {
    text: String,
    tests: usize,
    pub failed: usize,
}

impl Ktap {
    pub fn note(&mut self, note: &str) {
        for line in note.lines() {
            let _ = writeln!(self.text, "# {line}");
        }
    }

    pub fn result(&mut self, name: &str, verdict: Verdict) {
        self.tests += 1;
        let number = self.tests;
        let _ = match verdict {
            Verdict::Pass => writeln!(self.text, "ok {number} {name}"),
            Verdict::Skip(why) => writeln!(self.text, "ok {number} {name} # SKIP {why}"),
            Verdict::Fail => {
                self.failed += 1;
                writeln!(self.text, "not ok {number} {name}")
            }
        };
    }
}

impl fmt::Display for Ktap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KTAP version 1\n1..{}\n{}", self.tests, self.text)
    }
}
