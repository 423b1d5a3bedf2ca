// SPDX-License-Identifier: GPL-2.0

//! The command line.

use std::{env, net::SocketAddr, ops::RangeInclusive, path::PathBuf};

use anyhow::{ensure, Context, Result};
use clap::{builder::BoolishValueParser, ArgAction, Args, Parser, Subcommand, ValueEnum};
use mad::Message;

use crate::{
    connection::{Roles, Stage},
    flood::Pattern,
};

/// Sends CM traffic through a stand-in device, and fails if it is mishandled
#[derive(Parser)]
#[command(name = "cm-traffic", args_override_self = true)]
#[command(after_help = "Each --key VALUE can also be written key=VALUE.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub route: Route,
}

impl Cli {
    pub fn from_arguments() -> Self {
        let as_option = |word: String| match word.split_once('=') {
            Some((key, _)) if key.bytes().all(|it| it.is_ascii_lowercase()) => format!("--{word}"),
            _ => word,
        };
        Self::parse_from(env::args().map(as_option))
    }
}

#[derive(Args)]
pub struct Route {
    #[arg(long, global = true, default_value_t = 0)]
    pub device: u32,
    #[arg(long, global = true, default_value_t = 1)]
    pub port: u8,
    #[arg(long, global = true, default_value = "ib")]
    pub link: Link,
    /// Sleep in the trap of 'standin stall'
    #[arg(long, global = true, default_value = "no")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub stalled: bool,
    /// Fail allocations; open and advance print the refusals
    #[arg(long, global = true, default_value = "no")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub starve: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Link {
    Ib,
    Roce,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Way {
    Out,
    In,
}

#[derive(Subcommand)]
pub enum Command {
    /// Send one MAD; print its status, function, local id and remote id
    Send(OneMad),
    /// Make connections, which the file SET then describes
    Open {
        set: PathBuf,
        #[command(flatten)]
        series: Series,
        #[arg(long, default_value = "1", value_parser = number::<usize>)]
        count: usize,
        /// The last message to send
        #[arg(long, default_value = "rtu")]
        until: Stage,
    },
    /// Go on with them
    Advance {
        set: PathBuf,
        /// The last message to send
        #[arg(long, default_value = "rtu")]
        until: Stage,
    },
    /// Print how many of them still translate
    Mapped { set: PathBuf },
    /// Send malformed MADs with the first one's ids; print how many
    Malformed { set: PathBuf },
    /// Open and close connections while FILE exists; print how many
    Churn {
        file: PathBuf,
        #[command(flatten)]
        series: Series,
    },
    /// Send random MADs and resets while FILE exists; print how many passed
    Noise {
        file: PathBuf,
        #[command(flatten)]
        ids: Ids,
        #[arg(long, default_value = "1", value_parser = number::<u64>)]
        seed: u64,
    },
    /// Send REQs; print passed, refused, peak KiB of kernel memory and mean ns
    Flood {
        way: Way,
        #[arg(long, default_value_t = 1)]
        vf: u8,
        #[arg(long, default_value = "1", value_parser = number::<u32>)]
        count: u32,
        #[arg(long, default_value = "scattered")]
        pattern: Pattern,
    },
}

#[derive(Args)]
pub struct Ids {
    /// One function, or FIRST-LAST
    #[arg(long, default_value = "1", value_parser = functions)]
    pub vf: RangeInclusive<u8>,
    /// The id from which each function counts
    #[arg(long, default_value = "1", value_parser = number::<u32>)]
    pub first: u32,
}

#[derive(Args)]
pub struct Series {
    #[command(flatten)]
    pub ids: Ids,
    #[arg(long, default_value = "mixed")]
    pub role: Roles,
}

#[derive(Args)]
pub struct OneMad {
    pub way: Way,
    /// A name such as req, or an attribute id
    #[arg(value_parser = message)]
    pub message: Message,
    #[arg(long, default_value_t = 1)]
    pub vf: u8,
    #[arg(long, value_parser = number::<u64>)]
    pub local: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub remote: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub guid: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub qpn: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub about: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub reason: Option<u64>,
    #[arg(long, value_parser = number::<u64>)]
    pub method: Option<u64>,
    /// The exponent of all three timeouts of a REQ
    #[arg(long, value_parser = number::<u64>)]
    pub timeout: Option<u64>,
    /// Make a request rdma_cm's, from this address
    #[arg(long, value_name = "ADDRESS:PORT", requires = "to")]
    pub from: Option<SocketAddr>,
    /// And to this one
    #[arg(long, value_name = "ADDRESS:PORT", requires = "from")]
    pub to: Option<SocketAddr>,
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let value = value.ok().and_then(|value| T::try_from(value).ok());
    value.context("it is not a number in range")
}

fn functions(text: &str) -> Result<RangeInclusive<u8>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = number(first)?..=number(last)?;
    ensure!(!range.is_empty(), "it names no function");
    Ok(range)
}

fn message(text: &str) -> Result<Message> {
    let named = Message::KNOWN.iter().find(|row| row.2 == text);
    let attribute = named.map(|row| row.1).or(number(text).ok());
    attribute.map(Message::from_attribute).with_context(|| {
        let names = Message::KNOWN.map(|row| row.2).join(", ");
        format!("it must be an attribute id or one of {names}")
    })
}
