// SPDX-License-Identifier: GPL-2.0

//! The page allocator, as a hand-over needs it.

use super::raw;

/// The kernel's estimate of the bytes that can be had without swapping: `MemAvailable`.
pub(crate) fn available() -> u64 {
    // SAFETY: It only reads the allocator's counters.
    unsafe { raw::cm_pv_available_memory() }
}

/// Reclaims until `bytes` are free, and returns how many are. It never kills a task, and unless
/// told to `try_hard` it gives up when one round of reclaim is not enough.
pub(crate) fn make_room(bytes: u64, try_hard: bool) -> u64 {
    // SAFETY: It frees each page that it allocates, and touches no other memory.
    unsafe { raw::cm_pv_make_room(bytes, try_hard) }
}

/// Whether any memory is free, apart from the emergency reserves.
pub(crate) fn is_any_free() -> bool {
    // SAFETY: It frees the page that it allocates, and touches no other memory.
    unsafe { raw::cm_pv_has_free_page() }
}

/// Runs `action` so that no allocation waits for storage or kills a task.
pub(crate) fn without_io<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: It only sets a flag of this task.
    let former = unsafe { raw::cm_pv_forbid_io() };
    let result = action();
    // SAFETY: It only puts that flag back, with the value that the call above returned.
    unsafe { raw::cm_pv_allow_io(former) };
    result
}

/// Runs `action` so that the C code's allocations, whose flags are fixed, neither reclaim nor kill.
/// They can then draw on the emergency reserves, so `action` should ask [`is_any_free`] as it goes,
/// and must allocate nothing of the module's own.
pub(crate) fn without_reclaim<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: It only sets a flag of this task.
    let former = unsafe { raw::cm_pv_forbid_reclaim() };
    let result = action();
    // SAFETY: It only puts that flag back, with the value that the call above returned.
    unsafe { raw::cm_pv_allow_reclaim(former) };
    result
}
