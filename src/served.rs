// SPDX-License-Identifier: GPL-2.0

//! The map of a device that the module serves, and the timing of its cleanup.

use kernel::prelude::*;

use crate::{
    glue::{self, Cleanup, IbDevice, Master},
    host::{IdMap, KernelHost},
    protocol::Instant,
};

/// Waking the cleanup costs thousands of instructions. Once it has caught up it rests this long,
/// so that even a quiet device shares that cost between several entries. With a tick's rounding
/// and the timer wheel's, an entry is still freed within the promised 5 s.
const REST_NANOS: u64 = 3_200_000_000;

/// From this long into that rest, whoever holds the lock does the cleanup's work. A device that
/// has a message every second then never pays for a wake.
const SHORTEST_REST_NANOS: u64 = 2_000_000_000;

// With the map first, one register in a handler points to both.
#[repr(C)]
pub(crate) struct Served {
    pub(crate) map: IdMap,
    pub(crate) host: KernelHost,
    /// The wire id that the C code would have used next.
    pub(crate) legacy_next_id: u32,
    cleanup: Cleanup,
    /// The deadline that the cleanup is queued for.
    queued_for: Instant,
    /// When a holder of the lock may take the cleanup's turn.
    turn_from: Instant,
}

impl Served {
    pub(crate) fn new(master: &Master<'_>) -> Result<KBox<Self>> {
        let served = Self {
            host: KernelHost::new(master.guids()).ok_or(ENOMEM)?,
            map: IdMap::new(glue::random_seed()).ok_or(ENOMEM)?,
            legacy_next_id: 0,
            cleanup: Cleanup::new(master.device())?,
            queued_for: Instant::NEVER,
            turn_from: Instant::NEVER,
        };
        Ok(KBox::new(served, GFP_KERNEL)?)
    }

    pub(crate) fn device(&self) -> &IbDevice {
        self.host.guids.device()
    }

    /// Must follow every use of the map.
    pub(crate) fn keep_cleanup_in_time(&mut self) {
        if self.map.may_be_due_sooner() || glue::now() >= self.turn_from {
            self.bring_cleanup_forward();
        }
    }

    /// Takes the cleanup's turn, or queues it for a deadline before the one that it is queued for.
    #[cold]
    pub(crate) fn bring_cleanup_forward(&mut self) {
        if glue::now() >= self.turn_from {
            self.clean_up();
        } else if let Some(deadline) = self.map.next_deadline().filter(|&it| it < self.queued_for) {
            self.queue_cleanup(deadline, 0);
        }
    }

    /// Frees one batch of what is due. The lock is released between batches, so a handler waits
    /// for no more than two.
    pub(crate) fn clean_up(&mut self) {
        self.map.expire(&mut self.host);
        match self.map.next_deadline() {
            Some(deadline) => self.queue_cleanup(deadline, REST_NANOS),
            None => (self.queued_for, self.turn_from) = (Instant::NEVER, Instant::NEVER),
        }
    }

    #[cold]
    fn queue_cleanup(&mut self, deadline: Instant, rest_nanos: u64) {
        let rested = glue::now().nanos_later(SHORTEST_REST_NANOS);
        (self.queued_for, self.turn_from) = (deadline, deadline.max(rested));
        let delay = match deadline.nanos_since(glue::now()) {
            0 => 0,
            // The kernel rounds a delay up by as much as an eighth. So a long one is taken in
            // steps, and ends no later than a rest would.
            left => left.min((left + REST_NANOS) / 8 * 7).max(rest_nanos),
        };
        self.cleanup.run_in(delay);
    }
}
