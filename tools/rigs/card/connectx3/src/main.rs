// SPDX-License-Identifier: GPL-2.0

//! The model's command line.

#![forbid(unsafe_code)]

use anyhow::Result;
use clap::{arg, value_parser, ArgMatches, Command};
use connectx3::{control, server::Sockets, Card, Options, MAX_PORTS, MAX_VFS};
use std::{
    io::{self, Write},
    panic,
    path::PathBuf,
    process::{self, ExitCode},
    str::FromStr,
    time::{Duration, Instant},
};
use wire::{Capture, Faults, Link};

fn link_delay(text: &str) -> Result<Option<Duration>, &'static str> {
    match (text, text.parse::<u16>()) {
        ("manual", _) => Ok(None),
        (_, Ok(seconds)) => Ok(Some(Duration::from_secs(seconds.into()))),
        _ => Err("it must be a whole number of seconds, or 'manual'"),
    }
}

fn ports(text: &str) -> Result<Vec<Link>, &'static str> {
    let link = |name| match name {
        "ib" => Some(Link::InfiniBand),
        "eth" => Some(Link::Ethernet),
        _ => None,
    };
    let links: Option<Vec<_>> = text.split(',').map(link).collect();
    links
        .filter(|links| links.len() <= MAX_PORTS)
        .ok_or("it must be ib or eth, or two of them with a comma between")
}

fn command_line() -> Command {
    let directory = arg!(<DIRECTORY> "Where the sockets are").value_parser(value_parser!(PathBuf));
    let serve = Command::new("serve")
        .about("Serve pf.sock, vf1.sock and so on for QEMU's vfio-user-pci, until killed")
        .after_help(wire::SYNTAX)
        .args([
            directory.clone(),
            arg!(--vfs <N> "How many virtual functions there are")
                .value_parser(value_parser!(u8).range(0..=MAX_VFS as i64))
                .default_value("2"),
            arg!(--ports <KINDS> "Each port's link: ib, eth, or two such as ib,eth")
                .value_parser(ports)
                .default_value("ib"),
            arg!(--link <SECONDS> "When the link is up after the driver opens the port, or 'manual'")
                .value_parser(link_delay)
                .default_value("5"),
            arg!(--pcap <FILE> "Capture the wire, for port 1's kind of link")
                .value_parser(value_parser!(PathBuf)),
            arg!(--"tunnel-pcap" <FILE> "Capture the MADs in the functions' tunnels")
                .value_parser(value_parser!(PathBuf)),
            arg!(--faults <RULES> "Drop, delay or duplicate MADs").value_parser(Faults::from_str),
            arg!(--verbose "Log every command, and every datagram that no one takes"),
        ]);
    let control = Command::new("control")
        .about("Send a request to a running model")
        .after_help(control::REQUESTS)
        .args([directory, arg!(<REQUEST>... "One of those below")]);
    Command::new("connectx3")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([serve, control])
}

fn required<T: Clone + Send + Sync + 'static>(arguments: &ArgMatches, name: &str) -> T {
    let value = arguments.get_one(name).cloned();
    value.expect("the argument is required or has a default")
}

fn serve(arguments: &ArgMatches) -> Result<()> {
    let vfs = required::<u8>(arguments, "vfs").into();
    // First, so that a second model does not empty the captures of one that is running.
    let sockets = Sockets::bind(&required::<PathBuf>(arguments, "DIRECTORY"), vfs)?;
    let ports: Vec<Link> = required(arguments, "ports");
    let capture = |name, link| {
        let path = arguments.get_one::<PathBuf>(name);
        path.map(|path| Capture::create(path, link))
    };
    let options = Options {
        vfs,
        link_delay: required(arguments, "link"),
        faults: arguments.get_one("faults").cloned().unwrap_or_default(),
        wire_capture: capture("pcap", ports[0]).transpose()?,
        tunnel_capture: capture("tunnel-pcap", Link::InfiniBand).transpose()?,
        ports,
        verbose: arguments.get_flag("verbose"),
    };

    // A fault in the model must end it, not leave one function silent while the rest go on.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    sockets.serve(Card::new(options, Instant::now()))
}

fn control(arguments: &ArgMatches) -> Result<()> {
    let words = arguments.get_many::<String>("REQUEST").unwrap_or_default();
    let request = words.cloned().collect::<Vec<_>>().join(" ");
    let answer = control::ask(&required::<PathBuf>(arguments, "DIRECTORY"), &request)?;
    Ok(io::stdout().write_all(answer.as_bytes())?)
}

fn main() -> ExitCode {
    let outcome = match command_line().get_matches().subcommand() {
        Some(("serve", arguments)) => serve(arguments),
        Some((_, arguments)) => control(arguments),
        None => unreachable!("a subcommand is required"),
    };
    if let Err(error) = outcome {
        eprintln!("connectx3: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
