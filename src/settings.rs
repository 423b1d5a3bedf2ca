// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, and whether anyone is watching.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kernel::prelude::*;

use crate::protocol::{Span, LONGEST_HOLD_SECS, MOST_QUOTA};

/// The bits of [`WATCHERS`]: the `debug` parameter, and above it a count of enabled tracepoints.
const DEBUG: u32 = 1;
const ONE_TRACEPOINT: u32 = 2;

static QUOTA: AtomicU32 = AtomicU32::new(65_536);
static MIN_HOLD: AtomicU32 = AtomicU32::new(Span::from_secs(30).0);
static WATCHERS: AtomicU32 = AtomicU32::new(0);

pub(crate) fn quota() -> u32 {
    QUOTA.load(Relaxed)
}

pub(crate) fn min_hold() -> Span {
    Span(MIN_HOLD.load(Relaxed))
}

/// Whether `debug` or any tracepoint is on.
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
    at_most(MOST_QUOTA, value)
}

#[derive(Clone, Copy)]
pub(crate) enum Parameter {
    Quota,
    MinHold,
    Debug,
}

impl Parameter {
    pub(crate) fn set(self, value: u32) -> Result {
        match self {
            Self::Quota => QUOTA.store(valid_quota(value)?, Relaxed),
            Self::MinHold => {
                let hold = Span::from_secs(at_most(LONGEST_HOLD_SECS, value)?);
                MIN_HOLD.store(hold.0, Relaxed);
            }
            Self::Debug if value != 0 => _ = WATCHERS.fetch_or(DEBUG, Relaxed),
            Self::Debug => _ = WATCHERS.fetch_and(!DEBUG, Relaxed),
        }
        Ok(())
    }

    pub(crate) fn get(self) -> u32 {
        match self {
            Self::Quota => quota(),
            Self::MinHold => min_hold().secs(),
            Self::Debug => debug().into(),
        }
    }
}
