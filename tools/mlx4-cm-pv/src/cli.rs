// SPDX-License-Identifier: GPL-2.0

//! The command line. `mlx4-cm-pv.8` describes the same verbs and options.

use std::path::PathBuf;

use clap::{value_parser, Arg, ArgAction, ArgMatches, Command, ValueHint};
use clap_complete::Shell;

use crate::connections::parse_id;

pub const NAME: &str = env!("CARGO_PKG_NAME");

const STATES: [&str; 9] = [
    "req_sent",
    "rep_rcvd",
    "mra_sent",
    "rep_sent",
    "presumed",
    "established",
    "closing",
    "sidr",
    "inherited",
];

/// The value of an argument that is required or has a default.
pub fn required<'a, T: Clone + Send + Sync + 'static>(args: &'a ArgMatches, name: &str) -> &'a T {
    args.get_one(name).expect("clap supplies this argument")
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(PathBuf))
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .help(help)
}

fn operand(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).value_name(value).help(help)
}

fn timeout() -> Arg {
    option("timeout", "SECONDS", "How long to wait for each transition")
        .value_parser(value_parser!(u32))
        .default_value("60")
}

fn parse_parameter(text: &str) -> Result<String, String> {
    // The kernel would only log a misspelt name, and load the module all the same.
    match text.split_once('=') {
        Some(("quota" | "min_hold" | "debug", _)) => Ok(text.to_owned()),
        _ => Err("expected quota=N, min_hold=SECONDS or debug=0|1".to_owned()),
    }
}

fn status() -> Command {
    Command::new("status")
        .about("Show what serves each device, and each function's entries, quota and drops")
        .arg(operand("device", "DEVICE", "Show only this device"))
}

fn connections() -> Command {
    Command::new("connections")
        .about("List the live entries")
        .args([
            option("device", "DEVICE", "Only this device's").short('d'),
            option("function", "N", "Only this function's (0 is the PF)")
                .short('f')
                .value_parser(value_parser!(u32)),
            option("state", "STATE", "Only those in this state")
                .short('s')
                .value_parser(STATES),
            option("id", "ID", "Only those with this sl, pv or peer id (0x...)")
                .short('i')
                .value_parser(parse_id),
        ])
}

fn metrics() -> Command {
    Command::new("metrics")
        .about("Print Prometheus text for node_exporter's textfile collector")
        .arg(path("output", "FILE", "Replace this file atomically instead").short('o'))
}

fn load() -> Command {
    Command::new("load")
        .about("Load the module and wait until it has taken over")
        .args([
            path("module", "FILE", "Load this file, not the installed module"),
            timeout(),
            operand("parameter", "NAME=VALUE", "quota, min_hold or debug")
                .action(ArgAction::Append)
                .value_parser(parse_parameter),
        ])
}

fn unload() -> Command {
    Command::new("unload")
        .about("Hand every entry back to the C code and remove the module")
        .arg(timeout())
}

fn flush() -> Command {
    Command::new("flush")
        .about("Free one function's entries, after saying how many and asking")
        .args([
            operand("device", "DEVICE", "The device, such as mlx4_0").required(true),
            operand(
                "function",
                "FUNCTION",
                "The function's number (0 is the PF)",
            )
            .required(true)
            .value_parser(value_parser!(u32)),
            flag("yes", "Do not ask").short('y'),
        ])
}

fn completion() -> Command {
    Command::new("completion")
        .about("Print a shell's completion script")
        .arg(
            operand("shell", "SHELL", "The shell")
                .required(true)
                .value_parser(value_parser!(Shell)),
        )
}

pub fn command() -> Command {
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand_value_name("VERB")
        .subcommand_help_heading("Verbs")
        .args([
            flag("json", "Print the result as JSON").global(true),
            path("root", "DIR", "Find sys, proc, dev and sbin here")
                .value_hint(ValueHint::DirPath)
                .default_value("/")
                .global(true),
        ])
        .subcommands([
            status(),
            connections(),
            metrics(),
            load(),
            unload(),
            flush(),
            completion(),
        ])
}
