// SPDX-License-Identifier: GPL-2.0

//! The workloads. Each runs on a device of its own, and gives its figures with their targets.

mod bulk;
mod churn;
mod handover;
mod neighbour;
mod release;

use std::{fmt, str::FromStr, thread, time::Duration};

use anyhow::{bail, ensure, Context, Error, Result};
use cm_bench::FUNCTIONS;

use crate::{
    report::{Figure, Target},
    side::Side,
};

/// What the manual shows.
pub const ALL: [&str; 14] = [
    "bulk:6400",
    "bulk:64000",
    "bulk:640000",
    "churn:64000:1000",
    "churn:64000:100",
    "churn:64000:10",
    "churn:640000:100",
    "inherited:64000",
    "tracepoint:64000",
    "neighbour:640000",
    "sparse:640000",
    "hold:2000000",
    "hold:8000000",
    "handover:640000",
];

pub const HELP: &str = "\
Workloads, each of N connections:
  bulk:N        all connect, then all disconnect
  churn:N:RATE  RATE of them, picked at random, are replaced each second
  inherited:N   as bulk, on ids that the C code gave out
  tracepoint:N  as bulk, with a tracepoint on
  neighbour:N   one function's REQs while another evicts
  sparse:N      the memory held when a random 1% are left, and when one is
  hold:N        when a hold ends, after another function's reset
  handover:N    the pauses of loading and unloading";

/// The label of what the handlers cost in a life.
pub const HANDLERS: &str = "The five MADs of a life";

/// Enough for two of each role in every function.
const FEWEST: u32 = 4 * FUNCTIONS;
const MOST: u32 = 16_000_000;

/// Outlasts every timer of either side.
const QUIET_SECONDS: u32 = 130;

/// A connection's life may cost two thirds of what it costs the C code.
const LIFE_TARGET: Target = Target::Percent(200.0 / 3.0);
/// The size for which the targets of a sparse map and of attaching are set.
const LARGE: u32 = 640_000;
const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
enum Kind {
    Bulk(bulk::Variant),
    Churn { rate: u32 },
    Neighbour,
    Sparse,
    Hold,
    Handover,
}

#[derive(Clone)]
pub struct Workload {
    name: String,
    kind: Kind,
    size: u32,
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let number = |word: &str, least, most| {
            let number = word.parse().ok().filter(|it| (least..=most).contains(it));
            number.with_context(|| format!("'{word}' is not a number from {least} to {most}"))
        };
        let words: Vec<_> = name.split(':').collect();
        ensure!(words.len() > 1, "it needs a size\n\n{HELP}");
        let size = number(words[1], FEWEST, MOST)?;
        let kind = match words[..] {
            ["bulk", _] => Kind::Bulk(bulk::Variant::Plain),
            ["inherited", _] => Kind::Bulk(bulk::Variant::Inherited),
            ["tracepoint", _] => Kind::Bulk(bulk::Variant::Traced),
            ["churn", _, rate] => Kind::Churn {
                rate: number(rate, 1, size)?,
            },
            ["neighbour", _] => Kind::Neighbour,
            ["sparse", _] => Kind::Sparse,
            ["hold", _] => Kind::Hold,
            ["handover", _] => Kind::Handover,
            _ => bail!("there is no such workload\n\n{HELP}"),
        };
        let name = name.into();
        Ok(Self { name, kind, size })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Workload {
    /// Leaves `side` attached, where the next workload is likely to want it.
    pub fn measure(&self, side: &Side) -> Result<Vec<Figure>> {
        side.attach()?;
        match self.kind {
            Kind::Bulk(variant) => bulk::measure(side, self.size, variant),
            Kind::Churn { rate } => churn::measure(side, self.size, rate),
            Kind::Neighbour => neighbour::measure(side, self.size),
            Kind::Sparse => release::sparse(side, self.size),
            Kind::Hold => release::hold(side, self.size),
            Kind::Handover => handover::measure(side, self.size),
        }
    }
}

fn sleep(seconds: u32) -> Result<()> {
    thread::sleep(Duration::from_secs(seconds.into()));
    Ok(())
}
