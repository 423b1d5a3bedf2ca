// SPDX-License-Identifier: GPL-2.0

//! Ethernet frames, as mlx4_en sends them.

use crate::{
    network::frame::{Frame, MAX_FRAME},
    queues::{
        cq::Syndrome,
        wqe::{control, opcode, Request},
    },
    transport::{
        engine::{Engine, Progress},
        vlan,
    },
};

impl Engine {
    pub fn send_frame(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let (qp, port) = self.sender(request)?;
        let bytes = self.gather(request, &request.body, MAX_FRAME)?;
        let frame = Frame::parse(&bytes).filter(|_| request.get(control::OPCODE) == opcode::SEND);
        let mut frame = frame.ok_or(Syndrome::LocalOperation)?;
        if request.has(control::CHECKSUM) {
            frame.finish_checksum();
        }
        if request.has(control::INSERT_VLAN) {
            frame.push_tag(request.get(control::VLAN_TAG) as u16);
        }
        if let Some(header) = vlan::outgoing(qp, port, frame.header) {
            self.transmit_frame(port.index, request.qpn, &Frame { header, ..frame });
        }
        Ok(Progress::Done(bytes.len()))
    }
}
