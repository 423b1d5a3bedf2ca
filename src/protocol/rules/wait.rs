// SPDX-License-Identifier: GPL-2.0

//! What a connection is waiting for, and for how long.

use super::super::{
    mad::End,
    time::{Instant, Tick},
};

/// The wait that a message begins. Resends and MRAs lengthen it, and the answer ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    /// When it began.
    pub(crate) since: Instant,
    /// When to see whether the answer has failed to come, or never if none is expected.
    pub(crate) overdue: Tick,
    /// When no more messages can come.
    pub(crate) deadline: Tick,
    /// The longest service timeout that an MRA has asked for, or 0.
    pub(crate) mra_timeout: u8,
    pub(crate) resends: u8,
    /// The end that is listed among the failures as slow to answer, if one is.
    pub(crate) slow_end: Option<End>,
}

impl Wait {
    /// A wait for stragglers only.
    pub(crate) const fn until(now: Instant, deadline: Tick) -> Self {
        Self {
            since: now,
            overdue: Tick::NEVER,
            deadline,
            mra_timeout: 0,
            resends: 0,
            slow_end: None,
        }
    }

    pub(crate) const fn for_ever(now: Instant) -> Self {
        Self::until(now, Tick::NEVER)
    }

    pub(crate) const fn for_answer(now: Instant, deadline: Tick) -> Self {
        Self {
            overdue: deadline,
            ..Self::until(now, deadline)
        }
    }

    /// The next time that anything happens.
    pub(crate) fn due(&self) -> Tick {
        self.overdue.min(self.deadline)
    }

    /// Moves the deadline, but never sooner.
    pub(crate) fn extend(&mut self, deadline: Tick) {
        self.deadline = self.deadline.max(deadline);
    }

    /// The awaited message was sent again.
    pub(crate) fn resend(&mut self, deadline: Tick) {
        self.resends = self.resends.saturating_add(1);
        self.extend(deadline);
    }

    /// Leaves only the deadline.
    pub(crate) fn expect_no_answer(&mut self) {
        self.overdue = Tick::NEVER;
        self.slow_end = None;
    }
}
