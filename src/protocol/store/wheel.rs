// SPDX-License-Identifier: GPL-2.0

//! A timer wheel: one list for each tick, so that work is in proportion to what is due.

use super::{
    super::time::Instant,
    invariants::Invariants,
    lists::{Links, Lists, Nodes},
    memory::{Memory, Owned},
};

/// A node that is due more than a turn ahead comes up early, and is scheduled again.
const SPOKES: u64 = 256;

/// The list of nodes whose tick has come. It follows the spokes.
const EXPIRED: usize = SPOKES as usize;

fn spoke(tick: u64) -> usize {
    (tick % SPOKES) as usize
}

pub(super) struct Wheel<M: Memory> {
    heads: Owned<M, Links, { EXPIRED + 1 }>,
    /// Nothing on a spoke is due before this.
    next: Instant,
}

impl<M: Memory> Wheel<M> {
    pub(super) fn new() -> Option<Self> {
        Some(Self {
            heads: M::block(Links::empty)?,
            next: Instant::NEVER,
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
    pub(super) fn earliest(&self, invariants: &Invariants) -> Instant {
        match self.lists(|_| None, invariants).first(EXPIRED) {
            Some(_) => Instant::ORIGIN,
            None => self.next,
        }
    }

    /// Has a node come up at `due`, which is the start of a tick, and at no other time.
    pub(super) fn schedule<'a>(
        &'a mut self,
        nodes: impl Nodes<'a>,
        invariants: &'a Invariants,
        node: u32,
        due: Instant,
    ) {
        self.next = self.next.min(due);
        let lists = self.lists(nodes, invariants);
        match due {
            Instant::NEVER => lists.unlink(node),
            _ => lists.move_to(spoke(due.tick()), node),
        };
    }

    /// A node that may be due, which the caller must schedule again.
    pub(super) fn first_due<'a>(
        &'a mut self,
        nodes: impl Nodes<'a>,
        invariants: &'a Invariants,
        now: Instant,
    ) -> Option<u32> {
        let lists = Lists {
            heads: &self.heads.items,
            nodes,
            invariants,
        };
        while lists.first(EXPIRED).is_none() && self.next <= now && self.next != Instant::NEVER {
            // One turn passes every spoke, however far the clock has jumped.
            let tick = self.next.tick().max(now.tick().saturating_sub(SPOKES - 1));
            lists.splice(spoke(tick), EXPIRED);
            let mut later = (1..SPOKES).map(|ahead| tick.saturating_add(ahead));
            let next = later.find(|&tick| lists.first(spoke(tick)).is_some());
            self.next = next.map_or(Instant::NEVER, Instant::from_tick);
        }
        lists.first(EXPIRED)
    }
}
