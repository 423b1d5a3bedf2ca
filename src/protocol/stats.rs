// SPDX-License-Identifier: GPL-2.0

//! What is counted, for a function or for a whole device.

use super::{DropReason, FreeReason, State};

/// Gauges and counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub(super) by_state: [u32; State::COUNT],
    pub(super) freed: [u64; FreeReason::COUNT],
    pub(super) drops: [u64; DropReason::COUNT],
    /// Live entries.
    pub entries: u32,
    /// The most entries that were live at once.
    pub peak: u32,
    /// MADs passed to the wire.
    pub multiplexed: u64,
    /// MADs passed from the wire.
    pub demuxed: u64,
}

impl Stats {
    /// Live entries in a state.
    pub fn entries_in(&self, state: State) -> u32 {
        self.by_state[state as usize]
    }

    /// Entries freed for a reason.
    pub fn freed(&self, reason: FreeReason) -> u64 {
        self.freed[reason as usize]
    }

    /// Entries freed at their deadline.
    pub fn expired(&self) -> u64 {
        use FreeReason::{Disconnected, Rejected, TimedOut};
        self.freed(Disconnected) + self.freed(Rejected) + self.freed(TimedOut)
    }

    /// MADs dropped for a reason.
    pub fn drops(&self, reason: DropReason) -> u64 {
        self.drops[reason as usize]
    }

    #[inline(always)]
    pub(super) fn count_new(&mut self, state: State) {
        self.by_state[state as usize].up();
        self.entries.up();
        if self.entries > self.peak {
            self.peak = self.entries;
        }
    }

    #[inline(always)]
    pub(super) fn count_move(&mut self, from: State, to: State) {
        self.by_state[from as usize].down();
        self.by_state[to as usize].up();
    }

    #[inline(always)]
    pub(super) fn count_free(&mut self, state: State, reason: FreeReason) {
        self.by_state[state as usize].down();
        self.entries.down();
        self.freed[reason as usize].up();
    }

    /// Adds everything but the peak, which does not add up.
    pub(super) fn add(&mut self, other: &Self) {
        fn add_each<T: Copy + core::ops::AddAssign>(sums: &mut [T], terms: &[T]) {
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, &term)| *sum += term);
        }
        add_each(&mut self.by_state, &other.by_state);
        add_each(&mut self.freed, &other.freed);
        add_each(&mut self.drops, &other.drops);
        self.entries += other.entries;
        self.multiplexed += other.multiplexed;
        self.demuxed += other.demuxed;
    }
}

/// A device's live entries, for its peak, which is not the sum of its functions'.
#[derive(Default)]
pub(super) struct Population {
    live: u32,
    /// The most that were live before one was freed.
    past_peak: u32,
}

impl Population {
    #[inline(always)]
    pub(super) fn grow(&mut self) {
        self.live.up();
    }

    pub(super) fn shrink(&mut self, entries: u32) {
        self.past_peak = self.peak();
        self.live = self.live.wrapping_sub(entries);
    }

    pub(super) fn peak(&self) -> u32 {
        self.past_peak.max(self.live)
    }
}

/// Counting that wraps, since a checked overflow would be a way to panic.
pub(super) trait Tally {
    fn up(&mut self);
    fn down(&mut self);
}

macro_rules! impl_tally {
    ($($int:ty),*) => {$(
        impl Tally for $int {
            #[inline(always)]
            fn up(&mut self) {
                *self = self.wrapping_add(1);
            }

            #[inline(always)]
            fn down(&mut self) {
                *self = self.wrapping_sub(1);
            }
        }
    )*};
}

impl_tally!(u32, u64);
