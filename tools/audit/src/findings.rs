// SPDX-License-Identifier: GPL-2.0

//! What the C code got wrong on one device, counted by function, fault, peer and service.

use std::collections::BTreeMap;
use std::fmt;

use protocol::{Function, Message, Opening};

/// How many rows of one function name a peer. Beyond that, its faults are only counted.
const NAMED_ROWS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Dropped { mad: &'static str, outbound: bool },
    Misrouted { mad: &'static str, to: i32 },
    WireIdChanged { mad: &'static str },
    UntranslatedRej,
    Leaked(Leak),
}

/// What ended a connection whose entry the C code keeps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leak {
    Rejected,
    Unanswered,
    Lookup,
    Reset,
}

impl Fault {
    /// Its name for programs.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Dropped { .. } => "dropped",
            Self::Misrouted { .. } => "misrouted",
            Self::WireIdChanged { .. } => "wire_id_changed",
            Self::UntranslatedRej => "rej_untranslated",
            Self::Leaked(_) => "leaked",
        }
    }

    /// The message that it struck.
    pub fn message(self) -> Option<&'static str> {
        match self {
            Self::Dropped { mad, .. } | Self::Misrouted { mad, .. } => Some(mad),
            Self::WireIdChanged { mad } => Some(mad),
            Self::UntranslatedRej => Some(Message::Rej.name()),
            Self::Leaked(_) => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Dropped { mad, outbound } => {
                let way = if outbound { "outbound" } else { "inbound" };
                write!(f, "dropped an {way} {mad}")
            }
            Self::Misrouted { mad, to } => write!(f, "misrouted a {mad} to function {to}"),
            Self::WireIdChanged { mad } => {
                write!(f, "changed the wire id in mid-handshake, at a {mad}")
            }
            Self::UntranslatedRej => f.write_str("let a REJ leave untranslated"),
            Self::Leaked(leak) => f.write_str(match leak {
                Leak::Rejected => "leaks the entry of a rejected handshake",
                Leak::Unanswered => "leaks the entry of an unanswered handshake",
                Leak::Lookup => "leaks the entry of a SIDR request",
                Leak::Reset => "leaks an entry at a reset, unless the peer disconnects",
            }),
        }
    }
}

/// The other end, in the words of the module's `entries` file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Named {
        peer: String,
        service: String,
    },
    /// The message belongs to no connection, or the function has too many rows.
    Unnamed,
}

pub type Rows = BTreeMap<(Fault, Party), u64>;

#[derive(Default)]
pub struct Findings {
    /// By the function that was wronged. On RoCE that may not be known.
    pub by_function: BTreeMap<Option<Function>, Rows>,
    /// MADs that the C code dropped, of no connection that was followed.
    pub unjudged_drops: u64,
    /// MADs that the module would have dropped at its default quota.
    pub over_quota: u64,
}

impl Findings {
    pub fn add(&mut self, function: Option<Function>, fault: Fault, opening: Option<&Opening>) {
        let rows = self.by_function.entry(function).or_default();
        let party = opening.map_or(Party::Unnamed, |opening| Party::Named {
            peer: opening.peer.to_string(),
            service: opening.service.to_string(),
        });
        let mut row = (fault, party);
        if rows.len() >= NAMED_ROWS && !rows.contains_key(&row) {
            row.1 = Party::Unnamed;
        }
        *rows.entry(row).or_default() += 1;
    }
}
