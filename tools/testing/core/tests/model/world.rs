// SPDX-License-Identifier: GPL-2.0

//! Runs a plan: the functions of one card and two peers, with the core or with no translation.

use crate::card::{Card, Refusal};
use crate::cm_id::State;
use crate::events::{Event, Events, Faults, Node, Packet};
use crate::ib_cm::{Cm, Handle, Surroundings, Timer};
use crate::outcomes::Exception;
use crate::plan::{Attempt, Fabric, Mishap, Plan, NODES};
use mad::Message;
use protocol::{Class, EntryView, FreeReason};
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
    pub evicted: Vec<EntryView>,
    pub refusals: usize,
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
        let mut world = Self {
            around: Surroundings::new(plan, events),
            card,
            machines: NODES.map(|node| (node, Cm::new(node))).into(),
            live: 0,
            lost: Vec::new(),
            evicted: Vec::new(),
            refusals: 0,
        };

        while let Some(event) = world.around.events.next() {
            if let Some(card) = &mut world.card {
                card.advance(world.around.events.now);
            }
            world.handle(event);
            world.excuse_freed();
            world.excuse_wronged();
            world.tell_card_of_qps();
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
            Mishap::Upgrade(stage) => {
                return self.card.iter_mut().for_each(|card| card.upgrade(stage))
            }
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
        for (entry, attempt, reason) in self.card.as_mut().map_or(Vec::new(), Card::take_freed) {
            let was_unseen = self.card.as_ref().unwrap().unseen.contains(&attempt);
            let exception = match reason {
                FreeReason::Evicted => {
                    self.check_eviction(&entry, attempt);
                    self.evicted.push(entry);
                    Exception::Evicted
                }
                FreeReason::Flushed => Exception::Flushed,
                FreeReason::Reset => continue,
                _ if entry.class == Class::Inherited || was_unseen => Exception::TimingUnseen,
                _ => continue,
            };
            let node = Node::Function(entry.function.number());
            self.around.outcomes.excuse(attempt, node, exception);
        }
    }

    /// A quota above a function's QPs never ends a connection that has a QP of its own.
    fn check_eviction(&self, entry: &EntryView, attempt: usize) {
        use protocol::State::{Closing, MraSent, Sidr};
        let (limits, machine) = (
            self.around.plan.limits,
            &self.machines[&Node::Function(entry.function.number())],
        );
        let quota = limits.quota.expect("the default quota is ample") as usize;
        let cm_id = (machine.ids.get(&entry.sl_cm_id)).filter(|cm_id| cm_id.attempt == attempt);
        // A peer does not go by the id in an MRA, so a later REP can do with a new one.
        let is_ended = cm_id.is_some_and(|cm_id| cm_id.has_qp && cm_id.state != State::MraReqSent)
            && !matches!(entry.state, Closing | Sidr | MraSent)
            && self.around.outcomes.is_judged(attempt);
        assert!(
            !(is_ended && limits.qp_lookup && machine.qps().count() < quota),
            "{entry:?} was evicted, though it has its QP:\n{}",
            self.card.as_ref().unwrap().story.of(attempt)
        );
    }

    fn tell_card_of_qps(&mut self) {
        for (node, change) in self.around.qp_changes.drain(..) {
            if let (Some(card), Node::Function(function)) = (&mut self.card, node) {
                card.change_qp(function, change);
            }
        }
    }

    fn excuse_wronged(&mut self) {
        for attempt in self.card.iter_mut().flat_map(Card::take_wronged) {
            let Attempt { client, server, .. } = &self.around.plan.attempts[attempt];
            for node in [client.node, server.node] {
                (self.around.outcomes).excuse(attempt, node, Exception::CCode);
            }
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
                self.refusals += 1;
                let quota = self
                    .around
                    .plan
                    .limits
                    .quota
                    .expect("the default quota is ample");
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

        for (node, end, wire_id) in [(node, near, far.remote_id), (peer, far, near.remote_id)] {
            // One that has destroyed its QP may have had to make way.
            if let (Node::Function(function), true) = (node, end.has_qp) {
                self.live += 1;
                if !self
                    .card
                    .as_mut()?
                    .translates((function, end.handle.id), wire_id)
                {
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
