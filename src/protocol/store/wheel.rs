// SPDX-License-Identifier: GPL-2.0

//! A timer wheel: one list for each tick, so that work is in proportion to what is due.

use super::{
    memory::{Memory, Owned},
    rings::{Links, Nodes, Rings},
};

/// A node that is due more than a turn ahead comes up early, and is scheduled again.
const SPOKES: u32 = 256;

/// The list of nodes whose tick has come. It follows the spokes.
const RIPE: usize = SPOKES as usize;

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

pub(super) struct Wheel<M: Memory> {
    lists: Owned<M, Links, { RIPE + 1 }>,
    /// Nothing on a spoke is due before this.
    next: Tick,
}

impl<M: Memory> Wheel<M> {
    pub(super) fn new() -> Option<Self> {
        let (lists, next) = (M::block(Links::empty)?, Tick::NEVER);
        Some(Self { lists, next })
    }

    /// [`Self::take`] has nothing to return before this.
    pub(super) fn earliest(&self) -> Tick {
        let ripe = Rings(&self.lists.items, |_| None).first(RIPE);
        ripe.map_or(self.next, |_| Tick::PASSED)
    }

    /// Has a node come up at `due`, and at no other time.
    pub(super) fn schedule<'a>(&'a mut self, nodes: impl Nodes<'a>, node: u32, due: Tick) {
        let rings = Rings(&self.lists.items, nodes);
        match due {
            Tick::NEVER => rings.unlink(node),
            _ => rings.move_to(spoke(due.0), node),
        }
        self.next = self.next.min(due);
    }

    /// A node that may be due, which the caller must schedule again.
    pub(super) fn take<'a>(&'a mut self, nodes: impl Nodes<'a>, now: Tick) -> Option<u32> {
        let rings = Rings(&self.lists.items, nodes);
        while rings.first(RIPE).is_none() && self.next <= now && self.next != Tick::NEVER {
            // One turn passes every spoke, however far the clock has jumped.
            let tick = self.next.0.max(now.0.saturating_sub(SPOKES - 1));
            rings.append(spoke(tick), RIPE);
            let mut later = (1..SPOKES).map(|ahead| tick.saturating_add(ahead));
            let next = later.find(|&tick| rings.first(spoke(tick)).is_some());
            self.next = next.map_or(Tick::NEVER, Tick);
        }
        rings.first(RIPE)
    }
}
