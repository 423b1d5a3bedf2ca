// SPDX-License-Identifier: GPL-2.0

//! What is kept for each function.

use super::{
    failures::{Failure, Failures},
    figures::{Figure, Stats},
    function::{Function, Owner},
    rules::{Class, FreeReason, News, State},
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
    /// A bit for each figure that saved state has added to.
    pub(super) restored: u128,
    pub(super) stats: Stats,
}

impl Account {
    /// Counts an entry into a state and a class, or with -1 out of them.
    pub(super) fn count_entry(&mut self, state: State, class: Class, change: i32) {
        self.stats.add(state.figure(), change as u64);
        self.stats.add(Figure::Total, change as u64);
        if class != Class::Inherited {
            self.charged = self.charged.wrapping_add_signed(change);
        }
        if class == Class::Alive {
            self.alive = self.alive.wrapping_add_signed(change);
        }
    }

    /// Counts news that is not of a failure. `age` is the connection's in nanoseconds, if known.
    #[inline(always)]
    pub(super) fn count_news(&mut self, news: News, age: impl FnOnce() -> Option<u64>) {
        if matches!(news, News::Resent) {
            self.stats.add(Figure::Resends, 1);
        } else if matches!(news, News::Established) {
            self.stats.add(Figure::Established, 1);
            if let Some(millis) = age().map(|nanos| nanos / 1_000_000) {
                self.stats.add(Figure::of_setup(millis), 1);
                self.stats.add(Figure::SetupSumMs, millis);
            }
        }
    }
}

fn position(function: Option<Function>) -> usize {
    function.map_or(Owner::UNKNOWN.position(), |it| it.number().into())
}

pub(super) struct Accounts<M: Memory> {
    accounts: Owned<M, Account, ACCOUNTS>,
    failures: Owned<M, Failures, ACCOUNTS>,
}

#[expect(clippy::indexing_slicing, reason = "each position has an account")]
impl<M: Memory> Accounts<M> {
    pub(super) fn new() -> Option<Self> {
        let accounts = M::block(|number| Account {
            owner: Owner(number as u32),
            quota: None,
            charged: 0,
            alive: 0,
            stale: 0,
            purged_by: FreeReason::Reset,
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

    /// Whether no reset has come since `owner` made something.
    pub(super) fn is_current(&self, owner: Owner) -> bool {
        owner == Owner::UNKNOWN || self.of(owner.function()).owner == owner
    }

    pub(super) fn count(&mut self, function: impl Into<Option<Function>>, figure: Figure) {
        self.of_mut(function).stats.add(figure, 1);
    }

    /// Counts and lists a failure.
    #[cold]
    pub(super) fn fail(&mut self, function: Option<Function>, failure: Failure) {
        self.count(function, failure.cause.describe().1);
        self.failures_mut(function).add(failure);
    }
}
