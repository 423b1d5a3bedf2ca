// SPDX-License-Identifier: GPL-2.0

//! The tracepoints.

use super::{c_str, now, raw, IbDevice, Text};
use crate::protocol::{End, EntryView, Mad, Message};

/// One MAD's way through a handler. The old ids are those that it came with.
pub(crate) struct Passage {
    pub(crate) outbound: bool,
    pub(crate) port: u8,
    /// The driver's number for the function, or -1 if that is unknown.
    pub(crate) function: i32,
    pub(crate) old_local_id: u32,
    pub(crate) old_remote_id: u32,
}

pub(crate) fn is_translate_enabled() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { raw::cm_pv_traces_translate() }
}

pub(crate) fn is_state_enabled() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { raw::cm_pv_traces_state() }
}

pub(crate) fn is_free_enabled() -> bool {
    // SAFETY: It only tests a static key.
    unsafe { raw::cm_pv_traces_free() }
}

fn describe_mad(passage: &Passage, mad: &Mad) -> raw::cm_pv_mad_trace {
    raw::cm_pv_mad_trace {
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

#[cold]
pub(crate) fn translate(device: &IbDevice, passage: &Passage, mad: &Mad) {
    // SAFETY: The device is allocated, the message's name is static, and C keeps neither.
    unsafe { raw::cm_pv_trace_translate(device.as_raw(), &describe_mad(passage, mad)) }
}

pub(crate) fn drop(device: &IbDevice, passage: &Passage, mad: &Mad, reason: &str) {
    let mad = describe_mad(passage, mad);
    // SAFETY: The device is allocated, both strings outlast the call, and C keeps none of them.
    unsafe { raw::cm_pv_trace_drop(device.as_raw(), &mad, c_str(reason)) }
}

/// Lends a description of `entry`, whose strings are on this function's stack.
fn with_description(entry: &EntryView, trace: impl FnOnce(&raw::cm_pv_entry_trace)) {
    let opening = &entry.opening;
    let peer = Text::<48>::of(opening.peer);
    let service = Text::<8>::of(opening.service);
    let age = opening.age(now()).map(|nanos| nanos / 1_000_000_000);
    trace(&raw::cm_pv_entry_trace {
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
        // SAFETY: The device is allocated, the strings outlast the call, and C keeps none of them.
        unsafe { raw::cm_pv_trace_state(device.as_raw(), entry, c_str(old_state)) }
    });
}

pub(crate) fn free(device: &IbDevice, entry: &EntryView, reason: &str) {
    with_description(entry, |entry| {
        // SAFETY: The device is allocated, the strings outlast the call, and C keeps none of them.
        unsafe { raw::cm_pv_trace_free(device.as_raw(), entry, c_str(reason)) }
    });
}
