// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers. Each returns 0 if the MAD may go on, or a negative errno.
//!
//! The core gives its verdict if the module serves the device. Otherwise the C code handles the
//! MAD, behind the gate that a hand-over holds closed. If that hand-over gave the device to the
//! module, the handler starts again.

use crate::{
    glue::{Inbound, Outbound},
    protocol::{self, Link, Verdict},
    registry::Registry,
    report::{Ids, Passage},
};

pub(crate) fn multiplex(registry: &Registry, mut call: Outbound<'_>) -> i32 {
    let (device, port, slave) = (call.device(), call.port(), call.slave());
    let came_with = Ids::of(&call.mad());
    loop {
        if let Some(mut map) = registry.find(device) {
            if let Some(verdict) = protocol::multiplex(&mut map, port, slave, &mut call.mad()) {
                return Passage::outbound(port, slave, came_with).end(device, &call.mad(), verdict);
            }
        }
        let gate = call.close_gate();
        if !registry.serves(device) {
            return call.pass_through(&gate);
        }
    }
}

pub(crate) fn demux(registry: &Registry, mut call: Inbound<'_>) -> i32 {
    let (device, port, link) = (call.device(), call.port(), call.link());
    let came_with = Ids::of(&call.mad());
    loop {
        if let Some(mut map) = registry.find(device) {
            if let Some(verdict) = protocol::demux(&mut map, port, link, &mut call.mad()) {
                match (verdict, link) {
                    (Verdict::Pass(Some(owner)), Link::InfiniBand) => call.deliver_to(owner),
                    (Verdict::Pass(Some(owner)), Link::Roce) => {
                        map.slot().in_hand.remember(call.address(), owner);
                    }
                    _ => {}
                }
                return Passage::inbound(port, came_with).end(device, &call.mad(), verdict);
            }
        }
        let gate = call.close_gate();
        if !registry.serves(device) {
            return call.pass_through(&gate);
        }
    }
}
