// SPDX-License-Identifier: GPL-2.0

//! The tracepoints.

use super::{bindings, c_str, now, IbDevice};
use crate::{
    protocol::{End, EntryView, Mad, Message},
    report::Passage,
    text::Text,
};

fn describe_mad(passage: &Passage, mad: &Mad) -> bindings::cm_pv_mad_trace {
    bindings::cm_pv_mad_trace {
        message: c_str(mad.message().map_or("MAD", Message::name)),
        function: passage.function,
        port: passage.port.into(),
        old_local_id: passage.old_local_id,
        old_remote_id: passage.old_remote_id,
        local_id: mad.local_id(),
        remote_id: mad.remote_id(),
        attribute: mad.attribute(),
        outbound: passage.outbound,
    }
}

pub(crate) fn translate(device: &IbDevice, passage: &Passage, mad: &Mad) {
    // SAFETY: Everything is borrowed for the call.
    unsafe { bindings::cm_pv_trace_translate(device.as_raw(), &describe_mad(passage, mad)) }
}

pub(crate) fn drop(device: &IbDevice, passage: &Passage, mad: &Mad, reason: &str) {
    let mad = describe_mad(passage, mad);
    // SAFETY: Everything is borrowed for the call.
    unsafe { bindings::cm_pv_trace_drop(device.as_raw(), &mad, c_str(reason)) }
}

/// Lends a description of `entry`, whose strings are on this function's stack.
fn with_description(entry: &EntryView, trace: impl FnOnce(&bindings::cm_pv_entry_trace)) {
    let opening = &entry.opening;
    let (peer, service) = (Text::<48>::of(opening.peer), Text::<8>::of(opening.service));
    let age = opening.age(now()).map(|nanos| nanos / 1_000_000_000);
    trace(&bindings::cm_pv_entry_trace {
        state: c_str(entry.state.name()),
        peer: c_str(peer.as_str()),
        service: c_str(service.as_str()),
        opened_by: c_str(opening.opened_by.map_or("-", End::name)),
        function: entry.function.number().into(),
        port: opening.port.into(),
        age: age.map_or(-1, |seconds| seconds as i32),
        sl_cm_id: entry.sl_cm_id,
        pv_cm_id: entry.pv_cm_id,
    });
}

pub(crate) fn state(device: &IbDevice, entry: &EntryView, old_state: &str) {
    with_description(entry, |entry| {
        // SAFETY: Everything is borrowed for the call.
        unsafe { bindings::cm_pv_trace_state(device.as_raw(), entry, c_str(old_state)) }
    });
}

pub(crate) fn free(device: &IbDevice, entry: &EntryView, reason: &str) {
    with_description(entry, |entry| {
        // SAFETY: Everything is borrowed for the call.
        unsafe { bindings::cm_pv_trace_free(device.as_raw(), entry, c_str(reason)) }
    });
}
