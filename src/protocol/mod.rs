// SPDX-License-Identifier: GPL-2.0

//! The protocol core: which ids a CM message leaves with, and how long they are kept.
//!
//! Nothing here locks, allocates by itself or reads a clock, and nothing can panic. Time, settings
//! and the GID lookup come from a [`Host`], so the same files run in the kernel and under
//! `cargo test`. A MAD comes in at [`multiplex()`] or [`demux()`].

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// Each module uses only those above it.
mod store;
mod tabulate;

mod figures;
mod function;
mod mad;
mod time;

mod rules;

mod entry;
mod failures;
mod host;
mod wire_ids;

mod accounts;
mod requests;

mod id_map;
mod lock;

mod demux;
mod expiry;
mod handover;
mod losses;
mod multiplex;

pub mod saved;

pub use demux::demux;
pub use entry::{EntryView, QpStatus};
pub use failures::{Cause, Failure, Loss};
pub use figures::{Figure, Stats};
pub use function::Function;
pub use handover::{inherit, inherit_request};
pub use host::{DropReason, Event, Host, Link, Verdict};
pub use id_map::{default_quota, IdMap, Seed, BYTES_PER_ITEM, MOST_QUOTA, PAGE_LEN};
pub use lock::Lock;
pub use mad::{About, End, Mad, Message, REASON_TIMEOUT};
pub use multiplex::multiplex;
pub use rules::{
    Class, FreeReason, Legacy, Opening, Peer, Service, State, Unanswered, LONGEST_HOLD_SECS,
};
pub use store::{Block, Directory, Full, Memory, Owned};
pub use time::{Instant, Span};
