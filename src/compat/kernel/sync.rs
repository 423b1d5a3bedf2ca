// SPDX-License-Identifier: GPL-2.0

//! The kernel's mutex and atomics.

use core::{
    cell::UnsafeCell,
    marker::{PhantomData, PhantomPinned},
    ops::{Deref, DerefMut},
};

use pin_init::{pin_init_from_closure, PinInit};

pub use crate::new_mutex;
use crate::{bindings, ffi::CStr};

pub mod atomic;

/// What lockdep knows a kind of lock by.
pub struct LockClassKey(UnsafeCell<bindings::lock_class_key>);

// SAFETY: Only lockdep touches it, under its own lock.
unsafe impl Sync for LockClassKey {}

impl LockClassKey {
    #[doc(hidden)]
    pub const fn zeroed() -> Self {
        const SIZE: usize = bindings::LOCK_CLASS_KEY_SIZE as usize;
        Self(UnsafeCell::new(bindings::lock_class_key([0; SIZE])))
    }
}

/// # Invariants
///
/// `lock` is initialised, and `data` is touched only while it is held.
pub struct Mutex<T> {
    lock: UnsafeCell<bindings::mutex>,
    data: UnsafeCell<T>,
    _pinned: PhantomPinned,
}

// SAFETY: By the type invariants, the data has one user at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub fn new(
        data: impl PinInit<T>,
        name: &'static CStr,
        key: &'static LockClassKey,
    ) -> impl PinInit<Self> {
        let fill = move |slot: *mut Self| {
            // SAFETY: Both fields are within the slot, which is pinned. The name and the key last.
            unsafe {
                let lock = UnsafeCell::raw_get(&raw const (*slot).lock);
                bindings::cm_pv_compat_mutex_init(lock, name.as_ptr().cast(), key.0.get());
                data.initialize(UnsafeCell::raw_get(&raw const (*slot).data))
            }
        };
        // SAFETY: `fill` builds both fields that have a size, and cannot fail.
        unsafe { pin_init_from_closure(fill) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let lock = match bindings::HAS_LOCKDEP {
            0 => bindings::mutex_lock,
            _ => bindings::cm_pv_compat_mutex_lock,
        };
        // SAFETY: By the type invariants the mutex is initialised.
        unsafe { lock(self.lock.get()) };
        MutexGuard(self, PhantomData)
    }
}

/// # Invariants
///
/// This thread holds the mutex. The pointer type keeps the guard on that thread.
#[must_use]
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut T>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariants this thread holds the mutex.
        unsafe { &*self.0.data.get() }
    }
}

impl<T: Unpin> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariants this thread holds the mutex.
        unsafe { &mut *self.0.data.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants this thread holds the mutex.
        unsafe { bindings::mutex_unlock(self.0.lock.get()) }
    }
}

#[macro_export]
macro_rules! new_mutex {
    ($data:expr) => {{
        static KEY: $crate::sync::LockClassKey = $crate::sync::LockClassKey::zeroed();
        const PLACE: &str = ::core::concat!(::core::file!(), ":", ::core::line!(), "\0");
        const NAME: &$crate::ffi::CStr =
            match $crate::ffi::CStr::from_bytes_with_nul(PLACE.as_bytes()) {
                Ok(name) => name,
                Err(_) => ::core::unreachable!(),
            };
        $crate::sync::Mutex::new($data, NAME, &KEY)
    }};
}
