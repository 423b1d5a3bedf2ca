// SPDX-License-Identifier: GPL-2.0

//! Collects results in the kernel's test format.

use anyhow::{anyhow, Context, Result};
use scenario::spool;
use std::fmt;
use std::io::{self, BufWriter, Seek, Write};
use tempfile::SpooledTempFile;

pub enum Verdict {
    Pass,
    Fail,
    Skip(&'static str),
}

/// The plan comes first and is known last, so the lines wait. A replay can have millions.
pub struct Ktap {
    /// The first failure to keep a line takes their place.
    lines: io::Result<BufWriter<SpooledTempFile>>,
    tests: usize,
    pub failed: usize,
    /// What [`Self::failure`] was told, to be repeated at the end.
    summary: String,
}

impl Default for Ktap {
    fn default() -> Self {
        Self {
            lines: Ok(BufWriter::new(spool::new())),
            tests: 0,
            failed: 0,
            summary: String::new(),
        }
    }
}

impl Ktap {
    pub fn note(&mut self, note: &str) {
        for line in note.lines() {
            self.add(format_args!("# {line}"));
        }
    }

    pub fn result(&mut self, name: &str, verdict: Verdict) {
        self.tests += 1;
        let number = self.tests;
        match verdict {
            Verdict::Pass => self.add(format_args!("ok {number} {name}")),
            Verdict::Skip(why) => self.add(format_args!("ok {number} {name} # SKIP {why}")),
            Verdict::Fail => {
                self.failed += 1;
                self.add(format_args!("not ok {number} {name}"));
            }
        }
    }

    pub fn failure(&mut self, name: &str, cause: &str) {
        self.note(cause);
        self.result(name, Verdict::Fail);
        self.summary += &format!("# test {}, {name}:\n", self.tests);
        for line in cause.lines() {
            self.summary += &format!("#   {line}\n");
        }
    }

    fn add(&mut self, line: fmt::Arguments<'_>) {
        if let Ok(Err(error)) = self.lines.as_mut().map(|lines| writeln!(lines, "{line}")) {
            self.lines = Err(error);
        }
    }

    pub fn print(&mut self) -> Result<()> {
        let lines = (self.lines.as_mut()).map_err(|error| anyhow!("{}: {error}", spool::FAILED))?;
        lines.rewind().context(spool::FAILED)?;
        let mut stdout = io::stdout().lock();
        writeln!(stdout, "KTAP version 1\n1..{}", self.tests)?;
        io::copy(lines.get_mut(), &mut stdout)?;
        // A reader looks at the end, and other results would bury a failure.
        if !self.summary.is_empty() && self.tests > 1 {
            writeln!(stdout, "# {} of {} failed", self.failed, self.tests)?;
            write!(stdout, "{}", self.summary)?;
        }
        Ok(())
    }
}
