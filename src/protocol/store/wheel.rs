// SPDX-License-Identifier: GPL-2.0

//! A timer wheel: one list for each tick, so that work is in proportion to what is due.

use super::rings::{Nodes, Rings};

/// A node that is due more than a turn ahead comes up early, and is scheduled again.
const SPOKES: u32 = 256;

/// The list of nodes whose tick has come.
const RIPE: usize = SPOKES as usize;

/// The lists that a wheel needs.
pub(super) const LISTS: usize = RIPE + 1;

/// A point in time, in whatever unit the table's owner counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tick(pub(crate) u32);

impl Tick {
    /// Earlier than any other.
    pub(crate) const PASSED: Self = Self(0);
    /// It never comes.
    pub(crate) const NEVER: Self = Self(u32::MAX);
}

fn spoke(tick: u32) -> usize {
    (tick % SPOKES) as usize
}

pub(super) struct Wheel {
    /// Nothing on a spoke is due before this.
    pub(super) earliest: Tick,
}

impl Wheel {
    pub(super) fn schedule(&mut self, rings: &mut Rings<'_, impl Nodes>, node: u32, due: Tick) {
        rings.push(spoke(due.0), node);
        self.earliest = self.earliest.min(due);
    }

    /// Takes a node that may be due off the wheel.
    pub(super) fn take(&mut self, rings: &mut Rings<'_, impl Nodes>, now: Tick) -> Option<u32> {
        while rings.first(RIPE).is_none() && self.earliest <= now && self.earliest != Tick::NEVER {
            // One turn passes every spoke, however far the clock has jumped.
            let tick = self.earliest.0.max(now.0.saturating_sub(SPOKES - 1));
            rings.append(spoke(tick), RIPE);
            let mut later = (1..SPOKES).map(|ahead| tick.saturating_add(ahead));
            let next = later.find(|&tick| rings.first(spoke(tick)).is_some());
            self.earliest = next.map_or(Tick::NEVER, Tick);
        }
        rings.first(RIPE).inspect(|&node| rings.unlink(node))
    }
}
