// SPDX-License-Identifier: GPL-2.0

//! A table of values, each with a few keys, a place in a queue and a time when it is due.
//!
//! It knows nothing of what it holds. No call does work in proportion to the table's size, but for
//! copying a directory that is full, and memory goes back as the table empties.

mod index;
mod invariants;
mod lists;
mod memory;
mod slab;
mod table;
mod wheel;

pub(super) use index::{HashKey, Key};
pub(super) use memory::Shortage;
pub use memory::{Block, Directory, Full, Memory, Owned};
pub(super) use slab::{Handle, SLOTS};
pub(super) use table::{Table, Value};
