// SPDX-License-Identifier: GPL-2.0

//! Points and spans of time, in the compact forms that entries keep.

pub(super) const NANOS_PER_SEC: u64 = 1_000_000_000;

/// Deadlines count in ticks of about 1.07 s, which also batches their expiry.
const TICK_SHIFT: u32 = 30;

/// A reading of a monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    /// Later than any deadline.
    pub const NEVER: Self = Deadline::NEVER.as_instant();

    /// The instant `nanos` after the clock's origin, which may be up to a century ago.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds from `earlier` to `self`, or 0 if that is later.
    pub const fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// A deadline that is more than `span` away, by little more than a tick at most.
    #[inline(always)]
    pub(super) const fn after(self, span: Span) -> Deadline {
        let end = (self.0 >> Span::SHIFT).wrapping_add(span.0 as u64);
        Deadline(((end >> (TICK_SHIFT - Span::SHIFT)) as u32).wrapping_add(1))
    }

    /// The latest deadline that has passed.
    pub(super) const fn tick(self) -> Deadline {
        Deadline((self.0 >> TICK_SHIFT) as u32)
    }
}

/// A length of time in units of about 34 ms, so that the longest hold fits in 16 bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u32);

impl Span {
    const SHIFT: u32 = 25;

    /// The shortest that is longer than `nanos`, which must be under four years.
    #[inline(always)]
    pub(super) const fn covering(nanos: u64) -> Self {
        Self(((nanos >> Self::SHIFT) as u32).wrapping_add(1))
    }

    /// The shortest that is longer than `secs`.
    pub const fn from_secs(secs: u32) -> Self {
        Self::covering(secs as u64 * NANOS_PER_SEC)
    }

    /// Its whole seconds.
    pub const fn secs(self) -> u32 {
        (self.nanos() / NANOS_PER_SEC) as u32
    }

    pub(super) const fn nanos(self) -> u64 {
        (self.0 as u64) << Self::SHIFT
    }
}

/// When something expires, rounded up to a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(u32);

impl Deadline {
    pub(super) const PASSED: Self = Self(0);
    pub(super) const NEVER: Self = Self(u32::MAX);

    pub(super) const fn as_instant(self) -> Instant {
        Instant((self.0 as u64) << TICK_SHIFT)
    }

    pub(super) fn instant(self) -> Option<Instant> {
        (self != Self::NEVER).then_some(self.as_instant())
    }
}

/// A compact instant, to about an eighth of a second, for spans of up to two hours.
#[derive(Clone, Copy)]
pub(super) struct Stamp(u16);

impl Stamp {
    const SHIFT: u32 = 27;

    #[inline(always)]
    pub(super) const fn at(now: Instant) -> Self {
        Self((now.0 >> Self::SHIFT) as u16)
    }

    /// Never more than has passed, and too little once the stamp has wrapped.
    pub(super) const fn nanos_until(self, now: Instant) -> u64 {
        (Self::at(now).0.wrapping_sub(self.0).saturating_sub(1) as u64) << Self::SHIFT
    }
}
