// SPDX-License-Identifier: GPL-2.0

//! What the log and the tracepoints say about MADs and entries.

use kernel::prelude::*;

use crate::{
    glue::{self, trace, Call, IbDevice},
    protocol::{DropReason, EntryView, Event, Mad, Message, Verdict},
    settings,
};

/// In the tracepoints, a function that is not known.
const NO_FUNCTION: i32 = -1;

/// A MAD's two ids, which the map may change. They stay big-endian, so keeping them is one copy.
#[derive(Clone, Copy)]
pub(crate) struct Ids([u32; 2]);

impl Ids {
    pub(crate) fn of(mad: &Mad) -> Self {
        Self([mad.local_id().to_be(), mad.remote_id().to_be()])
    }
}

/// One MAD's way through a handler.
pub(crate) struct Passage {
    pub(crate) outbound: bool,
    pub(crate) port: u8,
    pub(crate) function: i32,
    pub(crate) old_local_id: u32,
    pub(crate) old_remote_id: u32,
}

/// Tells the tracepoints and the log of a verdict, and returns the status that tells the driver.
pub(crate) fn verdict<'a>(call: &mut impl Call<'a>, came_with: Ids, verdict: Verdict) -> i32 {
    let [old_local_id, old_remote_id] = came_with.0.map(u32::from_be);
    let function = match verdict {
        Verdict::Pass(owner) => owner.map(|owner| owner.number().into()),
        Verdict::Drop(_) => call.sender(),
    };
    let passage = Passage {
        outbound: call.sender().is_some(),
        port: call.port(),
        function: function.unwrap_or(NO_FUNCTION),
        old_local_id,
        old_remote_id,
    };
    let (device, mad) = (call.device(), call.mad());
    let Verdict::Drop(reason) = verdict else {
        trace::translate(device, &passage, mad);
        return 0;
    };
    trace::drop(device, &passage, mad, reason.name());
    if glue::may_log() {
        log_drop(device, &passage, mad, reason);
    }
    reason.errno(passage.outbound)
}

fn log_drop(device: &IbDevice, passage: &Passage, mad: &Mad, reason: DropReason) {
    let (device, message) = (device.name(), mad.message().map_or("MAD", Message::name));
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

#[cold]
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
