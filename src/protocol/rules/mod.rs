// SPDX-License-Identifier: GPL-2.0

//! What one message, or the passing of time, does to one connection.
//!
//! Nothing here knows where connections are kept.

mod connection;
mod news;
mod opening;
mod resume;
mod steps;
mod timing;
mod transitions;
mod usual;
mod wait;

pub use connection::{Class, FreeReason, Legacy, State};
pub use news::Unanswered;
pub use opening::{Opening, Peer, Service};
pub use resume::Interim;
pub use timing::LONGEST_HOLD_SECS;

pub(super) use connection::{Connection, Doubt, Lap, Outlook, Phase, Replies, Request, Requester};
pub(super) use news::News;
pub(super) use timing::{Moment, Timing, LONGEST_HOLD};
pub(super) use transitions::Step;
pub(super) use usual::{rarely, Case};
pub(super) use wait::Wait;
