// SPDX-License-Identifier: GPL-2.0

//! The protocol core: which ids a CM message leaves with, and how long they are kept.
//!
//! Nothing here locks, allocates by itself or reads a clock, and nothing can panic. Time,
//! settings and the GID lookup come from a [`Host`], so the same files run in the kernel and
//! under `cargo test`.

#![forbid(unsafe_code)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod arena;
mod demux;
mod entry;
mod eviction;
mod expiry;
mod function;
mod handover;
mod host;
mod id_map;
mod index;
mod mad;
mod memory;
mod multiplex;
mod requests;
mod shortcuts;
mod stats;
mod table;
mod time;
mod timing;
mod transitions;
mod wire_ids;

pub use entry::{EntryView, State};
pub use function::Function;
pub use handover::Legacy;
pub use host::{DropReason, Event, FreeReason, Host, Link, Verdict};
pub use id_map::{IdMap, Seed};
pub use mad::{Mad, Message};
pub use memory::{Memory, Shortage};
pub use stats::Stats;
pub use time::{Instant, Span};
pub use timing::LONGEST_HOLD_SECS;
