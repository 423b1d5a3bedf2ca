// SPDX-License-Identifier: GPL-2.0

//! Points in time. Spans are plain nanoseconds.

pub(super) const NANOS_PER_SEC: u64 = 1_000_000_000;

/// Deadlines count in ticks of about 1.07 s, which also batches their expiry.
const TICK_SHIFT: u32 = 30;

/// A reading of a monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// Later than any deadline.
    pub const NEVER: Self = Self(u64::MAX);

    /// The instant `nanos` after the clock's origin, which may be up to a century ago.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds from `earlier` to `self`, or 0 if that is later.
    pub const fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The first deadline that is more than `nanos` away.
    pub(super) const fn after(self, nanos: u64) -> Deadline {
        Deadline(((self.0.wrapping_add(nanos) >> TICK_SHIFT) as u32).wrapping_add(1))
    }

    /// The latest deadline that has passed.
    pub(super) const fn tick(self) -> Deadline {
        Deadline((self.0 >> TICK_SHIFT) as u32)
    }
}

/// When something expires, rounded up to a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(u32);

impl Deadline {
    pub(super) const PASSED: Self = Self(0);
    pub(super) const NEVER: Self = Self(u32::MAX);

    pub(super) fn instant(self) -> Option<Instant> {
        (self != Self::NEVER).then_some(Instant(u64::from(self.0) << TICK_SHIFT))
    }
}

/// A compact instant, to about a millisecond, for spans of less than 52 days.
#[derive(Clone, Copy)]
pub(super) struct Stamp(u32);

impl Stamp {
    const SHIFT: u32 = 20;

    pub(super) const fn at(now: Instant) -> Self {
        Self((now.0 >> Self::SHIFT) as u32)
    }

    pub(super) const fn nanos_until(self, now: Instant) -> u64 {
        (Self::at(now).0.wrapping_sub(self.0) as u64) << Self::SHIFT
    }
}
