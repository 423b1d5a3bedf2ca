// SPDX-License-Identifier: GPL-2.0

//! What is kept for each function.

use super::{
    failures::{Cause, Failure, Failures},
    figures::{Figure, Stats},
    function::{position, Function, Owner},
    mad::End,
    rules::{FreeReason, Opening, Standing, State},
    store::{Memory, Owned},
    time::Instant,
};

pub(super) struct Account {
    /// The function's present generation.
    pub(super) owner: Owner,
    pub(super) quota: Option<u32>,
    /// How many entries it has of each [`Standing`].
    entries: [u32; Standing::ALL.len()],
    /// Entries of earlier generations that counted against the quota, and are not freed yet.
    pub(super) unfreed: u32,
    /// What ended the last generation.
    pub(super) purged_by: FreeReason,
    /// The lookups that long searches have spent on live entries, less what time had made up for
    /// at `searched_at`.
    pub(super) search_debt: u32,
    pub(super) searched_at: Instant,
    /// A bit for each figure that saved state has added to.
    pub(super) restored: u128,
    pub(super) stats: Stats,
}

#[expect(clippy::indexing_slicing, reason = "each standing has a count")]
impl Account {
    pub(super) fn entries(&self, standing: Standing) -> u32 {
        self.entries[standing as usize]
    }

    /// Its entries that count against the quota.
    pub(super) fn charged(&self) -> u32 {
        let total = self.stats.get(Figure::Total) as u32;
        total.wrapping_sub(self.entries(Standing::Inherited))
    }

    /// Counts an entry in, or with -1 out.
    pub(super) fn count_entry(&mut self, state: State, standing: Standing, change: i32) {
        let count = &mut self.entries[standing as usize];
        *count = count.wrapping_add_signed(change);
        self.stats.add(state.figure(), change as u64);
        self.stats.add(Figure::Total, change as u64);
    }

    /// Counts a connection that was established, after so many nanoseconds if that is known.
    pub(super) fn count_established(&mut self, nanos: Option<u64>) {
        self.stats.add(Figure::Established, 1);
        if let Some(millis) = nanos.map(|nanos| nanos / 1_000_000) {
            self.stats.add(Figure::of_setup(millis), 1);
            self.stats.add(Figure::SetupSumMs, millis);
        }
    }

    /// Counts all entries out, and starts a new generation.
    pub(super) fn purge(&mut self, reason: FreeReason) {
        self.owner = self.owner.next_generation();
        self.purged_by = reason;
        self.unfreed = self.unfreed.saturating_add(self.charged());
        self.entries = [0; Standing::ALL.len()];
        self.stats
            .add(reason.figure(), self.stats.get(Figure::Total));
        for gauge in Figure::ALL.into_iter().filter(|figure| figure.is_gauge()) {
            self.stats.set(gauge, 0);
        }
    }
}

/// An account for each function, and with `None` one for what named no function.
pub(super) struct Accounts<M: Memory> {
    accounts: Owned<M, Account, { Owner::POSITIONS }>,
    failures: Owned<M, Failures, { Owner::POSITIONS }>,
}

#[expect(clippy::indexing_slicing, reason = "each position has an account")]
impl<M: Memory> Accounts<M> {
    pub(super) fn new() -> Option<Self> {
        let accounts = M::block(|number| Account {
            owner: Owner(number as u32),
            quota: None,
            entries: [0; Standing::ALL.len()],
            unfreed: 0,
            purged_by: FreeReason::Reset,
            search_debt: 0,
            searched_at: Instant::ORIGIN,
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

    pub(super) fn failures(&self, function: impl Into<Option<Function>>) -> &Failures {
        &self.failures.items[position(function.into())]
    }

    pub(super) fn failures_mut(&mut self, function: impl Into<Option<Function>>) -> &mut Failures {
        &mut self.failures.items[position(function.into())]
    }

    /// Whether no reset has come since `owner` made something.
    pub(super) fn is_current(&self, owner: Owner) -> bool {
        self.of(owner.known_function()).owner == owner
    }

    pub(super) fn count(&mut self, function: impl Into<Option<Function>>, figure: Figure) {
        self.of_mut(function).stats.add(figure, 1);
    }

    /// Counts and lists a failure.
    pub(super) fn fail(&mut self, function: impl Into<Option<Function>>, failure: Failure) {
        let function = function.into();
        if let Some(figure) = failure.cause.figure() {
            self.count(function, figure);
        }
        self.failures_mut(function).add(failure);
    }

    /// Takes a connection that waits no longer for the end `by` out of the list of failures.
    #[cold]
    pub(super) fn withdraw_waiting(&mut self, function: Function, by: End, opening: &Opening) {
        (self.failures_mut(function)).withdraw(Cause::Waiting { by }, opening);
    }

    /// The sum of all accounts' figures.
    pub(super) fn sum(&self) -> Stats {
        let mut sum = Stats::ZERO;
        for account in &self.accounts.items {
            for figure in Figure::ALL {
                sum.add(figure, account.stats.get(figure));
            }
        }
        sum
    }

    /// Forgets a function's counters, peak and failures.
    pub(super) fn clear_history(&mut self, function: Function) {
        for figure in Figure::ALL.into_iter().filter(|figure| !figure.is_gauge()) {
            let stats = &mut self.of_mut(function).stats;
            if figure == Figure::Peak {
                stats.set(figure, stats.get(Figure::Total));
            } else {
                // The device's counters are sums, and a monitor would take a fall for a restart.
                let value = stats.get(figure);
                stats.set(figure, 0);
                self.of_mut(None).stats.add(figure, value);
            }
        }
        self.failures_mut(function).retain(|_| false);
    }
}
