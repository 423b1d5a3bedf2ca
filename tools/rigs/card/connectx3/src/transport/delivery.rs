// SPDX-License-Identifier: GPL-2.0

//! From a datagram or a frame to a receive. One that the queue pair does not want, or has no room
//! for, is lost without a word.

use crate::{
    base::layout::Field,
    network::{
        frame::{Frame, Header},
        packet::{Local, Packet, GRH_SIZE},
        port,
    },
    queues::{
        cq::{cqe, Completion},
        qp::{context, Qp, Transport},
    },
    transport::{engine::Engine, vlan},
};

fn tag_fields(header: &Header) -> [(Field, u64); 2] {
    [
        (cqe::HAS_VLAN, header.tag.is_some().into()),
        (cqe::VLAN_TAG, header.tag.unwrap_or(0).into()),
    ]
}

impl Engine {
    fn receiver(&self, port: usize, qpn: u32) -> Option<&Qp> {
        self.hca
            .qps
            .get(&qpn)
            .filter(|qp| qp.can_receive() && qp.port() == port)
    }

    /// An error ends this receive alone, or any sender could stop the queue pair.
    fn deliver(&mut self, qpn: u32, data: &[u8], completion: Completion) -> Option<()> {
        let hca = &mut self.hca;
        let receive = hca.take_receive(qpn)?;
        let completion =
            match hca
                .regions
                .scatter(&hca.bus, receive.domain, &receive.segments, data)
            {
                Ok(()) => completion.with(&[(cqe::LENGTH, data.len() as u64)]),
                Err(syndrome) => Completion::error(syndrome),
            };
        hca.complete_receive(qpn, &receive, completion);
        Some(())
    }

    pub fn receive_datagram(&mut self, port: usize, qpn: u32, packet: &Packet) {
        // There is room for a GRH whether or not one came.
        let data = [&packet.grh().unwrap_or([0; GRH_SIZE]), &packet.payload[..]].concat();
        let completion = self.admit_datagram(port, qpn, packet);
        if completion
            .and_then(|completion| self.deliver(qpn, &data, completion))
            .is_none()
        {
            self.hca
                .bus
                .trace(format_args!("QP {qpn:#x}: a datagram is not taken"));
        }
    }

    fn admit_datagram(&self, port: usize, qpn: u32, packet: &Packet) -> Option<Completion> {
        let qp = self.receiver(port, qpn)?;
        let is_qp0 = qpn == self.hca.internal_qpn(port, 0);
        let pkey_matches = qp.has(context::NO_PKEY_CHECK) || packet.pkey == port::DEFAULT_PKEY;
        let is_wanted = matches!(qp.transport, Transport::Datagram | Transport::Raw)
            && (is_qp0 || pkey_matches && packet.qkey == qp.get(context::QKEY));
        if !is_wanted {
            return None;
        }
        let kind = match packet.immediate {
            Some(_) => cqe::RECEIVED_SEND_WITH_IMMEDIATE,
            None => cqe::RECEIVED_SEND,
        };
        let values = [
            (cqe::OPCODE, kind),
            // Without an immediate value this is the P_Key's index, and only 0 has a key.
            (cqe::IMMEDIATE, packet.immediate.unwrap_or(0).into()),
            (cqe::HAS_GRH, packet.route.is_some().into()),
            (cqe::SOURCE_QP, packet.source_qp.into()),
        ];
        let completion = Completion::new(&values, packet.solicited);
        Some(match packet.local {
            Local::InfiniBand {
                source,
                service_level,
                ..
            } => completion.with(&[
                (cqe::SOURCE_LID, source.into()),
                (cqe::SERVICE_LEVEL, service_level.into()),
            ]),
            Local::Ethernet(header) => {
                let header = vlan::incoming(qp, &self.ports[port], header)?;
                completion
                    .with(&tag_fields(&header))
                    .with(&[(cqe::SOURCE_MAC, header.source)])
            }
        })
    }

    /// The card checks no checksum, and leaves that to the guest.
    pub fn receive_frame(&mut self, port: usize, mut qpn: u32, mut frame: Frame) -> Option<()> {
        let mut qp = self.receiver(port, qpn)?;
        if qp.has(context::SPREADS) {
            qpn = qp.get(context::DEFAULT_QP);
            qp = self
                .receiver(port, qpn)
                .filter(|ring| ring.domain.owner == qp.domain.owner)?;
        }
        frame.header = vlan::incoming(qp, &self.ports[port], frame.header)
            .filter(|_| qp.transport == Transport::Ethernet)?;
        let mut completion = Completion::new(&[(cqe::OPCODE, cqe::RECEIVED_SEND)], false);
        if !qp.has(context::KEEPS_VLAN) {
            completion = completion.with(&tag_fields(&frame.header));
            frame.header.tag = None;
        }
        self.deliver(qpn, &frame.to_bytes(), completion)
    }
}
