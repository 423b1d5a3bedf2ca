// SPDX-License-Identifier: GPL-2.0

//! Helps the tests on the ConnectX-3 model.

mod capture;
mod rdma_cm;
mod umad;

use anyhow::{bail, Context, Result};
use rdma_cm::{Channel, EventKind};
use std::{env, net::SocketAddrV4, process::ExitCode, str::FromStr, thread, time::Duration};
use wire::{Message, MAD_SIZE};

const USAGE: &str = "usage:
  cm-probe request ID LID GID    send a REQ with this local id (in hex) through umad, and print
                                 the answer; ib_cm must not be loaded
  cm-probe accept IP:PORT        accept one connection without waiting for its RTU
  cm-probe connect IP:PORT TIME  connect, and disconnect after so many seconds
  cm-probe list PCAP             print the CM messages in a capture of InfiniBand";

const LOCAL_ID: usize = 24;
const REMOTE_ID: usize = 28;

/// A CM message's name and its two id fields.
fn describe(mad: &[u8; MAD_SIZE]) -> Option<String> {
    let id = |at: usize| u32::from_be_bytes([mad[at], mad[at + 1], mad[at + 2], mad[at + 3]]);
    let (message, local, remote) = (Message::of(mad)?, id(LOCAL_ID), id(REMOTE_ID));
    Some(format!("{message} {local:#010x} {remote:#010x}"))
}

fn parse<T: FromStr>(what: &str, text: &str) -> Result<T> {
    (text.parse().ok()).with_context(|| format!("'{text}' is not {what}"))
}

fn address(text: &str) -> Result<SocketAddrV4> {
    parse("an IPv4 address and a port", text)
}

/// A storage target does the same when data overtakes the RTU.
fn accept(address: SocketAddrV4) -> Result<()> {
    let channel = Channel::new()?;
    channel.create_id()?.listen(address)?;
    let id = channel.expect(EventKind::ConnectRequest)?;
    id.accept()?;
    id.notify_established()?;
    channel.expect(EventKind::Established)?;
    channel.expect(EventKind::Disconnected)?.disconnect()
}

fn connect(address: SocketAddrV4, time: Duration) -> Result<()> {
    let channel = Channel::new()?;
    channel.create_id()?.resolve_address(address)?;
    channel
        .expect(EventKind::AddressResolved)?
        .resolve_route()?;
    channel.expect(EventKind::RouteResolved)?.connect()?;
    let id = channel.expect(EventKind::ConnectResponse)?;
    id.establish()?;
    thread::sleep(time);
    id.disconnect()?;
    println!("Disconnecting");
    channel.expect(EventKind::Disconnected).map(drop)
}

fn run(arguments: &[&str]) -> Result<()> {
    match *arguments {
        ["request", id, lid, gid] => {
            let id = u32::from_str_radix(id.trim_start_matches("0x"), 16)
                .with_context(|| format!("'{id}' is not a 32-bit id in hex"))?;
            let answer = umad::request(id, parse("a LID", lid)?, parse("a GID", gid)?)?;
            let answer = describe(&answer).context("the answer is no CM message")?;
            println!("{answer}");
            Ok(())
        }
        ["accept", at] => accept(address(at)?),
        ["connect", to, time] => {
            let time = Duration::from_secs(parse("a number of seconds", time)?);
            connect(address(to)?, time)
        }
        ["list", path] => capture::list(path).with_context(|| path.to_owned()),
        _ => bail!("{USAGE}"),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let Err(error) = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        eprintln!("cm-probe: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
