// SPDX-License-Identifier: GPL-2.0

//! C calls Rust: the module's start and end, and the last part of `shim/shim.h`.
//!
//! Only the shim may call the exported functions. It promises that each pointer is valid for the
//! call, that what a pointer to mutable data points to is the callee's alone, that a device is one
//! of `mlx4_ib`, and that a context is the one which its directory was made with.

use core::ptr;

use kernel::{
    error::to_result,
    ffi::c_int,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Mutex,
    },
};

use crate::{
    bindings::{self, raw},
    card::Cards,
    files::sysfs,
    lifecycle::{Lifecycle, Progress},
};

/// Defines functions for C, and fails the build unless `shim.h` declares each with its signature.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        /// # Safety
        ///
        /// The caller must keep the promises at the top of `entry/mod.rs`.
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        const _: unsafe extern "C" fn($($type),*) $(-> $result)? = crate::bindings::raw::$name;
    )*};
}

mod events;
mod files;
mod mads;

/// How often a device is looked at again while the driver is probing or removing it.
const RETRY_MS: u32 = 10;

/// What the calls from the shim work on.
#[pin_data]
struct Shared {
    #[pin]
    lifecycle: Mutex<Lifecycle>,
    #[pin]
    cards: Cards,
}

/// The address of the [`Shared`] that [`CmPv`] owns.
static SHARED: Atomic<usize> = Atomic::new(0);

/// # Safety
///
/// `'a` must be within a call from the shim, other than one about a parameter.
unsafe fn shared<'a>() -> &'a Shared {
    // SAFETY: `CmPv` stores the address before it starts those calls, and waits for the last of
    // them before it frees the value.
    unsafe { &*(SHARED.load(Relaxed) as *const Shared) }
}

impl Shared {
    /// Takes every device over, or hands every one back, and returns when that is done.
    fn set_enabled(&self, enabled: bool) -> Result {
        loop {
            // A device's removal needs the lock, so it is not held while waiting for one.
            let progress = match enabled {
                true => self.lifecycle.lock().serve_all(&self.cards)?,
                false => self.lifecycle.lock().hand_all_back(&self.cards)?,
            };
            match progress {
                Progress::Done => return Ok(()),
                Progress::TryAgain => bindings::sleep_ms(RETRY_MS),
            }
        }
    }
}

/// Something that the shim has set up, and the function that takes it down again.
///
/// # Invariants
///
/// The function may be called once.
struct Registration(unsafe extern "C" fn());

impl Registration {
    /// # Safety
    ///
    /// `undo` must be the counterpart of the call that has just returned `status`.
    unsafe fn new(status: c_int, undo: unsafe extern "C" fn()) -> Result<Self> {
        to_result(status).map(|()| Self(undo))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and a value is dropped once.
        unsafe { (self.0)() }
    }
}

/// The module itself. Its fields are dropped in this order, and each waits for its calls into Rust.
pub(crate) struct CmPv {
    switch: Option<Registration>,
    _listings: Registration,
    _client: Registration,
    _driver_watch: Registration,
    _file_list: Registration,
    shared: Pin<KVBox<Shared>>,
}

impl kernel::Module for CmPv {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let shared = pin_init!(Shared {
            lifecycle <- new_mutex!(Lifecycle::new()),
            cards <- Cards::new(),
        });
        let shared = KVBox::pin_init(shared, GFP_KERNEL)?;
        // The registrations below order this store before any call.
        SHARED.store(ptr::from_ref(&*shared) as usize, Relaxed);

        // SAFETY: The kernel runs `init` once. `shared` is in place for the calls that these start
        // and outlasts them, and each is paired with its own counterpart.
        let mut module = unsafe {
            let files = raw::cm_pv_sysfs_init(sysfs::all().count());
            Self {
                _file_list: Registration::new(files, raw::cm_pv_sysfs_exit)?,
                _driver_watch: Registration::new(
                    raw::cm_pv_watch_driver(),
                    raw::cm_pv_stop_watching_driver,
                )?,
                _client: Registration::new(
                    raw::cm_pv_client_register(),
                    raw::cm_pv_client_unregister,
                )?,
                _listings: Registration::new(raw::cm_pv_debugfs_add(), raw::cm_pv_debugfs_remove)?,
                switch: None,
                shared,
            }
        };
        // SAFETY: `shared` is in place for the files' calls, and `drop` removes them first.
        let switch = unsafe {
            Registration::new(
                raw::cm_pv_module_files_add(),
                raw::cm_pv_module_files_remove,
            )
        };
        module.switch = Some(switch?);
        module.shared.set_enabled(true)?;
        Ok(module)
    }
}

impl Drop for CmPv {
    fn drop(&mut self) {
        self.switch = None;
        // If the hooks cannot be removed, `leave` does not return.
        _ = self.shared.set_enabled(false);
        self.shared.lifecycle.lock().leave(&self.shared.cards);
    }
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}
