// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

use crate::protocol::{self, Span, LONGEST_HOLD_SECS, MOST_QUOTA};

/// The operator's quota, or 0 while each card has its default.
static QUOTA: Atomic<u32> = Atomic::new(0);
/// The most QPs that a function may have on any card so far.
static MAX_QPS: Atomic<u32> = Atomic::new(0);
static MIN_HOLD: Atomic<u32> = Atomic::new(Span::from_secs(30).0);
static DEBUG: Atomic<u32> = Atomic::new(0);

pub(crate) fn quota_override() -> Option<u32> {
    Some(QUOTA.load(Relaxed)).filter(|&quota| quota != 0)
}

pub(crate) fn clear_quota_override() {
    QUOTA.store(0, Relaxed);
}

/// The quota in force on a card that lets a function have `max_qps`.
pub(crate) fn quota(max_qps: u32) -> u32 {
    quota_override().unwrap_or_else(|| protocol::default_quota(max_qps))
}

/// Lets the parameter show the default of the largest card. Cards are noted one at a time.
pub(crate) fn note_card(max_qps: u32) {
    MAX_QPS.store(max_qps.max(MAX_QPS.load(Relaxed)), Relaxed);
}

pub(crate) fn min_hold() -> Span {
    Span(MIN_HOLD.load(Relaxed))
}

pub(crate) fn debug() -> bool {
    DEBUG.load(Relaxed) != 0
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
            Self::Debug => DEBUG.store(value, Relaxed),
        }
        Ok(())
    }

    pub(crate) fn get(self) -> u32 {
        match self {
            Self::Quota => quota(MAX_QPS.load(Relaxed)),
            Self::MinHold => min_hold().secs(),
            Self::Debug => DEBUG.load(Relaxed),
        }
    }
}
