// SPDX-License-Identifier: GPL-2.0

//! A device's directory in sysfs, and an open listing in debugfs.

use core::{
    fmt,
    ptr::{self, NonNull},
};

use kernel::{error::to_result, prelude::*};

use super::{bindings, c_str, IbDevice};
use crate::device::Device;

/// A device's `cm_pv` directory, and what its files are about. Removing files waits for their
/// readers.
///
/// # Invariants
///
/// It owns `raw`, which came from `cm_pv_directory_add` with `device` as the context.
pub(crate) struct Directory {
    raw: NonNull<bindings::cm_pv_directory>,
    device: Pin<KBox<Device>>,
}

// SAFETY: A kobject can be used and removed from any thread.
unsafe impl Send for Directory {}

impl Directory {
    pub(super) fn add(ib_device: &IbDevice) -> Result<Self> {
        let device = KBox::pin_init(Device::new(ib_device.into()), GFP_KERNEL)?;
        let (context, mut raw) = (ptr::from_ref(&*device).cast(), ptr::null_mut());
        // SAFETY: The context is pinned, and is dropped only after the directory is removed.
        to_result(unsafe { bindings::cm_pv_directory_add(ib_device.as_raw(), context, &mut raw) })?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        Ok(Self { raw, device })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn add_functions(&mut self, count: u32) -> Result {
        // SAFETY: By the type invariants.
        to_result(unsafe { bindings::cm_pv_directory_add_functions(self.raw.as_ptr(), count) })
    }

    pub(crate) fn remove_functions(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { bindings::cm_pv_directory_remove_functions(self.raw.as_ptr()) }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and this is its last use.
        unsafe { bindings::cm_pv_directory_remove(self.raw.as_ptr()) }
    }
}

/// Where a listing's lines go. If they do not fit, the kernel asks again with a larger buffer.
///
/// # Invariants
///
/// The pointer is to a `struct seq_file` that nothing else uses while this exists.
pub(crate) struct SeqFile(pub(super) *mut bindings::seq_file);

impl fmt::Write for SeqFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: By the type invariants, and the text is borrowed for the call.
        unsafe { bindings::cm_pv_listing_write(self.0, c_str(text)) };
        Ok(())
    }
}
