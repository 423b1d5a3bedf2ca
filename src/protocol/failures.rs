// SPDX-License-Identifier: GPL-2.0

//! The latest handshakes and disconnects that failed, kept for the operator.

use core::fmt;

use super::{
    figures::Figure,
    mad::{End, REASON_STALE_CONNECTION, REASON_TIMEOUT},
    rules::{News, Opening, Unanswered},
    time::Instant,
};

/// The failures that each function keeps.
pub(super) const KEPT: usize = 32;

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
    /// The function may hold no more entries.
    OverQuota,
    /// There was no memory for an entry.
    NoMemory,
    /// The driver lost a MAD.
    Lost(Loss),
}

impl Cause {
    /// What has gone wrong by this news, if anything, and after how many resends.
    #[inline(always)]
    pub(super) fn of(news: News) -> Option<(Self, u8)> {
        match news {
            News::Rejected {
                by,
                reason,
                resends,
            } => Some((Self::Rejected { by, reason }, resends)),
            News::Overdue { what, by, resends } => Some((Self::NoAnswer { by, to: what }, resends)),
            _ => None,
        }
    }

    /// Its name in debugfs, and the figure that counts it.
    pub const fn describe(self) -> (&'static str, Figure) {
        use Figure::*;
        match self {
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
        }
    }
}

/// One failure.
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
    /// How often the message in question was sent again.
    pub resends: u8,
    /// Whom and what it was about.
    pub opening: Opening,
    /// An id that tells its connection from the function's others.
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
}

/// Its fields as debugfs lists them, from the cause on.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cause={} ", self.cause.describe().0)?;
        match self.cause {
            Cause::Rejected { by, reason } => write!(f, "by={} reason={reason}", by.name()),
            Cause::NoAnswer { by, .. } => write!(f, "by={} reason=-", by.name()),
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

    /// A message that fails each time it is resent takes one row.
    pub(super) fn add(&mut self, mut new: Failure) {
        let identity = |it: &Failure| (it.id, it.cause, it.opening.peer, it.opening.service);
        let same = |row: &Option<Failure>| row.is_some_and(|it| identity(&it) == identity(&new));
        let replaced = self.0.iter().position(same);
        if let Some(Some(old)) = replaced.and_then(|row| self.0.get(row)) {
            new.resends = new.resends.max(old.resends.saturating_add(1));
        }
        let mut carried = Some(new);
        for row in self.0.iter_mut().skip(replaced.unwrap_or(0)).rev() {
            carried = core::mem::replace(row, carried);
        }
    }

    /// Adds one that is older than all others, if there is room and it is not there yet.
    pub(super) fn add_older(&mut self, old: Failure) {
        if self.iter().all(|it| it.at >= old.at && *it != old) {
            if let Some(row) = self.0.iter_mut().rfind(|row| row.is_none()) {
                *row = Some(old);
            }
        }
    }
}
