// SPDX-License-Identifier: GPL-2.0

//! The queues, the ports and what lies between them.

use crate::{
    base::command::{Outcome, Status},
    network::{packet::Packet, port::Port, sa::Administrator, steering::Steering},
    queues::{cq::Syndrome, hca::Hca, qp::Qp, wqe::Request},
};
use std::{collections::BTreeSet, time::Duration};
use wire::{Capture, DelayLine, Faults, Hop};

/// What became of a send request.
pub enum Progress {
    /// So many bytes were moved.
    Done(usize),
    /// To be tried again.
    Waiting,
}

/// A datagram on its way.
pub struct Trip {
    pub hop: Hop,
    /// The port that sent it, or that the subnet manager answers.
    pub port: usize,
    pub packet: Packet,
}

/// What can go wrong on the wire and in the tunnels, and who watches them.
#[derive(Default)]
pub struct Fabric {
    pub faults: Faults,
    pub delayed: DelayLine<Trip>,
    /// The functions whose tunnel from the PF the card does not serve for now.
    pub stalled: BTreeSet<usize>,
    /// It has the traffic of the first port's kind of link.
    pub wire_capture: Option<Capture>,
    pub tunnel_capture: Option<Capture>,
}

pub struct Engine {
    pub hca: Hca,
    pub ports: Vec<Port>,
    /// How long a link trains after the driver opens its port; `None` waits to be told.
    pub link_delay: Option<Duration>,
    pub steering: Steering,
    pub administrator: Administrator,
    pub fabric: Fabric,
}

impl Engine {
    /// The index of the port that the driver knows by `number`.
    pub fn port_index(&self, number: u32) -> Outcome<usize> {
        let index = (number as usize).wrapping_sub(1);
        self.ports.get(index).map(|_| index).ok_or(Status::BadIndex)
    }

    /// A request's queue pair, and its port.
    pub fn sender(&self, request: &Request) -> Result<(&Qp, &Port), Syndrome> {
        let qp = self.hca.qps.get(&request.qpn);
        qp.and_then(|qp| Some((qp, self.ports.get(qp.port())?)))
            .ok_or(Syndrome::LocalOperation)
    }

    pub fn gather(
        &self,
        request: &Request,
        list: &[u8],
        limit: usize,
    ) -> Result<Vec<u8>, Syndrome> {
        self.hca
            .regions
            .gather(&self.hca.bus, request.domain, list, limit)
    }

    /// Forgets all that the driver has set up.
    pub fn close(&mut self) {
        self.hca.close();
        self.steering = Steering::default();
        for port in &mut self.ports {
            self.administrator.forget(port.index);
            *port = Port::new(port.index, port.link);
        }
    }
}
