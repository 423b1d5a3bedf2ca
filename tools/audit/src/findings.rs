// SPDX-License-Identifier: GPL-2.0

//! Where the C code and the module part on one device, counted by function, fault, peer and service.

use std::collections::BTreeMap;
use std::fmt;

use protocol::{Function, Message, Opening};

/// How many rows of one function name a peer. Beyond that, its faults are only counted.
const NAMED_ROWS: usize = 100;

/// What the report says of a row, whichever code it is against.
pub trait Finding: Copy + Ord + fmt::Display {
    /// Its name for programs.
    fn kind(self) -> &'static str;

    /// The message that it struck.
    fn message(self) -> Option<&'static str>;
}

/// A message's name and its direction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Struck {
    pub mad: &'static str,
    pub outbound: bool,
}

impl fmt::Display for Struck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let way = if self.outbound { "outbound" } else { "inbound" };
        write!(f, "an {way} {}", self.mad)
    }
}

/// What the C code got wrong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Dropped(Struck),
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

impl Finding for Fault {
    fn kind(self) -> &'static str {
        match self {
            Self::Dropped(_) => "dropped",
            Self::Misrouted { .. } => "misrouted",
            Self::WireIdChanged { .. } => "wire_id_changed",
            Self::UntranslatedRej => "rej_untranslated",
            Self::Leaked(_) => "leaked",
        }
    }

    fn message(self) -> Option<&'static str> {
        match self {
            Self::Dropped(struck) => Some(struck.mad),
            Self::Misrouted { mad, .. } | Self::WireIdChanged { mad } => Some(mad),
            Self::UntranslatedRej => Some(Message::Rej.name()),
            Self::Leaked(_) => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Dropped(struck) => write!(f, "dropped {struck}"),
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

/// What the module would have done to a message that the C code passed. A reason is in the words
/// of the module's log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Dropped {
        struck: Struck,
        reason: &'static str,
    },
    SentElsewhere {
        mad: &'static str,
        to: Function,
    },
    FreedEarly {
        struck: Struck,
        reason: &'static str,
    },
}

impl Finding for Harm {
    fn kind(self) -> &'static str {
        match self {
            Self::Dropped { .. } => "dropped",
            Self::SentElsewhere { .. } => "sent_elsewhere",
            Self::FreedEarly { .. } => "freed_early",
        }
    }

    fn message(self) -> Option<&'static str> {
        match self {
            Self::Dropped { struck, .. } | Self::FreedEarly { struck, .. } => Some(struck.mad),
            Self::SentElsewhere { mad, .. } => Some(mad),
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Dropped { struck, reason } => write!(f, "would have dropped {struck} ({reason})"),
            Self::SentElsewhere { mad, to } => {
                write!(f, "would have sent a {mad} to function {}", to.number())
            }
            Self::FreedEarly { struck, reason } => {
                write!(
                    f,
                    "would have freed an entry ({reason}) that {struck} used later"
                )
            }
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

/// How often each finding was made, by the function that it struck. On RoCE that may not be known.
pub struct Tally<F>(pub BTreeMap<Option<Function>, BTreeMap<(F, Party), u64>>);

impl<F> Default for Tally<F> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<F: Finding> Tally<F> {
    pub fn add(&mut self, function: Option<Function>, finding: F, opening: Option<&Opening>) {
        let rows = self.0.entry(function).or_default();
        let party = opening.map_or(Party::Unnamed, |opening| Party::Named {
            peer: opening.peer.to_string(),
            service: opening.service.to_string(),
        });
        let mut row = (finding, party);
        if rows.len() >= NAMED_ROWS && !rows.contains_key(&row) {
            row.1 = Party::Unnamed;
        }
        *rows.entry(row).or_default() += 1;
    }

    /// The sum of the rows that are `wanted`.
    pub fn count(&self, wanted: impl Fn(Option<Function>, F) -> bool) -> u64 {
        let mut sum = 0;
        for (&function, rows) in &self.0 {
            for ((finding, _), times) in rows {
                if wanted(function, *finding) {
                    sum += times;
                }
            }
        }
        sum
    }
}

#[derive(Default)]
pub struct Findings {
    pub faults: Tally<Fault>,
    pub harms: Tally<Harm>,
    /// MADs that the C code dropped, of no connection that was followed.
    pub unjudged_drops: u64,
    /// The same for those that it passed.
    pub unjudged_passes: u64,
    /// Those among them that are REJs which left untranslated, and need an entry in the module.
    pub doubtful_rejs: u64,
    /// MADs that used an entry which the module would have freed, and could do without it.
    pub stragglers: u64,
    /// The most connections that each function was seen to hold at once.
    pub peaks: BTreeMap<Function, u64>,
}
