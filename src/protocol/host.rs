// SPDX-License-Identifier: GPL-2.0

//! What the core asks of its surroundings, and what it answers.

use super::{
    entry::EntryView,
    figures::Figure,
    function::Function,
    rules::{FreeReason, Moment, State},
    tabulate::tabulate,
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

    /// Whether a function holds the QP with this number, or `None` if there is no way to ask.
    fn holds_qp(&self, function: Function, qpn: u32) -> Option<bool>;

    /// Whether [`Self::holds_qp`] has a way to ask.
    fn has_qp_lookup(&self) -> bool {
        self.holds_qp(Function::PHYSICAL, 0).is_some()
    }

    /// Whether anyone wants events of this kind; they cost nothing otherwise.
    fn is_watching(&self, event: Event) -> bool;

    /// Something happened to an entry.
    fn observe(&mut self, event: Event, entry: &EntryView);

    /// The map has found one of its own invariants broken. Only the first is reported.
    fn report_broken(&mut self, what: &'static str);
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

/// What to do with a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Send it on. It belongs to this function; with `None`, the driver's choice stands.
    Pass(Option<Function>),
    /// Drop it. It is unmodified.
    Drop(DropReason),
}

tabulate! {
    /// Why a MAD is dropped, with its words in the log and the figure that counts it.
    pub enum DropReason(0 name: &'static str, 1 figure: Figure) {
        /// It is not a CM message, or comes from a function that cannot exist.
        Malformed => ("malformed", Figure::Malformed),
        /// It names no entry.
        UnknownId => ("unknown id", Figure::UnknownId),
        /// It is a REQ for a port that no function owns.
        UnknownGid => ("unknown gid", Figure::UnknownGid),
        /// Its function may hold no more entries.
        OverQuota => ("over quota", Figure::OverQuota),
        /// There was no memory for its entry.
        NoMemory => ("no memory", Figure::NoMemory),
        /// The map has found one of its own invariants broken.
        Broken => ("internal error", Figure::LostOther),
    }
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
}
