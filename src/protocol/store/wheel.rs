// SPDX-License-Identifier: GPL-2.0

//! A timer wheel: one list for each tick, so that work is in proportion to what is due.

use super::rings::Rings;

/// A value that is due more than a turn ahead comes up early, and is scheduled again.
const SPOKES: u32 = 256;

/// The list of values whose tick has come.
const RIPE: usize = SPOKES as usize;

/// The lists that a wheel needs.
pub(super) const LISTS: usize = RIPE + 1;

/// A point in time, in whatever unit the table's owner counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub u32);

impl Tick {
    /// Earlier than any other.
    pub const PASSED: Self = Self(0);
    /// It never comes.
    pub const NEVER: Self = Self(u32::MAX);
}

fn spoke(tick: u32) -> usize {
    (tick % SPOKES) as usize
}

pub(super) struct Wheel {
    /// Nothing on a spoke is due before this.
    pub(super) earliest: Tick,
}

impl Wheel {
    pub(super) fn schedule(&mut self, rings: &mut impl Rings, node: u32, due: Tick) {
        if due == Tick::NEVER {
            rings.unlink(node);
        } else {
            rings.push(spoke(due.0), node);
            self.earliest = self.earliest.min(due);
        }
    }

    /// A node that may be due. It comes up again until it is scheduled or unlinked.
    pub(super) fn next(&mut self, rings: &mut impl Rings, now: Tick) -> Option<u32> {
        loop {
            let ripe = rings.first(RIPE);
            if ripe.is_some() || self.earliest > now || self.earliest == Tick::NEVER {
                return ripe;
            }
            // One turn passes every spoke, however far the clock has jumped.
            let tick = self.earliest.0.max(now.0.saturating_sub(SPOKES - 1));
            rings.append(spoke(tick), RIPE);
            let mut later = (1..SPOKES).map(|ahead| tick.saturating_add(ahead));
            let next = later.find(|&tick| rings.first(spoke(tick)).is_some());
            self.earliest = next.map_or(Tick::NEVER, Tick);
        }
    }
}
