// SPDX-License-Identifier: GPL-2.0

//! Every mlx4 device, and whether the module or the C code serves it.
//!
//! Lock order: the registry, then a slot. The C code's handlers run only under the registry's
//! lock, so holding it with a device's slot vacant locks out every handler of that device. Work
//! items and sysfs readers take a slot's lock alone, and are waited for with none held.

use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

use crate::{
    device::{Served, Slot},
    glue::{IbDevice, Master, Patched, Role, SysfsNode},
    handover,
    protocol::{FreeReason, Function},
};

/// The physical functions with SR-IOV that can be served at once.
const SLOTS: usize = 64;

/// What a device's `state` file says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Attached,
    Detached,
    VirtualFunction,
    NoSriov,
    OutOfMemory,
    WrongBuild,
}

impl Status {
    fn name(self) -> &'static CStr {
        match self {
            Self::Attached => c"attached",
            Self::Detached => c"detached",
            Self::VirtualFunction => c"virtual-function",
            Self::NoSriov => c"no-sriov",
            Self::OutOfMemory => c"out-of-memory",
            Self::WrongBuild => c"wrong-build",
        }
    }
}

struct Known {
    device: IbDevice,
    node: SysfsNode,
    status: Status,
}

impl Known {
    fn set_status(&mut self, status: Status) {
        self.status = status;
        self.node.set_state(status.name());
    }
}

#[derive(Default)]
struct Devices {
    known: KVec<Known>,
    /// Present while every task runs the patched entry points.
    patched: Option<Patched>,
}

impl Devices {
    fn find(&mut self, device: IbDevice) -> Option<&mut Known> {
        self.known.iter_mut().find(|known| known.device == device)
    }
}

#[pin_data]
pub(crate) struct Registry {
    #[pin]
    slots: [Slot; SLOTS],
    #[pin]
    devices: Mutex<Devices>,
}

fn log_out_of_memory(device: IbDevice) {
    pr_err!(
        "{}: out of memory while taking over, the C code keeps serving\n",
        device.name()
    );
}

impl Registry {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            slots <- pin_init::pin_init_array_from_fn(|_| Slot::new()),
            devices <- new_mutex!(Devices::default()),
        })
    }

    #[inline(always)]
    pub(crate) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline(always)]
    pub(crate) fn slot_ready_for(&self, device: IbDevice) -> Option<&Slot> {
        #[cold]
        #[inline(never)]
        fn search(slots: &[Slot], device: IbDevice) -> Option<&Slot> {
            slots.iter().find(|slot| slot.is_ready_for(device))
        }
        // Most hosts have one card.
        match &self.slots {
            [first, ..] if first.is_ready_for(device) => Some(first),
            [_, rest @ ..] => search(rest, device),
        }
    }

    fn slot_of(&self, device: IbDevice) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.holds(device))
    }

    /// Runs `action` under a device's lock, if the module serves it.
    pub(crate) fn with_served<R>(
        &self,
        device: IbDevice,
        action: impl FnOnce(&mut Served) -> R,
    ) -> Option<R> {
        let mut guard = self.slot_of(device)?.lock();
        let served = guard.as_deref_mut()?;
        if served.device() != device {
            return None;
        }
        Some(action(served))
    }

    /// Runs one of the C code's handlers, unless the module has come to serve the device.
    pub(crate) fn unless_served<R>(&self, device: IbDevice, run: impl FnOnce() -> R) -> Option<R> {
        let _devices = self.devices.lock();
        self.slot_of(device).is_none().then(run)
    }

    /// A device that is probing gets here before `cm.c` is set up, and is taken in [`Self::init`].
    pub(crate) fn add(&self, device: IbDevice) -> Result {
        let mut devices = self.devices.lock();
        let status = Status::Detached;
        let added = SysfsNode::add(device, status.name()).and_then(|node| {
            let known = Known {
                device,
                node,
                status,
            };
            Ok(devices.known.push(known, GFP_KERNEL)?)
        });
        added.inspect_err(|_| log_out_of_memory(device))?;
        self.consider(&mut devices, device);
        Ok(())
    }

    /// A device that is still served here is only moving to another network namespace, or has
    /// failed to probe.
    pub(crate) fn remove(&self, device: IbDevice) {
        let mut devices = self.devices.lock();
        if let Some(known) = devices.find(device) {
            self.hand_back(known);
        }
        devices.known.retain(|known| known.device != device);
    }

    /// The C code's tables are set up in any case, to be there when the module leaves.
    pub(crate) fn init(&self, device: IbDevice, original: impl FnOnce()) {
        let mut devices = self.devices.lock();
        original();
        self.consider(&mut devices, device);
    }

    /// Frees one slave's entries or, as the driver always asks with -1, the device's.
    pub(crate) fn clean(&self, device: IbDevice, slave: i32, original: impl FnOnce()) {
        let mut devices = self.devices.lock();
        if let Some(function) = Function::new(slave) {
            self.with_served(device, |served| served.purge(function, FreeReason::Reset));
        } else if slave < 0 && devices.find(device).and_then(|it| self.leave(it)).is_some() {
            pr_info!("{}: detached, device removed\n", device.name());
        }
        original();
    }

    pub(crate) fn attach(&self, patched: Patched) {
        let mut devices = self.devices.lock();
        devices.patched = Some(patched);
        for known in devices.known.iter_mut() {
            self.serve_if_possible(known, patched);
        }
    }

    pub(crate) fn detach(&self) {
        let mut devices = self.devices.lock();
        devices.patched = None;
        for known in devices.known.iter_mut() {
            self.hand_back(known);
        }
    }

    fn consider(&self, devices: &mut Devices, device: IbDevice) {
        if let (Some(patched), Some(known)) = (devices.patched, devices.find(device)) {
            self.serve_if_possible(known, patched);
        }
    }

    fn serve_if_possible(&self, known: &mut Known, patched: Patched) {
        let device = known.device;
        let status = match device.role(patched) {
            _ if known.status == Status::Attached => return,
            Role::WrongBuild => Status::WrongBuild,
            Role::NoSriov => Status::NoSriov,
            Role::IdleMaster => Status::Detached,
            Role::VirtualFunction if known.status == Status::VirtualFunction => return,
            Role::VirtualFunction => {
                pr_warn!(
                    "{}: this is a virtual function; {}\n",
                    device.name(),
                    "load the module on the physical function's host"
                );
                Status::VirtualFunction
            }
            Role::Master(master) => match self.take_over(&mut known.node, master) {
                Ok(count) => {
                    pr_info!("{}: attached, took over {} entries\n", device.name(), count);
                    Status::Attached
                }
                Err(_) => {
                    log_out_of_memory(device);
                    Status::OutOfMemory
                }
            },
        };
        known.set_status(status);
    }

    /// Returns how many entries it took. On failure the C code has lost nothing.
    fn take_over(&self, node: &mut SysfsNode, master: Master) -> Result<u32> {
        let mut slots = self.slots.iter().enumerate();
        let (number, slot) = slots.find(|(_, slot)| slot.is_vacant()).ok_or(ENOMEM)?;
        slot.forget_resets();
        let mut served = Served::new(master, number)?;
        let count = handover::copy_legacy_tables(&mut served)?;
        node.add_functions(master.functions)?;

        served.legacy_next_id = master.swap_next_id(0);
        master.empty_legacy_tables();
        slot.fill(served);
        Ok(count)
    }

    fn leave(&self, known: &mut Known) -> Option<KBox<Served>> {
        let served = self.slot_of(known.device)?.vacate();
        known.node.remove_functions();
        known.set_status(Status::Detached);
        served
    }

    fn hand_back(&self, known: &mut Known) {
        let Some(served) = self.leave(known) else {
            return;
        };
        let (returned, lost) = handover::refill_legacy_tables(&served);
        let name = known.device.name();
        if lost != 0 {
            pr_err!(
                "{}: the C code could not take back {} entries\n",
                name,
                lost
            );
        }
        pr_info!("{}: detached, handed back {} entries\n", name, returned);
    }
}
