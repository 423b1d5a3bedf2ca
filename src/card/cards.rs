// SPDX-License-Identifier: GPL-2.0

//! The table in which a device's card is found.

use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

use super::state::Card;
use crate::bindings::IbDevice;

/// The physical functions with SR-IOV that can be served at once.
pub(crate) const MOST_CARDS: usize = 64;

#[pin_data]
pub(crate) struct Cards {
    #[pin]
    cards: [Card; MOST_CARDS],
    hand_backs: Atomic<u32>,
}

impl Cards {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            cards <- pin_init::pin_init_array_from_fn(|_| Card::new()),
            hand_backs: Atomic::new(0),
        })
    }

    pub(crate) fn all(&self) -> &[Card] {
        &self.cards
    }

    /// Places are claimed in order, so on most hosts the first is the one.
    pub(crate) fn find(&self, device: &IbDevice) -> Option<&Card> {
        self.cards.iter().find(|card| card.is_for(device))
    }

    /// Finds a device's card, or gives it a vacant one.
    pub(crate) fn find_or_claim(&self, device: &IbDevice) -> Option<&Card> {
        self.find(device)
            .or_else(|| self.cards.iter().find(|card| card.claim(device)))
    }

    /// A number that changes before each hand-back.
    pub(crate) fn hand_backs(&self) -> u32 {
        self.hand_backs.load(Relaxed)
    }

    /// Hand-backs happen one at a time.
    pub(super) fn count_hand_back(&self) {
        self.hand_backs
            .store(self.hand_backs().wrapping_add(1), Relaxed);
    }
}
