// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagrams: from a work request to a packet, and from a packet to a receive.

use crate::{
    card::Card,
    cq::{cqe, Completion, Syndrome},
    layout::{Field, GidField},
    packet::{Packet, Route, GRH_SIZE, MAX_PACKET, MTU},
    port,
    qp::{context, Qp, Transport},
    send::{control, opcode, Progress, Request},
};

/// The segment that says where a datagram goes.
pub mod address {
    use super::{Field, GidField};

    pub const SIZE: usize = 48;
    pub const LOOPBACK: Field = Field::be32(0x00).bit(31);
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
}

impl Card {
    pub(crate) fn send_datagram(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let is_send = matches!(
            request.get(control::OPCODE),
            opcode::SEND | opcode::SEND_WITH_IMMEDIATE
        );
        let qp = self.hca.qps.get(&request.qpn).filter(|_| is_send);
        let qp = qp.ok_or(Syndrome::LocalOperation)?;
        let (address, list) = request.split(address::SIZE)?;
        let packet = Packet {
            source_lid: port::LID,
            destination_lid: address::LID.get(address) as u16,
            service_level: address::SERVICE_LEVEL.get(address),
            route: (address::HAS_GRH.is_set(address)).then(|| self.route(qp, address)),
            pkey: port::pkey(qp.get(context::PKEY_INDEX)),
            source_qp: request.qpn,
            destination_qp: address::QP.get(address),
            qkey: match address::QKEY_IS_CONTROLLED.is_set(address) {
                true => qp.get(context::QKEY),
                false => address::QKEY.get(address),
            },
            solicited: request.has(control::SOLICITED),
            immediate: request.immediate(),
            payload: self.gather(request.domain, list, MTU)?,
        };
        Ok(self.emit(packet, address::LOOPBACK.is_set(address)))
    }

    fn route(&self, qp: &Qp, address: &[u8]) -> Route {
        let index = match qp.has(context::GID_IS_FORCED) {
            true => qp.get(context::GID_INDEX),
            false => address::GID_INDEX.get(address),
        };
        Route {
            source: self.port.gid(index as usize),
            destination: address::GID.get(address),
            class_and_flow: address::CLASS_AND_FLOW.get(address),
            hop_limit: address::HOP_LIMIT.get(address),
        }
    }

    /// Sends a packet whose headers the driver wrote, all but the port's LID.
    pub(crate) fn send_raw(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let (_, list) = request.split(0)?;
        let bytes = self.gather(request.domain, list, MAX_PACKET)?;
        let mut packet = Packet::parse(&bytes).ok_or(Syndrome::LocalOperation)?;
        packet.source_lid |= port::LID;
        Ok(self.emit(packet, request.has(control::LOOPBACK)))
    }

    fn emit(&mut self, packet: Packet, loopback: bool) -> Progress {
        let length = packet.payload.len();
        match loopback {
            true => self.loop_back(packet),
            false => self.transmit(packet),
        }
        Progress::Done(length)
    }

    /// A datagram that the queue pair does not want, or has no room for, is lost without a word.
    pub(crate) fn receive_datagram(&mut self, qpn: u32, packet: &Packet) {
        let is_qp0 = qpn == self.internal_qpn(0);
        let is_wanted = self.hca.qps.get(&qpn).is_some_and(|qp| {
            let pkey_matches = qp.has(context::NO_PKEY_CHECK) || packet.pkey == port::DEFAULT_PKEY;
            qp.transport != Transport::Reliable
                && qp.can_receive()
                && (is_qp0 || pkey_matches && packet.qkey == qp.get(context::QKEY))
        });
        let Some(receive) = is_wanted.then(|| self.take_receive(qpn)).flatten() else {
            return self.trace(format_args!("QP {qpn:#x}: a datagram is not taken"));
        };

        // There is room for a GRH whether or not one came.
        let data = [&packet.grh().unwrap_or([0; GRH_SIZE]), &packet.payload[..]].concat();
        let kind = match packet.immediate {
            Some(_) => cqe::RECEIVED_SEND_WITH_IMMEDIATE,
            None => cqe::RECEIVED_SEND,
        };
        let values = [
            (cqe::OPCODE, kind),
            (cqe::LENGTH, data.len() as u64),
            // Without an immediate value this is the P_Key's index, and only 0 has a key.
            (cqe::IMMEDIATE, packet.immediate.unwrap_or(0).into()),
            (cqe::HAS_GRH, packet.route.is_some().into()),
            (cqe::SOURCE_QP, packet.source_qp.into()),
            (cqe::SOURCE_LID, packet.source_lid.into()),
            (cqe::SERVICE_LEVEL, packet.service_level.into()),
        ];
        // An error ends this receive alone, or any sender could stop the queue pair.
        let completion = match self.scatter(receive.domain, &receive.segments, &data) {
            Ok(()) => Completion::new(&values, packet.solicited),
            Err(syndrome) => Completion::error(syndrome),
        };
        self.complete_receive(qpn, &receive, completion);
    }
}
