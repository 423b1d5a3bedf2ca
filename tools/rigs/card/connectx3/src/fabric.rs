// SPDX-License-Identifier: GPL-2.0

//! Where datagrams travel: the wire, and the tunnels between each function and the PF. Both can
//! be captured, and can drop, delay or duplicate MADs. Nothing here changes one.

use crate::{
    card::Card,
    packet::{mad, Packet},
    port,
};
use std::time::{Duration, Instant};
use wire::{Capture, DelayLine, Fate, Faults, Hop, Place, MAD_SIZE};

/// In a capture of the tunnels, function N has this LID plus N, and the PF's driver the port's.
const TUNNEL_LID_BASE: u16 = 0x100;

pub struct Fabric {
    pub faults: Faults,
    delayed: DelayLine<(Hop, Packet)>,
    wire_capture: Option<Capture>,
    tunnel_capture: Option<Capture>,
}

impl Fabric {
    pub fn new(faults: Faults, wire: Option<Capture>, tunnels: Option<Capture>) -> Self {
        Self {
            faults,
            delayed: DelayLine::default(),
            wire_capture: wire,
            tunnel_capture: tunnels,
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.next_due()
    }

    pub fn forget_delayed(&mut self) {
        self.delayed = DelayLine::default();
    }
}

/// The MAD that a packet carries. In a tunnel it follows a header of the drivers' own.
fn mad_of(packet: &Packet, place: Place) -> &[u8] {
    match (place, packet.payload.last_chunk::<MAD_SIZE>()) {
        (Place::Tunnel, Some(mad)) => mad,
        (Place::Wire, Some(_)) if packet.destination_qp == 1 => &packet.payload,
        _ => &[],
    }
}

/// A tunnel's packet as a plain MAD for QP1, which is what Wireshark can decode.
fn unwrapped(hop: Hop, packet: &Packet) -> Packet {
    let lid = |end: Option<u8>| end.map_or(port::LID, |end| TUNNEL_LID_BASE + u16::from(end));
    Packet {
        source_lid: lid(hop.from),
        destination_lid: lid(hop.to),
        pkey: packet.pkey,
        source_qp: 1,
        destination_qp: 1,
        qkey: mad::QKEY,
        payload: mad_of(packet, Place::Tunnel).into(),
        ..Packet::default()
    }
}

impl Card {
    pub(crate) fn transmit(&mut self, packet: Packet) {
        if self.port.active {
            self.travel(self.wire_hop(&packet), packet);
        }
    }

    pub(crate) fn transmit_later(&mut self, delay: Duration, packet: Packet) {
        let hop = self.wire_hop(&packet);
        self.fabric.delayed.hold(self.now + delay, (hop, packet));
    }

    /// On the wire, only a GRH tells which functions a packet passes between.
    fn wire_hop(&self, packet: &Packet) -> Hop {
        let function = |gid| self.port.index_of(gid).map(|index| index as u8);
        let from = packet.route.and_then(|route| function(route.source));
        let to = packet.route.and_then(|route| function(route.destination));
        Hop::wire(from, to)
    }

    /// Hands a packet to the queue pair that it names, whatever its LID or the link's state.
    pub(crate) fn loop_back(&mut self, packet: Packet) {
        let from = self.proxy_owner(packet.source_qp);
        match (from, self.proxy_owner(packet.destination_qp)) {
            (Some(function), _) => self.travel(Hop::tunnel_from(function as u8), packet),
            (_, Some(function)) => self.travel(Hop::tunnel_to(function as u8), packet),
            _ => self.receive_datagram(self.internal_qpn(packet.destination_qp), &packet),
        }
    }

    fn travel(&mut self, hop: Hop, packet: Packet) {
        match self.fabric.faults.fate(hop, mad_of(&packet, hop.place)) {
            Fate::Pass => self.arrive(hop, &packet),
            Fate::Drop => {}
            Fate::Duplicate => (0..2).for_each(|_| self.arrive(hop, &packet)),
            Fate::Delay(time) => drop(self.fabric.delayed.hold(self.now + time, (hop, packet))),
        }
    }

    pub(crate) fn release_delayed(&mut self) {
        while let Some((hop, packet)) = self.fabric.delayed.release(self.now) {
            self.arrive(hop, &packet);
        }
    }

    fn arrive(&mut self, hop: Hop, packet: &Packet) {
        self.capture(hop, packet);
        let is_for_port = |gid| self.port.index_of(gid).is_some();
        let gid = packet.route.map(|route| route.destination);
        let qpn = self.internal_qpn(packet.destination_qp);
        match (hop.place, packet.destination_lid) {
            (Place::Tunnel, _) => self.receive_datagram(qpn, packet),
            _ if !self.port.active => {}
            (_, port::LID) if gid.is_none_or(is_for_port) => self.receive_datagram(qpn, packet),
            (_, port::SM_LID) => self.administer(packet),
            (_, port::FIRST_MULTICAST_LID..=port::LAST_MULTICAST_LID) => self.multicast(packet),
            _ => {}
        }
    }

    fn capture(&mut self, hop: Hop, packet: &Packet) {
        let capture = match hop.place {
            Place::Wire => &mut self.fabric.wire_capture,
            Place::Tunnel => &mut self.fabric.tunnel_capture,
        };
        let written = capture.as_mut().map(|capture| match hop.place {
            Place::Wire => capture.record(&packet.to_bytes()),
            Place::Tunnel => capture.record(&unwrapped(hop, packet).to_bytes()),
        });
        if let Some(Err(error)) = written {
            *capture = None;
            self.note(format_args!("the {:?} capture ends: {error}", hop.place));
        }
    }
}
