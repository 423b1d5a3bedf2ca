// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, and whether anyone is watching.
//!
//! These are `core`'s atomics, as are the others on the handlers' path: the kernel crate's cost a
//! call for each load, and C never touches them.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel::prelude::*;

use crate::protocol::{Span, LONGEST_HOLD_SECS};

const LARGEST_QUOTA: u32 = 1 << 24;

/// The bits of [`WATCHERS`]: the `debug` parameter, and above it a count of enabled tracepoints.
const DEBUG: u32 = 1;
const ONE_TRACEPOINT: u32 = 2;

static QUOTA: AtomicU32 = AtomicU32::new(65_536);
static MIN_HOLD: AtomicU32 = AtomicU32::new(Span::from_secs(30).0);
static WATCHERS: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub(crate) fn quota() -> u32 {
    QUOTA.load(Relaxed)
}

#[inline(always)]
pub(crate) fn min_hold() -> Span {
    Span(MIN_HOLD.load(Relaxed))
}

#[inline(always)]
pub(crate) fn is_watched() -> bool {
    WATCHERS.load(Relaxed) != 0
}

pub(crate) fn debug() -> bool {
    WATCHERS.load(Relaxed) & DEBUG != 0
}

pub(crate) fn count_tracepoint(enabled: bool) {
    if enabled {
        WATCHERS.fetch_add(ONE_TRACEPOINT, Relaxed);
    } else {
        WATCHERS.fetch_sub(ONE_TRACEPOINT, Relaxed);
    }
}

fn at_most(limit: u32, value: u32) -> Result<u32> {
    (1..=limit).contains(&value).then_some(value).ok_or(EINVAL)
}

pub(crate) fn valid_quota(value: u32) -> Result<u32> {
    at_most(LARGEST_QUOTA, value)
}

pub(crate) fn set(name: &[u8], value: u32) -> Result {
    match name {
        b"quota" => QUOTA.store(valid_quota(value)?, Relaxed),
        b"min_hold" => {
            let hold = Span::from_secs(at_most(LONGEST_HOLD_SECS, value)?);
            MIN_HOLD.store(hold.0, Relaxed);
        }
        b"debug" if value != 0 => _ = WATCHERS.fetch_or(DEBUG, Relaxed),
        b"debug" => _ = WATCHERS.fetch_and(!DEBUG, Relaxed),
        _ => return Err(ENOENT),
    }
    Ok(())
}

pub(crate) fn get(name: &[u8]) -> u32 {
    match name {
        b"quota" => quota(),
        b"min_hold" => min_hold().secs(),
        b"debug" => debug().into(),
        _ => 0,
    }
}
