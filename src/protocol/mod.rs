// SPDX-License-Identifier: GPL-2.0

//! The protocol core: which ids a CM message leaves with, and how long they are kept.
//!
//! Nothing here locks, allocates by itself or reads a clock, and nothing can panic. Time, settings
//! and the lookups of GIDs and QPs come from a [`Host`], so the same files run in the kernel and
//! under `cargo test`. A MAD comes in at [`multiplex()`] or [`demux()`].

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// Each module uses only those above it.
mod tabulate;
mod time;

mod store;

mod figures;
mod function;
mod mad;

pub(crate) mod rules;

mod entry;
mod failures;
mod host;
mod wire_ids;

mod accounts;
mod entries;
mod requests;

mod id_map;
mod lock;
mod quota;

mod demux;
mod handover;
mod multiplex;

pub mod saved;

pub use demux::demux;
pub use entry::EntryView;
pub use failures::{Cause, Failure, Loss};
pub use figures::{Figure, Stats};
pub use function::Function;
pub use handover::{inherit, inherit_request};
pub use host::{DropReason, Event, Host, Verdict};
pub use id_map::{IdMap, Seed, BYTES_PER_ITEM, PAGE_LEN};
pub use lock::Lock;
pub use mad::{About, End, Mad, Message, REASON_TIMEOUT};
pub use multiplex::multiplex;
pub use quota::{default_quota, MOST_QUOTA};
pub use rules::{
    Class, FreeReason, Legacy, Link, Opening, Peer, QpStatus, Service, State, Unanswered,
    LONGEST_HOLD_SECS,
};
pub use store::{Block, Directory, Full, Memory, Owned};
pub use time::{Instant, Span};
