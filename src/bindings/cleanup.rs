// SPDX-License-Identifier: GPL-2.0

//! The delayed work that frees a device's expired entries.

use core::ptr::NonNull;

use kernel::prelude::*;

use super::{raw, DeviceRef, IbDevice, NANOS_PER_JIFFY};

/// Dropping it waits for the work, which locks the device's card.
///
/// # Invariants
///
/// It owns `work`, which came from `cm_pv_cleanup_create` for the device that it keeps.
pub(crate) struct Cleanup {
    work: NonNull<raw::cm_pv_cleanup>,
    _device: DeviceRef,
}

// SAFETY: A work item can be queued and cancelled from any thread.
unsafe impl Send for Cleanup {}

impl Cleanup {
    pub(crate) fn new(device: &IbDevice) -> Result<Self> {
        // SAFETY: The work only passes the device back, and `_device` outlives it.
        let work = unsafe { raw::cm_pv_cleanup_create(device.as_raw()) };
        Ok(Self {
            work: NonNull::new(work).ok_or(ENOMEM)?,
            _device: device.into(),
        })
    }

    /// Runs the work no sooner than `nanos` from now, whenever it was due before.
    pub(crate) fn run_in(&self, nanos: u64) {
        // SAFETY: By the type invariants the work is initialised, and has not been destroyed.
        unsafe { raw::cm_pv_cleanup_in(self.work.as_ptr(), nanos.div_ceil(NANOS_PER_JIFFY)) }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the work is ours, and this is its last use.
        unsafe { raw::cm_pv_cleanup_destroy(self.work.as_ptr()) }
    }
}
