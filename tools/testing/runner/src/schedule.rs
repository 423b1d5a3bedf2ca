// SPDX-License-Identifier: GPL-2.0

//! Spreads tests over the cores. Those that want the same guest share its boot.
//!
//! A test belongs to whoever makes its directory among the claims, so two guests can work through
//! one list, and a new guest goes on where a crashed one stopped.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    catalog::{short_name, Test},
    process::{Event, Process},
    report::Report,
    verdict::{first_splat, Verdict},
};

/// For a guest to boot, to get from one test to the next, or to power off.
const BETWEEN_TESTS: Duration = Duration::from_secs(600);

pub struct Schedule<'a> {
    tests: &'a [Test],
    claims: PathBuf,
    report: &'a Report,
    /// The options of the guests that have been started.
    boots: Mutex<Vec<&'a [String]>>,
}

enum Job<'a> {
    InSysroot(&'a Test),
    Guest(usize, &'a [String], Vec<&'a Test>),
}

impl<'a> Schedule<'a> {
    pub fn new(tests: &'a [Test], claims: &Path, report: &'a Report) -> Self {
        Self {
            tests,
            claims: claims.into(),
            report,
            boots: Mutex::default(),
        }
    }

    /// Runs tests until none is left. One thread a core calls this.
    pub fn work(&self) -> Result<()> {
        while let Some(job) = self.next_job() {
            match job {
                Job::InSysroot(test) => {
                    let path = test.path();
                    let kernel = test.kernel.as_ref().map(|it| format!("KERNEL={it}"));
                    let mut words = vec!["env"];
                    words.extend(kernel.as_deref());
                    words.push(&path);
                    self.report
                        .run(test.name(), &words, test.timeout, Verdict::of_ktap)?;
                }
                Job::Guest(number, options, tests) => self.run_guest(number, options, &tests)?,
            }
        }
        Ok(())
    }

    fn claim(&self, test: &Test) -> bool {
        fs::create_dir(self.claims.join(&test.file)).is_ok()
    }

    fn next_job(&self) -> Option<Job<'a>> {
        let mut boots = self.boots.lock().expect("no worker panics");
        let waiting = || {
            let unclaimed = |test: &&Test| !self.claims.join(&test.file).exists();
            self.tests.iter().filter(unclaimed)
        };
        // These start several guests each and cannot be split, so they go first.
        if let Some(test) = waiting().find(|test| test.guest.is_none() && self.claim(test)) {
            return Some(Job::InSysroot(test));
        }
        let options = waiting()
            .filter_map(|test| test.guest.as_deref())
            .min_by_key(|options| boots.iter().filter(|boot| *boot == options).count())?;
        boots.push(options);
        let tests = waiting().filter(|test| test.guest.as_deref() == Some(options));
        Some(Job::Guest(boots.len(), options, tests.collect()))
    }

    fn run_guest(&self, number: usize, options: &[String], tests: &[&Test]) -> Result<()> {
        let name = format!("{}-{number}", self.report.label());
        let log = format!("build/logs/{name}.log");
        let limit: Duration = tests.iter().map(|test| test.timeout + BETWEEN_TESTS).sum();
        let limit = limit.as_secs().to_string();
        let claims = self.claims.to_string_lossy();
        let paths: Vec<String> = tests.iter().map(|test| test.path()).collect();

        let mut words = vec!["scripts/vm"];
        words.extend(options.iter().map(String::as_str));
        words.extend(["--name", &name, "--timeout", &limit]);
        words.extend(["scripts/guest/selftests", &claims]);
        words.extend(paths.iter().map(String::as_str));
        let mut guest = Process::start(&words)?;

        let mut running: Option<&Test> = None;
        let mut ran_any = false;
        let mut output = String::new();
        let mut since = Instant::now();
        let trouble = loop {
            let limit = running.map_or(BETWEEN_TESTS, |test| test.timeout);
            let line = match guest.next(since + limit)? {
                Event::Line(line) => line,
                Event::Ended(trouble) => break trouble,
            };
            if let Some(file) = line.strip_prefix("@selftest start ") {
                running = tests.iter().copied().find(|test| test.file == file);
                ran_any = true;
                self.report.announce(short_name(file));
            } else if let Some(status) = line.strip_prefix("@selftest end ") {
                let test = running.take().context("a test ended that had not begun")?;
                let trouble = (status != "0").then(|| format!("it ended with status {status}"));
                let verdict = Verdict::of_ktap(&output, trouble);
                self.report.add(test.name(), since, &output, verdict)?;
            } else {
                output += &line;
                output.push('\n');
                continue;
            }
            output.clear();
            since = Instant::now();
        };

        let console = fs::read(&log).unwrap_or_default();
        let trouble = first_splat(&String::from_utf8_lossy(&console))
            .map(String::from)
            .or(trouble)
            .or(running.map(|_| "the guest stopped".into()));
        let Some(trouble) = trouble.map(|trouble| format!("{trouble}; see {log}")) else {
            return Ok(());
        };
        if let Some(test) = running {
            let verdict = Verdict::of_ktap(&output, Some(trouble));
            return self.report.add(test.name(), since, &output, verdict);
        }
        // Another boot would fare no better than one that got to no test.
        for test in tests.iter().filter(|test| !ran_any && self.claim(test)) {
            let verdict = Verdict::failure("its guest did not start");
            self.report.add(test.name(), since, "", verdict)?;
        }
        self.report
            .add(&name, since, &output, Verdict::failure(trouble))
    }
}
