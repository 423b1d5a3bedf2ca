// SPDX-License-Identifier: GPL-2.0

//! A deadline, and before it the time when an awaited answer is overdue.

use super::super::store::Tick;

/// An answer is overdue one window after the first transmission, when its sender has given up.
/// Resends and MRAs move only the deadline, so that a failure is reported long before that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    /// The next time that anything happens.
    pub(crate) due: Tick,
    /// The ticks from then to the deadline.
    pub(crate) grace: u16,
    pub(crate) resends: u8,
    /// Whether an answer is overdue at `due`.
    pub(crate) expects_answer: bool,
}

impl Wait {
    pub(crate) const FOR_EVER: Self = Self::until(Tick::NEVER);

    pub(crate) const fn until(due: Tick) -> Self {
        Self {
            due,
            grace: 0,
            resends: 0,
            expects_answer: false,
        }
    }

    pub(crate) const fn for_answer(due: Tick) -> Self {
        Self {
            expects_answer: true,
            ..Self::until(due)
        }
    }

    pub(crate) fn deadline(&self) -> Tick {
        Tick(self.due.0.saturating_add(self.grace.into()))
    }

    /// Moves the deadline, but never sooner.
    pub(crate) fn extend(&mut self, deadline: Tick) {
        let grace = deadline.0.saturating_sub(self.due.0);
        self.grace = self.grace.max(grace.try_into().unwrap_or(u16::MAX));
    }

    /// The awaited message was sent again.
    pub(crate) fn resend(&mut self, deadline: Tick) {
        self.resends = self.resends.saturating_add(1);
        self.extend(deadline);
    }

    /// Leaves only the deadline, and says whether an answer was still expected.
    pub(crate) fn settle(&mut self) -> bool {
        (self.due, self.grace) = (self.deadline(), 0);
        core::mem::take(&mut self.expects_answer)
    }
}
