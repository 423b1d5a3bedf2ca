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
    settings,
};

// Each has one caller, but the compiler leaves them out of line, at 11 instructions a MAD.
#[inline(always)]
pub(crate) fn multiplex(registry: &Registry, mut call: Outbound<'_>) -> i32 {
    let (port, slave, came_with) = (call.port(), call.slave(), Ids::of(call.mad()));
    let Some(mut map) = registry.find(call.device()) else {
        return pass_through(registry, call);
    };
    match protocol::multiplex(&mut map, port, slave, call.mad()) {
        Some(Verdict::Pass(_)) if !settings::is_watched() => 0,
        verdict => conclude(registry, call, came_with, verdict),
    }
}

#[inline(always)]
pub(crate) fn demux(registry: &Registry, mut call: Inbound<'_>) -> i32 {
    let (port, link, came_with) = (call.port(), call.link(), Ids::of(call.mad()));
    let Some(mut map) = registry.find(call.device()) else {
        return pass_through(registry, call);
    };
    let verdict = protocol::demux(&mut map, port, link, call.mad());
    if let Some(Verdict::Pass(owner)) = verdict {
        match (owner, link) {
            (Some(owner), Link::InfiniBand) => call.deliver_to(owner),
            (Some(owner), Link::Roce) => map.slot().in_hand.remember(call.mad(), owner),
            (None, _) => {}
        }
        if !settings::is_watched() {
            return 0;
        }
    }
    conclude(registry, call, came_with, verdict)
}

#[cold]
#[inline(never)]
fn conclude<'a>(
    registry: &Registry,
    call: impl Call<'a>,
    came_with: Ids,
    verdict: Option<Verdict>,
) -> i32 {
    match verdict {
        Some(verdict) => report::verdict(call, came_with, verdict),
        None => pass_through(registry, call),
    }
}

#[cold]
#[inline(never)]
fn pass_through<'a>(registry: &Registry, mut call: impl Call<'a>) -> i32 {
    let gate = call.close_gate();
    if !registry.serves(call.device()) {
        return call.run_c_code(&gate);
    }
    // The gate was closed for a take-over.
    drop(gate);
    call.start_again()
}
