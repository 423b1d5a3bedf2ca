// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers over the C shim. All of the module's `unsafe` is under this module.
//!
//! The kernel lends a device for the length of a call, and so does this module. What safe code may
//! keep holds a reference to the device's memory, and reads nothing else of the driver.

use crate::protocol::{Instant, Seed};

#[allow(dead_code, non_camel_case_types, unreachable_pub)]
mod bindings;
mod block;
mod call;
mod cleanup;
mod devices;
mod directory;
mod exports;
mod files;
mod hooks;
mod ib_device;
mod master;
pub(crate) mod memory;
pub(crate) mod trace;

pub(crate) use block::PageBox;
pub(crate) use call::{Call, ClosedGate, Inbound, Outbound};
pub(crate) use cleanup::Cleanup;
pub(crate) use files::{Directory, SeqFile};
pub(crate) use hooks::Hooks;
pub(crate) use ib_device::{DeviceRef, IbDevice};
pub(crate) use master::{legacy_traits, Guids, LegacyRecord, Master, Role, Table};

const NANOS_PER_JIFFY: u64 = 1_000_000_000 / kernel::bindings::CONFIG_HZ as u64;

/// The time of the last tick. It is one load, where the kernel crate's clock reads the hardware.
pub(crate) fn now() -> Instant {
    // SAFETY: It is an aligned word that lives for ever, which C too reads with no lock.
    let jiffies = unsafe { (&raw const kernel::bindings::jiffies_64).read_volatile() };
    Instant::from_nanos(jiffies.wrapping_mul(NANOS_PER_JIFFY))
}

pub(crate) fn random_seed() -> Seed {
    // SAFETY: It has no preconditions.
    let random = || unsafe { kernel::bindings::get_random_u64() };
    Seed {
        hash_key: core::array::from_fn(|_| random()),
        first_id: random() as u32,
    }
}

/// Whether the rate limit allows one more line in the log.
pub(crate) fn may_log() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_may_log() }
}

/// Lets any task that waits for this CPU run first.
pub(crate) fn yield_cpu() {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_yield() }
}

/// Whether a later livepatch has replaced one of the CM's entry points again.
pub(crate) fn is_displaced() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { bindings::cm_pv_is_displaced() }
}

/// The result must not outlive `text`, so it is made only as an argument of a call.
fn c_str(text: &str) -> bindings::cm_pv_str {
    bindings::cm_pv_str {
        chars: text.as_ptr(),
        len: text.len(),
    }
}
