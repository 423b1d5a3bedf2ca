// SPDX-License-Identifier: GPL-2.0

//! The `scenario` command. It prints KTAP, and its status is 1 if a test failed and 2 if it could
//! not run them.

use anyhow::{anyhow, ensure, Context, Result};
use clap::{arg, value_parser, ArgMatches, Command};
use scenario::script::{Scenario, Server};
use scenario::{capture, host, kernel, parse, replay};
use std::fmt::Write as _;
use std::io::{Read, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

fn command() -> Command {
    let files = |help| {
        arg!(<FILE>...)
            .value_parser(value_parser!(PathBuf))
            .help(help)
    };
    let run = Command::new("run")
        .about("Run scenarios against the protocol core, or in a guest")
        .arg(arg!(--kernel "Use the stand-in device, served by the module or the C code"))
        .arg(
            arg!(--module <KO> "The mlx4_cm_pv.ko that attach and detach lines load")
                .value_parser(value_parser!(PathBuf))
                .requires("kernel"),
        )
        .arg(files("Scenario files"));
    let replay = Command::new("replay")
        .about("Pass a capture's CM MADs through the core, with each end in turn as the guest")
        .arg(files("Captures of InfiniBand or RoCE, as pcap or pcapng"));
    Command::new("scenario")
        .about("Check what mlx4_cm_pv does with a sequence of CM messages")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([run, replay])
}

enum Verdict {
    Pass,
    Fail,
    Skip(&'static str),
}

#[derive(Default)]
struct Ktap {
    text: String,
    tests: usize,
    failed: usize,
}

impl Ktap {
    fn note(&mut self, note: &str) {
        for line in note.lines() {
            let _ = writeln!(self.text, "# {line}");
        }
    }

    fn result(&mut self, name: &str, verdict: Verdict) {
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

fn files(args: &ArgMatches) -> impl Iterator<Item = &PathBuf> {
    args.get_many("FILE").into_iter().flatten()
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    read.with_context(|| path.display().to_string())?;
    Ok(bytes)
}

fn run(args: &ArgMatches, ktap: &mut Ktap) -> Result<()> {
    let mut scenarios: Vec<(&PathBuf, Scenario)> = Vec::new();
    for path in files(args) {
        let parsed = parse::parse(&read(path, parse::MAX_BYTES as u64 + 1)?)
            .map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line, error.cause))?;
        scenarios.extend(parsed.into_iter().map(|scenario| (path, scenario)));
    }

    let all: Vec<&Scenario> = scenarios.iter().map(|pair| &pair.1).collect();
    let results: Vec<_> = if args.get_flag("kernel") {
        let module = args
            .get_one::<PathBuf>("module")
            .map(|path| read(path, u64::MAX));
        ktap.note(match kernel::server() {
            Server::Module => "against the module",
            Server::CCode => "against the C code",
        });
        let results = kernel::run(&all, module.transpose()?.as_deref())?;
        results.into_iter().map(Some).collect()
    } else {
        ktap.note("against the protocol core");
        let run = |scenario: &&Scenario| host::can_run(scenario).then(|| host::run(scenario, 0));
        all.iter().map(run).collect()
    };

    for ((path, scenario), result) in scenarios.iter().zip(results) {
        let verdict = match result {
            None => Verdict::Skip("attach and detach need a guest"),
            Some(None) => Verdict::Pass,
            Some(Some(failure)) => {
                ktap.note(&format!("{}:{failure}", path.display()));
                Verdict::Fail
            }
        };
        ktap.result(&scenario.name, verdict);
    }
    Ok(())
}

fn replay(args: &ArgMatches, ktap: &mut Ktap) -> Result<()> {
    for path in files(args) {
        let name = path.display();
        let mads = (fs::File::open(path).map_err(Into::into))
            .and_then(capture::read)
            .with_context(|| name.to_string())?;
        ensure!(!mads.is_empty(), "{name}: the capture has no CM MAD");

        for guest in replay::ends(&mads) {
            let report = replay::replay(&mads, guest);
            ktap.note(&format!(
                "{} multiplexed, {} demuxed, {} left out since their connection began earlier",
                report.multiplexed, report.demuxed, report.unopened
            ));
            for (frame, fault) in &report.faults {
                ktap.note(&format!("frame {frame}: {fault}"));
            }
            let verdict = match (report.faults.len(), report.multiplexed + report.demuxed) {
                (0, 0) => Verdict::Skip("no connection begins in the capture"),
                (0, _) => Verdict::Pass,
                _ => Verdict::Fail,
            };
            ktap.result(&format!("{name} with {guest} as the guest"), verdict);
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut ktap = Ktap::default();
    let result = match command().get_matches().subcommand() {
        Some(("run", args)) => run(args, &mut ktap),
        Some(("replay", args)) => replay(args, &mut ktap),
        _ => unreachable!("clap requires a subcommand"),
    };
    let (tests, text) = (ktap.tests, ktap.text);
    let printed =
        result.and_then(|()| Ok(write!(io::stdout(), "KTAP version 1\n1..{tests}\n{text}")?));
    match printed {
        Ok(()) => ExitCode::from(u8::from(ktap.failed > 0)),
        Err(error) => {
            eprintln!("scenario: {error:#}");
            ExitCode::from(2)
        }
    }
}
