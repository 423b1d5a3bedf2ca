// SPDX-License-Identifier: GPL-2.0

//! What the core asks of its surroundings, and what it answers.

use super::{
    entry::EntryView,
    figures::Figure,
    function::Function,
    rules::{Ending, Moment, State},
    time::{Instant, Span},
};

/// The surroundings of one call into the map.
pub trait Host {
    /// The time, which never goes back.
    fn now(&self) -> Instant;

    /// The entries that a function may hold, unless it has a quota of its own.
    fn quota(&self) -> u32;

    /// The least time that an entry is kept after a message, up to the longest hold.
    fn min_hold(&self) -> Span;

    /// The function that owns a non-zero GUID on a port.
    fn function_of(&self, port: u8, guid: u64) -> Option<Function>;

    /// Whether anyone wants events; they cost nothing otherwise.
    fn is_watching(&self) -> bool;

    /// Something happened to an entry.
    fn observe(&mut self, event: Event, entry: &EntryView);
}

pub(super) fn moment(host: &impl Host) -> Moment {
    Moment {
        now: host.now(),
        min_hold: host.min_hold(),
    }
}

/// A step in an entry's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was made, or inherited.
    Made,
    /// It left this state.
    Left(State),
    /// Its memory was released.
    Freed(FreeReason),
}

/// The link layer that a MAD came in on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The map picks the function.
    InfiniBand,
    /// The driver has picked it, and does not say which.
    Roce,
}

/// What to do with a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Send it on. It belongs to this function; with `None`, the driver's choice stands.
    Pass(Option<Function>),
    /// Drop it. It is unmodified.
    Drop(DropReason),
}

/// Why a MAD is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropReason {
    /// It is not a CM message, or comes from a function that cannot exist.
    Malformed,
    /// It names no entry.
    UnknownId,
    /// It is a REQ for a port that no function owns.
    UnknownGid,
    /// Its function may hold no more entries.
    OverQuota,
    /// There was no memory for its entry.
    NoMemory,
}

impl DropReason {
    /// What a handler returns. The driver drops on any error; these are the C code's.
    pub const fn errno(self, outbound: bool) -> i32 {
        const ENOENT: i32 = 2;
        const ENOMEM: i32 = 12;
        const EINVAL: i32 = 22;
        match self {
            Self::OverQuota | Self::NoMemory => -ENOMEM,
            Self::UnknownId | Self::UnknownGid if !outbound => -ENOENT,
            _ => -EINVAL,
        }
    }

    /// The figure that counts it.
    pub const fn figure(self) -> Figure {
        match self {
            Self::Malformed => Figure::Malformed,
            Self::UnknownId => Figure::UnknownId,
            Self::UnknownGid => Figure::UnknownGid,
            Self::OverQuota => Figure::OverQuota,
            Self::NoMemory => Figure::NoMemory,
        }
    }

    /// Its words in the log.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::UnknownId => "unknown id",
            Self::UnknownGid => "unknown gid",
            Self::OverQuota => "over quota",
            Self::NoMemory => "no memory",
        }
    }
}

/// Why an entry is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeReason {
    /// The hold after a DREQ ended.
    Disconnected,
    /// The hold after a REJ ended.
    Rejected,
    /// A handshake or a SIDR exchange can go no further.
    TimedOut,
    /// Its function needed the room.
    Evicted,
    /// Its function was reset.
    Reset,
    /// The operator flushed its function.
    Flushed,
}

impl FreeReason {
    pub(super) const fn of(ending: Ending) -> Self {
        match ending {
            Ending::Disconnected => Self::Disconnected,
            Ending::Rejected => Self::Rejected,
            Ending::TimedOut => Self::TimedOut,
        }
    }

    /// The figure that counts it.
    pub const fn figure(self) -> Figure {
        match self {
            Self::Disconnected | Self::Rejected | Self::TimedOut => Figure::Expired,
            Self::Evicted => Figure::Evicted,
            Self::Reset => Figure::Reset,
            Self::Flushed => Figure::Flushed,
        }
    }

    /// Its words in the log.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Disconnected => "disconnected",
            Self::Rejected => "rejected",
            Self::TimedOut => "timed out",
            Self::Evicted => "evicted",
            Self::Reset => "reset",
            Self::Flushed => "flushed",
        }
    }
}
