// SPDX-License-Identifier: GPL-2.0

//! The PCI functions of a device.

use core::{fmt, num::NonZeroU8};

/// A PCI function, which the driver calls a slave. 0 is the physical function.
// The top bit is always set, so that an `Option` of it is one byte too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function(NonZeroU8);

impl Function {
    /// How many a device can have.
    pub const COUNT: usize = 128;

    /// The physical function.
    pub const PHYSICAL: Self = Self::wrapping(0);

    const fn wrapping(number: u8) -> Self {
        match NonZeroU8::new(number | 0x80) {
            Some(bits) => Self(bits),
            None => Self(NonZeroU8::MAX),
        }
    }

    /// Every function that a device can have.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self::wrapping)
    }

    /// The function that the driver calls `slave`, if there can be one.
    pub fn new(slave: i32) -> Option<Self> {
        ((slave as u32) < Self::COUNT as u32).then(|| Self::wrapping(slave as u8))
    }

    /// Its number.
    pub fn number(self) -> u8 {
        self.0.get() & 0x7f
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner(pub(super) u32);

impl Owner {
    /// Stands for whichever function the driver picked, where the map is not told.
    pub(super) const UNKNOWN: Self = Self(Function::COUNT as u32);

    pub(super) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << u8::BITS))
    }

    /// The function of an owner that is not [`Self::UNKNOWN`], as an entry's never is.
    pub(super) fn function(self) -> Function {
        Function::wrapping(self.0 as u8)
    }

    pub(super) fn known_function(self) -> Option<Function> {
        (self != Self::UNKNOWN).then(|| self.function())
    }
}
