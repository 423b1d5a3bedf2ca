// SPDX-License-Identifier: GPL-2.0

//! An RDMA device of `mlx4_ib`, borrowed or owned.

use core::{ops::Deref, ptr::NonNull};

use kernel::types::Opaque;

use super::{raw, Text};

const NAME_SIZE: usize = raw::CM_PV_DEVICE_NAME_SIZE as usize;

/// A `struct ib_device` of any build of `mlx4_ib`.
///
/// # Invariants
///
/// A reference to it points to a device whose memory is allocated. The device may have been
/// unregistered since.
#[repr(transparent)]
pub(crate) struct IbDevice(Opaque<raw::ib_device>);

impl IbDevice {
    /// # Safety
    ///
    /// `raw` must be a device of `mlx4_ib` whose memory stays allocated for `'a`.
    pub(crate) unsafe fn from_raw<'a>(raw: *mut raw::ib_device) -> &'a Self {
        // SAFETY: The type is transparent, and the caller promises its invariant.
        unsafe { &*raw.cast() }
    }

    pub(super) fn as_raw(&self) -> *mut raw::ib_device {
        self.0.get()
    }

    /// Tells devices apart. It is never 0.
    pub(crate) fn address(&self) -> usize {
        self.as_raw() as usize
    }

    pub(crate) fn name(&self) -> Text<NAME_SIZE> {
        let mut bytes = [0; NAME_SIZE];
        // SAFETY: By the type invariants the name, which is an array in the device, is allocated.
        // The buffer has the size that the shim expects.
        unsafe { raw::cm_pv_device_name(self.as_raw(), bytes.as_mut_ptr()) };
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        Text::of(core::str::from_utf8(bytes).unwrap_or("?"))
    }
}

/// Keeps a device's memory allocated.
///
/// # Invariants
///
/// It owns one count of the device's references.
pub(crate) struct DeviceRef(NonNull<IbDevice>);

// SAFETY: The count is atomic, and any thread may drop the last reference.
unsafe impl Send for DeviceRef {}
// SAFETY: The methods of `IbDevice` only read the device, or call C that does its own locking.
unsafe impl Sync for DeviceRef {}

impl From<&IbDevice> for DeviceRef {
    fn from(device: &IbDevice) -> Self {
        // SAFETY: By the invariants of `IbDevice` its memory is allocated, so the count is not 0.
        unsafe { raw::cm_pv_device_get(device.as_raw()) };
        Self(device.into())
    }
}

impl Clone for DeviceRef {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl Deref for DeviceRef {
    type Target = IbDevice;

    fn deref(&self) -> &IbDevice {
        // SAFETY: The count that `self` owns keeps the memory allocated.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariants there is a count to give up, and this is its last use.
        unsafe { raw::cm_pv_device_put(self.as_raw()) }
    }
}
