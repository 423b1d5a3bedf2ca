// SPDX-License-Identifier: GPL-2.0

//! What the log and the tracepoints say about MADs and entries.

use kernel::prelude::*;

use crate::{
    glue::{self, IbDevice, MadTrace},
    protocol::{DropReason, EntryView, Event, Function, Mad, Message},
    settings,
};

/// A MAD as it was before the map saw it.
pub(crate) struct Arrival {
    trace: MadTrace,
    message: Option<Message>,
}

impl Arrival {
    /// `sender` is the slave that an outbound MAD is from.
    pub(crate) fn of(mad: &Mad<'_>, sender: Option<i32>) -> Self {
        Self {
            trace: MadTrace {
                function: sender.unwrap_or(-1),
                local_id: mad.local_id(),
                remote_id: mad.remote_id(),
                attribute: mad.attribute(),
                outbound: sender.is_some(),
            },
            message: mad.message(),
        }
    }

    fn name(&self) -> &'static str {
        self.message.map_or("MAD", Message::name)
    }

    pub(crate) fn passed(&self, device: IbDevice, function: Option<Function>, mad: &Mad<'_>) {
        let after = MadTrace {
            function: function.map_or(-1, |function| function.number().into()),
            local_id: mad.local_id(),
            remote_id: mad.remote_id(),
            ..self.trace
        };
        device.trace_translate(&self.trace, &after, self.name());
    }

    pub(crate) fn dropped(&self, device: IbDevice, reason: DropReason) {
        let (mad, name, reason) = (&self.trace, self.name(), reason.name());
        device.trace_drop(mad, name, reason);
        if !glue::may_log() {
            return;
        }
        let (device, local, remote) = (device.name(), mad.local_id, mad.remote_id);
        if mad.outbound {
            pr_info!(
                "{}: dropped outbound {} (function {}, local {:#010x}, remote {:#010x}): {}\n",
                device,
                name,
                mad.function,
                local,
                remote,
                reason
            );
        } else {
            pr_info!(
                "{}: dropped inbound {} (local {:#010x}, remote {:#010x}): {}\n",
                device,
                name,
                local,
                remote,
                reason
            );
        }
    }
}

pub(crate) fn entry_event(device: IbDevice, event: Event, entry: &EntryView) {
    let (verb, detail) = match event {
        Event::Left(state) => return device.trace_state(entry, state.name()),
        Event::Made => {
            device.trace_state(entry, "none");
            ("made", entry.state.name())
        }
        Event::Freed(reason) => {
            device.trace_free(entry, reason.name());
            ("freed", reason.name())
        }
    };
    if settings::debug() {
        pr_info!(
            "{}: function {}: {} {:#010x} -> {:#010x} ({})\n",
            device.name(),
            entry.function.number(),
            verb,
            entry.sl_cm_id,
            entry.pv_cm_id,
            detail
        );
    }
}
