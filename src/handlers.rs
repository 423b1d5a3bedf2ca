// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers. Each returns 0 if the MAD may go on, or a negative errno.
//!
//! The core gives its verdict if the module serves the device. Otherwise the C code handles the
//! MAD, behind the gate that a hand-over holds closed.

use crate::{
    glue::{Call, Inbound, Outbound},
    protocol::{self, Link, Verdict},
    registry::Registry,
    report::{self, Ids},
    served::Served,
    settings,
    slot::MapLock,
};

// Each has one caller, but the compiler leaves them out of line, at 11 instructions a MAD.
#[inline(always)]
pub(crate) fn multiplex(registry: &Registry, mut call: Outbound<'_>) -> i32 {
    let (port, slave, came_with) = (call.port(), call.slave(), Ids::of(call.mad()));
    let mut verdict = None;
    if let Some(lock) = registry.find(call.device()) {
        let passed = lock.try_with(
            #[inline(always)]
            |Served { map, host, .. }| {
                match map.multiplex(host, port, slave, call.mad()) {
                    Ok(Verdict::Pass(_)) if !settings::is_watched() => return Some(()),
                    other => verdict = other.ok(),
                }
                None
            },
        );
        if passed.is_some() {
            return 0;
        }
    }
    conclude(registry, call, came_with, verdict, |lock, call| {
        protocol::multiplex(lock, call.port(), call.slave(), call.mad())
    })
}

#[inline(always)]
pub(crate) fn demux(registry: &Registry, mut call: Inbound<'_>) -> i32 {
    let (port, link, came_with) = (call.port(), call.link(), Ids::of(call.mad()));
    let mut verdict = None;
    if let Some(lock) = registry.find(call.device()) {
        let passed = lock.try_with(
            #[inline(always)]
            |Served { map, host, .. }| {
                match map.demux(host, port, link, call.mad()) {
                    Ok(pass @ Verdict::Pass(_)) if !settings::is_watched() => {
                        route(&lock, &mut call, pass);
                        return Some(());
                    }
                    other => verdict = other.ok().inspect(|&it| route(&lock, &mut call, it)),
                }
                None
            },
        );
        if passed.is_some() {
            return 0;
        }
    }
    conclude(registry, call, came_with, verdict, |lock, call| {
        let verdict = protocol::demux(lock, call.port(), call.link(), call.mad());
        verdict.inspect(|&it| route(lock, call, it))
    })
}

/// Sees to it that an inbound MAD reaches only its owner.
#[inline(always)]
fn route(lock: &MapLock<'_>, call: &mut Inbound<'_>, verdict: Verdict) {
    match (verdict, call.link()) {
        (Verdict::Pass(Some(owner)), Link::InfiniBand) => call.deliver_to(owner),
        (Verdict::Pass(Some(owner)), Link::Roce) => lock.slot().in_hand.remember(call.mad(), owner),
        _ => {}
    }
}

/// Handles a MAD that was dropped or is watched, or that has no verdict yet because it needs memory
/// or found no map.
#[cold]
#[inline(never)]
fn conclude<'a, C: Call<'a>>(
    registry: &Registry,
    mut call: C,
    came_with: Ids,
    verdict: Option<Verdict>,
    try_again: impl FnOnce(&mut MapLock<'_>, &mut C) -> Option<Verdict>,
) -> i32 {
    let again = || try_again(&mut registry.find(call.device())?, &mut call);
    if let Some(verdict) = verdict.or_else(again) {
        return report::verdict(call, came_with, verdict);
    }
    let gate = call.close_gate();
    if !registry.serves(call.device()) {
        return call.run_c_code(&gate);
    }
    // The gate was closed for a take-over.
    drop(gate);
    call.start_again()
}
