// SPDX-License-Identifier: GPL-2.0

//! Sends CM traffic through a stand-in device, and fails if it is mishandled.

mod cli;
mod connection;
mod flood;
mod hostile;
mod port;
mod starve;

use std::{env, path::Path, process::ExitCode};

use anyhow::{ensure, Context, Result};
use mad::{Field, Mad};

use cli::{Cli, Command, OneMad, Series, Way};
use connection::{Connection, Stage, PEER_GUID};
use hostile::Noise;
use port::{Packet, Port};

fn packet(port: &Port, one: &OneMad) -> Result<Packet> {
    let message = one.message;
    let mut mad = Mad::new(message)
        .with_any(Field::Target, port.guid(one.vf))
        .with_any(Field::Guid, PEER_GUID)
        .with_any(Field::AriLength, 8);
    for (key, value, field) in [
        ("local", one.local, Field::Local),
        ("remote", one.remote, Field::Remote),
        ("guid", one.guid, Field::Guid),
        ("qpn", one.qpn, Field::Qpn),
        ("about", one.about, Field::About),
        ("reason", one.reason, Field::Reason),
        ("method", one.method, Field::Method),
        ("timeout", one.timeout, Field::RemoteTimeout),
        ("timeout", one.timeout, Field::LocalTimeout),
        ("timeout", one.timeout, Field::AckTimeout),
    ] {
        if let Some(value) = value {
            ensure!(message.has(field), "{message} has no {key}");
            mad = mad.with(field, value);
        }
    }
    if let Some((from, to)) = one.from.zip(one.to) {
        ensure!(message.has(Field::ServiceId), "{message} has no addresses");
        mad = mad.between(from, to);
    }
    Ok(match one.way {
        Way::In => Packet::In(mad),
        Way::Out => Packet::Out(one.vf, mad),
    })
}

fn new_connections(series: Series) -> impl Iterator<Item = Connection> {
    connection::series(series.ids.vf, series.ids.first, series.role)
}

fn advance(port: &mut Port, set: &Path, mut all: Vec<Connection>, until: Stage) -> Result<()> {
    connection::advance(port, &mut all, until)?;
    connection::save(set, &all)?;
    if let Some(starver) = &port.starver {
        println!("{}", starver.refusals);
    }
    Ok(())
}

fn run(cli: Cli) -> Result<()> {
    let port = &mut Port::open(&cli.route)?;
    match cli.command {
        Command::Send(one) => {
            let answer = port.send(&[packet(port, &one)?])?.remove(0);
            let function = answer.function.map_or("-".into(), |to| to.to_string());
            let (status, local, remote) = (answer.status, answer.mad.local(), answer.mad.remote());
            println!("{status} {function} {local:#010x} {remote:#010x}");
        }
        Command::Open {
            set,
            series,
            count,
            until,
        } => advance(
            port,
            &set,
            new_connections(series).take(count).collect(),
            until,
        )?,
        Command::Advance { set, until } => advance(port, &set, connection::load(&set)?, until)?,
        Command::Mapped { set } => {
            let mut connections = connection::load(&set)?;
            println!("{}", connection::count_mapped(port, &mut connections)?);
        }
        Command::Malformed { set } => {
            let connections = connection::load(&set)?;
            let first = connections.first().context("the set is empty")?;
            println!("{}", hostile::malformed(port, first)?);
        }
        Command::Churn { file, series } => {
            println!(
                "{}",
                connection::churn(port, new_connections(series), &file)?
            );
        }
        Command::Noise { file, ids, seed } => {
            println!("{}", Noise::new(seed, ids.vf, ids.first).run(port, &file)?);
        }
        Command::Flood {
            way,
            vf,
            count,
            pattern,
        } => println!(
            "{}",
            flood::flood(port, way == Way::In, vf, count, pattern)?
        ),
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Cli::from_arguments()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let words: Vec<String> = env::args().skip(1).collect();
            eprintln!("cm-traffic {}: {error:#}", words.join(" "));
            ExitCode::FAILURE
        }
    }
}
