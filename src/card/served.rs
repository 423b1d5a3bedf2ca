// SPDX-License-Identifier: GPL-2.0

//! The map of a card that the module serves, and the timing of its cleanup.

use kernel::prelude::*;

use super::host::IdMap;
use crate::{
    bindings::{self, Cleanup, Master},
    protocol::Instant,
};

/// Waking the cleanup costs thousands of instructions. Once it has caught up it rests this long,
/// so that even a quiet card shares that cost between several entries. With a tick's rounding and
/// the timer wheel's, an entry is still freed within the promised 5 s.
const REST_NANOS: u64 = 3_200_000_000;

/// Dropping it waits for the cleanup, so the card must not be locked then.
pub(crate) struct Served {
    pub(crate) map: KBox<IdMap>,
    pub(crate) master: Master,
    /// The wire id that the C code would have used next.
    pub(super) c_code_next_id: u32,
    cleanup: Cleanup,
    /// The deadline that the cleanup is queued for, if it is.
    queued_for: Option<Instant>,
}

impl Served {
    pub(super) fn new(master: &Master) -> Result<Self> {
        let map = IdMap::new(bindings::random_seed()).ok_or(ENOMEM)?;
        Ok(Self {
            map: KBox::new(map, GFP_KERNEL)?,
            master: master.clone(),
            c_code_next_id: 0,
            cleanup: Cleanup::new(master.device())?,
            queued_for: None,
        })
    }

    /// Queues the cleanup sooner if the map now needs that. It must follow every change to the map.
    pub(super) fn keep_cleanup_in_time(&mut self) {
        if self.map.may_be_due_sooner() {
            self.bring_cleanup_forward();
        }
    }

    #[cold]
    fn bring_cleanup_forward(&mut self) {
        let is_sooner =
            |&deadline: &Instant| self.queued_for.is_none_or(|queued| deadline < queued);
        if let Some(deadline) = self.map.next_deadline().filter(is_sooner) {
            self.queue_cleanup(deadline, 0);
        }
    }

    /// Frees one batch of what is due. The card is unlocked between batches, so that MADs flow.
    pub(crate) fn clean_up(&mut self) {
        self.map.expire(&mut self.master);
        match self.map.next_deadline() {
            Some(deadline) => self.queue_cleanup(deadline, REST_NANOS),
            None => self.queued_for = None,
        }
    }

    fn queue_cleanup(&mut self, deadline: Instant, rest_nanos: u64) {
        self.queued_for = Some(deadline);
        let delay = match deadline.nanos_since(bindings::now()) {
            0 => 0,
            // The kernel rounds a delay up by as much as an eighth. So a long one is taken in
            // steps, and ends no later than a rest would.
            left => left.min((left + REST_NANOS) / 8 * 7).max(rest_nanos),
        };
        self.cleanup.run_in(delay);
    }
}
