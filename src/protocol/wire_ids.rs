// SPDX-License-Identifier: GPL-2.0

//! The order in which wire ids are handed out.
//!
//! They count up from a random point, so that a reloaded host does not repeat itself and the C
//! code's xarray can take them back cheaply. They stay below 2^31, where the C code can find them.
//! A peer may still name an id for a while after it was freed, so the counter steps over the
//! stretches of ids where that can be.

use super::{
    time::{Deadline, Instant},
    timing::LONGEST_HOLD,
};

const LAST_ID: u32 = 0x7fff_ffff;
const REGIONS: usize = 128;
const REGION_SHIFT: u32 = 31 - REGIONS.ilog2();

fn region(id: u32) -> usize {
    (id >> REGION_SHIFT) as usize
}

pub(super) struct WireIds {
    next: u32,
    /// When the last id that was freed in each region may be used again.
    quiet_at: [Deadline; REGIONS],
}

impl WireIds {
    pub(super) fn starting_near(random: u32) -> Self {
        Self {
            next: (random & LAST_ID).max(1),
            quiet_at: [Deadline::PASSED; REGIONS],
        }
    }

    /// The id to try next. It may be in use.
    pub(super) fn candidate(&self) -> u32 {
        self.next
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, now: Instant) {
        self.next = self.next.wrapping_add(1);
        if self.next.trailing_zeros() >= REGION_SHIFT {
            self.enter_region(now);
        }
    }

    /// Advances by `count` ids, or to the next region if that is nearer.
    #[cold]
    pub(super) fn skip(&mut self, count: u32, now: Instant) {
        let last_of_region = self.next | ((1 << REGION_SHIFT) - 1);
        self.next = last_of_region.min(self.next.saturating_add(count.saturating_sub(1)));
        self.advance(now);
    }

    /// Moves to the first quiet region from here on, or failing that to the quietest.
    #[cold]
    fn enter_region(&mut self, now: Instant) {
        let ahead = (0..REGIONS).map(|step| (region(self.next) + step) % REGIONS);
        let chosen = ahead.min_by_key(|&region| self.quiet_at[region % REGIONS].max(now.tick()));
        self.next = ((chosen.unwrap_or(0) as u32) << REGION_SHIFT).max(1);
    }

    #[inline(always)]
    pub(super) fn release(&mut self, id: u32, now: Instant) {
        // Only inherited ids lie past the last region.
        if let Some(quiet_at) = self.quiet_at.get_mut(region(id)) {
            *quiet_at = now.after(LONGEST_HOLD);
            if id >= self.next && region(id) == region(self.next) {
                self.next = id;
                self.advance(now);
            }
        }
    }
}
