// SPDX-License-Identifier: GPL-2.0

//! What the log and the tracepoints say about MADs and entries.

use kernel::prelude::*;

use crate::{
    glue::{self, trace, IbDevice},
    protocol::{DropReason, EntryView, Event, Mad, Message, Verdict},
    settings,
};

/// In the tracepoints, a function that is not known.
const NO_FUNCTION: i32 = -1;

/// A MAD's two ids, which the map may change.
#[derive(Clone, Copy)]
pub(crate) struct Ids {
    pub(crate) local: u32,
    pub(crate) remote: u32,
}

impl Ids {
    pub(crate) fn of(mad: &Mad<'_>) -> Self {
        Self {
            local: mad.local_id(),
            remote: mad.remote_id(),
        }
    }
}

/// One MAD's way through a handler.
#[derive(Clone, Copy)]
pub(crate) struct Passage {
    pub(crate) outbound: bool,
    pub(crate) port: u8,
    pub(crate) function: i32,
    pub(crate) came_with: Ids,
}

impl Passage {
    pub(crate) fn outbound(port: u8, slave: i32, came_with: Ids) -> Self {
        Self {
            outbound: true,
            port,
            function: slave,
            came_with,
        }
    }

    pub(crate) fn inbound(port: u8, came_with: Ids) -> Self {
        Self {
            outbound: false,
            port,
            function: NO_FUNCTION,
            came_with,
        }
    }

    /// Reports the verdict, and returns the status that tells it to the driver.
    pub(crate) fn end(self, device: &IbDevice, mad: &Mad<'_>, verdict: Verdict) -> i32 {
        match verdict {
            Verdict::Pass(owner) => {
                if settings::is_watched() {
                    let function = owner.map_or(NO_FUNCTION, |owner| owner.number().into());
                    trace::translate(device, &Self { function, ..self }, mad);
                }
                0
            }
            Verdict::Drop(reason) => {
                self.dropped(device, mad, reason);
                reason.errno(self.outbound)
            }
        }
    }

    #[cold]
    fn dropped(self, device: &IbDevice, mad: &Mad<'_>, reason: DropReason) {
        trace::drop(device, &self, mad, reason.name());
        if !glue::may_log() {
            return;
        }
        let (device, message) = (device.name(), mad.message().map_or("MAD", Message::name));
        let Ids { local, remote } = self.came_with;
        if self.outbound {
            pr_info!(
                "{}: dropped outbound {} (function {}, local {:#010x}, remote {:#010x}): {}\n",
                device.as_str(),
                message,
                self.function,
                local,
                remote,
                reason.name()
            );
        } else {
            pr_info!(
                "{}: dropped inbound {} (local {:#010x}, remote {:#010x}): {}\n",
                device.as_str(),
                message,
                local,
                remote,
                reason.name()
            );
        }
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
