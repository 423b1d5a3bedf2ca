// SPDX-License-Identifier: GPL-2.0

//! Collects results in the kernel's test format.

use anyhow::{anyhow, Context, Result};
use scenario::spool;
use std::fmt;
use std::io::{self, BufWriter, Read, Seek, Write};
use tempfile::SpooledTempFile;

pub enum Verdict {
    Pass,
    Fail,
    Skip(&'static str),
}

/// Lines that wait to be printed, of which a replay can have millions. The first failure to keep
/// one takes their place.
pub struct Lines(io::Result<BufWriter<SpooledTempFile>>);

impl Default for Lines {
    fn default() -> Self {
        Self(Ok(BufWriter::new(spool::new())))
    }
}

impl Lines {
    pub fn add(&mut self, line: fmt::Arguments<'_>) {
        if let Ok(Err(error)) = self.0.as_mut().map(|spool| writeln!(spool, "{line}")) {
            self.0 = Err(error);
        }
    }

    fn spool(&mut self) -> Result<&mut BufWriter<SpooledTempFile>> {
        (self.0.as_mut()).map_err(|error| anyhow!("{}: {error}", spool::FAILED))
    }

    fn reader(&mut self) -> Result<&mut impl Read> {
        let spool = self.spool()?;
        spool.rewind().context(spool::FAILED)?;
        Ok(spool.get_mut())
    }
}

#[derive(Default)]
pub struct Ktap {
    /// They follow the plan, which is known last.
    lines: Lines,
    tests: usize,
    pub failed: usize,
    /// What [`Self::failure`] was told, to be repeated at the end.
    summary: String,
}

impl Ktap {
    pub fn note(&mut self, note: &str) {
        for line in note.lines() {
            self.lines.add(format_args!("# {line}"));
        }
    }

    pub fn result(&mut self, name: &str, verdict: Verdict) {
        self.tests += 1;
        let number = self.tests;
        match verdict {
            Verdict::Pass => self.lines.add(format_args!("ok {number} {name}")),
            Verdict::Skip(why) => self
                .lines
                .add(format_args!("ok {number} {name} # SKIP {why}")),
            Verdict::Fail => {
                self.failed += 1;
                self.lines.add(format_args!("not ok {number} {name}"));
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

    pub fn append(&mut self, mut lines: Lines) -> Result<()> {
        io::copy(lines.reader()?, self.lines.spool()?).context(spool::FAILED)?;
        Ok(())
    }

    pub fn print(&mut self) -> Result<()> {
        let lines = self.lines.reader()?;
        let mut stdout = io::stdout().lock();
        writeln!(stdout, "KTAP version 1\n1..{}", self.tests)?;
        io::copy(lines, &mut stdout)?;
        // A reader looks at the end, and other results would bury a failure.
        if !self.summary.is_empty() && self.tests > 1 {
            writeln!(stdout, "# {} of {} failed", self.failed, self.tests)?;
            write!(stdout, "{}", self.summary)?;
        }
        Ok(())
    }
}
