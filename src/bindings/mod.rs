// SPDX-License-Identifier: GPL-2.0

//! Rust calls C: wrappers over the functions of `shim/shim.h`.

use crate::protocol::{Instant, Seed};

#[allow(dead_code, non_camel_case_types, unreachable_pub)]
pub(crate) mod raw;

mod block;
mod call;
mod cleanup;
mod directory;
mod driver;
pub(crate) mod errno;
mod ib_device;
mod master;
pub(crate) mod memory;
mod seq_file;
mod tables;
mod text;
pub(crate) mod trace;
mod vector;

pub(crate) use block::BlockBox;
pub(crate) use call::{Inbound, Outbound};
pub(crate) use cleanup::Cleanup;
pub(crate) use directory::Directory;
pub(crate) use driver::{Driver, Missing};
pub(crate) use ib_device::{DeviceRef, IbDevice};
pub(crate) use master::{has_qp_lookup, Master, Registered, Resets, Role, Stage, PORTS};
pub(crate) use seq_file::SeqFile;
pub(crate) use tables::{legacy_traits, Held, LegacyRecord, Table, Tables};
pub(crate) use text::Text;

const NANOS_PER_JIFFY: u64 = 1_000_000_000 / kernel::bindings::CONFIG_HZ as u64;

/// The time of the last tick. It is one load, where the kernel crate's clock reads the hardware.
pub(crate) fn now() -> Instant {
    // SAFETY: `jiffies_64` is an aligned static word, which C too reads with no lock on x86-64.
    let jiffies = unsafe { (&raw const kernel::bindings::jiffies_64).read_volatile() };
    Instant::from_nanos(jiffies.wrapping_mul(NANOS_PER_JIFFY))
}

pub(crate) fn random_seed() -> Seed {
    // SAFETY: `get_random_u64` may be called in any context, and takes no argument.
    let random = || unsafe { kernel::bindings::get_random_u64() };
    Seed {
        hash_key: core::array::from_fn(|_| random()),
        first_id: random() as u32,
    }
}

/// Whether the rate limit allows one more line in the log.
pub(crate) fn may_log() -> bool {
    // SAFETY: The limit is a static that has a lock of its own.
    unsafe { raw::cm_pv_may_log() }
}

/// Logs a warning with a backtrace, the first time that it is called.
pub(crate) fn warn_once(what: &str) {
    // SAFETY: `what` is borrowed for the call, and C reads no more than its length.
    unsafe { raw::cm_pv_warn_once(c_str(what)) }
}

/// Lets any task that waits for this CPU run first.
pub(crate) fn yield_cpu() {
    // SAFETY: `cond_resched` touches no memory of the caller's.
    unsafe { raw::cm_pv_yield() }
}

pub(crate) fn sleep_ms(milliseconds: u32) {
    // SAFETY: `schedule_timeout_idle` touches no memory of the caller's.
    unsafe { raw::cm_pv_sleep(milliseconds) }
}

/// The result must not outlive `text`, so it is made only as an argument of a call.
fn c_str(text: &str) -> raw::cm_pv_str {
    raw::cm_pv_str {
        chars: text.as_ptr(),
        len: text.len(),
    }
}
