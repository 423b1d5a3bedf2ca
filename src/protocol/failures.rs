// SPDX-License-Identifier: GPL-2.0

//! The latest handshakes and disconnects that failed, kept for the operator.

use core::fmt;

use super::{
    figures::Figure,
    mad::{End, REASON_STALE_CONNECTION, REASON_TIMEOUT},
    rules::{Opening, Unanswered},
    time::Instant,
};

/// The failures that each function keeps.
const KEPT: usize = 32;

/// How the driver lost a MAD after the map had passed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It names one function's entry and is addressed to another.
    Misaddressed,
    /// The send ring was full.
    RingFull,
    /// The function's tunnel is not active.
    TunnelDown,
    /// The function does not have its P_Key.
    Pkey,
    /// It came on another VLAN than the function's.
    Vlan,
    /// The cause cannot be told.
    Other,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// One end sent a REJ.
    Rejected {
        /// That end.
        by: End,
        /// The REJ's reason.
        reason: u16,
    },
    /// One end did not answer.
    NoAnswer {
        /// That end.
        by: End,
        /// What it should have answered.
        to: Unanswered,
    },
    /// One end has asked for more time, and has not answered yet. The row is withdrawn when the
    /// wait ends in any way, and is never counted.
    Waiting {
        /// That end.
        by: End,
    },
    /// The function may hold no more entries.
    OverQuota,
    /// There was no memory for an entry.
    NoMemory,
    /// The driver lost a MAD.
    Lost(Loss),
}

impl Cause {
    /// Its name in debugfs.
    pub const fn name(self) -> &'static str {
        self.describe().0
    }

    /// The figure that counts it.
    pub const fn figure(self) -> Option<Figure> {
        self.describe().1
    }

    const fn describe(self) -> (&'static str, Option<Figure>) {
        use Figure::*;
        let (name, figure) = match self {
            Self::Waiting { .. } => return ("waiting", None),
            Self::Rejected { by, reason } => {
                let (name, sent, received) = match reason {
                    REASON_TIMEOUT => ("given_up", SentTimeout, ReceivedTimeout),
                    REASON_STALE_CONNECTION => ("rejected", SentStale, ReceivedStale),
                    1..=3 => ("rejected", SentNoResources, ReceivedNoResources),
                    8 => ("rejected", SentNoListener, ReceivedNoListener),
                    24 | 25 => ("rejected", SentRedirect, ReceivedRedirect),
                    28 => ("rejected", SentConsumer, ReceivedConsumer),
                    _ => ("rejected", SentOther, ReceivedOther),
                };
                match by {
                    End::Function => (name, sent),
                    End::Peer => (name, received),
                }
            }
            Self::NoAnswer { to, .. } => match to {
                Unanswered::Req => ("no_answer_req", ReqTimeouts),
                Unanswered::Mra => ("stalled", MraTimeouts),
                Unanswered::Rep => ("no_answer_rep", RepTimeouts),
                Unanswered::Dreq => ("no_answer_dreq", DreqTimeouts),
                Unanswered::SidrReq => ("no_answer_sidr_req", SidrReqTimeouts),
            },
            Self::OverQuota => ("over_quota", OverQuota),
            Self::NoMemory => ("no_memory", NoMemory),
            Self::Lost(loss) => match loss {
                Loss::Misaddressed => ("lost_misaddressed", LostMisaddressed),
                Loss::RingFull => ("lost_ring_full", LostRingFull),
                Loss::TunnelDown => ("lost_tunnel_down", LostTunnelDown),
                Loss::Pkey => ("lost_pkey", LostPkey),
                Loss::Vlan => ("lost_vlan", LostVlan),
                Loss::Other => ("lost_other", LostOther),
            },
        };
        (name, Some(figure))
    }
}

/// A failure, with its repeats: those of the same cause, peer, service, role and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// When it was last seen.
    pub at: Instant,
    /// When it was first seen.
    pub first_at: Instant,
    /// How often it was seen.
    pub count: u32,
    /// What went wrong.
    pub cause: Cause,
    /// How often the message in question was sent again, the last time.
    pub resends: u8,
    /// Whom and what it was about.
    pub opening: Opening,
    /// An id that tells its latest connection from the function's others.
    pub(super) id: u32,
}

impl Failure {
    pub(super) fn new(at: Instant, cause: Cause, resends: u8, opening: Opening, id: u32) -> Self {
        Self {
            at,
            first_at: at,
            count: 1,
            cause,
            resends,
            opening,
            id,
        }
    }

    pub(super) fn is_provisional(&self) -> bool {
        matches!(self.cause, Cause::Waiting { .. })
    }

    fn is_repeated_by(&self, cause: Cause, opening: &Opening) -> bool {
        let began = opening.began;
        self.cause == cause
            && Opening {
                began,
                ..self.opening
            } == *opening
    }
}

/// Its fields as debugfs lists them, from the cause on.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cause={} ", self.cause.name())?;
        match self.cause {
            Cause::Rejected { by, reason } => write!(f, "by={} reason={reason}", by.name()),
            Cause::NoAnswer { by, .. } | Cause::Waiting { by } => {
                write!(f, "by={} reason=-", by.name())
            }
            _ => f.write_str("by=host reason=-"),
        }?;
        write!(f, " resends={} {}", self.resends, self.opening)
    }
}

/// One function's latest failures, oldest first, after any vacant places.
pub(super) struct Failures([Option<Failure>; KEPT]);

impl Failures {
    pub(super) const NONE: Self = Self([None; KEPT]);

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Failure> {
        self.0.iter().flatten()
    }

    /// The latest row that a failure would repeat.
    fn find(&self, cause: Cause, opening: &Opening) -> Option<usize> {
        let is_repeated =
            |row: &Option<Failure>| row.is_some_and(|old| old.is_repeated_by(cause, opening));
        self.0.iter().rposition(is_repeated)
    }

    /// Adds the latest failure. A repeat takes the place of its earlier row, so that a client which
    /// tries again and again does not push out other failures.
    pub(super) fn add(&mut self, mut new: Failure) {
        let repeated = self.find(new.cause, &new.opening);
        if let Some(Some(old)) = repeated.and_then(|row| self.0.get(row)) {
            new.first_at = old.first_at;
            new.count = old.count.saturating_add(1);
            // One message has failed each time that it was sent.
            if new.id == old.id {
                new.resends = new.resends.max(old.resends.saturating_add(1));
            }
        }
        let mut carried = Some(new);
        for row in self.0.iter_mut().skip(repeated.unwrap_or(0)).rev() {
            carried = core::mem::replace(row, carried);
        }
    }

    /// Adds one that is older than all others, if there is room and it is not there yet.
    pub(super) fn add_older(&mut self, old: Failure) {
        let includes_it = |row: &Failure| {
            row.is_repeated_by(old.cause, &old.opening)
                && row.first_at == old.first_at
                && (row.id == old.id || row.count > old.count)
        };
        if self.iter().all(|row| row.at >= old.at && !includes_it(row)) {
            if let Some(vacant) = self.0.iter_mut().rfind(|row| row.is_none()) {
                *vacant = Some(old);
            }
        }
    }

    /// Takes back one failure that was added, unless others have pushed it out.
    pub(super) fn withdraw(&mut self, cause: Cause, opening: &Opening) {
        if let Some(Some(failure)) = self
            .find(cause, opening)
            .and_then(|row| self.0.get_mut(row))
        {
            failure.count = failure.count.saturating_sub(1);
            self.retain(|failure| failure.count != 0);
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Failure) -> bool) {
        for place in 0..KEPT {
            if matches!(self.0.get(place), Some(Some(failure)) if !keep(failure)) {
                // The older rows move up, and leave the first place vacant.
                let mut carried = None;
                for row in self.0.iter_mut().take(place.saturating_add(1)) {
                    carried = core::mem::replace(row, carried);
                }
            }
        }
    }
}
