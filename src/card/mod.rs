// SPDX-License-Identifier: GPL-2.0

//! A physical function with SR-IOV: its map and lock, its MADs, its resets and its hand-overs.
//!
//! Each module uses only those that are listed before it.

mod host;
mod resets;
mod served;
mod turns;

mod frozen;

mod state;

mod budget;
mod cards;
pub(crate) mod delivery;

pub(crate) mod hand_over;
pub(crate) mod handlers;

pub(crate) use budget::Budget;
pub(crate) use cards::{Cards, MOST_CARDS};
pub(crate) use host::IdMap;
pub(crate) use served::Served;
pub(crate) use state::Card;
