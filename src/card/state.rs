// SPDX-License-Identifier: GPL-2.0

//! What the module keeps for one physical function, and the lock around it.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Mutex, MutexGuard,
    },
};

use super::{
    frozen::Frozen,
    host::{IdMap, KernelMemory},
    resets::PendingResets,
    served::Served,
    turns::Turns,
};
use crate::{
    bindings::{self, errno, raw::cm_pv_turn as Turn, DeviceRef, IbDevice, Master, PORTS},
    protocol::{
        self,
        saved::{self, Interim, Record},
        FreeReason, Function,
    },
};

/// A place for one physical function. Places last as long as the module, so a handler can find and
/// lock one with no reference count.
#[pin_data]
pub(crate) struct Card {
    /// The address of the device that has this place, or 0.
    address: Atomic<usize>,
    pub(super) resets: PendingResets,
    pub(super) turns: [Turns; PORTS],
    /// For each port, the owner of the RoCE MAD that is on its way; see [`super::delivery`].
    pub(super) owners_in_hand: [Atomic<i32>; PORTS],
    #[pin]
    state: Mutex<State>,
}

/// What is behind a card's lock. While `served` is empty, the C code's handlers run under it too.
#[derive(Default)]
pub(super) struct State {
    /// Keeps another device from getting the same address.
    device: Option<DeviceRef>,
    pub(super) served: Option<Served>,
    /// The map as it was handed back, until the card is taken over again.
    pub(super) frozen: Option<Frozen>,
    /// The entries that the last hand-back could not return.
    pub(super) lost: u32,
}

impl Card {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            address: Atomic::new(0),
            resets: PendingResets::new(),
            turns: core::array::from_fn(|_| Turns::new()),
            owners_in_hand: core::array::from_fn(|_| Atomic::new(-1)),
            state <- new_mutex!(State::default()),
        })
    }

    pub(super) fn is_for(&self, device: &IbDevice) -> bool {
        self.address.load(Relaxed) == device.address()
    }

    /// Gives the place to a device, if it is vacant.
    pub(super) fn claim(&self, device: &IbDevice) -> bool {
        let mut state = self.state.lock();
        let is_vacant = state.device.is_none();
        if is_vacant {
            state.device = Some(device.into());
            self.resets.take().for_each(drop);
            self.address.store(device.address(), Relaxed);
        }
        is_vacant
    }

    /// Forgets a device that is going away.
    pub(crate) fn vacate(&self) {
        let mut state = self.state.lock();
        self.address.store(0, Relaxed);
        let former = core::mem::take(&mut *state);
        drop(state);
        drop(former);
    }

    /// Locks the card. Every reset so far is applied to its map first, so that no MAD which
    /// follows a reset sees what the reset ended.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if let (Some(served), false) = (&mut state.served, self.resets.is_empty()) {
            self.apply_resets(served);
        }
        state
    }

    #[cold]
    fn apply_resets(&self, served: &mut Served) {
        for (function, _) in self.resets.take() {
            served.map.purge(function, FreeReason::Reset);
        }
    }

    /// Runs `action` under the lock, if the module serves the card.
    pub(crate) fn with_served<R>(&self, action: impl FnOnce(&mut Served) -> R) -> Option<R> {
        let mut state = self.lock();
        let served = state.served.as_mut()?;
        let result = action(served);
        served.keep_cleanup_in_time();
        Some(result)
    }

    pub(crate) fn is_served(&self) -> bool {
        self.state.lock().served.is_some()
    }

    /// Takes no lock, so it can be called in an interrupt.
    pub(crate) fn note_reset(&self, function: Function, c_code_next_id: u32) {
        self.resets.note(function, c_code_next_id);
    }

    pub(crate) fn has_pending_resets(&self) -> bool {
        !self.resets.is_empty()
    }

    pub(crate) fn before_poll(&self, port: u8, function: Function, places_used: u32) -> Turn {
        on_port(&self.turns, port).map_or(Turn::CM_PV_TURN_GOES_ON, |turns| {
            turns.before_poll(function, places_used)
        })
    }

    pub(crate) fn end_turn(&self, port: u8) {
        if let Some(turns) = on_port(&self.turns, port) {
            turns.end_turn();
        }
    }

    pub(crate) fn lost(&self) -> u32 {
        self.state.lock().lost
    }

    /// Fills `out` from the frozen map, and returns how many bytes there were.
    pub(crate) fn read_saved(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let mut state = self.state.lock();
        let frozen = state.frozen.as_mut().ok_or(errno::NO_DATA)?;
        Ok(frozen.read(offset, out))
    }

    /// Merges a record of an earlier map into the one that serves now.
    pub(crate) fn restore(&self, record: &Record) -> Result {
        let interim = match bindings::legacy_traits().times_handshakes {
            true => Interim::Timed,
            false => Interim::Untimed,
        };
        saved::restore(&mut &*self, record, interim).map_err(|_| match self.is_served() {
            true => ENOMEM,
            false => ENODEV,
        })
    }
}

/// Ports are numbered from 1.
pub(super) fn on_port<T>(each: &[T; PORTS], port: u8) -> Option<&T> {
    each.get(usize::from(port).wrapping_sub(1))
}

impl protocol::Lock for &Card {
    type Memory = KernelMemory;
    type Host = Master;

    fn with<R>(&mut self, action: impl FnOnce(&mut IdMap, &mut Master) -> R) -> Option<R> {
        self.with_served(|served| action(&mut served.map, &mut served.master))
    }
}
