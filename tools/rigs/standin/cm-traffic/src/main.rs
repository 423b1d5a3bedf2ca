// SPDX-License-Identifier: GPL-2.0

//! Sends CM traffic through a stand-in device, and fails if it is mishandled.

mod connection;
mod flood;
mod hostile;
mod keys;
mod port;
mod starve;

use std::{env, path::Path, process::ExitCode};

use anyhow::{bail, Context, Result};
use scenario::mad::{Field, Mad, Message};

use connection::{Connection, Roles, PEER_GUID, STAGES};
use hostile::Noise;
use keys::{choose, Keys};
use port::{Packet, Port};

const USAGE: &str = "\
usage: cm-traffic COMMAND [KEY=VALUE...]

  send out|in MESSAGE  one MAD; prints its status, function, local id and remote id
                       vf local remote guid about reason timeout method
  open SET             new connections, which the file SET then describes
                       vf=N[-M] first=ID role=mixed|active|passive count until
  advance SET          go on with them; until=rtu|req|rep|dreq|drep is the last message,
                       and until=each leaves a fifth of them after each
  mapped SET           print how many of them still translate
  malformed SET        malformed MADs with the first one's ids; prints how many
  churn FILE           open and close connections while FILE exists; prints how many
                       vf first role
  noise FILE           random MADs and resets while FILE exists; prints how many passed
                       vf first seed
  flood out|in         REQs; prints passed, refused, peak KiB of kernel memory, mean ns
                       vf count pattern

Every command takes device=N, port=N, link=ib|roce, stalled=yes (use the thread of
'standin stall') and starve=yes (fail allocations; open prints the refusals).";

const WAYS: [(&str, bool); 2] = [("out", false), ("in", true)];

fn packet(port: &Port, way: &str, message: &str, keys: &mut Keys<'_>) -> Result<Packet> {
    let messages = Message::KNOWN.map(|(message, _, name)| (name, message));
    let function = keys.number("vf", 1)?;
    let mut mad = Mad::new(choose("the message", message, &messages)?)
        .with_any(Field::Target, port.guid(function))
        .with_any(Field::Guid, PEER_GUID)
        .with_any(Field::AriLength, 8);
    for (key, fields) in [
        ("local", &[Field::Local][..]),
        ("remote", &[Field::Remote]),
        ("guid", &[Field::Guid]),
        ("about", &[Field::About]),
        ("reason", &[Field::Reason]),
        ("method", &[Field::Method]),
        (
            "timeout",
            &[Field::RemoteTimeout, Field::LocalTimeout, Field::AckTimeout],
        ),
    ] {
        // A key that the message lacks is left over, and so refused.
        if mad.message().has(fields[0]) {
            if let Some(value) = keys.optional(key)? {
                mad = fields
                    .iter()
                    .fold(mad, |mad, &field| mad.with(field, value));
            }
        }
    }
    Ok(match choose("the way", way, &WAYS)? {
        true => Packet::In(mad),
        false => Packet::Out(function, mad),
    })
}

fn series(keys: &mut Keys<'_>) -> Result<impl Iterator<Item = Connection>> {
    let roles = [
        ("mixed", Roles::Mixed),
        ("active", Roles::Active),
        ("passive", Roles::Passive),
    ];
    let (functions, first) = (keys.functions()?, keys.number("first", 1)?);
    let roles = keys.choice("role", &roles)?;
    Ok(connection::series(functions, first, roles))
}

fn run(words: &[&str]) -> Result<()> {
    let positional = words.iter().take_while(|word| !word.contains('=')).count();
    let (command, keys) = words.split_at(positional);
    if let [] | ["--help" | "-h"] = command {
        println!("{USAGE}");
        return Ok(());
    }
    let mut keys = Keys::parse(keys)?;
    let port = &mut Port::open(&mut keys)?;

    match *command {
        ["send", way, message] => {
            let packet = packet(port, way, message, &mut keys)?;
            keys.finish()?;
            let answer = port.send(&[packet])?.remove(0);
            let function = answer.function.map_or("-".into(), |to| to.to_string());
            let (status, local, remote) = (answer.status, answer.mad.local(), answer.mad.remote());
            println!("{status} {function} {local:#010x} {remote:#010x}");
        }
        [verb @ ("open" | "advance"), set] => {
            let mut connections = match verb {
                "open" => series(&mut keys)?.take(keys.number("count", 1)?).collect(),
                _ => connection::load(set)?,
            };
            let stage = keys.choice("until", &STAGES)?;
            keys.finish()?;
            connection::advance(port, &mut connections, stage)?;
            connection::save(set, &connections)?;
            if let Some(starver) = &port.starver {
                println!("{}", starver.refusals);
            }
        }
        ["mapped", set] => {
            keys.finish()?;
            let mut connections = connection::load(set)?;
            println!("{}", connection::count_mapped(port, &mut connections)?);
        }
        ["malformed", set] => {
            keys.finish()?;
            let connections = connection::load(set)?;
            let first = connections.first().context("the set is empty")?;
            println!("{}", hostile::malformed(port, first)?);
        }
        ["churn", flag] => {
            let new = series(&mut keys)?;
            keys.finish()?;
            println!("{}", connection::churn(port, new, Path::new(flag))?);
        }
        ["noise", flag] => {
            let (seed, first) = (keys.number("seed", 1)?, keys.number("first", 1)?);
            let mut noise = Noise::new(seed, keys.functions()?, first);
            keys.finish()?;
            println!("{}", noise.run(port, Path::new(flag))?);
        }
        ["flood", way] => {
            let inbound = choose("the way", way, &WAYS)?;
            let (function, count) = (keys.number("vf", 1)?, keys.number("count", 1)?);
            let pattern = keys.choice("pattern", &flood::PATTERNS)?;
            keys.finish()?;
            println!("{}", flood::flood(port, inbound, function, count, pattern)?);
        }
        _ => bail!("unknown command or wrong arguments\n{USAGE}"),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run(&words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cm-traffic {}: {error:#}", words.join(" "));
            ExitCode::FAILURE
        }
    }
}
