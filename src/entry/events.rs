// SPDX-License-Identifier: GPL-2.0

//! The kernel's news of the driver, its devices, their functions and their timers.

use kernel::ffi::c_int;

use super::{errno, mads::card_of, shared};
use crate::{
    bindings::{raw::ib_device, IbDevice, Registered},
    card::Served,
    protocol::Function,
};

exports! {
    fn cm_pv_on_driver_loaded() {
        // SAFETY: The result is used only within this call from the shim.
        let shared = unsafe { shared() };
        shared.lifecycle.lock().driver_loaded(&shared.cards);
    }

    fn cm_pv_on_driver_unloaded() {
        // SAFETY: The result is used only within this call from the shim.
        let shared = unsafe { shared() };
        shared.lifecycle.lock().driver_unloaded();
    }

    fn cm_pv_on_device_added(device: *mut ib_device) -> c_int {
        // SAFETY: The shim lends the device for this call, within which both results are used.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        // SAFETY: ib_core is adding the device. If this succeeds it calls the function below before
        // the device goes, which drops all that came from this value.
        let registered = unsafe { Registered::new(device) };
        errno(shared.lifecycle.lock().device_added(&shared.cards, registered))
    }

    fn cm_pv_on_device_removed(device: *mut ib_device) {
        // SAFETY: The shim lends the device for this call, within which both results are used.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        shared.lifecycle.lock().device_removed(&shared.cards, device);
    }

    fn cm_pv_on_reset(device: *mut ib_device, slave: c_int, next_id: u32) {
        // SAFETY: The shim lends the device for this call.
        if let (Some(card), Some(function)) = (unsafe { card_of(device) }, Function::new(slave)) {
            card.note_reset(function, next_id);
        }
    }

    fn cm_pv_on_cleanup(device: *mut ib_device) {
        // SAFETY: The shim lends the device for this call.
        if let Some(card) = unsafe { card_of(device) } {
            card.with_served(Served::clean_up);
        }
    }
}
