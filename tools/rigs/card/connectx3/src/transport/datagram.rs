// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagrams: from a work request to a packet.

use crate::{
    base::layout::{Field, GidField},
    network::{
        frame::Header,
        packet::{Local, Packet, Route, MAX_PACKET, MTU},
        port::{self, Port},
    },
    queues::{
        cq::Syndrome,
        qp::{context, Qp},
        wqe::{control, opcode, Request},
    },
    transport::{
        engine::{Engine, Progress},
        vlan,
    },
};
use wire::Link;

/// The segment that says where a datagram goes.
pub mod address {
    use super::{Field, GidField};

    pub const SIZE: usize = 48;
    pub const LOOPBACK: Field = Field::be32(0x00).bit(31);
    pub const HAS_VLAN: Field = Field::be32(0x00).bit(29);
    pub const HAS_GRH: Field = Field::be8(0x05).bit(7);
    pub const LID: Field = Field::be16(0x06);
    pub const GID_INDEX: Field = Field::be8(0x09).bits(0, 7);
    pub const HOP_LIMIT: Field = Field::be8(0x0b);
    pub const SERVICE_LEVEL: Field = Field::be32(0x0c).bits(28, 4);
    pub const CLASS_AND_FLOW: Field = Field::be32(0x0c).bits(0, 28);
    pub const GID: GidField = GidField(0x10);
    pub const QP: Field = Field::be32(0x20).bits(0, 24);
    pub const QKEY: Field = Field::be32(0x24);
    /// Such a key is for the privileged alone, so the queue pair's own is sent in its place.
    pub const QKEY_IS_CONTROLLED: Field = Field::be32(0x24).bit(31);
    pub const VLAN_TAG: Field = Field::be16(0x28);
    pub const MAC: Field = Field::be48(0x2a);
}

fn route(qp: &Qp, port: &Port, address: &[u8]) -> Route {
    let (own, asked) = (qp.get(context::GID_INDEX), address::GID_INDEX.get(address));
    let index = match (qp.has(context::GID_IS_FORCED), port.link) {
        (true, Link::InfiniBand) => own,
        // A function has a run of GIDs here, and its context names the first.
        (true, Link::Ethernet) => own + asked,
        (false, _) => asked,
    };
    Route {
        source: port.gid(index as usize),
        destination: address::GID.get(address),
        class_and_flow: address::CLASS_AND_FLOW.get(address),
        hop_limit: address::HOP_LIMIT.get(address),
    }
}

/// `None` if the queue pair may not send on that VLAN.
fn local(qp: &Qp, port: &Port, address: &[u8]) -> Option<Local> {
    if port.link == Link::InfiniBand {
        return Some(Local::InfiniBand {
            source: port.lid(),
            destination: address::LID.get(address) as u16,
            service_level: address::SERVICE_LEVEL.get(address),
        });
    }
    let header = Header {
        destination: address::MAC.get64(address),
        source: port.macs[qp.get(context::MAC_INDEX) as usize],
        tag: address::HAS_VLAN
            .is_set(address)
            .then(|| address::VLAN_TAG.get(address) as u16),
    };
    vlan::outgoing(qp, port, header).map(Local::Ethernet)
}

impl Engine {
    pub fn send_datagram(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let (qp, port) = self.sender(request)?;
        if !matches!(
            request.get(control::OPCODE),
            opcode::SEND | opcode::SEND_WITH_IMMEDIATE
        ) {
            return Err(Syndrome::LocalOperation);
        }
        let (address, list) = request.split(address::SIZE)?;
        let payload = self.gather(request, list, MTU)?;
        let Some(local) = local(qp, port, address) else {
            return Ok(Progress::Done(payload.len()));
        };
        let loopback = address::LOOPBACK.is_set(address);
        let has_grh = address::HAS_GRH.is_set(address) || port.link == Link::Ethernet && !loopback;
        let packet = Packet {
            local,
            route: has_grh.then(|| route(qp, port, address)),
            pkey: port::pkey(qp.get(context::PKEY_INDEX)),
            source_qp: request.qpn,
            destination_qp: address::QP.get(address),
            qkey: match address::QKEY_IS_CONTROLLED.is_set(address) {
                true => qp.get(context::QKEY),
                false => address::QKEY.get(address),
            },
            solicited: request.has(control::SOLICITED),
            immediate: request.immediate(),
            payload,
        };
        Ok(self.emit(port.index, packet, loopback))
    }

    /// Sends a packet whose headers the driver wrote.
    pub fn send_raw(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let (_, port) = self.sender(request)?;
        let bytes = self.gather(request, &request.body, MAX_PACKET)?;
        let (packet, loopback) = match port.link {
            Link::InfiniBand => (
                Packet::parse_infiniband(&bytes, port.lid()),
                request.has(control::LOOPBACK),
            ),
            // The driver asks for loopback when a function talks to itself. The switch does that.
            Link::Ethernet => (Packet::parse_roce(&bytes), false),
        };
        Ok(self.emit(
            port.index,
            packet.ok_or(Syndrome::LocalOperation)?,
            loopback,
        ))
    }

    fn emit(&mut self, port: usize, packet: Packet, loopback: bool) -> Progress {
        let length = packet.payload.len();
        match loopback {
            true => self.loop_back(port, packet),
            false => self.transmit(port, packet),
        }
        Progress::Done(length)
    }
}
