// SPDX-License-Identifier: GPL-2.0

//! The lock around a served device's map, and the resets that wait for it.

// The kernel crate's atomics cost a call for each access in a module, and C never touches these.
use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

use crate::{
    delivery::InHand,
    glue::IbDevice,
    host::{IdMap, KernelHost, KernelMemory},
    protocol::{self, FreeReason, Function},
    served::Served,
};

/// The place of one served device. Slots last as long as the module, so a handler can find and
/// lock one with no reference count. It must then check that the map is still its device's.
#[pin_data]
pub(crate) struct Slot {
    /// The address of the device that has claimed it, or 0.
    address: AtomicUsize,
    /// A bit for each function that was reset since the map was last locked.
    resets: [AtomicU64; Function::COUNT / 64],
    /// The address of its map's device, or 0 if such a bit may be set. One look at it tells a
    /// handler all that it must know.
    ready_for: AtomicUsize,
    /// How many maps have left it for the C code. It changes only under the lock.
    hand_backs: AtomicU32,
    pub(crate) in_hand: InHand,
    #[pin]
    served: Mutex<Option<KBox<Served>>>,
}

impl Slot {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            address: AtomicUsize::new(0),
            resets: Default::default(),
            ready_for: AtomicUsize::new(0),
            hand_backs: AtomicU32::new(0),
            in_hand: InHand::default(),
            served <- new_mutex!(None),
        })
    }

    pub(crate) fn is_claimed_by(&self, device: &IbDevice) -> bool {
        self.address.load(Relaxed) == device.address()
    }

    /// Takes it if it is vacant. From now on it collects the device's resets, and applies them to
    /// the map that fills it.
    pub(crate) fn claim(&self, device: &IbDevice) -> bool {
        let is_vacant = self.address.load(Relaxed) == 0;
        if is_vacant {
            self.resets.iter().for_each(|word| word.store(0, Relaxed));
            self.in_hand.clear();
            self.address.store(device.address(), Release);
        }
        is_vacant
    }

    pub(crate) fn fill(&self, served: KBox<Served>) {
        *self.served.lock() = Some(served);
        // This applies the resets so far, and queues the cleanup.
        self.with_served(|_| Some(()));
    }

    /// Takes the map out, with every reset so far applied, and gives up the claim.
    pub(crate) fn vacate(&self, is_hand_back: bool) -> Option<KBox<Served>> {
        let mut guard = self.served.lock();
        self.hand_backs.fetch_add(is_hand_back.into(), Relaxed);
        self.address.store(0, Relaxed);
        let mut served = guard.take()?;
        self.apply_resets(&mut served, 0);
        Some(served)
    }

    pub(crate) fn hand_backs(&self) -> u32 {
        self.hand_backs.load(Relaxed)
    }

    /// Runs `action` under the lock, if there is a map.
    pub(crate) fn with_served<R>(
        &self,
        action: impl FnOnce(&mut Served) -> Option<R>,
    ) -> Option<R> {
        self.with_map_of(None, action)
    }

    /// The same, but not for the map of another device than the one given. Every reset so far is
    /// applied first, so that no MAD which follows a reset sees what the reset ended.
    #[inline(always)]
    fn with_map_of<R>(
        &self,
        device: Option<&IbDevice>,
        action: impl FnOnce(&mut Served) -> Option<R>,
    ) -> Option<R> {
        let mut guard = self.served.lock();
        let served = guard.as_deref_mut()?;
        let wanted = device.unwrap_or(served.device()).address();
        if self.ready_for.load(Relaxed) != wanted {
            if served.device().address() != wanted {
                return None;
            }
            self.apply_resets(served, wanted);
        }
        // Two ways out, so that the usual one need not carry a result past the unlocking.
        let Some(result) = action(served) else {
            served.bring_cleanup_forward();
            drop(guard);
            return None;
        };
        served.keep_cleanup_in_time();
        drop(guard);
        Some(result)
    }

    /// Takes no lock, so it can be called in an interrupt.
    pub(crate) fn note_reset(&self, function: Function) {
        let number = usize::from(function.number());
        if let Some(word) = self.resets.get(number / 64) {
            word.fetch_or(1 << (number % 64), Relaxed);
            self.ready_for.store(0, Release);
        }
    }

    #[cold]
    fn apply_resets(&self, served: &mut Served, ready_for: usize) {
        self.ready_for.swap(ready_for, Acquire);
        for (first, word) in (0..).step_by(64).zip(&self.resets) {
            let bits = word.swap(0, Relaxed);
            let slaves = (0..64).filter(|bit| bits & (1 << bit) != 0);
            for function in slaves.filter_map(|bit| Function::new(first + bit)) {
                served.map.purge(function, FreeReason::Reset);
            }
        }
    }
}

/// The way to one device's map, which may be gone each time that it is locked.
pub(crate) struct MapLock<'a> {
    slot: &'a Slot,
    device: &'a IbDevice,
}

impl<'a> MapLock<'a> {
    pub(crate) fn new(slot: &'a Slot, device: &'a IbDevice) -> Self {
        Self { slot, device }
    }

    pub(crate) fn slot(&self) -> &'a Slot {
        self.slot
    }

    #[inline(always)]
    pub(crate) fn with_served<R>(&self, action: impl FnOnce(&mut Served) -> R) -> Option<R> {
        self.try_with(|served| Some(action(served)))
    }

    #[inline(always)]
    pub(crate) fn try_with<R>(&self, action: impl FnOnce(&mut Served) -> Option<R>) -> Option<R> {
        self.slot.with_map_of(Some(self.device), action)
    }
}

impl protocol::Lock for MapLock<'_> {
    type Memory = KernelMemory;
    type Host = KernelHost;

    #[inline(always)]
    fn with<R>(&mut self, action: impl FnOnce(&mut IdMap, &mut KernelHost) -> R) -> Option<R> {
        self.with_served(
            #[inline(always)]
            |served| action(&mut served.map, &mut served.host),
        )
    }
}
