// SPDX-License-Identifier: GPL-2.0

//! What one message, or the passing of time, does to one connection.
//!
//! [`connection`] works out which [`input`] a message is to it. [`transitions`] has the [`rule`]
//! for that input in each [`phase`], which the connection then carries out. Nothing here knows
//! where connections are kept.

// Each module uses only those above it.
mod news;
mod opening;
mod timing;
mod wait;

pub(crate) mod input;
pub(crate) mod phase;
pub(crate) mod rule;

mod inherited;
pub(crate) mod transitions;

mod step;

mod connection;
mod resume;

pub use connection::QpStatus;
pub use news::Unanswered;
pub use opening::{Opening, Peer, Service};
pub use phase::{Class, FreeReason, Legacy, State};
pub use resume::Interim;
pub use step::Link;
pub use timing::LONGEST_HOLD_SECS;

pub(super) use connection::{Connection, Migration, Requester};
pub(super) use news::News;
pub(super) use phase::{Phase, Standing};
pub(super) use resume::resume;
pub(super) use step::{Request, Step};
pub(super) use timing::{Moment, Timing, LONGEST_HOLD};
pub(super) use wait::Wait;
