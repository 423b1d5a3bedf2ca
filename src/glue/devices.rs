// SPDX-License-Identifier: GPL-2.0

//! The list of mlx4 devices, and when each may be lent out as a [`Master`].
//!
//! A device's removal, its driver's clean and the end of the patch all wait for the lock around
//! this list. So whoever holds it can rely on what the list says.

use core::ptr::{self, NonNull};

use kernel::{error::to_result, prelude::*};

use super::{bindings, master::read_role, Directory, IbDevice, Master, Role};
use crate::{lifecycle, protocol::Function, registry::Registry};

/// A subscription to a physical function's events.
///
/// # Invariants
///
/// It owns the pointer, which came from `cm_pv_resets_start`.
struct Resets(NonNull<bindings::cm_pv_resets>);

// SAFETY: A notifier can be unregistered from any thread.
unsafe impl Send for Resets {}

impl Drop for Resets {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and by those of `Known` the device is still there.
        unsafe { bindings::cm_pv_resets_stop(self.0.as_ptr()) }
    }
}

/// # Invariants
///
/// The device is registered. It has `resets` only while its driver is patched and of the right
/// build, and between that driver's init and clean of `cm.c`.
struct Known {
    resets: Option<Resets>,
    directory: Directory,
}

impl Known {
    fn is(&self, device: &IbDevice) -> bool {
        ptr::eq(self.directory.device().ib_device(), device)
    }

    /// Borrows the device apart from `self`, so that the directory can be lent with it.
    ///
    /// # Safety
    ///
    /// The result must not outlive `self`.
    unsafe fn device<'a>(&self) -> &'a IbDevice {
        // SAFETY: The directory keeps the device's memory, and the caller promises the rest.
        unsafe { IbDevice::from_raw(self.directory.device().ib_device().as_raw()) }
    }

    fn subscribe(&mut self, master: &Master<'_>) -> Result {
        if self.resets.is_none() {
            let mut resets = ptr::null_mut();
            // SAFETY: By the invariants of `Master`; those of `self` end the subscription in time.
            to_result(unsafe {
                bindings::cm_pv_resets_start(master.device.as_raw(), &mut resets)
            })?;
            self.resets = NonNull::new(resets).map(Resets);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The driver must be patched.
    unsafe fn offer(&mut self, registry: &Registry) {
        // SAFETY: It is used only in this function.
        let device = unsafe { self.device() };
        // SAFETY: By the type invariants, and as the caller promises.
        let role = match unsafe { read_role(device) } {
            None => Role::WrongBuild,
            Some(role) if role.is_master && role.is_running => {
                // INVARIANT: The list's lock keeps all of this true until the function returns.
                let master = Master { device, role };
                Role::Master(self.subscribe(&master).map(|()| master))
            }
            Some(role) if role.is_master => Role::IdleMaster,
            Some(role) if role.is_slave => Role::VirtualFunction,
            Some(_) => Role::NoSriov,
        };
        lifecycle::consider(registry, &mut self.directory, role);
    }

    fn withdraw(&mut self, registry: &Registry) {
        let Some(_resets) = self.resets.take() else {
            return;
        };
        // SAFETY: It is used only in this function.
        let device = unsafe { self.device() };
        // SAFETY: By the type invariants, since it had a subscription.
        if let Some(role) = unsafe { read_role(device) } {
            // INVARIANT: Likewise.
            lifecycle::hand_back(registry, &mut self.directory, &Master { device, role });
        }
    }
}

/// Each method answers the call of the same name in [`super::exports`], which alone may use them.
#[derive(Default)]
pub(super) struct Devices {
    known: KVec<Known>,
    /// Whether `mlx4_ib` is loaded and every task runs the patched entry points.
    patched: bool,
}

impl Devices {
    fn find(&mut self, device: &IbDevice) -> Option<&mut Known> {
        self.known.iter_mut().find(|known| known.is(device))
    }

    fn offer(&mut self, registry: &Registry, device: &IbDevice) {
        if let (true, Some(known)) = (self.patched, self.find(device)) {
            // SAFETY: The driver is patched.
            unsafe { known.offer(registry) };
        }
    }

    /// A device that is probing gets here before `cm.c` is set up, and is offered again then.
    pub(super) fn device_added(&mut self, registry: &Registry, device: &IbDevice) -> Result {
        let added = Directory::add(device).and_then(|directory| {
            let resets = None;
            Ok(self.known.push(Known { resets, directory }, GFP_KERNEL)?)
        });
        added.inspect_err(|&error| lifecycle::log_failure(device, error))?;
        self.offer(registry, device);
        Ok(())
    }

    /// A device that was not cleaned first is only moving to another network namespace.
    pub(super) fn device_removed(&mut self, registry: &Registry, device: &IbDevice) {
        if let Some(known) = self.find(device) {
            known.withdraw(registry);
        }
        self.known.retain(|known| !known.is(device));
    }

    /// Follows the C code's init, which runs in any case so that its tables can be handed back to.
    pub(super) fn init(&mut self, registry: &Registry, device: &IbDevice) {
        self.offer(registry, device);
    }

    /// Precedes the C code's clean, of one slave or, as the driver always asks, of all with -1.
    pub(super) fn clean(&mut self, registry: &Registry, device: &IbDevice, slave: i32) {
        if let Some(function) = Function::new(slave) {
            lifecycle::clean_function(registry, device, function);
        } else if let (..0, Some(known)) = (slave, self.find(device)) {
            known.resets = None;
            lifecycle::discard(registry, &mut known.directory);
        }
    }

    pub(super) fn patched(&mut self, registry: &Registry) {
        self.patched = true;
        for known in self.known.iter_mut() {
            // SAFETY: The driver is patched.
            unsafe { known.offer(registry) };
        }
    }

    pub(super) fn unpatching(&mut self, registry: &Registry) {
        self.patched = false;
        for known in self.known.iter_mut() {
            known.withdraw(registry);
        }
    }
}
