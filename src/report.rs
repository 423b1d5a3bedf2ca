// SPDX-License-Identifier: GPL-2.0

//! What the log and the tracepoints say about MADs and entries.

use kernel::prelude::*;

use crate::{
    bindings::{
        self,
        trace::{self, Passage},
        IbDevice,
    },
    protocol::{DropReason, EntryView, Event, Mad, Message, Verdict},
    settings,
};

/// Tells the tracepoints and the log of a verdict, and returns the status that tells the driver.
pub(crate) fn verdict(device: &IbDevice, passage: &Passage, mad: &Mad, verdict: Verdict) -> i32 {
    match verdict {
        Verdict::Pass(_) if trace::is_translate_enabled() => trace::translate(device, passage, mad),
        Verdict::Pass(_) => {}
        Verdict::Drop(reason) => return dropped(device, passage, mad, reason),
    }
    0
}

#[cold]
fn dropped(device: &IbDevice, passage: &Passage, mad: &Mad, reason: DropReason) -> i32 {
    trace::drop(device, passage, mad, reason.name());
    if bindings::may_log() {
        log_drop(device, passage, mad, reason);
    }
    reason.errno(passage.outbound)
}

fn log_drop(device: &IbDevice, passage: &Passage, mad: &Mad, reason: DropReason) {
    let device = device.name();
    let message = mad.message().map_or("MAD", Message::name);
    if passage.outbound {
        pr_info!(
            "{}: dropped outbound {} (function {}, local {:#010x}, remote {:#010x}): {}\n",
            device.as_str(),
            message,
            passage.function,
            passage.old_local_id,
            passage.old_remote_id,
            reason.name()
        );
    } else {
        pr_info!(
            "{}: dropped inbound {} (local {:#010x}, remote {:#010x}): {}\n",
            device.as_str(),
            message,
            passage.old_local_id,
            passage.old_remote_id,
            reason.name()
        );
    }
}

/// Whether anyone wants to hear of events of this kind.
pub(crate) fn is_wanted(event: Event) -> bool {
    match event {
        Event::Made => trace::is_state_enabled() || settings::debug(),
        Event::Left(_) => trace::is_state_enabled(),
        Event::Freed(_) => trace::is_free_enabled() || settings::debug(),
    }
}

pub(crate) fn entry_event(device: &IbDevice, event: Event, entry: &EntryView) {
    let (verb, detail) = match event {
        Event::Left(state) => return trace::state(device, entry, state.name()),
        Event::Made => {
            trace::state(device, entry, "none");
            ("made", entry.state.name())
        }
        Event::Freed(reason) => {
            trace::free(device, entry, reason.name());
            ("freed", reason.name())
        }
    };
    if settings::debug() {
        pr_info!(
            "{}: function {}: {} {:#010x} -> {:#010x} ({})\n",
            device.name().as_str(),
            entry.function.number(),
            verb,
            entry.sl_cm_id,
            entry.pv_cm_id,
            detail
        );
    }
}
