// SPDX-License-Identifier: GPL-2.0

//! Points and spans of time, in the compact forms that entries keep.

use super::store::Tick;

const NANOS_PER_SEC: u64 = 1_000_000_000;

/// Deadlines count in ticks of about 1.07 s, which also batches their expiry.
const TICK_SHIFT: u32 = 30;

/// A reading of a monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub(super) u64);

impl Instant {
    /// Later than any deadline.
    pub const NEVER: Self = Self::at(Tick::NEVER);

    /// The instant `nanos` after the clock's origin, which may be up to a century ago.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds from `earlier` to `self`, or 0 if that is later.
    pub const fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The instant `nanos` after this one.
    pub const fn nanos_later(self, nanos: u64) -> Self {
        Self(self.0.saturating_add(nanos))
    }

    /// When a tick comes.
    pub(super) const fn at(tick: Tick) -> Self {
        Self((tick.0 as u64) << TICK_SHIFT)
    }

    /// A tick that is more than `span` away, by little more than one at most.
    pub(super) const fn after(self, span: Span) -> Tick {
        let end = (self.0 >> Span::SHIFT).wrapping_add(span.0 as u64);
        Tick((end.wrapping_add(Span::TICK) / Span::TICK) as u32)
    }

    /// The latest tick that has come.
    pub(super) const fn tick(self) -> Tick {
        Tick((self.0 >> TICK_SHIFT) as u32)
    }
}

/// A length of time in units of about 34 ms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub u32);

impl Span {
    const SHIFT: u32 = 25;
    const TICK: u64 = 1 << (TICK_SHIFT - Self::SHIFT);

    /// The shortest that is longer than `nanos`, which must be under four years.
    pub(super) const fn covering(nanos: u64) -> Self {
        Self(((nanos >> Self::SHIFT) as u32).wrapping_add(1))
    }

    /// The shortest that is longer than `secs`.
    pub const fn from_secs(secs: u32) -> Self {
        Self::covering((secs as u64).wrapping_mul(NANOS_PER_SEC))
    }

    /// Its whole seconds.
    pub const fn secs(self) -> u32 {
        (self.nanos() / NANOS_PER_SEC) as u32
    }

    pub(super) const fn nanos(self) -> u64 {
        (self.0 as u64) << Self::SHIFT
    }
}

/// An instant in two bytes, to about an eighth of a second, for spans of up to two hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(super) [u8; 2]);

impl Stamp {
    const SHIFT: u32 = 27;

    pub(super) const fn at(now: Instant) -> Self {
        Self(((now.0 >> Self::SHIFT) as u16).to_le_bytes())
    }

    /// Never more than has passed, and too little once the stamp has wrapped.
    pub(super) const fn nanos_until(self, now: Instant) -> u64 {
        let units = u16::from_le_bytes(Self::at(now).0).wrapping_sub(u16::from_le_bytes(self.0));
        (units.saturating_sub(1) as u64) << Self::SHIFT
    }
}

/// An instant in five bytes, to about 4 ms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date(pub(super) [u8; 5]);

impl Date {
    const SHIFT: u32 = 22;

    pub(super) const fn at(now: Instant) -> Self {
        let bytes = (now.0 >> Self::SHIFT).to_le_bytes();
        let [low @ .., _, _, _] = bytes;
        Self(low)
    }

    pub(super) const fn nanos_until(self, now: Instant) -> u64 {
        let [a, b, c, d, e] = self.0;
        let units = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
        (now.0 >> Self::SHIFT).saturating_sub(units) << Self::SHIFT
    }
}
