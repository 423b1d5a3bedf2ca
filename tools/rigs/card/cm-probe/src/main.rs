// SPDX-License-Identifier: GPL-2.0

//! Helps the tests on the ConnectX-3 model.

mod capture;
mod rdma_cm;
mod rds;
mod umad;

use anyhow::{Context, Result};
use clap::Parser;
use mad::Message;
use rdma_cm::{Channel, EventKind, Id};
use std::{
    net::SocketAddrV4,
    num::{NonZeroU32, ParseIntError},
    path::PathBuf,
    process::ExitCode,
    thread,
    time::Duration,
};
use umad::Route;

const LOCAL_ID: usize = 24;
const REMOTE_ID: usize = 28;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Send a REQ through umad, and print the answer; ib_cm must not be loaded
    Request {
        /// The REQ's local id, in hex
        #[arg(value_parser = parse_id)]
        id: u32,
        #[command(flatten)]
        route: Route,
    },
    /// Send so many REQs through umad, and wait for no answer
    Flood {
        count: u32,
        /// Send no more than this many a second
        #[arg(long)]
        rate: Option<NonZeroU32>,
        #[command(flatten)]
        route: Route,
    },
    /// Send a DREQ through umad, and wait for no answer
    Disconnect {
        /// The DREQ's local id, in hex
        #[arg(value_parser = parse_id)]
        local: u32,
        /// Its remote id, in hex
        #[arg(value_parser = parse_id)]
        remote: u32,
        #[command(flatten)]
        route: Route,
    },
    /// Accept one connection without waiting for its RTU
    Accept {
        address: SocketAddrV4,
        /// Leave the request waiting this long
        #[arg(long, value_name = "SECONDS", default_value_t = 0)]
        after: u64,
    },
    /// Connect, and disconnect after so many seconds
    Connect {
        address: SocketAddrV4,
        seconds: u64,
        /// Then also wait until this file exists
        #[arg(long, value_name = "FILE")]
        until: Option<PathBuf>,
    },
    /// Connect, and reject the server's REP
    Reject { address: SocketAddrV4 },
    /// Send a file over RDS, and stay until killed
    RdsSend {
        from: SocketAddrV4,
        to: SocketAddrV4,
        file: PathBuf,
    },
    /// Write what arrives over RDS to a file, until killed
    RdsReceive {
        address: SocketAddrV4,
        file: PathBuf,
    },
    /// Print the CM messages in a capture of the model's
    List { pcap: String },
}

fn parse_id(text: &str) -> Result<u32, ParseIntError> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16)
}

/// A CM message's name and its two id fields.
fn describe(mad: &[u8; mad::SIZE]) -> Option<String> {
    let id = |at: usize| u32::from_be_bytes([mad[at], mad[at + 1], mad[at + 2], mad[at + 3]]);
    let (message, local, remote) = (Message::of(mad)?.name(), id(LOCAL_ID), id(REMOTE_ID));
    Some(format!("{message} {local:#010x} {remote:#010x}"))
}

/// A storage target does the same when data overtakes the RTU.
fn accept(channel: &Channel, address: SocketAddrV4, delay: Duration) -> Result<()> {
    channel.create_id()?.listen(address)?;
    let id = channel.expect(EventKind::ConnectRequest)?;
    thread::sleep(delay);
    id.accept()?;
    id.notify_established()?;
    channel.expect(EventKind::Established)?;
    channel.expect(EventKind::Disconnected)?.disconnect()
}

/// Sends a REQ, and waits for its REP.
fn request(channel: &Channel, address: SocketAddrV4) -> Result<Id> {
    channel.create_id()?.resolve_address(address)?;
    channel
        .expect(EventKind::AddressResolved)?
        .resolve_route()?;
    channel.expect(EventKind::RouteResolved)?.connect()?;
    channel.expect(EventKind::ConnectResponse)
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Request { id, route } => {
            let answer = describe(&umad::request(id, &route)?);
            println!("{}", answer.context("the answer is no CM message")?);
            Ok(())
        }
        Command::Flood { count, rate, route } => umad::flood(count, rate, &route),
        Command::Disconnect {
            local,
            remote,
            route,
        } => umad::disconnect(local, remote, &route),
        Command::Accept { address, after } => {
            accept(&Channel::new()?, address, Duration::from_secs(after))
        }
        Command::Connect {
            address,
            seconds,
            until,
        } => {
            let channel = Channel::new()?;
            let id = request(&channel, address)?;
            id.establish()?;
            thread::sleep(Duration::from_secs(seconds));
            while until.as_ref().is_some_and(|file| !file.exists()) {
                thread::sleep(Duration::from_millis(500));
            }
            id.disconnect()?;
            println!("Disconnecting");
            channel.expect(EventKind::Disconnected).map(drop)
        }
        Command::Reject { address } => request(&Channel::new()?, address)?.reject(),
        Command::RdsSend { from, to, file } => rds::send(from, to, &file),
        Command::RdsReceive { address, file } => rds::receive(address, &file),
        Command::List { pcap } => capture::list(&pcap).context(pcap),
    }
}

fn main() -> ExitCode {
    if let Err(error) = run(Command::parse()) {
        eprintln!("cm-probe: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
