// SPDX-License-Identifier: GPL-2.0

//! The order in which wire ids are handed out.
//!
//! They count up from a random point, so that a reloaded host does not repeat itself and the C
//! code's xarray can take them back cheaply. They stay below 2^31, where the C code can find them.
//! A peer may still name an id for a while after it was freed, so the counter steps over the
//! stretches of ids where that can be.

use super::{
    rules::LONGEST_HOLD,
    store::{Memory, Owned},
    time::{Instant, Tick},
};

const LAST_ID: u32 = 0x7fff_ffff;

/// The range of ids is cut into this many regions, and each remembers only its highest freed id.
const REGIONS: usize = 128;
const REGION_SHIFT: u32 = 31 - REGIONS.ilog2();

fn region(id: u32) -> usize {
    (id >> REGION_SHIFT) as usize
}

/// The ids of one region that were freed lately.
#[derive(Clone, Copy, Default)]
struct Recent {
    highest: u32,
    /// When all of them may be used again.
    until: Tick,
    /// Whether ids ahead of the counter may be in use here: inherited ones, or an earlier round's.
    is_used: bool,
}

pub(super) struct WireIds<M: Memory> {
    /// The id to try next.
    next: u32,
    recent: Owned<M, Recent, REGIONS>,
}

impl<M: Memory> WireIds<M> {
    pub(super) fn starting_near(random: u32) -> Option<Self> {
        Some(Self {
            next: (random & LAST_ID).max(1),
            recent: M::block(|_| Recent::default())?,
        })
    }

    fn note_in_use(&mut self, id: u32) {
        if let Some(recent) = self.recent.items.get_mut(region(id)) {
            recent.is_used = true;
        }
    }

    fn may_be_in_use(&self, id: u32) -> bool {
        (self.recent.items.get(region(id))).is_none_or(|recent| recent.is_used)
    }

    /// Leaves the region of an inherited id. Whoever handed that out has lately freed others near
    /// it, and there is no telling which.
    pub(super) fn note_inherited(&mut self, inherited: u32) {
        self.note_in_use(inherited);
        if region(inherited) == region(self.next) {
            self.next = (self.next.wrapping_add(1 << REGION_SHIFT) & LAST_ID).max(1);
        }
    }

    /// Moves past an id that has been handed out.
    pub(super) fn advance(&mut self, now: Instant) {
        self.next = self.next.wrapping_add(1);
        if self.next.trailing_zeros() >= REGION_SHIFT {
            self.enter_region(now);
        }
    }

    /// The id to hand out next, which is not in use.
    pub(super) fn next_unused(&mut self, now: Instant, is_in_use: impl Fn(u32) -> bool) -> u32 {
        let mut stride: u32 = 1;
        while self.may_be_in_use(self.next) && is_in_use(self.next) {
            let last_of_region = self.next | ((1 << REGION_SHIFT) - 1);
            self.next = last_of_region.min(self.next.saturating_add(stride.saturating_sub(1)));
            self.advance(now);
            // Old ids come in runs as long as the map, too long to walk one by one.
            stride = stride.saturating_add(stride / 8).saturating_add(1);
        }
        self.next
    }

    /// Moves to the first id, in this region or a later one, that is above all those freed lately.
    /// There is none only if the last id of every region was.
    fn enter_region(&mut self, now: Instant) {
        self.note_in_use(self.next.wrapping_sub(1));
        let mut ahead = (0..REGIONS).map(|step| region(self.next).wrapping_add(step) % REGIONS);
        let first_clear = |number: usize| {
            let recent = self.recent.items.get(number)?;
            let id = if recent.until <= now.tick() {
                (number as u32) << REGION_SHIFT
            } else {
                recent.highest.saturating_add(1)
            };
            (region(id) == number).then_some(id)
        };
        let next = ahead.find_map(first_clear);
        self.next = next.unwrap_or(self.next & LAST_ID).max(1);
    }

    /// Keeps an id that was freed from being handed out for the longest hold.
    pub(super) fn release(&mut self, id: u32, now: Instant) {
        // Only inherited ids lie past the last region.
        if let Some(recent) = self.recent.items.get_mut(region(id)) {
            if id > recent.highest || recent.until <= now.tick() {
                recent.highest = id;
            }
            recent.until = now.deadline_in(LONGEST_HOLD);
            if id >= self.next && region(id) == region(self.next) {
                self.next = id;
                self.advance(now);
            }
        }
    }
}
