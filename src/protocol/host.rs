// SPDX-License-Identifier: GPL-2.0

//! What the core asks of its surroundings, and what it answers.

use super::{EntryView, Function, Instant, Shortage, Span, State};

/// The surroundings of one call into the map.
pub trait Host {
    /// The time, which never goes back.
    fn now(&self) -> Instant;

    /// The entries that a function may hold, unless it has a quota of its own.
    fn quota(&self) -> u32;

    /// The least time that an entry is kept after a message, up to the longest hold.
    fn min_hold(&self) -> Span;

    /// The function that owns a non-zero GUID on the MAD's port.
    fn function_of(&self, guid: u64) -> Option<Function>;

    /// Whether a [`Shortage`] for this MAD could not be met, so that asking again is useless.
    fn out_of_memory(&self) -> bool;

    /// Whether anyone wants events; they cost nothing otherwise.
    fn is_watching(&self) -> bool;

    /// Something happened to an entry.
    fn observe(&mut self, event: Event, entry: &EntryView);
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
    /// Meet this shortage and present it again. It is unmodified.
    Retry(Shortage),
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
    pub(super) const COUNT: usize = Self::NoMemory as usize + 1;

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
    pub(super) const COUNT: usize = Self::Flushed as usize + 1;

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
