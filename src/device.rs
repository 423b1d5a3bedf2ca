// SPDX-License-Identifier: GPL-2.0

//! A device that the module serves: its map, its lock, its cleanup and its functions' resets.

use core::sync::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};

use kernel::{prelude::*, static_lock_class};

use crate::{
    glue::{self, Events, IbDevice, LeanGuard, LeanMutex, Master, NANOS_PER_JIFFY},
    host::{IdMap, KernelHost},
    protocol::{FreeReason, Function, Instant},
};

/// The timer wheel rounds a delay up by as much as an eighth, so longer ones are taken in steps.
const LAST_SLEEP_NANOS: u64 = 4_000_000_000;

/// Set in a slot's address while resets wait to be applied, which makes the shortcuts miss it.
const RESETS_PENDING: usize = 1;

pub(crate) struct Served {
    pub(crate) host: KernelHost,
    pub(crate) map: IdMap,
    /// The id that the C code would have used next.
    pub(crate) legacy_next_id: u32,
    events: Events,
    /// The deadline that the cleanup is queued for.
    queued_for: Instant,
}

impl Served {
    /// An empty map that hears of resets through the slot with this number.
    pub(crate) fn new(master: Master, slot: usize) -> Result<KBox<Self>> {
        let served = Self {
            host: KernelHost::new(master).ok_or(ENOMEM)?,
            map: IdMap::new(glue::random_seed()).ok_or(ENOMEM)?,
            legacy_next_id: 0,
            events: Events::start(master, slot)?,
            queued_for: Instant::NEVER,
        };
        Ok(KBox::new(served, GFP_KERNEL)?)
    }

    pub(crate) fn device(&self) -> IbDevice {
        self.host.master.device
    }

    /// Must follow whatever may bring a deadline nearer.
    pub(crate) fn schedule_cleanup(&mut self) {
        let Some(deadline) = self.map.next_deadline().filter(|&it| it < self.queued_for) else {
            return;
        };
        self.queued_for = deadline;
        let wait = match deadline.nanos_since(glue::now()) {
            left @ ..=LAST_SLEEP_NANOS => left,
            left => left / 4 * 3,
        };
        // At least a jiffy, which the handlers have to themselves between two batches.
        let jiffies = wait.div_ceil(NANOS_PER_JIFFY).max(1);
        self.events.clean_up_in(jiffies as usize);
    }

    pub(crate) fn purge(&mut self, function: Function, reason: FreeReason) {
        self.map.purge(function, reason);
        self.schedule_cleanup();
    }
}

pub(crate) type SlotGuard<'a> = LeanGuard<'a, Option<KBox<Served>>>;

/// The place of one served device. Slots last as long as the module, so a handler can find and
/// lock one with no reference count; it then checks whose it is.
#[pin_data]
pub(crate) struct Slot {
    /// The served device's address, or 0. Only a hint outside the registry's lock.
    address: AtomicUsize,
    /// A bit for each function that was reset since the map was last locked.
    resets: [AtomicU64; Function::COUNT / 64],
    #[pin]
    served: LeanMutex<Option<KBox<Served>>>,
}

impl Slot {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            address: AtomicUsize::new(0),
            resets: Default::default(),
            served <- LeanMutex::new(None, c"mlx4_cm_pv slot", static_lock_class!()),
        })
    }

    pub(crate) fn holds(&self, device: IbDevice) -> bool {
        self.address.load(Relaxed) & !RESETS_PENDING == device.address()
    }

    pub(crate) fn is_vacant(&self) -> bool {
        self.address.load(Relaxed) & !RESETS_PENDING == 0
    }

    /// Whether it holds `device`, with no reset pending.
    #[inline(always)]
    pub(crate) fn is_ready_for(&self, device: IbDevice) -> bool {
        self.address.load(Relaxed) == device.address()
    }

    /// Runs `action` under the lock, if the slot still holds `device` then. A reset that has come
    /// since [`Self::is_ready_for`] counts as coming after.
    #[inline(always)]
    pub(crate) fn if_holding<R>(
        &self,
        device: IbDevice,
        action: impl FnOnce(&mut Served) -> Option<R>,
    ) -> Option<R> {
        let mut guard = self.served.lock();
        action(guard.as_deref_mut().filter(|it| it.device() == device)?)
    }

    /// Locks the map, with every reset so far applied: no MAD that follows one sees what it ended.
    /// While a map is still being taken over, they wait for it.
    pub(crate) fn lock(&self) -> SlotGuard<'_> {
        let mut guard = self.served.lock();
        if let Some(served) = guard.as_deref_mut() {
            if self.address.fetch_and(!RESETS_PENDING, Acquire) & RESETS_PENDING != 0 {
                self.apply_resets(served);
            }
        }
        guard
    }

    /// Safe in any context.
    pub(crate) fn note_reset(&self, function: Function) {
        let number = usize::from(function.number());
        if let Some(word) = self.resets.get(number / 64) {
            word.fetch_or(1 << (number % 64), Relaxed);
            self.address.fetch_or(RESETS_PENDING, Release);
        }
    }

    /// Drops the resets that a former device left. No notifier may be running.
    pub(crate) fn forget_resets(&self) {
        self.resets.iter().for_each(|word| word.store(0, Relaxed));
    }

    fn apply_resets(&self, served: &mut Served) {
        for (first, word) in (0..).step_by(64).zip(&self.resets) {
            let bits = word.swap(0, Relaxed);
            let slaves = (0..64).filter(|bit| bits & (1 << bit) != 0);
            for function in slaves.filter_map(|bit| Function::new(first + bit)) {
                served.purge(function, FreeReason::Reset);
            }
        }
    }

    /// The delayed work: frees one batch, and queues itself for the next.
    pub(crate) fn clean_up(&self) {
        if let Some(served) = self.lock().as_deref_mut() {
            served.map.expire(&mut served.host);
            served.queued_for = Instant::NEVER;
            served.schedule_cleanup();
        }
    }

    pub(crate) fn fill(&self, served: KBox<Served>) {
        let address = served.device().address();
        *self.served.lock() = Some(served);
        self.address.fetch_or(address, Relaxed);
        self.clean_up();
    }

    /// Handlers go to the registry from now on.
    pub(crate) fn vacate(&self) -> Option<KBox<Served>> {
        self.address.fetch_and(RESETS_PENDING, Relaxed);
        self.lock().take()
    }
}
