// SPDX-License-Identifier: GPL-2.0

//! The PCI functions of a device, and what is kept for each.

use super::{eviction::Queues, memory::Memory, FreeReason, Host, Stats};

/// A PCI function, which the driver calls a slave. 0 is the physical function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
        (0..Self::COUNT as i32)
            .contains(&slave)
            .then_some(Self(slave as u8))
    }

    /// Its number.
    pub fn number(self) -> u8 {
        self.0
    }
}

/// A function between two of its resets: the number, with a generation above it.
///
/// A reset starts a new generation, which hides the old one's entries at once. A sweep frees them
/// later, in batches, and cannot take the new guest's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner(u32);

impl Owner {
    /// Stands for whichever function the driver picked, where the map is not told.
    pub(super) const UNKNOWN: Self = Self(Function::COUNT as u32);

    pub(super) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << u8::BITS))
    }

    pub(super) fn bits(self) -> u64 {
        u64::from(self.0)
    }

    /// The function of an owner that is not [`Self::UNKNOWN`], as an entry's never is.
    pub(super) fn function(self) -> Function {
        Function(self.0 as u8 % Function::COUNT as u8)
    }

    pub(super) fn known_function(self) -> Option<Function> {
        (self != Self::UNKNOWN).then(|| self.function())
    }
}

/// What one function holds.
pub(super) struct Account {
    pub(super) owner: Owner,
    pub(super) quota: Option<u32>,
    /// Entries that count against the quota: all but the inherited.
    pub(super) charged: u32,
    /// Such entries of earlier generations that are not swept yet.
    pub(super) stale: u32,
    /// What ended the last generation.
    pub(super) purged_by: FreeReason,
    pub(super) requests: u32,
    pub(super) evictable: Queues,
    pub(super) stats: Stats,
}

impl Account {
    #[inline(always)]
    pub(super) fn quota_under(&self, host: &impl Host) -> u32 {
        self.quota.unwrap_or_else(|| host.quota())
    }
}

/// An account for each function, and a last one for [`Owner::UNKNOWN`].
pub(super) struct Accounts<M: Memory>(M::Block<Account, { Function::COUNT + 1 }>);

impl<M: Memory> Accounts<M> {
    pub(super) fn new() -> Option<Self> {
        M::block(|number| Account {
            owner: Owner(number as u32),
            quota: None,
            charged: 0,
            stale: 0,
            purged_by: FreeReason::Reset,
            requests: 0,
            evictable: Queues::default(),
            stats: Stats::default(),
        })
        .map(Self)
    }

    #[inline(always)]
    fn position(function: Option<Function>) -> usize {
        function.map_or(Function::COUNT, |function| {
            usize::from(function.0) % Function::COUNT
        })
    }

    #[inline(always)]
    pub(super) fn of(&self, function: impl Into<Option<Function>>) -> &Account {
        &self.0[Self::position(function.into())]
    }

    #[inline(always)]
    pub(super) fn of_mut(&mut self, function: impl Into<Option<Function>>) -> &mut Account {
        &mut self.0[Self::position(function.into())]
    }

    /// The account that is, or was, this owner's.
    #[inline(always)]
    pub(super) fn of_owner(&mut self, owner: Owner) -> &mut Account {
        &mut self.0[usize::from(owner.0 as u8).min(Function::COUNT)]
    }

    /// Whether no reset has come since `owner`, who must be known, made something.
    #[inline(always)]
    pub(super) fn is_current(&self, owner: Owner) -> bool {
        self.of(owner.function()).owner == owner
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Account> {
        self.0.iter()
    }
}
