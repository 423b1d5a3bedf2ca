// SPDX-License-Identifier: GPL-2.0

//! The page allocator, as a hand-over needs it.

use super::bindings;

/// The kernel's estimate of the bytes that can be had without swapping: `MemAvailable`.
pub(crate) fn available() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_available_memory() }
}

/// Reclaims until `bytes` are free, and returns how many are. It never kills a task, and unless
/// told to `try_hard` it gives up when one round of reclaim is not enough.
pub(crate) fn make_room(bytes: u64, try_hard: bool) -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_make_room(bytes, try_hard) }
}

/// Whether any memory is free, apart from the emergency reserves.
pub(crate) fn is_any_free() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_has_free_page() }
}

/// Runs `action` so that no allocation, in Rust or in C, reclaims or kills. They can then draw on
/// the emergency reserves, so `action` should ask [`is_any_free`] as it goes.
pub(crate) fn without_reclaim<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: It only sets a flag of this task.
    let former = unsafe { bindings::cm_pv_forbid_reclaim() };
    let result = action();
    // SAFETY: It only restores that flag.
    unsafe { bindings::cm_pv_allow_reclaim(former) };
    result
}
