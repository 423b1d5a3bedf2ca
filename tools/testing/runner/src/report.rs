// SPDX-License-Identifier: GPL-2.0

//! Prints each test's result as it ends, keeps its output, and adds up.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    process::{Event, Process},
    verdict::Verdict,
};

/// How much of a failed test's output is shown.
const TAIL_LINES: usize = 100;

pub struct Report {
    label: String,
    directory: PathBuf,
    verbose: bool,
    total: Mutex<Verdict>,
}

impl Report {
    /// Starts afresh in `build/results/<label>`.
    pub fn new(label: String, verbose: bool) -> Result<Self> {
        let directory = Path::new("build/results").join(&label);
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot make {}", directory.display()))?;
        Ok(Self {
            label,
            directory,
            verbose,
            total: Mutex::default(),
        })
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn announce(&self, name: &str) {
        println!("  RUN     {name}");
    }

    /// Runs a command to its end, and adds what `judge` makes of it.
    pub fn run(
        &self,
        name: &str,
        words: &[&str],
        timeout: Duration,
        judge: fn(&str, Option<String>) -> Verdict,
    ) -> Result<()> {
        self.announce(name);
        let start = Instant::now();
        let mut process = Process::start(words)?;
        let mut output = String::new();
        loop {
            match process.next(start + timeout)? {
                Event::Line(line) => output.extend([&line, "\n"]),
                Event::Ended(trouble) => {
                    return self.add(name, start, &output, judge(&output, trouble));
                }
            }
        }
    }

    pub fn add(&self, name: &str, start: Instant, output: &str, verdict: Verdict) -> Result<()> {
        let file = self.directory.join(format!("{name}.txt"));
        fs::write(&file, output).with_context(|| format!("cannot write {}", file.display()))?;

        let mut total = self.total.lock().expect("no worker panics");
        let failed = !verdict.failures.is_empty();
        let lines: Vec<&str> = output.trim_end().lines().collect();
        let shown = match (self.verbose, failed) {
            (true, _) => lines.len(),
            (false, true) => TAIL_LINES.min(lines.len()),
            (false, false) => 0,
        };
        println!(
            "  {:<8}{name}: {} of {} in {} s",
            if failed { "FAIL" } else { "PASS" },
            verdict.passed,
            verdict.passed + verdict.failures.len(),
            start.elapsed().as_secs(),
        );
        for line in &lines[lines.len() - shown..] {
            println!("          {line}");
        }
        total.passed += verdict.passed;
        let failures = verdict.failures.iter();
        total
            .failures
            .extend(failures.map(|failure| format!("{name}: {failure}")));
        Ok(())
    }

    /// Prints the last lines, and tells whether all was well.
    pub fn finish(self, left_out: &[String]) -> bool {
        let total = self.total.into_inner().expect("no worker panics");
        for reason in left_out {
            println!("  NOT RUN {reason}");
        }
        for failure in &total.failures {
            println!("{failure}");
        }
        if !total.failures.is_empty() {
            println!("Each test's output is in {}.", self.directory.display());
        }
        println!("{} passed, {} failed", total.passed, total.failures.len());
        total.failures.is_empty()
    }
}
