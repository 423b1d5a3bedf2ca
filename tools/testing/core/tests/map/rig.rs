// SPDX-License-Identifier: GPL-2.0

//! A device that brings connections into any state in one call.

use crate::metered::Metered;
use mad::{Field, Mad, Message};
use protocol::{
    EntryView, Figure, Function, Instant, Legacy, Link, Seed, SimulatedDevice, State, Verdict,
};

pub const SECOND: u64 = 1_000_000_000;
pub const PEER: u32 = 7;

pub struct Rig {
    pub device: SimulatedDevice<Metered>,
    nanos: u64,
}

pub fn function(number: u8) -> Function {
    Function::new(number.into()).unwrap()
}

/// A REQ from the wire for a function.
pub fn request(to: u8, guid: u64, id: u32) -> Mad {
    Mad::new(Message::Req)
        .ids(id, 0)
        .with(Field::Guid, guid)
        .with(Field::Tid, id.into())
        .with(Field::Target, u64::from(to) + 1)
}

impl Rig {
    pub fn new() -> Self {
        Self::seeded(scenario::host::seed(0))
    }

    pub fn starting_at(first_id: u32) -> Self {
        let seed = scenario::host::seed(0);
        Self::seeded(Seed { first_id, ..seed })
    }

    pub fn seeded(seed: Seed) -> Self {
        let mut device = SimulatedDevice::new(seed).unwrap();
        device.host.guids = std::array::from_fn(|function| function as u64 + 1);
        Self { device, nanos: 0 }
    }

    pub fn wait(&mut self, seconds: u64) {
        self.wait_nanos(seconds * SECOND);
    }

    pub fn wait_nanos(&mut self, nanos: u64) {
        self.nanos += nanos;
        self.device.advance_to(Instant::from_nanos(self.nanos));
    }

    /// The wire id that a MAD leaves with, or the verdict that stopped it.
    pub fn send_mad(&mut self, from: u8, mut mad: Mad) -> Result<u32, Verdict> {
        match self.device.multiplex(from.into(), &mut mad.0) {
            Verdict::Pass(_) => Ok(mad.local()),
            verdict => Err(verdict),
        }
    }

    pub fn send(&mut self, from: u8, message: Message, id: u32) -> Result<u32, Verdict> {
        self.send_mad(from, Mad::new(message).ids(id, PEER))
    }

    /// The function that the map picks for a MAD from InfiniBand, and its remote id then.
    pub fn receive_mad(&mut self, mut mad: Mad) -> Option<(u8, u32)> {
        match self.device.demux(Link::InfiniBand, &mut mad.0) {
            Verdict::Pass(Some(function)) => Some((function.number(), mad.remote())),
            _ => None,
        }
    }

    pub fn receive(&mut self, message: Message, wire_id: u32) -> Option<(u8, u32)> {
        self.receive_mad(Mad::new(message).ids(PEER, wire_id))
    }

    /// The function that a sender's timeout REJ finds.
    pub fn withdraw(&mut self, guid: u64, id: u32) -> Option<u8> {
        Some(self.receive_mad(Mad::timeout_rej(guid).ids(id, 0))?.0)
    }

    /// Makes an entry in `state`, and returns its wire id.
    pub fn open(&mut self, from: u8, id: u32, state: State) -> u32 {
        let first = match state {
            State::Sidr => Message::SidrReq,
            State::MraSent => Message::Mra,
            State::RepSent | State::Established | State::Closing => Message::Rep,
            State::ReqSent | State::RepRcvd => Message::Req,
            State::Presumed | State::Inherited => panic!("no message makes {state:?}"),
        };
        let wire_id = self.send(from, first, id).unwrap();
        let answer = match state {
            State::RepRcvd => Message::Rep,
            State::Established => Message::Rtu,
            State::Closing => Message::Rej,
            _ => return wire_id,
        };
        assert_eq!(self.receive(answer, wire_id), Some((from, id)));
        wire_id
    }

    pub fn inherit(&mut self, owner: Function, id: u32, wire_id: u32, legacy: Legacy) {
        self.device.inherit(owner, id, wire_id, legacy).unwrap();
    }

    /// Whether a function's id still translates. A LAP changes nothing.
    pub fn holds(&mut self, function: u8, id: u32) -> bool {
        self.send(function, Message::Lap, id).is_ok()
    }

    pub fn figure(&self, figure: Figure) -> u64 {
        self.device.map.stats().get(figure)
    }

    pub fn only_entry(&self) -> EntryView {
        let [entry] = self.device.entries()[..] else {
            panic!("{:?} is not one entry", self.device.entries());
        };
        entry
    }
}
