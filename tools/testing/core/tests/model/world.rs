// SPDX-License-Identifier: GPL-2.0

//! Three guests behind the core and two peers, and the checks on what passes between them.

use crate::events::{Event, Events, Faults, Millis, Node, Packet};
use crate::ib_cm::{Cm, State, Timer};
use crate::twins::Twins;
use protocol::Link;
use scenario::mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

const NODES: [Node; 5] = [
    Node::Guest(1),
    Node::Guest(2),
    Node::Guest(3),
    Node::Peer(1),
    Node::Peer(2),
];

#[derive(Debug, Default)]
pub struct Figures {
    /// Guests' ends of connections that both ends held when the first of them disconnected.
    pub live: usize,
    /// Those whose mapping was gone.
    pub lost: usize,
    /// Entries made.
    pub entries: usize,
    /// Those still there long after every connection had ended.
    pub kept: usize,
    /// Those of the kept that are not presumed, and so cannot be evicted.
    pub pinned: usize,
}

/// A function and its own id.
type Owner = (u8, u32);

/// A MAD's time, way and message, with its ids, subject and reason.
type Sighting = (Millis, &'static str, Message, [u32; 4]);

pub struct World<'a> {
    seed: u64,
    link: Link,
    host: Twins,
    events: Events,
    ends: HashMap<Node, Cm>,
    /// By wire id. No run is long enough for one to come round again.
    owners: HashMap<u32, Owner>,
    /// What the core saw of each cm_id, to explain a failure.
    history: HashMap<Owner, Vec<Sighting>>,
    figures: &'a mut Figures,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, link: Link, faults: Faults, figures: &'a mut Figures) -> Self {
        Self {
            seed,
            link,
            host: Twins::new(seed),
            events: Events::new(seed, faults),
            ends: NODES.map(|node| (node, Cm::new(node))).into(),
            owners: HashMap::new(),
            history: HashMap::new(),
            figures,
        }
    }

    pub fn run(mut self, connections: usize) {
        for _ in 0..connections {
            let (from, to) = loop {
                match [(); 2].map(|()| NODES[self.events.random.usize(..NODES.len())]) {
                    [Node::Peer(_), Node::Peer(_)] => {}
                    [from, to] if from != to => break (from, to),
                    _ => {}
                }
            };
            let start = self.events.random.u64(..600_000);
            self.events.after(start, Event::Connect(from, to));
        }
        while let Some(event) = self.events.next() {
            self.host.advance(Duration::from_millis(self.events.now));
            self.handle(event);
        }

        assert!(self.ends.values().all(|cm| cm.connections.is_empty()));
        (self.host).advance(Duration::from_millis(self.events.now + 1_205_000));
        assert_eq!(self.host.request_count(), 0);
        self.figures.entries += self.owners.len();
        for entry in self.host.entries() {
            if entry.state != protocol::State::Presumed {
                let owner = (entry.function.number(), entry.sl_cm_id);
                println!("kept as {:?}: {}", entry.state, self.story(owner));
                self.figures.pinned += 1;
            }
            self.figures.kept += 1;
        }
    }

    fn handle(&mut self, event: Event) {
        if let Event::Timer(node, id, Timer::Disconnect) = event {
            self.check_live(node, id);
        }
        let (ends, events) = (&mut self.ends, &mut self.events);
        match event {
            Event::Connect(from, to) => ends.get_mut(&from).unwrap().connect(to, events),
            Event::Timer(node, id, timer) => ends.get_mut(&node).unwrap().fire(id, timer, events),
            Event::Deliver(packet) => ends.get_mut(&packet.to).unwrap().receive(&packet, events),
            Event::Multiplex(packet) => self.multiplex(packet),
            Event::Demux(packet) => self.demux(packet),
        }
    }

    fn multiplex(&mut self, mut packet: Packet) {
        let owner = (function(packet.from), packet.mad.local());
        self.note(owner, "out", &packet.mad);
        if !self.host.multiplex(owner.0, &mut packet.mad) {
            return;
        }
        if packet.mad.local() != 0 {
            let first = *self.owners.entry(packet.mad.local()).or_insert(owner);
            assert_eq!(first, owner, "a wire id crossed: {}", self.story(owner));
        }
        self.events.put_on_the_wire(packet);
    }

    fn demux(&mut self, mut packet: Packet) {
        let owner = self.owners.get(&packet.mad.remote()).copied();
        let timeout_rej = packet.mad.get(Field::Reason) == REASON_TIMEOUT;
        if let Some(owner) = owner {
            self.note(owner, "in", &packet.mad);
        }
        match self.route(packet.to, &mut packet.mad) {
            None => {}
            // Its request is forgotten, so it stays with the physical function.
            Some(0) if timeout_rej => assert_eq!(packet.mad.remote(), 0),
            Some(chosen) => {
                assert_eq!(chosen, function(packet.to), "seed {}", self.seed);
                if packet.mad.remote() != 0 {
                    assert_eq!(Some((chosen, packet.mad.remote())), owner);
                }
                self.events.over_a_link(Event::Deliver(packet));
            }
        }
    }

    /// The function that an inbound MAD goes to, if it passes.
    fn route(&mut self, addressee: Node, mad: &mut Mad) -> Option<u8> {
        let chosen = self.host.demux(self.link, mad)?;
        Some(match self.link {
            Link::InfiniBand => chosen,
            Link::Roce => function(addressee),
        })
    }

    /// If both ends hold a connection, its DREQ must get through each way. A LAP asks the same of
    /// the map, and changes nothing.
    fn check_live(&mut self, node: Node, id: u32) -> Option<()> {
        let established = |node, id| {
            let connection = self.ends[&node].connections.get(&id)?;
            (connection.state == State::Established).then_some(connection)
        };
        let near = established(node, id)?;
        let (peer, partner) = (near.peer, near.partner?);
        let far = established(peer, partner).filter(|far| far.partner == Some(id))?;

        for (node, id, wire_id) in [(node, id, far.remote_id), (peer, partner, near.remote_id)] {
            let Node::Guest(function) = node else {
                continue;
            };
            let mut out = Mad::new(Message::Lap).ids(id, 0);
            let mut back = Mad::new(Message::Lap).ids(0, wire_id);
            let passed = self.host.multiplex(function, &mut out);
            let routed = self.route(node, &mut back) == Some(function);
            self.figures.live += 1;
            if !(passed && routed && (out.local(), back.remote()) == (wire_id, id)) {
                println!("lost: {}", self.story((function, id)));
                self.figures.lost += 1;
            }
        }
        Some(())
    }

    fn note(&mut self, owner: Owner, way: &'static str, mad: &Mad) {
        let fields = [Field::Local, Field::Remote, Field::About, Field::Reason];
        let fields = fields.map(|field| mad.get(field) as u32);
        let history = self.history.entry(owner).or_default();
        history.push((self.events.now, way, mad.message(), fields));
    }

    fn story(&self, owner: Owner) -> String {
        let mut story = format!("seed {}, function {}", self.seed, owner.0);
        for (time, way, message, [local, remote, about, reason]) in &self.history[&owner] {
            let time = *time as f64 / 1000.0;
            let ids = format!("local={local} remote={remote}");
            write!(
                story,
                "\n  {time} {way} {message} {ids} about={about} reason={reason}"
            )
            .unwrap();
        }
        story
    }
}

fn function(node: Node) -> u8 {
    match node {
        Node::Guest(function) => function,
        Node::Peer(_) => panic!("{node:?} is not behind the core"),
    }
}
