// SPDX-License-Identifier: GPL-2.0

//! The PCI functions of a device.

use core::{fmt, num::NonZeroU32};

/// A PCI function, which the driver calls a slave. 0 is the physical function.
// The bit above its number is always set, so that a `Verdict` is two registers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function(NonZeroU32);

impl Function {
    /// How many a device can have.
    pub const COUNT: usize = 128;

    /// The physical function.
    pub const PHYSICAL: Self = Self(NonZeroU32::MIN.saturating_add(Self::COUNT as u32 - 1));

    /// Every function that a device can have.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(Self::new)
    }

    /// The function that the driver calls `slave`, if there can be one.
    pub fn new(slave: i32) -> Option<Self> {
        ((slave as u32) < Self::COUNT as u32).then(|| Owner(slave as u32).function())
    }

    /// Its number.
    pub fn number(self) -> u8 {
        (self.0.get() as usize % Self::COUNT) as u8
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.number())
    }
}

/// A function between two of its resets: the number, with a generation above it.
///
/// A reset starts a new generation, which hides the old one's entries at once. The cleanup frees
/// them later, in batches, and cannot take the new guest's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Owner(pub(super) u32);

impl Owner {
    /// Stands for whichever function the driver picked, where the map is not told.
    pub(super) const UNKNOWN: Self = Self(Function::COUNT as u32);

    /// More than are used, so that none needs a bounds check.
    pub(super) const POSITIONS: usize = 1 << u8::BITS;

    pub(super) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << u8::BITS))
    }

    /// The function of an owner that is not [`Self::UNKNOWN`], as an entry's never is.
    pub(super) fn function(self) -> Function {
        Function(Function::PHYSICAL.0 | (self.0 as usize % Function::COUNT) as u32)
    }

    /// Its place among all owners, whatever its generation.
    pub(super) fn position(self) -> usize {
        (self.0 as u8).into()
    }

    pub(super) fn known_function(self) -> Option<Function> {
        (self != Self::UNKNOWN).then(|| self.function())
    }
}
