// SPDX-License-Identifier: GPL-2.0

//! One mlx4 device: takes the steps of its hand-overs in order, and logs how they went.

use kernel::prelude::*;

use crate::{
    bindings::{Directory, Driver, Held, IbDevice, Master, Registered, Resets, Role, Stage},
    card::{
        hand_over::{self, Settled},
        Budget, Card, Cards, MOST_CARDS,
    },
    files::{Status, Subject},
    settings,
};

/// Whether a step is over, or has to be taken again.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Progress {
    Done,
    /// The driver is in the middle of probing or removing a device.
    TryAgain,
}

impl Progress {
    pub(super) fn and(self, other: Self) -> Self {
        match self {
            Self::Done => other,
            Self::TryAgain => self,
        }
    }
}

/// A physical function that has a card, and whose resets are heard.
struct Candidate {
    master: Master,
    _resets: Resets,
}

/// # Invariants
///
/// Its tunnels take turns, and its card is served, only while the driver is hooked.
pub(super) struct Device {
    candidate: Option<Candidate>,
    directory: Directory<Subject>,
    registered: Registered,
}

impl Device {
    /// Gives a device its directory, and adds it to a list.
    pub(super) fn add(registered: Registered, devices: &mut KVec<Self>) -> Result {
        let name = registered.name();
        let add = || {
            let subject = KBox::pin_init(Subject::new((&*registered).into()), GFP_KERNEL)?;
            let device = Self {
                candidate: None,
                // SAFETY: The entry points of the files take their context for a `Subject`.
                directory: unsafe { Directory::add(&registered, subject) }?,
                registered,
            };
            Ok(devices.push(device, GFP_KERNEL)?)
        };
        add().inspect_err(|&error| log_failure(name.as_str(), error))
    }

    pub(super) fn address(&self) -> usize {
        self.registered.address()
    }

    fn ib_device(&self) -> &IbDevice {
        &self.registered
    }

    fn status(&self) -> Status {
        self.directory.subject().status()
    }

    pub(super) fn set_status(&self, status: Status) {
        self.directory.subject().set_status(status);
    }

    fn master_and_card<'a>(&self, cards: &'a Cards) -> Option<(Master, &'a Card)> {
        let master = self.candidate.as_ref()?.master.clone();
        Some((master, cards.find(self.ib_device())?))
    }

    /// Finds out what the device is. A physical function gets a card, if it has none yet.
    pub(super) fn learn_role(&mut self, cards: &Cards, driver: &Driver) {
        if self.candidate.is_some() || self.status() == Status::VirtualFunction {
            return;
        }
        match self.registered.role(driver) {
            Role::NoSriov => self.set_status(Status::NoSriov),
            Role::VirtualFunction => {
                pr_warn!(
                    "{}: this is a virtual function; load the module on the physical function's host\n",
                    self.ib_device().name().as_str()
                );
                self.set_status(Status::VirtualFunction);
            }
            Role::Master(master) => {
                settings::note_card(master.max_qps());
                let card = cards.find_or_claim(master.device()).ok_or(ENOSPC);
                match card.and_then(|_| master.hear_resets()) {
                    Ok(_resets) => self.candidate = Some(Candidate { master, _resets }),
                    Err(error) => self.give_up(error, 0),
                }
            }
        }
    }

    pub(super) fn cannot_hook(&self, error: Error) {
        if self.candidate.is_some() {
            self.set_status(match error == EBUSY {
                true => Status::Conflict,
                false => Status::Failed,
            });
        }
    }

    /// Takes a physical function over, unless the module serves it already.
    ///
    /// # Safety
    ///
    /// The driver must be hooked, and stay so until [`Self::withdraw`] is done or this is dropped.
    pub(super) unsafe fn serve(&mut self, cards: &Cards) -> Progress {
        let Some((master, card)) = self.master_and_card(cards) else {
            return Progress::Done;
        };
        if card.is_served() {
            return Progress::Done;
        }
        self.set_status(Status::Detached);
        // SAFETY: The caller keeps the driver hooked for as long as the turns go on.
        unsafe { master.take_turns(true) };
        let held = Held::new(&master);
        match (&held, master.stage()) {
            (Some(held), _) => {
                // SAFETY: The card was found by this device, and the caller keeps the hooks.
                let settled = unsafe { Settled::wait(card, held) };
                self.take_over(&settled, held);
                Progress::Done
            }
            (None, Stage::CM_PV_STAGE_NEW) => self.serve_new(card, &master),
            (None, Stage::CM_PV_STAGE_STARTED) => Progress::TryAgain,
            (None, Stage::CM_PV_STAGE_ENDED) => Progress::Done,
        }
    }

    fn take_over(&mut self, settled: &Settled<'_>, held: &Held<'_>) {
        let budget = Budget::to_take_over(held);
        let taken = budget
            .reclaim_all(self.ib_device())
            .and_then(|()| self.directory.add_functions(held.master().functions()))
            .and_then(|()| settled.take_over(&budget));
        match taken {
            Ok(count) => {
                settled.finish_take_over();
                self.announce(count);
            }
            Err(error) => self.give_up(error, budget.bytes_with_margin()),
        }
    }

    fn serve_new(&mut self, card: &Card, master: &Master) -> Progress {
        let added = self.directory.add_functions(master.functions());
        match added.and_then(|()| hand_over::serve_new(card, master)) {
            Ok(true) => self.announce(0),
            Ok(false) => {
                self.directory.remove_functions();
                return Progress::TryAgain;
            }
            Err(error) => self.give_up(error, Budget::NOTHING.bytes_with_margin()),
        }
        Progress::Done
    }

    fn announce(&mut self, count: u32) {
        self.set_status(Status::Attached);
        let name = self.ib_device().name();
        pr_info!("{}: attached, took over {} entries\n", name.as_str(), count);
        self.directory.announce();
    }

    fn give_up(&mut self, error: Error, bytes_needed: u64) {
        self.directory.remove_functions();
        log_failure(self.ib_device().name().as_str(), error);
        self.set_status(match error {
            error if error == ENOMEM => Status::OutOfMemory(bytes_needed),
            error if error == ENOSPC => Status::TooManyDevices,
            _ => Status::Failed,
        });
    }

    /// Leaves the device to the C code, with every entry if it is still running.
    pub(super) fn withdraw(&mut self, cards: &Cards) -> Progress {
        let Some((master, card)) = self.master_and_card(cards) else {
            return Progress::Done;
        };
        if card.is_served() {
            match Held::new(&master) {
                Some(held) => self.hand_back(cards, card, &held),
                None if master.stage() == Stage::CM_PV_STAGE_ENDED => self.discard(card),
                None => return Progress::TryAgain,
            }
        }
        self.stop_turns();
        self.set_status(Status::Detached);
        Progress::Done
    }

    /// ib_core is taking the device away. One that is still running is only moving to another
    /// network namespace, so its card keeps the map for when it is added again.
    pub(super) fn remove(&mut self, cards: &Cards) {
        let Some(card) = cards.find(self.ib_device()) else {
            return;
        };
        let master = self.master_and_card(cards).map(|(master, _)| master);
        match master.as_ref().and_then(Held::new) {
            Some(held) => self.hand_back(cards, card, &held),
            None => self.discard(card),
        };
    }

    fn hand_back(&mut self, cards: &Cards, card: &Card, held: &Held<'_>) {
        // SAFETY: The card is this device's. By the type invariants the driver is hooked if the
        // card is served, and if it is not then nothing is handed back.
        let Some(outcome) = (unsafe { hand_over::hand_back(cards, card, held) }) else {
            return;
        };
        self.set_status(Status::Detached);
        self.directory.remove_functions();
        let name = self.ib_device().name();
        let name = name.as_str();
        if outcome.lost != 0 {
            pr_err!(
                "{}: the C code could not take back {} entries\n",
                name,
                outcome.lost
            );
        }
        pr_info!(
            "{}: detached, handed back {} entries\n",
            name,
            outcome.returned
        );
    }

    /// Forgets a device whose connections are over.
    fn discard(&mut self, card: &Card) {
        let was_served = card.is_served();
        self.stop_turns();
        self.candidate = None;
        self.directory.remove_functions();
        card.vacate();
        if was_served {
            let name = self.ib_device().name();
            pr_info!("{}: detached, device removed\n", name.as_str());
        }
    }

    pub(super) fn has_pending_resets(&self, cards: &Cards) -> bool {
        (cards.find(self.ib_device())).is_some_and(Card::has_pending_resets)
    }

    /// # Safety
    ///
    /// The driver must be hooked, and stay so until this is dropped.
    pub(super) unsafe fn apply_resets_to_c_code(&mut self, cards: &Cards) {
        let Some((master, card)) = self.master_and_card(cards) else {
            return;
        };
        // SAFETY: The caller keeps the driver hooked for as long as the turns go on.
        unsafe { master.take_turns(true) };
        if let Some(held) = &Held::new(&master) {
            // SAFETY: The card was found by this device, and the caller keeps the hooks.
            unsafe { Settled::wait(card, held) }.apply_resets_to_c_code();
        };
    }

    fn stop_turns(&self) {
        if let Some(candidate) = &self.candidate {
            // SAFETY: Only turning them on has a precondition.
            unsafe { candidate.master.take_turns(false) };
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.stop_turns();
    }
}

fn log_failure(name: &str, error: Error) {
    const OUTCOME: &str = "the C code keeps serving";
    if error == ENOMEM {
        pr_err!("{}: out of memory while taking over, {}\n", name, OUTCOME);
    } else if error == ENOSPC {
        pr_err!(
            "{}: {} devices are served already, {}\n",
            name,
            MOST_CARDS,
            OUTCOME
        );
    } else {
        let errno = error.to_errno();
        pr_err!("{}: error {} while taking over, {}\n", name, errno, OUTCOME);
    }
}
