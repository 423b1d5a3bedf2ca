// SPDX-License-Identifier: GPL-2.0

//! Where datagrams travel: the wire, and the tunnels between each function and the PF. Both can
//! be captured, and can drop, delay or duplicate MADs. Nothing here changes one.

use crate::{
    network::{
        frame::Frame,
        packet::{mad, Local, Packet},
        port::{self, Port},
    },
    queues::qp::context,
    transport::engine::{Engine, Trip},
};
use std::time::Duration;
use wire::{Fate, Hop, Link, Place};

/// In a capture of the tunnels, function N has this LID plus N, and the PF's driver port 1's.
const TUNNEL_LID_BASE: u16 = 0x100;

/// The MAD that a packet carries. In a tunnel it follows a header of the drivers' own.
fn mad_of(packet: &Packet, place: Place) -> &[u8] {
    match (place, packet.payload.last_chunk::<{ ::mad::SIZE }>()) {
        (Place::Tunnel, Some(mad)) => mad,
        (Place::Wire, Some(_)) if packet.destination_qp == 1 => &packet.payload,
        _ => &[],
    }
}

/// A tunnel's packet as a plain MAD for QP1, which is what Wireshark can decode.
fn unwrapped(hop: Hop, packet: &Packet) -> Packet {
    let lid = |end: Option<u8>| end.map_or(port::LIDS[0], |end| TUNNEL_LID_BASE + u16::from(end));
    Packet {
        local: Local::between(lid(hop.from), lid(hop.to)),
        pkey: packet.pkey,
        source_qp: 1,
        destination_qp: 1,
        qkey: mad::QKEY,
        payload: mad_of(packet, Place::Tunnel).into(),
        ..Packet::default()
    }
}

/// Whether a port that carries a packet's kind of link takes it as its own.
fn is_for(port: &Port, packet: &Packet) -> bool {
    let has_address = match packet.local {
        Local::InfiniBand { destination, .. } => destination == port.lid(),
        Local::Ethernet(header) => port.has_mac(header.destination),
    };
    has_address && (packet.route).is_none_or(|route| port.index_of(route.destination).is_some())
}

fn is_multicast(packet: &Packet) -> bool {
    match packet.local {
        Local::InfiniBand { destination, .. } => {
            (port::FIRST_MULTICAST_LID..=port::LAST_MULTICAST_LID).contains(&destination)
        }
        Local::Ethernet(header) => header.is_multicast(),
    }
}

impl Engine {
    pub fn transmit(&mut self, port: usize, packet: Packet) {
        if self.ports[port].active {
            let hop = self.wire_hop(&packet);
            self.travel(Trip { hop, port, packet });
        }
    }

    /// The switch sends every frame to every port, and each keeps what it has a use for.
    pub fn transmit_frame(&mut self, port: usize, sender: u32, frame: &Frame) {
        if !self.ports[port].carries(Link::Ethernet) {
            return;
        }
        self.capture(Place::Wire, Link::Ethernet, || frame.to_bytes());
        for port in self.ports_carrying(Link::Ethernet) {
            for qpn in
                self.steering
                    .receivers(&self.hca.bus, &self.ports[port], &frame.header, sender)
            {
                self.receive_frame(port, qpn, frame.clone());
            }
        }
    }

    fn ports_carrying(&self, link: Link) -> Vec<usize> {
        let ports = self.ports.iter().filter(|port| port.carries(link));
        ports.map(|port| port.index).collect()
    }

    /// Which functions a packet passes between. On InfiniBand only a GRH tells.
    fn wire_hop(&self, packet: &Packet) -> Hop {
        let ends = match (packet.local, packet.route) {
            (Local::Ethernet(header), _) => {
                [header.source, header.destination].map(|mac| self.function_with_mac(mac))
            }
            (_, Some(route)) => [route.source, route.destination]
                .map(|gid| self.ports.iter().find_map(|port| port.index_of(gid))),
            (_, None) => [None; 2],
        };
        let [from, to] = ends.map(|end| end.map(|function| function as u8));
        Hop::wire(from, to)
    }

    /// A function's proxy for QP1 has the address of its interface.
    fn function_with_mac(&self, mac: u64) -> Option<usize> {
        (0..self.hca.bus.functions.len()).find(|&function| {
            self.ports.iter().any(|port| {
                let proxy = self.hca.qps.get(&self.hca.proxy_qp1(port.index, function));
                proxy.is_some_and(|qp| port.macs[qp.get(context::MAC_INDEX) as usize] == mac)
            })
        })
    }

    /// Hands a packet to the queue pair that it names, whatever its address or the link's state.
    pub fn loop_back(&mut self, port: usize, packet: Packet) {
        let ends = [packet.source_qp, packet.destination_qp].map(|qpn| self.hca.proxy_owner(qpn));
        let hop = match ends {
            [Some(function), _] => Hop::tunnel_from(function as u8),
            [_, Some(function)] => Hop::tunnel_to(function as u8),
            _ => return self.hand_over(port, &packet),
        };
        self.travel(Trip { hop, port, packet });
    }

    fn travel(&mut self, trip: Trip) {
        match self
            .fabric
            .faults
            .fate(trip.hop, mad_of(&trip.packet, trip.hop.place))
        {
            Fate::Pass => self.arrive(&trip),
            Fate::Drop => {}
            Fate::Duplicate => (0..2).for_each(|_| self.arrive(&trip)),
            Fate::Delay(time) => self.delay(time, trip),
        }
    }

    fn delay(&mut self, time: Duration, trip: Trip) {
        self.fabric.delayed.hold(self.hca.bus.now + time, trip);
    }

    pub fn release_delayed(&mut self) {
        while let Some(trip) = self.fabric.delayed.release(self.hca.bus.now) {
            self.arrive(&trip);
        }
    }

    fn arrive(&mut self, Trip { hop, port, packet }: &Trip) {
        if hop.place == Place::Tunnel {
            self.capture(hop.place, Link::InfiniBand, || {
                unwrapped(*hop, packet).to_bytes()
            });
            return self.hand_over(*port, packet);
        }
        self.capture(hop.place, packet.local.link(), || packet.to_bytes());
        if let Local::InfiniBand {
            destination: port::SM_LID,
            ..
        } = packet.local
        {
            return self.ask_administrator(*port, packet);
        }
        for port in self.ports_carrying(packet.local.link()) {
            if is_for(&self.ports[port], packet) {
                self.hand_over(port, packet);
            } else if let Some(route) = packet.route.filter(|_| is_multicast(packet)) {
                for qpn in self
                    .steering
                    .group(&self.hca.bus, route.destination, packet.source_qp)
                {
                    self.receive_datagram(port, qpn, packet);
                }
            }
        }
    }

    fn hand_over(&mut self, port: usize, packet: &Packet) {
        self.receive_datagram(
            port,
            self.hca.internal_qpn(port, packet.destination_qp),
            packet,
        );
    }

    fn ask_administrator(&mut self, port: usize, request: &Packet) {
        if !self.ports[port].active {
            return;
        }
        let Some(answer) = self.administrator.answer(&mut self.ports, port, request) else {
            return;
        };
        if let Some(block) = answer.changed_block {
            self.announce_guids(port, block);
        }
        let trip = Trip {
            hop: self.wire_hop(&answer.packet),
            port,
            packet: answer.packet,
        };
        match answer.delay {
            Some(time) => self.delay(time, trip),
            None => self.travel(trip),
        }
    }

    fn capture(&mut self, place: Place, link: Link, bytes: impl FnOnce() -> Vec<u8>) {
        let capture = match place {
            Place::Wire if link != self.ports[0].link => return,
            Place::Wire => &mut self.fabric.wire_capture,
            Place::Tunnel => &mut self.fabric.tunnel_capture,
        };
        if let Some(Err(error)) = capture.as_mut().map(|capture| capture.record(&bytes())) {
            *capture = None;
            self.hca
                .bus
                .note(format_args!("the {place:?} capture ends: {error}"));
        }
    }
}
