// SPDX-License-Identifier: GPL-2.0

//! The `scenario` command. It prints KTAP, and its status is 1 if a test failed and 2 if it could
//! not run them.

mod ktap;

use anyhow::{anyhow, Context, Result};
use clap::{arg, value_parser, ArgMatches, Command};
use ktap::{Ktap, Lines, Verdict};
use scenario::script::{Scenario, Server};
use scenario::{capture, host, kernel, parse, replay, spool};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

fn command() -> Command {
    let files = |help| {
        arg!(<FILE>...)
            .value_parser(value_parser!(PathBuf))
            .help(help)
    };
    let kernel = arg!(--kernel "Use the stand-in device, served by the module or the C code");
    let run = Command::new("run")
        .about("Run scenarios against the protocol core, or in a guest")
        .arg(&kernel)
        .arg(
            arg!(--module <KO> "The mlx4_cm_pv.ko that attach, detach and upgrade lines load")
                .value_parser(value_parser!(PathBuf))
                .requires("kernel"),
        )
        .arg(files("Scenario files"));
    let replay = Command::new("replay")
        .about("Pass a capture's CM MADs through the map, with each end in turn as the guest")
        .arg(kernel)
        .arg(files(
            "Captures of InfiniBand or RoCE, as pcap or pcapng, plain or compressed",
        ));
    Command::new("scenario")
        .about("Check what mlx4_cm_pv does with a sequence of CM messages")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([run, replay])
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

    let module = args.get_one::<PathBuf>("module");
    let module = module.map(|path| read(path, u64::MAX)).transpose()?;
    let server = server(args, ktap);
    let obstacle = |scenario: &Scenario| match server {
        None if !host::can_run(scenario) => Some("attach and detach need a guest"),
        None => None,
        Some(_) if scenario.changes().is_empty() => None,
        Some(_) if module.is_none() => Some("attach, detach and upgrade need --module"),
        Some(Server::CCode) if !scenario.hands_over() => Some("the C code has no upgrade"),
        Some(_) => None,
    };
    let all = scenarios.iter().map(|pair| &pair.1);
    let runnable: Vec<&Scenario> = all
        .filter(|&scenario| obstacle(scenario).is_none())
        .collect();
    let results = match server {
        Some(_) => kernel::run(&runnable, module.as_deref())?,
        None => (runnable.iter().map(|scenario| host::run(scenario, 0))).collect(),
    };

    let mut results = results.into_iter();
    for (path, scenario) in &scenarios {
        let name = &scenario.name;
        if let Some(why) = obstacle(scenario) {
            ktap.result(name, Verdict::Skip(why));
        } else if let Some(failure) = results.next().flatten() {
            ktap.failure(name, &format!("{}:{failure}", path.display()));
        } else {
            ktap.result(name, Verdict::Pass);
        }
    }
    Ok(())
}

/// Says which code is under test. `None` is the protocol core.
fn server(args: &ArgMatches, ktap: &mut Ktap) -> Option<Server> {
    let server = args.get_flag("kernel").then(kernel::server);
    ktap.note(match server {
        Some(Server::Module) => "against the module",
        Some(Server::CCode) => "against the C code",
        None => "against the protocol core",
    });
    server
}

fn replay(args: &ArgMatches, ktap: &mut Ktap) -> Result<()> {
    let in_kernel = server(args, ktap).is_some();
    if in_kernel {
        kernel::pin_program()?;
    }
    for path in files(args) {
        let name = path.display();
        let recording = (fs::File::open(path).map_err(Into::into))
            .and_then(|file| replay::Recording::read(file, spool::new()))
            .with_context(|| name.to_string())?;
        for warning in &recording.warnings {
            ktap.note(&format!("warning: {name}: {warning}"));
        }
        for (guest, mads) in recording.by_end() {
            let verdict = if mads.len() == 0 {
                Verdict::Skip("only one direction was captured; capture both")
            } else if in_kernel {
                let mut device = kernel::StandIn::new(0, replay::GUEST, false)?;
                judge(guest, mads, &mut device, ktap)?
            } else {
                judge(guest, mads, &mut replay::core_stage(), ktap)?
            };
            ktap.result(&format!("{name} with {guest} as the guest"), verdict);
        }
    }
    Ok(())
}

fn judge(
    guest: capture::End,
    mads: impl Iterator<Item = io::Result<replay::Seen>>,
    stage: &mut impl replay::Stage,
    ktap: &mut Ktap,
) -> Result<Verdict> {
    let mut faults = Lines::default();
    let on_fault = |frame, cause| faults.add(format_args!("# frame {frame}: {cause}"));
    let report = replay::replay(guest, mads, stage, on_fault)?;
    ktap.note(&format!(
        "{} multiplexed, {} demuxed, {} left out since their connection began earlier",
        report.multiplexed, report.demuxed, report.unopened
    ));
    ktap.append(faults)?;
    Ok(match (report.faults, report.multiplexed + report.demuxed) {
        (0, 0) => Verdict::Skip("no connection begins in the capture"),
        (0, _) => Verdict::Pass,
        _ => Verdict::Fail,
    })
}

fn main() -> ExitCode {
    let mut ktap = Ktap::default();
    let result = match command().get_matches().subcommand() {
        Some(("run", args)) => run(args, &mut ktap),
        Some(("replay", args)) => replay(args, &mut ktap),
        _ => unreachable!("clap requires a subcommand"),
    };
    let printed = result.and_then(|()| ktap.print());
    match printed {
        Ok(()) => ExitCode::from(u8::from(ktap.failed > 0)),
        Err(error) => {
            eprintln!("scenario: {error:#}");
            ExitCode::from(2)
        }
    }
}
