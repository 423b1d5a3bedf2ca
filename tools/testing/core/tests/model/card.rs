// SPDX-License-Identifier: GPL-2.0

//! The core as the driver calls it, and the checks on each MAD that passes.

use crate::cm_id::ABOUT_OTHER;
use crate::events::{Millis, Node, Packet};
use crate::plan::{Fabric, Plan};
use crate::story::{Step, Story};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::{Event, FreeReason, Function};
use scenario::host::Host;
use scenario::play::Device;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const PHYSICAL_FUNCTION: u8 = 0;
const ENOMEM: i32 = 12;

/// A function and its own id.
pub type Owner = (u8, u32);

pub enum Refusal {
    OverQuota,
    Other,
}

pub struct Card {
    pub host: Host,
    pub story: Story,
    /// By wire id. No run is long enough for one to come round again.
    pub owners: HashMap<u32, Owner>,
    /// The attempt that last sent a MAD under each id.
    holders: HashMap<Owner, usize>,
    /// The sender, id and function of each inbound REQ.
    requests: HashSet<(Node, u32, u8)>,
    fabric: Fabric,
    now: Millis,
}

impl Card {
    pub fn new(plan: &Plan) -> Self {
        let mut host = Host::new(plan.seed);
        host.core.host.events = Some(Vec::new());
        if let Some(quota) = plan.quota {
            host.core.host.quota = quota;
        }
        Self {
            host,
            story: Story::new(plan),
            owners: HashMap::new(),
            holders: HashMap::new(),
            requests: HashSet::new(),
            fabric: plan.fabric,
            now: 0,
        }
    }

    pub fn advance(&mut self, now: Millis) {
        self.now = now;
        self.host.advance(Duration::from_millis(now));
    }

    pub fn purge(&mut self, function: u8, reason: FreeReason) {
        self.story.add(self.now, function, Step::Purge(reason));
        (self.host.core.map).purge(Function::new(function.into()).unwrap(), reason);
    }

    pub fn upgrade(&mut self) {
        for function in 0..4 {
            self.story.add(self.now, function, Step::Upgrade);
        }
        self.host.core.upgrade();
    }

    /// The entries that have gone since the last call: the function, the attempt, and why.
    pub fn take_freed(&mut self) -> Vec<(u8, usize, FreeReason)> {
        let events = self.host.core.host.events.as_mut().unwrap().drain(..);
        let freed = events.filter_map(|(event, entry)| {
            let Event::Freed(reason) = event else {
                return None;
            };
            let function = entry.function.number();
            Some((function, self.holders[&(function, entry.sl_cm_id)], reason))
        });
        freed.collect()
    }

    pub fn multiplex(&mut self, packet: &mut Packet) -> Result<(), Refusal> {
        let (sent, function) = (*packet, function(packet.from));
        let status = self
            .host
            .multiplex(packet.port, function, &mut packet.mad)
            .unwrap();
        let result = (status == 0).then_some(packet.mad);
        self.story.add(self.now, function, Step::Out(sent, result));
        match -status {
            0 => {}
            ENOMEM => return Err(Refusal::OverQuota),
            _ => return Err(Refusal::Other),
        }

        let (owner, wire_id) = ((function, sent.mad.local()), packet.mad.local());
        let is_echo = sent.mad.message() == Message::Drep && wire_id == owner.1;
        if wire_id != 0 && !is_echo {
            let first = *self.owners.entry(wire_id).or_insert(owner);
            assert_eq!(
                first,
                owner,
                "a wire id crossed:\n{}",
                self.story.of(sent.attempt)
            );
        }
        if sent.sender.is_some() {
            self.holders.insert(owner, sent.attempt);
        }
        Ok(())
    }

    /// Whether the packet passes. It may then be for another function than it was meant for.
    pub fn demux(&mut self, packet: &mut Packet) -> bool {
        let (sent, meant) = (*packet, function(packet.to));
        let chosen = self.route(meant, packet.port, &mut packet.mad);
        let result = chosen.map(|chosen| (chosen, packet.mad));
        self.story.add(self.now, meant, Step::In(sent, result));
        let Some(chosen) = chosen else {
            return false;
        };

        let (wire_id, id) = (sent.mad.remote(), packet.mad.remote());
        let owner = self.owners.get(&wire_id).copied();
        let request = (sent.from, sent.mad.local(), chosen);
        let is_unrouted = chosen == meant || chosen == PHYSICAL_FUNCTION;
        let is_right = match sent.mad.message() {
            Message::Req => {
                self.requests.insert(request);
                chosen == meant
            }
            Message::SidrReq => is_unrouted,
            Message::Dreq if id == wire_id => is_unrouted,
            // If its REQ never left, it follows an earlier one that had the same id.
            Message::Rej if id == 0 && sent.mad.get(Field::Reason) == REASON_TIMEOUT => {
                is_unrouted || self.requests.contains(&request)
            }
            // The kernel layer drops what is addressed to another function than the id's owner.
            _ if self.fabric == Fabric::Roce && owner.is_some_and(|owner| owner.0 != meant) => {
                return false
            }
            _ => owner == Some((chosen, id)),
        };
        assert!(
            is_right,
            "a MAD went astray:\n{}",
            self.story.of(sent.attempt)
        );
        packet.to = Node::Function(chosen);
        true
    }

    /// The function that an inbound MAD goes to, if it passes.
    fn route(&mut self, meant: u8, port: u8, mad: &mut Mad) -> Option<u8> {
        let mut chosen = i32::from(match self.fabric {
            Fabric::InfiniBand => PHYSICAL_FUNCTION,
            Fabric::Routed | Fabric::Roce => meant,
        });
        let choice = (self.fabric != Fabric::Roce).then_some(&mut chosen);
        (self.host.demux(port, choice, mad).unwrap() == 0).then_some(chosen as u8)
    }

    /// Whether an id translates each way. An MRA of a LAP asks that of the map, and changes nothing.
    pub fn translates(&mut self, (function, id): Owner, wire_id: u32) -> bool {
        let probe = Mad::new(Message::Mra).with(Field::About, ABOUT_OTHER);
        let (mut out, mut back) = (probe.ids(id, 0), probe.ids(0, wire_id));
        self.host.multiplex(1, function, &mut out).unwrap() == 0
            && self.route(function, 1, &mut back) == Some(function)
            && (out.local(), back.remote()) == (wire_id, id)
    }

    pub fn holder(&self, owner: Owner) -> usize {
        self.holders[&owner]
    }
}

fn function(node: Node) -> u8 {
    match node {
        Node::Function(function) => function,
        Node::Peer(_) => panic!("{node:?} is not behind the core"),
    }
}
