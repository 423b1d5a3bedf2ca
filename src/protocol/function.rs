// SPDX-License-Identifier: GPL-2.0

//! The PCI functions of a device.

/// A PCI function, which the driver calls a slave. 0 is the physical function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function(u8);

impl Function {
    /// How many a device can have.
    pub const COUNT: usize = 128;

    /// The physical function.
    pub const PHYSICAL: Self = Self(0);

    /// Every function that a device can have.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// The function that the driver calls `slave`, if there can be one.
    pub fn new(slave: i32) -> Option<Self> {
        let number = u8::try_from(slave).ok()?;
        (usize::from(number) < Self::COUNT).then_some(Self(number))
    }

    /// Its number.
    pub fn number(self) -> u8 {
        self.0
    }
}

/// A function between two of its resets: the number in the low byte, and a generation above it.
///
/// A reset starts a new generation, which hides the old one's entries at once. The cleanup frees
/// them later, in batches, and cannot take the new guest's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Owner(pub(super) u32);

impl Owner {
    /// Stands for whichever function the driver picked, where the map is not told.
    pub(super) const UNKNOWN: Self = Self(Function::COUNT as u32);

    /// One for each function, and a last one for [`Self::UNKNOWN`].
    pub(super) const POSITIONS: usize = Function::COUNT + 1;

    pub(super) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << u8::BITS))
    }

    /// The function of an owner that is not [`Self::UNKNOWN`], as an entry's never is.
    pub(super) fn function(self) -> Function {
        Function((self.0 as usize % Function::COUNT) as u8)
    }

    pub(super) fn known_function(self) -> Option<Function> {
        (self != Self::UNKNOWN).then(|| self.function())
    }

    /// Its place among all owners, whatever its generation.
    pub(super) fn position(self) -> usize {
        position(self.known_function())
    }
}

/// A function's place among all owners, which is below [`Owner::POSITIONS`].
pub(super) fn position(function: Option<Function>) -> usize {
    // The remainder changes nothing, but lets the compiler drop the panic of a bounds check.
    function.map_or(Function::COUNT, |known| {
        usize::from(known.0) % Function::COUNT
    })
}
