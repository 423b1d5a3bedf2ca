// SPDX-License-Identifier: GPL-2.0

//! Finds the map of a device that the module serves.

use kernel::prelude::*;

use crate::{
    glue::IbDevice,
    served::Served,
    slot::{MapLock, Slot},
};

/// The physical functions with SR-IOV that can be served at once.
pub(crate) const SLOTS: usize = 64;

#[pin_data]
pub(crate) struct Registry {
    #[pin]
    slots: [Slot; SLOTS],
}

impl Registry {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            slots <- pin_init::pin_init_array_from_fn(|_| Slot::new()),
        })
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// Slots are claimed in order, so on most hosts the first is the one.
    pub(crate) fn find<'a>(&'a self, device: &'a IbDevice) -> Option<MapLock<'a>> {
        let slot = match &self.slots {
            [first, ..] if first.is_claimed_by(device) => first,
            _ => self.search(device)?,
        };
        Some(MapLock::new(slot, device))
    }

    #[cold]
    #[inline(never)]
    fn search(&self, device: &IbDevice) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.is_claimed_by(device))
    }

    /// Runs `action` under a device's lock, if the module serves it.
    pub(crate) fn with_served<R>(
        &self,
        device: &IbDevice,
        action: impl FnOnce(&mut Served) -> R,
    ) -> Option<R> {
        self.find(device)?.with_served(action)
    }

    /// The answer holds for as long as the gate stays closed.
    #[cold]
    pub(crate) fn serves(&self, device: &IbDevice) -> bool {
        self.with_served(device, |_| ()).is_some()
    }

    /// A number that changes whenever a device is handed back.
    pub(crate) fn hand_backs(&self) -> u32 {
        (self.slots.iter().map(Slot::hand_backs)).fold(0, u32::wrapping_add)
    }
}
