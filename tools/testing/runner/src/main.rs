// SPDX-License-Identifier: GPL-2.0

//! Runs one suite of tests, from the top of the checkout, inside the sysroot.

mod catalog;
mod process;
mod report;
mod schedule;
mod verdict;

use std::{env, fs, process::ExitCode, thread, time::Duration};

use anyhow::{bail, ensure, Result};

use catalog::{short_name, Test, SUITES};
use report::Report;
use schedule::Schedule;
use verdict::Verdict;

const USAGE: &str = "usage: run-selftests [--verbose] test|long|debug [NAME...]";

/// The name that stands for the host tests.
const HOST: &str = "host";
const HOST_COMMAND: &str = "env -C tools cargo test --release --locked --workspace --no-fail-fast";
const HOST_TIMEOUT: Duration = Duration::from_secs(1800);

/// How much longer a test may take on the debug kernel than on a stock one.
const DEBUG_SLOWDOWN: u32 = 4;

/// A test that is named runs whichever suite it is in.
fn select(suite: &str, names: &[&str]) -> Result<Vec<Test>> {
    let mut tests = catalog::discover()?;
    let known: Vec<&str> = tests.iter().map(Test::name).chain([HOST]).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        bail!("there is no test '{name}'; there are {}", known.join(", "));
    }
    if names.is_empty() {
        tests.retain(|test| test.suites.iter().any(|other| other == suite));
        ensure!(!tests.is_empty(), "suite '{suite}' has no test");
    } else {
        tests.retain(|test| names.contains(&test.name()));
    }
    if suite == "debug" {
        for test in &mut tests {
            test.timeout *= DEBUG_SLOWDOWN;
        }
    }
    Ok(tests)
}

fn run() -> Result<bool> {
    let mut arguments: Vec<String> = env::args().skip(1).collect();
    let verbose = arguments.iter().any(|argument| argument == "--verbose");
    arguments.retain(|argument| argument != "--verbose");
    let (suite, names) = match arguments.split_first() {
        Some((suite, names)) if SUITES.contains(&suite.as_str()) => (suite, names),
        _ => bail!(USAGE),
    };
    let names: Vec<&str> = names.iter().map(|name| short_name(name)).collect();
    let tests = select(suite, &names)?;

    let label = match env::var("KERNEL") {
        Ok(kernel) if kernel != *suite => format!("{suite}-{kernel}"),
        _ => suite.clone(),
    };
    let report = Report::new(label, verbose)?;
    if names.contains(&HOST) || (names.is_empty() && suite == "test") {
        let words: Vec<&str> = HOST_COMMAND.split(' ').collect();
        report.run(HOST, &words, HOST_TIMEOUT, Verdict::of_cargo)?;
    }

    let claims = report.directory().join("claims");
    fs::create_dir(&claims)?;
    let schedule = Schedule::new(&tests, &claims, &report);
    let jobs = match env::var("JOBS") {
        Ok(text) => match text.parse() {
            Ok(jobs @ 1..) => jobs,
            _ => bail!("JOBS is '{text}'; it must be a positive number"),
        },
        Err(_) => thread::available_parallelism()?.get(),
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(tests.len()))
            .map(|_| scope.spawn(|| schedule.work()))
            .collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("no worker panics"))
    })?;
    fs::remove_dir_all(&claims)?;
    Ok(report.finish())
}

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("run-selftests: {error:#}");
            ExitCode::from(2)
        }
    }
}
