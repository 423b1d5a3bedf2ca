// SPDX-License-Identifier: GPL-2.0

//! Points and lengths of time on one monotonic clock, which counts units of about 4 ms and never
//! wraps.

const NANOS_PER_SEC: u64 = 1_000_000_000;

/// The unit is 2^22 ns, which is about a jiffy.
const UNIT_SHIFT: u32 = 22;

const UNITS_PER_TICK: u64 = 256;
const LAST_UNIT: u64 = (1 << 40) - 1;

/// A reading of the clock, in the five bytes that an entry has room for. They last for 146 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed)]
pub struct Instant {
    high: u8,
    low: u32,
}

impl Instant {
    /// The clock's origin, which has always passed.
    pub const ORIGIN: Self = Self::from_units(0);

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
        let units = if units < LAST_UNIT { units } else { LAST_UNIT };
        Self {
            high: (units >> u32::BITS) as u8,
            low: units as u32,
        }
    }

    pub(super) const fn units(self) -> u64 {
        ((self.high as u64) << u32::BITS) | self.low as u64
    }

    /// The latest tick that has come.
    pub(super) const fn tick(self) -> Tick {
        Tick((self.units() / UNITS_PER_TICK) as u32)
    }

    /// The first tick that is more than `span` away.
    pub(super) const fn deadline_in(self, span: Span) -> Tick {
        let end = Self::from_units(self.units().wrapping_add(span.0 as u64));
        Tick(end.tick().0.saturating_add(1))
    }
}

/// One of the instants that a deadline can fall on. They are about 1.07 s apart, so that entries
/// expire in batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tick(pub(super) u32);

impl Tick {
    /// The one that has always passed.
    pub(crate) const ORIGIN: Self = Self(0);

    /// Later than any deadline.
    pub(crate) const NEVER: Self = Self(u32::MAX);

    /// When it comes, if ever.
    pub(super) fn instant(self) -> Option<Instant> {
        let units = u64::from(self.0).wrapping_mul(UNITS_PER_TICK);
        (self != Self::NEVER).then_some(Instant::from_units(units))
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
