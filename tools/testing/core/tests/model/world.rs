// SPDX-License-Identifier: GPL-2.0

//! Runs a plan: the functions of one card and two peers, with the core or with no translation.

use crate::card::{Card, Refusal};
use crate::cm_id::State;
use crate::events::{Event, Events, Faults, Node, Packet};
use crate::ib_cm::{Cm, Handle, Surroundings, Timer};
use crate::outcomes::{Exception, Outcomes};
use crate::plan::{Fabric, Mishap, Plan, NODES};
use mad::Message;
use protocol::FreeReason;
use std::collections::HashMap;

/// The longest that an entry with a deadline can last.
const LONGEST_HOLD: u64 = 1_205_000;

pub struct World<'a> {
    pub around: Surroundings<'a>,
    /// With none, each function is a machine of its own.
    pub card: Option<Card>,
    machines: HashMap<Node, Cm>,
    /// Functions' ends of connections that both ends held when the first of them disconnected.
    pub live: usize,
    /// The attempts of those whose mapping was gone.
    pub lost: Vec<usize>,
}

impl<'a> World<'a> {
    /// Returns when all connections have ended, and all deadlines have passed.
    pub fn run(plan: &'a Plan, faults: Faults, card: Option<Card>) -> Self {
        let mut events = Events::new(!plan.seed, faults);
        for (index, attempt) in plan.attempts.iter().enumerate() {
            events.after(attempt.start, Event::Start(index));
        }
        for &(time, mishap) in &plan.mishaps {
            events.after(time, Event::Mishap(mishap));
        }
        let outcomes = Outcomes::new(plan);
        let mut world = Self {
            around: Surroundings {
                plan,
                events,
                outcomes,
            },
            card,
            machines: NODES.map(|node| (node, Cm::new(node))).into(),
            live: 0,
            lost: Vec::new(),
        };

        while let Some(event) = world.around.events.next() {
            if let Some(card) = &mut world.card {
                card.advance(world.around.events.now);
            }
            world.handle(event);
            world.excuse_freed();
        }
        assert!(world.machines.values().all(|cm| cm.ids.is_empty()));
        if let Some(card) = &mut world.card {
            card.advance(world.around.events.now + LONGEST_HOLD);
            assert_eq!(card.host.core.map.request_count(), 0);
        }
        world
    }

    fn handle(&mut self, event: Event) {
        if let Event::Timer(node, handle, Timer::Disconnect) = event {
            self.check_live(node, handle);
        }
        let (around, machines) = (&mut self.around, &mut self.machines);
        match event {
            Event::Start(attempt) => {
                machine(machines, around.plan.attempts[attempt].client.node).start(attempt, around)
            }
            Event::Timer(node, handle, timer) => {
                machine(machines, node).fire(handle, timer, around)
            }
            Event::Deliver(packet) => machine(machines, packet.to).receive(&packet, around),
            Event::Resolve(packet) => machine(machines, packet.to).resolve(&packet, around),
            // A reset empties the function's tunnel.
            Event::Multiplex(packet) if !machines[&packet.from].is_up => {}
            Event::Multiplex(packet) => self.multiplex(packet),
            Event::Demux(packet) => self.demux(packet),
            Event::Mishap(mishap) => self.suffer(mishap),
        }
    }

    fn suffer(&mut self, mishap: Mishap) {
        let (node, reason) = match mishap {
            Mishap::Upgrade => return self.card.iter_mut().for_each(Card::upgrade),
            Mishap::Crash(node) => {
                machine(&mut self.machines, node).crash(&mut self.around);
                (node, FreeReason::Reset)
            }
            Mishap::Boot(node) => {
                // A machine that crashed twice is up already at its second boot.
                if std::mem::replace(&mut machine(&mut self.machines, node).is_up, true) {
                    return;
                }
                (node, FreeReason::Reset)
            }
            Mishap::Flush(function) => {
                let node = Node::Function(function);
                // A cm_id with no entry yet loses the record of its REQ.
                for cm_id in self.machines[&node].ids.values() {
                    (self.around.outcomes).excuse(cm_id.attempt, node, Exception::Flushed);
                }
                (node, FreeReason::Flushed)
            }
        };
        if let (Some(card), Node::Function(function)) = (&mut self.card, node) {
            card.purge(function, reason);
        }
    }

    fn excuse_freed(&mut self) {
        for (function, attempt, reason) in self.card.iter_mut().flat_map(Card::take_freed) {
            let exception = match reason {
                FreeReason::Evicted => Exception::Evicted,
                FreeReason::Flushed => Exception::Flushed,
                _ => continue,
            };
            (self.around.outcomes).excuse(attempt, Node::Function(function), exception);
        }
    }

    fn multiplex(&mut self, mut packet: Packet) {
        match self
            .card
            .as_mut()
            .map_or(Ok(()), |card| card.multiplex(&mut packet))
        {
            Ok(()) => self.around.events.put_on_the_wire(packet),
            Err(Refusal::OverQuota) => {
                let quota = self.around.plan.quota.expect("the default quota is ample");
                let exception = match self.machines[&packet.from].ids.len() > quota as usize {
                    true => Exception::OverQuota,
                    false => Exception::OverQuotaWithDeadEntries,
                };
                (self.around.outcomes).excuse(packet.attempt, packet.from, exception);
            }
            Err(Refusal::Other) => {}
        }
    }

    fn demux(&mut self, mut packet: Packet) {
        let meant = packet.to;
        if self
            .card
            .as_mut()
            .is_none_or(|card| card.demux(&mut packet))
        {
            if let Some(exception) = self.why_diverted(&packet, meant) {
                (self.around.outcomes).excuse(packet.attempt, meant, exception);
            }
            self.around.events.over_a_link(Event::Deliver(packet));
        }
    }

    fn why_diverted(&self, packet: &Packet, meant: Node) -> Option<Exception> {
        let plan = self.around.plan;
        let crashed_meanwhile = |&(time, mishap): &(_, Mishap)| {
            (plan.attempts[packet.attempt].start..self.around.events.now).contains(&time)
                && matches!(mishap, Mishap::Crash(node) if node == meant)
        };
        match packet.mad.message() {
            _ if packet.to == meant || plan.fabric != Fabric::InfiniBand => None,
            Message::SidrReq => Some(Exception::SidrWithoutGrh),
            Message::Rej if plan.mishaps.iter().any(crashed_meanwhile) => {
                Some(Exception::LateTimeoutRej)
            }
            _ => None,
        }
    }

    /// If both ends hold a connection, its DREQ must get through each way.
    fn check_live(&mut self, node: Node, handle: Handle) -> Option<()> {
        let established = |node, handle| {
            (self.machines[&node].get(handle)).filter(|cm_id| cm_id.state == State::Established)
        };
        let near = established(node, handle)?;
        let (peer, partner) = near.partner?;
        let far = established(peer, partner).filter(|far| far.partner == Some((node, handle)))?;

        for (node, id, wire_id) in [
            (node, handle.id, far.remote_id),
            (peer, partner.id, near.remote_id),
        ] {
            if let Node::Function(function) = node {
                self.live += 1;
                if !self.card.as_mut()?.translates((function, id), wire_id) {
                    self.lost.push(near.attempt);
                }
            }
        }
        Some(())
    }
}

fn machine(machines: &mut HashMap<Node, Cm>, node: Node) -> &mut Cm {
    machines.get_mut(&node).unwrap()
}
