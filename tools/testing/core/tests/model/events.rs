// SPDX-License-Identifier: GPL-2.0

//! The simulation's clock, and the links that lose, duplicate and delay MADs.

use crate::ib_cm::{Handle, Timer};
use crate::plan::Mishap;
use mad::{Field, Mad};
use scenario::{host, script};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

pub type Millis = u64;

/// A function and its own id.
pub type Owner = (u8, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    /// A function of the card, whose MADs pass the core.
    Function(u8),
    /// Another machine.
    Peer(u8),
}

impl Node {
    pub fn guid(self) -> u64 {
        match self {
            Self::Function(function) => script::node_guid(function),
            Self::Peer(n) => script::peer_guid(n),
        }
    }

    pub fn gid(self) -> u64 {
        match self {
            Self::Function(function) => host::port_guid(1, function),
            Self::Peer(_) => self.guid(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub from: Node,
    pub to: Node,
    pub port: u8,
    /// Which of the plan's attempts it belongs to. Only the test knows this.
    pub attempt: usize,
    /// The cm_id that sent it, if one did. Only the test knows this.
    pub sender: Option<Handle>,
    pub mad: Mad,
}

impl Hash for Packet {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (
            self.from,
            self.to,
            self.port,
            self.attempt,
            self.sender,
            &self.mad.0,
        )
            .hash(hasher);
    }
}

impl Packet {
    /// An answer that ib_cm makes from this packet alone.
    pub fn echo(&self, answer: Mad) -> Self {
        Self {
            from: self.to,
            to: self.from,
            sender: None,
            mad: answer
                .ids(self.mad.remote(), self.mad.local())
                .with(Field::Tid, self.mad.get(Field::Tid)),
            ..*self
        }
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Event {
    Start(usize),
    Mishap(Mishap),
    Timer(Node, Handle, Timer),
    /// A server answers this SIDR_REQ.
    Resolve(Packet),
    Multiplex(Packet),
    Demux(Packet),
    Deliver(Packet),
}

/// The chances for each MAD, in a guest's tunnel and again on the wire.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub loss: f64,
    pub duplication: f64,
    /// Of a delay of up to 10 s, which lets later MADs overtake.
    pub delay: f64,
}

#[derive(Clone)]
pub struct Events {
    pub now: Millis,
    /// How long a link takes when it does not delay.
    latency: Millis,
    random: fastrand::Rng,
    faults: Faults,
    queue: BTreeMap<(Millis, u64), Rc<Event>>,
    queued: u64,
}

/// The time, and what is to come in its order.
impl Hash for Events {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.now, self.queue.len()).hash(hasher);
        for ((time, _), event) in &self.queue {
            (time, event).hash(hasher);
        }
    }
}

impl Events {
    pub fn new(seed: u64, faults: Faults) -> Self {
        Self {
            now: 0,
            latency: 1,
            random: fastrand::Rng::with_seed(seed),
            faults,
            queue: BTreeMap::new(),
            queued: 0,
        }
    }

    /// With perfect links that take no time.
    pub fn instant() -> Self {
        Self {
            latency: 0,
            ..Self::new(0, Faults::default())
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    pub fn after(&mut self, delay: Millis, event: Event) {
        self.queued += 1;
        (self.queue).insert((self.now + delay, self.queued), Rc::new(event));
    }

    pub fn next(&mut self) -> Option<Event> {
        let ((time, _), event) = self.queue.pop_first()?;
        self.now = time;
        Some(*event)
    }

    pub fn upcoming(&self) -> impl Iterator<Item = (Millis, &Event)> {
        (self.queue.iter()).map(|(&(time, _), event)| (time, &**event))
    }

    pub fn retain(&mut self, keep: impl Fn(Millis, &Event) -> bool) {
        self.queue.retain(|&(time, _), event| keep(time, event));
    }

    /// Takes a packet from an ib_cm.
    pub fn send(&mut self, packet: Packet) {
        match packet.from {
            Node::Function(_) => self.over_a_link(Event::Multiplex(packet)),
            Node::Peer(_) => self.put_on_the_wire(packet),
        }
    }

    pub fn put_on_the_wire(&mut self, packet: Packet) {
        self.over_a_link(match packet.to {
            Node::Function(_) => Event::Demux(packet),
            Node::Peer(_) => Event::Deliver(packet),
        });
    }

    pub fn over_a_link(&mut self, arrival: Event) {
        let copies = 1 + usize::from(self.chance(self.faults.duplication));
        for _ in 0..copies {
            let delay = match self.chance(self.faults.delay) {
                true => self.random.u64(1..10_000),
                false => self.latency,
            };
            if !self.chance(self.faults.loss) {
                self.after(delay, arrival);
            }
        }
    }
}
