// SPDX-License-Identifier: GPL-2.0

//! Follows the driver, its devices and the operator's switch, and decides who serves each device.
//!
//! They can come and go in any order. After each event, [`Lifecycle::serve_all`] or
//! [`Lifecycle::hand_all_back`] brings every device to where it should be.

use kernel::prelude::*;

use crate::{
    bindings::{Driver, IbDevice, Missing, Registered},
    card::Cards,
    files::Status,
};

mod device;

use device::Device;
pub(crate) use device::Progress;

/// # Invariants
///
/// A device's tunnels take turns, and its card is served, only while `driver` is hooked.
pub(crate) struct Lifecycle {
    devices: KVec<Device>,
    driver: Result<Driver, Missing>,
    /// What the file `enabled` says.
    is_enabled: bool,
}

impl Lifecycle {
    /// It starts disabled, so that nothing is taken over before the module can no longer fail.
    pub(crate) fn new() -> Self {
        Self {
            devices: KVec::new(),
            driver: Err(Missing::NotLoaded),
            is_enabled: false,
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Hooks the driver, if it is loaded, and takes over each device that is ready for it. It
    /// fails only if the driver cannot be hooked; a device's own failure shows in its status.
    pub(crate) fn serve_all(&mut self, cards: &Cards) -> Result<Progress> {
        self.is_enabled = true;
        self.offer(cards, |_| true)
    }

    fn offer(&mut self, cards: &Cards, is_chosen: impl Fn(&Device) -> bool) -> Result<Progress> {
        self.look_for_driver();
        let chosen = self.devices.iter_mut().filter(|device| is_chosen(device));
        let (error, status) = match &mut self.driver {
            Ok(driver) => {
                let hooked = self.is_enabled.then(|| driver.hook());
                let mut progress = Progress::Done;
                for device in chosen {
                    device.learn_role(cards, driver);
                    match hooked {
                        // SAFETY: The driver is hooked, and `hand_all_back` withdraws each device
                        // before it unhooks.
                        Some(Ok(())) => progress = progress.and(unsafe { device.serve(cards) }),
                        Some(Err(error)) => device.cannot_hook(error),
                        None => {}
                    }
                }
                return hooked.unwrap_or(Ok(())).map(|()| progress);
            }
            Err(Missing::NotLoaded) => return Ok(Progress::Done),
            Err(Missing::WrongBuild) => (ENOEXEC, Status::WrongBuild),
            Err(Missing::Unreachable) => (ENOENT, Status::Failed),
        };
        chosen.for_each(|device| device.set_status(status));
        Err(error)
    }

    fn look_for_driver(&mut self) {
        if !matches!(self.driver, Err(Missing::NotLoaded | Missing::Unreachable)) {
            return;
        }
        // SAFETY: There is no other, and `driver_unloaded` drops this one.
        self.driver = unsafe { Driver::find() };
        match self.driver {
            Err(Missing::WrongBuild) => pr_err!(
                "mlx4_ib is not the build that this module was made for, the C code keeps serving\n"
            ),
            Err(Missing::Unreachable) => {
                pr_err!("cannot find the functions of mlx4_ib, the C code keeps serving\n")
            }
            Ok(_) | Err(Missing::NotLoaded) => {}
        }
    }

    /// Hands each device back that is ready for it, and unhooks the driver once all are.
    pub(crate) fn hand_all_back(&mut self, cards: &Cards) -> Result<Progress> {
        self.is_enabled = false;
        let mut progress = Progress::Done;
        for device in self.devices.iter_mut() {
            progress = progress.and(device.withdraw(cards));
        }
        if let (Progress::Done, Ok(driver)) = (progress, &mut self.driver) {
            driver.unhook()?;
        }
        Ok(progress)
    }

    /// The last step before the module goes. Resets that came after the hand-back are applied to
    /// the C code's tables, which takes the hooks once more.
    pub(crate) fn leave(&mut self, cards: &Cards) {
        if let Ok(driver) = &mut self.driver {
            for device in self.devices.iter_mut() {
                if device.has_pending_resets(cards) && driver.hook().is_ok() {
                    // SAFETY: The driver is hooked until it is dropped below.
                    unsafe { device.apply_resets_to_c_code(cards) };
                }
            }
        }
        self.devices = KVec::new();
        self.driver = Err(Missing::NotLoaded);
    }

    /// The devices that it has by now were offered as they came, unless that was before the module.
    pub(crate) fn driver_loaded(&mut self, cards: &Cards) {
        if matches!(self.driver, Err(Missing::NotLoaded)) {
            // A failure is in the log, and must not keep mlx4_ib from loading.
            _ = self.offer(cards, |_| true);
        }
    }

    /// Its devices have all been removed by now.
    pub(crate) fn driver_unloaded(&mut self) {
        self.driver = Err(Missing::NotLoaded);
    }

    pub(crate) fn device_added(&mut self, cards: &Cards, registered: Registered) -> Result {
        let address = registered.address();
        Device::add(registered, &mut self.devices)?;
        // A failure shows in the device's status, which needs the device to stay listed.
        _ = self.offer(cards, |device| device.address() == address);
        Ok(())
    }

    /// Drops all that came from the device's [`Registered`].
    pub(crate) fn device_removed(&mut self, cards: &Cards, removed: &IbDevice) {
        let is_removed = |device: &Device| device.address() == removed.address();
        if let Some(device) = self.devices.iter_mut().find(|device| is_removed(device)) {
            device.remove(cards);
        }
        self.devices.retain(|device| !is_removed(device));
    }
}
