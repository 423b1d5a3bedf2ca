// SPDX-License-Identifier: GPL-2.0

//! For `LD_PRELOAD`. cmtime waits by spinning on `sched_yield()`, so its guest would never be idle
//! and QEMU would have to emulate every second of every retransmission timeout.

use std::{ffi::c_int, thread, time::Duration};

/// Replaces the C library's.
#[no_mangle]
pub extern "C" fn sched_yield() -> c_int {
    thread::sleep(Duration::from_millis(10));
    0
}
