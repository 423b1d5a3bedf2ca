// SPDX-License-Identifier: GPL-2.0

//! A device's directory in sysfs.

use core::ptr::{self, NonNull};

use kernel::{error::to_result, prelude::*};

use super::{raw, Registered};

/// A device's `cm_pv` directory, and the value that its files are about. Removing files waits for
/// their readers and writers.
///
/// # Invariants
///
/// It owns `raw`, which came from `cm_pv_directory_add` with `subject` as the context.
pub(crate) struct Directory<T> {
    raw: NonNull<raw::cm_pv_directory>,
    subject: Pin<KBox<T>>,
}

// SAFETY: A kobject can be used and removed from any thread, and the subject is `Send`.
unsafe impl<T: Send + Sync> Send for Directory<T> {}

impl<T: Sync> Directory<T> {
    /// # Safety
    ///
    /// `T` must be the type that the files' entry points take their context for.
    pub(crate) unsafe fn add(device: &Registered, subject: Pin<KBox<T>>) -> Result<Self> {
        let context = ptr::from_ref(&*subject).cast();
        let mut raw = ptr::null_mut();
        // SAFETY: A `Registered` device has a directory to add to. The context is pinned, and is
        // dropped only after ours is removed.
        to_result(unsafe { raw::cm_pv_directory_add(device.as_raw(), context, &mut raw) })?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        Ok(Self { raw, subject })
    }

    pub(crate) fn subject(&self) -> &T {
        &self.subject
    }

    pub(crate) fn add_functions(&mut self, count: u32) -> Result {
        // SAFETY: By the type invariants `raw` is valid, and `&mut self` keeps out other changes.
        to_result(unsafe { raw::cm_pv_directory_add_functions(self.raw.as_ptr(), count) })
    }

    /// Tells user space that the device is attached.
    pub(crate) fn announce(&mut self) {
        // SAFETY: By the type invariants `raw` is valid, and is below its device.
        unsafe { raw::cm_pv_directory_announce(self.raw.as_ptr()) }
    }

    pub(crate) fn remove_functions(&mut self) {
        // SAFETY: By the type invariants `raw` is valid, and `&mut self` keeps out other changes.
        unsafe { raw::cm_pv_directory_remove_functions(self.raw.as_ptr()) }
    }
}

impl<T> Drop for Directory<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants `raw` is ours to free, and this is its last use.
        unsafe { raw::cm_pv_directory_remove(self.raw.as_ptr()) }
    }
}
