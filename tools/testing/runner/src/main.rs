// SPDX-License-Identifier: GPL-2.0

//! Runs one suite of tests, from the top of the checkout, inside the sysroot.

mod catalog;
mod process;
mod report;
mod schedule;
mod verdict;

use std::{
    collections::BTreeSet, env, fs, num::NonZeroUsize, process::ExitCode, thread, time::Duration,
};

use anyhow::{bail, ensure, Context, Result};
use clap::{value_parser, Arg, ArgAction, ArgMatches, Command};

use catalog::{short_name, Test, SUITES};
use report::Report;
use schedule::Schedule;
use verdict::Verdict;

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

/// Takes out the tests that have nothing to try on somebody's own kernel, and says why for each.
/// Debian's kernels must run them all.
fn leave_out(tests: &mut Vec<Test>) -> Result<Vec<String>> {
    let kernel = env::var("KERNEL").unwrap_or_default();
    if !kernel.starts_with("tree-") {
        return Ok(Vec::new());
    }
    let path = format!("/cache/linux-{kernel}/kdir/.config");
    let config = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let reasons = tests.iter().filter_map(|test| {
        let option = test.lacks(&config)?;
        Some(format!("{}: this kernel lacks {option}", test.name()))
    });
    let reasons = reasons.collect();
    tests.retain(|test| test.lacks(&config).is_none());
    Ok(reasons)
}

fn command() -> Command {
    let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
    Command::new("run-selftests")
        .about("Runs one suite of tests, from the top of the checkout, inside the sysroot")
        .arg(flag("verbose").help("Show the output of tests that pass, too"))
        .arg(flag("kernels").help("Only list the kernels that these tests ask for by name"))
        .arg(
            Arg::new("jobs")
                .long("jobs")
                .value_name("JOBS")
                .value_parser(value_parser!(NonZeroUsize))
                .help("How many tests run at once [default: one a core]"),
        )
        .arg(Arg::new("SUITE").required(true).value_parser(SUITES))
        .arg(
            Arg::new("NAME")
                .num_args(1..)
                .help("Only these tests, whichever suite they are in; 'host' is the host tests"),
        )
}

fn run(arguments: &ArgMatches) -> Result<bool> {
    let suite: &String = arguments.get_one("SUITE").expect("it is required");
    let names = arguments.get_many::<String>("NAME").unwrap_or_default();
    let names: Vec<&str> = names.map(|name| short_name(name)).collect();
    let mut tests = select(suite, &names)?;
    if arguments.get_flag("kernels") {
        let kernels: BTreeSet<_> = tests.iter().flat_map(|test| &test.kernel).collect();
        kernels.iter().for_each(|series| println!("{series}"));
        return Ok(true);
    }

    let left_out = match names[..] {
        [] => leave_out(&mut tests)?,
        _ => Vec::new(),
    };

    let label = match env::var("KERNEL") {
        Ok(kernel) if kernel != *suite => format!("{suite}-{kernel}"),
        _ => suite.clone(),
    };
    let report = Report::new(label, arguments.get_flag("verbose"))?;
    if names.contains(&HOST) || (names.is_empty() && suite == "test") {
        let words: Vec<&str> = HOST_COMMAND.split(' ').collect();
        report.run(HOST, &words, HOST_TIMEOUT, Verdict::of_cargo)?;
    }

    let claims = report.directory().join("claims");
    fs::create_dir(&claims)?;
    let schedule = Schedule::new(&tests, &claims, &report);
    let jobs = match arguments.get_one::<NonZeroUsize>("jobs") {
        Some(jobs) => jobs.get(),
        None => thread::available_parallelism()?.get(),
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
    Ok(report.finish(&left_out))
}

fn main() -> ExitCode {
    match run(&command().get_matches()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("run-selftests: {error:#}");
            ExitCode::from(2)
        }
    }
}
