// SPDX-License-Identifier: GPL-2.0

//! What is kept for each function.

use super::{
    failures::{Failure, Failures},
    figures::{Figure, Stats},
    function::{Function, Owner},
    host::FreeReason,
    rules::{Class, State},
    store::{Memory, Owned},
};

/// One for each function, and a last one for [`Owner::UNKNOWN`].
pub(super) const ACCOUNTS: usize = Function::COUNT + 1;

pub(super) const CLASSES: usize = Class::Inherited as usize + 1;

pub(super) struct Account {
    pub(super) owner: Owner,
    pub(super) quota: Option<u32>,
    /// Its entries that count against the quota, and those of them that cannot be evicted.
    pub(super) charged: u32,
    pub(super) alive: u32,
    /// Charged entries of earlier generations that are not freed yet.
    pub(super) stale: u32,
    /// What ended the last generation.
    pub(super) purged_by: FreeReason,
    pub(super) requests: u32,
    /// A bit for each figure that saved state has added to.
    pub(super) restored: u128,
    pub(super) stats: Stats,
}

impl Account {
    /// Counts an entry into a state and a class, or with -1 out of them.
    #[inline(always)]
    pub(super) fn count_entry(&mut self, state: State, class: Class, change: i32) {
        self.stats.add(state.figure(), i64::from(change) as u64);
        if class != Class::Inherited {
            self.charged = self.charged.wrapping_add_signed(change);
        }
        if class == Class::Alive {
            self.alive = self.alive.wrapping_add_signed(change);
        }
    }
}

/// The place of a function's account, which also numbers its queues.
pub(super) fn position(function: Option<Function>) -> usize {
    function.map_or(Function::COUNT, |it| it.number().into())
}

pub(super) struct Accounts<M: Memory> {
    accounts: Owned<M, Account, ACCOUNTS>,
    failures: Owned<M, Failures, ACCOUNTS>,
}

// No position is past the last account.
#[expect(clippy::indexing_slicing)]
impl<M: Memory> Accounts<M> {
    pub(super) fn new() -> Option<Self> {
        let accounts = M::block(|number| Account {
            owner: Owner(number as u32),
            quota: None,
            charged: 0,
            alive: 0,
            stale: 0,
            purged_by: FreeReason::Reset,
            requests: 0,
            restored: 0,
            stats: Stats::ZERO,
        })?;
        let failures = M::block(|_| Failures::NONE)?;
        Some(Self { accounts, failures })
    }

    pub(super) fn of(&self, function: impl Into<Option<Function>>) -> &Account {
        &self.accounts.items[position(function.into())]
    }

    pub(super) fn of_mut(&mut self, function: impl Into<Option<Function>>) -> &mut Account {
        &mut self.accounts.items[position(function.into())]
    }

    pub(super) fn failures(&self, function: Option<Function>) -> &Failures {
        &self.failures.items[position(function)]
    }

    pub(super) fn failures_mut(&mut self, function: Option<Function>) -> &mut Failures {
        &mut self.failures.items[position(function)]
    }
}

impl<M: Memory> Accounts<M> {
    /// Whether no reset has come since `owner` made something.
    pub(super) fn is_current(&self, owner: Owner) -> bool {
        owner == Owner::UNKNOWN || self.of(owner.function()).owner == owner
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Account> {
        self.accounts.items.iter()
    }

    pub(super) fn count(&mut self, function: impl Into<Option<Function>>, figure: Figure) {
        self.of_mut(function).stats.up(figure);
    }

    /// Counts and lists a failure.
    #[cold]
    pub(super) fn fail(&mut self, function: Option<Function>, failure: Failure) {
        self.count(function, failure.cause.describe().1);
        self.failures_mut(function).add(failure);
    }
}
