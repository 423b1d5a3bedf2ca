// SPDX-License-Identifier: GPL-2.0

//! The kernel's mutex, without the call that each guard makes to assert that it was just locked.
//!
//! That call is there even without lockdep, and is 2% of what a connection costs.

use kernel::{
    bindings,
    ffi::c_char,
    sync::lock::{mutex::MutexBackend, Backend, Guard, Lock},
};

pub(crate) type LeanMutex<T> = Lock<T, LeanBackend>;
pub(crate) type LeanGuard<'a, T> = Guard<'a, T, LeanBackend>;

pub(crate) struct LeanBackend;

// SAFETY: All locking is `MutexBackend`'s.
unsafe impl Backend for LeanBackend {
    type State = bindings::mutex;
    type GuardState = ();

    unsafe fn init(ptr: *mut Self::State, name: *const c_char, key: *mut bindings::lock_class_key) {
        // SAFETY: The caller's promise is the same.
        unsafe { MutexBackend::init(ptr, name, key) }
    }

    unsafe fn lock(ptr: *mut Self::State) {
        // SAFETY: The caller's promise is the same.
        unsafe { MutexBackend::lock(ptr) }
    }

    unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
        // SAFETY: The caller's promise is the same.
        unsafe { MutexBackend::try_lock(ptr) }
    }

    unsafe fn unlock(ptr: *mut Self::State, state: &()) {
        // SAFETY: The caller's promise is the same.
        unsafe { MutexBackend::unlock(ptr, state) }
    }

    unsafe fn assert_is_held(_ptr: *mut Self::State) {}
}
