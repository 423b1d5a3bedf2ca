// SPDX-License-Identifier: GPL-2.0

//! An Ethernet switch for Soft-RoCE that treats some of its ports as functions of an mlx4 device:
//! their CM MADs pass through mlx4_ib's entry points, by way of the stand-in device.

mod alias;
mod control;
mod fabric;
mod frame;
mod server;
mod tap;

use anyhow::Result;
use clap::{arg, value_parser, ArgMatches, Command};
use std::{path::PathBuf, process::ExitCode};

fn command() -> Command {
    let directory =
        arg!(<DIRECTORY> "Where the switch keeps 'log', 'wire.pcap' and the socket 'control'");
    let port = arg!(<PORT>... "NAME=N for function N of mlx4_0, or NAME for a peer on the wire; each becomes a TAP device");
    Command::new("softroce-switch")
        .about("Pass Soft-RoCE's CM MADs through mlx4_ib's entry points")
        .after_help(wire::SYNTAX)
        .arg(directory.value_parser(value_parser!(PathBuf)))
        .subcommand_required(true)
        .subcommands([
            Command::new("serve").about("Run the switch").arg(port),
            Command::new("faults")
                .about("Replace the fault rules")
                .after_help(wire::SYNTAX)
                .arg(arg!([RULE]...)),
            Command::new("hits")
                .about("Print how many MADs each rule struck, of those that it matched"),
            Command::new("same-id")
                .about("Make every function's next REQ seem to carry this id")
                .arg(arg!(<ID>)),
            Command::new("stop").about("End the switch"),
        ])
}

fn run(args: &ArgMatches) -> Result<()> {
    let directory: &PathBuf = args.get_one("DIRECTORY").expect("clap requires it");
    let (verb, args) = args.subcommand().expect("clap requires one");
    // No command has more than one kind of argument.
    let values = args
        .ids()
        .filter_map(|id| args.get_many::<String>(id.as_str()));
    let words: Vec<&str> = values.flatten().map(String::as_str).collect();
    match verb {
        "serve" => server::serve(directory, &words)?,
        _ => print!(
            "{}",
            control::ask(directory, &format!("{verb} {}", words.join(";")))?
        ),
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&command().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("softroce-switch: {error:#}");
            ExitCode::FAILURE
        }
    }
}
