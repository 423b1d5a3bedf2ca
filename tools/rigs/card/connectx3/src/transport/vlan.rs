// SPDX-License-Identifier: GPL-2.0

//! What a queue pair's context does to VLAN tags.
//!
//! A guest's own VLAN comes with each request, or with a connection's path. One that the host sets
//! is in the context of each of the guest's queue pairs, with rules against any other.

use crate::{
    base::layout::Field,
    network::{
        frame::{Header, VLAN_ID_MASK},
        port::Port,
    },
    queues::qp::{context, Qp},
};

/// The VLAN in a queue pair's context.
pub fn own(qp: &Qp, port: &Port) -> Option<u16> {
    qp.has(context::HAS_VLAN)
        .then(|| port.vlans[qp.get(context::VLAN_INDEX) as usize])
}

fn is_blocked(qp: &Qp, header: &Header, [untagged, priority, tagged]: [Field; 3]) -> bool {
    qp.has(match header.tag.map(|tag| tag & VLAN_ID_MASK) {
        None => untagged,
        Some(0) => priority,
        Some(_) => tagged,
    })
}

/// The header as it leaves, unless it may not.
pub fn outgoing(qp: &Qp, port: &Port, header: Header) -> Option<Header> {
    let rules = [
        context::SENDS_NO_UNTAGGED,
        context::SENDS_NO_PRIORITY,
        context::SENDS_NO_TAGGED,
    ];
    let tag = own(qp, port).or(header.tag);
    (!is_blocked(qp, &header, rules)).then_some(Header { tag, ..header })
}

/// The header as the queue pair sees it, unless it may not.
pub fn incoming(qp: &Qp, port: &Port, header: Header) -> Option<Header> {
    let rules = [
        context::TAKES_NO_UNTAGGED,
        context::TAKES_NO_PRIORITY,
        context::TAKES_NO_TAGGED,
    ];
    let is_foreign = qp.has(context::TAKES_OWN_VLAN_ONLY)
        && header.tag.unwrap_or(0) & VLAN_ID_MASK != own(qp, port).unwrap_or(0);
    let tag = header.tag.filter(|_| !qp.has(context::HIDES_VLAN));
    (!is_blocked(qp, &header, rules) && !is_foreign).then_some(Header { tag, ..header })
}
