// SPDX-License-Identifier: GPL-2.0

//! Serves a port's tunnels in turn, so that no guest can starve its neighbours.
//!
//! Left alone, the driver empties one function's tunnel before it looks at the next, and drops
//! whatever does not fit in the send ring that all of them share. Here a tunnel goes to the back of
//! the queue after a few MADs, and leaves them where they are while the ring is crowded. Nothing is
//! dropped, and a tunnel that is alone in the queue comes straight back.

use kernel::sync::atomic::{Atomic, Relaxed};

use crate::{bindings::raw::cm_pv_turn as Turn, protocol::Function};

/// The completions in one turn. A tunnel can be both running and queued, so a neighbour waits for
/// twice as many at most.
const TURN: u32 = 16;

/// The places that the driver can use in the wire's send ring.
const RING: u32 = 2047;

/// With this many in use the ring is crowded, and each function gets only one more turn's worth.
const CROWDED: u32 = RING - 256;

/// With this many in use all tunnels wait. The rest is for the driver's own multicast joins.
const FULL: u32 = RING - 16;

/// The turns of one port. Only that port's ordered queue changes the counts, so they need no lock.
pub(super) struct Turns {
    /// The polls of the turn that is under way.
    polls: Atomic<u32>,
    /// Whether the ring was crowded at the last poll.
    was_crowded: Atomic<u32>,
    /// Each function's polls since the ring became crowded.
    polls_while_crowded: [Atomic<u32>; Function::COUNT],
    /// Whether someone is waiting for the wire's queue to run out of work.
    is_draining: Atomic<u32>,
}

impl Turns {
    pub(super) fn new() -> Self {
        Self {
            polls: Atomic::new(0),
            was_crowded: Atomic::new(0),
            polls_while_crowded: core::array::from_fn(|_| Atomic::new(0)),
            is_draining: Atomic::new(0),
        }
    }

    /// Says whether a function's tunnel may be polled, with so many places of the ring in use.
    pub(super) fn before_poll(&self, function: Function, places_used: u32) -> Turn {
        let polls = self.polls.load(Relaxed);
        let turn = if polls >= TURN {
            Turn::CM_PV_TURN_ENDS
        } else if self.take_place(function, places_used) {
            self.polls.store(polls + 1, Relaxed);
            return Turn::CM_PV_TURN_GOES_ON;
        } else {
            Turn::CM_PV_TURN_WAITS
        };
        self.end_turn();
        turn
    }

    pub(super) fn end_turn(&self) {
        self.polls.store(0, Relaxed);
    }

    /// Each send gives the wire's queue a completion to handle, so a flood can keep that queue busy
    /// for ever. While it is drained, the ring counts as crowded.
    pub(super) fn set_draining(&self, is_draining: bool) {
        self.is_draining.store(is_draining.into(), Relaxed);
    }

    fn take_place(&self, function: Function, places_used: u32) -> bool {
        if places_used < CROWDED && self.is_draining.load(Relaxed) == 0 {
            self.was_crowded.store(0, Relaxed);
            return true;
        }
        if self.was_crowded.xchg(1, Relaxed) == 0 {
            for polls in &self.polls_while_crowded {
                polls.store(0, Relaxed);
            }
        }
        let Some(polls) = self.polls_while_crowded.get(usize::from(function.number())) else {
            return true;
        };
        let has_place = places_used < FULL && polls.load(Relaxed) < TURN;
        if has_place {
            polls.store(polls.load(Relaxed) + 1, Relaxed);
        }
        has_place
    }
}
