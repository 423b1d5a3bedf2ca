// SPDX-License-Identifier: GPL-2.0

//! An RDMA device of `mlx4_ib`, borrowed or owned.

use core::{
    fmt::Write,
    ops::Deref,
    ptr::{self, NonNull},
};

use super::bindings;
use crate::text::Text;

const NAME_SIZE: usize = bindings::CM_PV_DEVICE_NAME_SIZE as usize;

/// A `struct ib_device` of any build of `mlx4_ib`. Rust reads none of it, so it has no size here.
///
/// # Invariants
///
/// A reference to it points to a device whose memory is allocated. The device may have been
/// unregistered since.
#[repr(transparent)]
pub(crate) struct IbDevice(bindings::ib_device);

impl IbDevice {
    /// # Safety
    ///
    /// `raw` must be a device of `mlx4_ib` whose memory stays allocated for `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::ib_device) -> &'a Self {
        // SAFETY: The type is transparent, and the caller promises the rest.
        unsafe { &*raw.cast() }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        ptr::from_ref(&self.0).cast_mut()
    }

    /// Tells devices apart. It is never 0.
    pub(crate) fn address(&self) -> usize {
        self.as_raw() as usize
    }

    pub(crate) fn name(&self) -> Text<NAME_SIZE> {
        let mut bytes = [0; NAME_SIZE];
        // SAFETY: By the type invariants, and the buffer has the size that the shim expects.
        unsafe { bindings::cm_pv_device_name(self.as_raw(), bytes.as_mut_ptr()) };
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let mut name = Text::default();
        let _ = name.write_str(core::str::from_utf8(bytes).unwrap_or("?"));
        name
    }

    /// Sends the uevent on which user space applies its settings.
    pub(crate) fn announce_attach(&self) {
        // SAFETY: By the type invariants.
        unsafe { bindings::cm_pv_announce_attach(self.as_raw()) }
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
// SAFETY: Any number of threads may call the methods of `IbDevice` at once.
unsafe impl Sync for DeviceRef {}

impl From<&IbDevice> for DeviceRef {
    fn from(device: &IbDevice) -> Self {
        // SAFETY: By the invariants of `IbDevice`.
        unsafe { bindings::cm_pv_device_get(device.as_raw()) };
        Self(device.into())
    }
}

impl Deref for DeviceRef {
    type Target = IbDevice;

    fn deref(&self) -> &IbDevice {
        // SAFETY: By the type invariants.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for DeviceRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and this is its last use.
        unsafe { bindings::cm_pv_device_put(self.as_raw()) }
    }
}
