// SPDX-License-Identifier: GPL-2.0

//! A timer wheel: one list for each tick, so that work is in proportion to what is due.

use super::{
    super::time::Tick,
    invariants::Invariants,
    lists::{Links, Lists, Nodes},
    memory::{Memory, Owned},
};

/// A node that is due more than a turn ahead comes up early, and is scheduled again.
const SPOKES: u32 = 256;

/// The list of nodes whose tick has come. It follows the spokes.
const EXPIRED: usize = SPOKES as usize;

fn spoke(tick: u32) -> usize {
    (tick % SPOKES) as usize
}

pub(super) struct Wheel<M: Memory> {
    heads: Owned<M, Links, { EXPIRED + 1 }>,
    /// Nothing on a spoke is due before this.
    next: Tick,
}

impl<M: Memory> Wheel<M> {
    pub(super) fn new() -> Option<Self> {
        Some(Self {
            heads: M::block(Links::empty)?,
            next: Tick::NEVER,
        })
    }

    fn lists<'a, N: Nodes<'a>>(&'a self, nodes: N, invariants: &'a Invariants) -> Lists<'a, N> {
        Lists {
            heads: &self.heads.items,
            nodes,
            invariants,
        }
    }

    /// [`Self::first_due`] has nothing to return before this.
    pub(super) fn earliest(&self, invariants: &Invariants) -> Tick {
        match self.lists(|_| None, invariants).first(EXPIRED) {
            Some(_) => Tick::ORIGIN,
            None => self.next,
        }
    }

    /// Has a node come up at `due`, and at no other time.
    pub(super) fn schedule<'a>(
        &'a mut self,
        nodes: impl Nodes<'a>,
        invariants: &'a Invariants,
        node: u32,
        due: Tick,
    ) {
        self.next = self.next.min(due);
        let lists = self.lists(nodes, invariants);
        match due {
            Tick::NEVER => lists.unlink(node),
            _ => lists.move_to(spoke(due.0), node),
        };
    }

    /// A node that may be due, which the caller must schedule again.
    pub(super) fn first_due<'a>(
        &'a mut self,
        nodes: impl Nodes<'a>,
        invariants: &'a Invariants,
        now: Tick,
    ) -> Option<u32> {
        let lists = Lists {
            heads: &self.heads.items,
            nodes,
            invariants,
        };
        while lists.first(EXPIRED).is_none() && self.next <= now && self.next != Tick::NEVER {
            // One turn passes every spoke, however far the clock has jumped.
            let tick = self.next.0.max(now.0.saturating_sub(SPOKES - 1));
            lists.splice(spoke(tick), EXPIRED);
            let mut later = (1..SPOKES).map(|ahead| tick.saturating_add(ahead));
            let next = later.find(|&tick| lists.first(spoke(tick)).is_some());
            self.next = next.map_or(Tick::NEVER, Tick);
        }
        lists.first(EXPIRED)
    }
}
