// SPDX-License-Identifier: GPL-2.0

//! The module's start and end.

use core::{
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

use kernel::{
    error::to_result,
    prelude::*,
    sync::{new_mutex, Mutex},
};

use super::{bindings, devices::Devices};
use crate::{files::File, registry::Registry};

/// What the calls from the shim work on.
#[pin_data]
pub(super) struct Shared {
    #[pin]
    pub(super) registry: Registry,
    #[pin]
    pub(super) devices: Mutex<Devices>,
    #[pin]
    pub(super) gate: Mutex<()>,
}

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// # Safety
///
/// `'a` must be within a call from the shim, other than one about a parameter or tracing.
pub(super) unsafe fn shared<'a>() -> &'a Shared {
    // SAFETY: `Hooks` sets the pointer before it starts those calls, and waits for the last of
    // them before it frees what it points to.
    unsafe { &*SHARED.load(Relaxed) }
}

/// The module itself. Only `module!` ever holds one, and drops it on removal. Livepatch prevents
/// that for as long as any task may be in a hook.
pub(crate) struct Hooks {
    _shared: Pin<KBox<Shared>>,
}

impl kernel::Module for Hooks {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let shared = pin_init!(Shared {
            registry <- Registry::new(),
            devices <- new_mutex!(Devices::default()),
            gate <- new_mutex!(()),
        });
        let shared = KBox::pin_init(shared, GFP_KERNEL)?;
        // This refuses a second instance. The registrations below order it before any call.
        let pointer = ptr::from_ref(&*shared).cast_mut();
        let first = SHARED.compare_exchange(ptr::null_mut(), pointer, Relaxed, Relaxed);
        first.map_err(|_| EBUSY)?;

        // SAFETY: This runs once, before any directory is made.
        to_result(unsafe { bindings::cm_pv_sysfs_init(File::all().count()) })?;
        // SAFETY: `shared` is there for the calls that this starts.
        if let Err(error) = to_result(unsafe { bindings::cm_pv_client_register() }) {
            // SAFETY: No directory is left.
            unsafe { bindings::cm_pv_sysfs_exit() };
            return Err(error);
        }
        // SAFETY: Likewise for `shared`.
        unsafe { bindings::cm_pv_debugfs_add() };
        let hooks = Self { _shared: shared };
        // SAFETY: Likewise, and every device is known before the patch can call about it. Nothing
        // may fail after this, since an enabled patch cannot be taken back from here.
        to_result(unsafe { bindings::cm_pv_patch_enable() })?;
        Ok(hooks)
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        // SAFETY: `init` set up all four. Each waits for its calls, and removing the devices stops
        // their work and their files, so no call is left to see `_shared` go.
        unsafe {
            bindings::cm_pv_patch_forget();
            bindings::cm_pv_debugfs_remove();
            bindings::cm_pv_client_unregister();
            bindings::cm_pv_sysfs_exit();
        }
    }
}
