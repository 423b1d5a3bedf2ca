// SPDX-License-Identifier: GPL-2.0

//! Points and lengths of time. Both count in one unit, of about 4 ms.

use core::cmp::Ordering;

const NANOS_PER_SEC: u64 = 1_000_000_000;

/// The unit is 2^22 ns, which is about a jiffy.
const UNIT_SHIFT: u32 = 22;

/// Deadlines fall on whole ticks, of about 1.07 s, so that entries expire in batches.
const UNITS_PER_TICK: u64 = 256;

/// A reading of a monotonic clock.
///
/// An entry keeps four of these, so each takes only five bytes. Those last for 146 years, and
/// never wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed)]
pub struct Instant {
    low: u32,
    high: u8,
}

impl Ord for Instant {
    fn cmp(&self, other: &Self) -> Ordering {
        self.units().cmp(&other.units())
    }
}

impl PartialOrd for Instant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Instant {
    /// The clock's origin, which has always passed.
    pub const ORIGIN: Self = Self { high: 0, low: 0 };

    /// Later than any deadline.
    pub const NEVER: Self = Self {
        high: u8::MAX,
        low: u32::MAX,
    };

    /// The instant `nanos` after the clock's origin.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self::from_units(nanos >> UNIT_SHIFT)
    }

    /// Nanoseconds from `earlier` to `self`, or 0 if that is later.
    pub const fn nanos_since(self, earlier: Self) -> u64 {
        self.units().saturating_sub(earlier.units()) << UNIT_SHIFT
    }

    /// The instant `nanos` after this one.
    pub const fn nanos_later(self, nanos: u64) -> Self {
        Self::from_units(self.units().saturating_add(nanos >> UNIT_SHIFT))
    }

    pub(super) const fn from_units(units: u64) -> Self {
        const MOST: u64 = Instant::NEVER.units();
        let units = if units < MOST { units } else { MOST };
        Self {
            high: (units >> u32::BITS) as u8,
            low: units as u32,
        }
    }

    pub(super) const fn units(self) -> u64 {
        ((self.high as u64) << u32::BITS) | self.low as u64
    }

    /// The start of the tick with this number.
    pub(super) const fn from_tick(tick: u64) -> Self {
        Self::from_units(tick.saturating_mul(UNITS_PER_TICK))
    }

    /// The number of the latest tick that has begun.
    pub(super) const fn tick(self) -> u64 {
        self.units() / UNITS_PER_TICK
    }

    /// The start of the first tick that is more than `span` away.
    pub(super) const fn deadline_in(self, span: Span) -> Self {
        let end = self.units().wrapping_add(span.0 as u64);
        Self::from_units((end | (UNITS_PER_TICK - 1)).wrapping_add(1))
    }
}

/// A length of time, of up to 208 days.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u32);

impl Span {
    /// A span that is longer than `nanos`. It is rounded up to eight units, so that a sender whose
    /// timer runs a few jiffies late each time still stays within it.
    pub(super) const fn covering(nanos: u64) -> Self {
        Self(((nanos >> UNIT_SHIFT) as u32 | 7).saturating_add(1))
    }

    /// A span that is a little longer than `secs`.
    pub const fn from_secs(secs: u32) -> Self {
        Self::covering((secs as u64).saturating_mul(NANOS_PER_SEC))
    }

    /// Its whole seconds.
    pub const fn secs(self) -> u32 {
        (self.nanos() / NANOS_PER_SEC) as u32
    }

    pub(super) const fn nanos(self) -> u64 {
        (self.0 as u64) << UNIT_SHIFT
    }
}
