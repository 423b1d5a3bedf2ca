// SPDX-License-Identifier: GPL-2.0

//! Visits every state that one connection can reach.
//!
//! Links take no time, and the ends keep ib_cm's timers. At the end of each link, a MAD suffers each
//! [`Fault`] in turn. Whenever no MAD is on its way, each delayed one is let go on, and each
//! application ends its connection. So two MADs cross only if one of them is delayed.

use super::map::{digest, Answers, Map, FUNCTION};
use crate::cm_id::{CmId, State::*};
use crate::events::{Event, Events, Millis, Node, Packet};
use crate::ib_cm::{Cm, Handle, Surroundings, Timer};
use crate::plan::{Plan, Side};
use mad::Message;
use std::collections::{BTreeMap, HashMap};

/// Longer than either end waits before it resends. Like ib_cm's own times it is a multiple of
/// 2,048 ms, so that different runs often come to the same state.
const LONGEST_DELAY: Millis = 10_240;

/// How long an idle connection is watched, which is longer than any deadline of the map's.
pub const LIFETIME: Millis = 2_048_000;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub faults: u8,
    /// How often an application may give up or disconnect.
    pub endings: u8,
}

#[derive(Clone, Copy)]
enum Move {
    /// The next event happens, or else the clock moves on to it.
    Proceed,
    /// The MAD that is about to leave a link suffers a fault.
    Fault(Fault),
    /// One of the delayed MADs leaves its link.
    Release(usize),
    /// An application gives up or disconnects, or its data arrives.
    Act(Side, Handle, Timer),
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Lost,
    Delayed,
    /// A copy of it is delayed.
    Repeated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// Two MADs of one cm_id left with different wire ids.
    WireIdChanged,
    /// The same, after the map had passed on the peer's REJ or DREQ, and with no cm_id there that knows
    /// the old id.
    WireIdChangedAfterPeerLeft,
    /// Both ends hold the connection, and an id of it no longer translates.
    EntryLost,
}

#[derive(Clone)]
struct State<'a> {
    /// The client's and the server's.
    machines: [Cm; 2],
    around: Surroundings<'a>,
    map: Map,
    /// The ends of links that delayed MADs will reach, each with the latest time for it.
    delayed: Vec<(Millis, Event)>,
    /// The wire id that each of the function's cm_ids has had.
    wire_ids: Vec<(Handle, u32)>,
    peer_has_left: bool,
    left: Budget,
    /// The moves that led here, but for [`Move::Proceed`]. They do not tell states apart.
    moves: Vec<(Millis, Deed)>,
}

#[derive(Clone, Copy)]
enum Deed {
    Fault(Fault, Message, &'static str),
    Release(Message),
    Act(Side, Timer),
}

#[derive(Default)]
pub struct Report {
    pub states: usize,
    /// The states in which both ends hold the connection.
    pub held: usize,
    /// The fewest faults that lead to each violation, and a trace of that.
    pub violations: BTreeMap<Violation, (u8, String)>,
}

pub fn search(plan: &Plan, budget: Budget) -> Report {
    let mut answers = Answers::new(plan);
    let mut report = Report::default();
    let mut shortest: BTreeMap<Violation, State<'_>> = BTreeMap::new();
    // The most faults that were left on any visit to each state.
    let mut visited: HashMap<u64, u8> = HashMap::new();
    let mut pending = vec![State::new(plan, budget)];

    while let Some(state) = pending.pop() {
        for choice in state.moves() {
            let mut next = state.clone();
            if let Err(violation) = next.go_to_next_choice(choice, &mut answers) {
                let cost =
                    |state: &State<'_>| (budget.faults - state.left.faults, state.moves.len());
                if shortest
                    .get(&violation)
                    .is_none_or(|best| cost(&next) < cost(best))
                {
                    shortest.insert(violation, next);
                }
                continue;
            }
            let key = next.digest();
            let before = visited.get(&key).copied();
            report.held += usize::from(before.is_none() && next.holders().is_some());
            if before.is_none_or(|left| left < next.left.faults) {
                visited.insert(key, next.left.faults);
                pending.push(next);
            }
        }
    }
    report.states = visited.len();
    let traces = shortest.into_iter().map(|(violation, state)| {
        (
            violation,
            (budget.faults - state.left.faults, state.trace()),
        )
    });
    report.violations = traces.collect();
    report
}

impl<'a> State<'a> {
    fn new(plan: &'a Plan, left: Budget) -> Self {
        let attempt = &plan.attempts[0];
        let mut machines = [attempt.client.node, attempt.server.node].map(Cm::new);
        let mut around = Surroundings::new(plan, Events::instant());
        machines[0].start(0, &mut around);
        Self {
            machines,
            around,
            map: Map::default(),
            delayed: Vec::new(),
            wire_ids: Vec::new(),
            peer_has_left: false,
            left,
            moves: Vec::new(),
        }
    }

    fn digest(&self) -> u64 {
        let Self {
            machines,
            delayed,
            wire_ids,
            ..
        } = self;
        let seen = (self.map.digest, wire_ids, self.peer_has_left);
        digest((
            machines,
            &self.around.events,
            delayed,
            seen,
            self.left.endings,
        ))
    }

    fn now(&self) -> Millis {
        self.around.events.now
    }

    fn side_of(&self, node: Node) -> Option<usize> {
        self.machines.iter().position(|cm| cm.node == node)
    }

    /// The time that the clock can move on to: that of the next event, or of a delay's end.
    fn next_time(&self) -> Option<Millis> {
        let next_event = self.around.events.upcoming().next().map(|(time, _)| time);
        (self.delayed.iter().map(|delayed| delayed.0))
            .chain(next_event)
            .min()
    }

    fn due(&self) -> Option<&Event> {
        let (time, event) = self.around.events.upcoming().next()?;
        (time == self.now()).then_some(event)
    }

    fn on_links(&self) -> impl Iterator<Item = &Packet> {
        (self.around.events.upcoming()).filter_map(|(_, event)| Some(leaving_link(event)?.0))
    }

    /// Whether no cm_id behind the map can send anything any more.
    fn is_over(&self) -> bool {
        let delayed = self
            .delayed
            .iter()
            .filter_map(|(_, event)| Some(leaving_link(event)?.0));
        let mut under_way = self.on_links().chain(delayed);
        let is_mapped = |node| matches!(node, Node::Function(_));
        let [client, server] = &self.machines;
        let may_be_asked = is_mapped(server.node) && client.ids.values().any(CmId::awaits_rep);
        let matters = |packet: &Packet| {
            (is_mapped(packet.from) && packet.sender.is_some())
                || (is_mapped(packet.to) && packet.mad.message() == Message::Req)
        };
        !may_be_asked
            && self
                .machines
                .iter()
                .all(|cm| !is_mapped(cm.node) || cm.ids.is_empty())
            && !under_way.any(matters)
    }

    fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        if self.now() >= LIFETIME || self.is_over() {
            return moves;
        }
        if self.left.faults > 0 && self.due().and_then(leaving_link).is_some() {
            moves.extend([Fault::Lost, Fault::Delayed, Fault::Repeated].map(Move::Fault));
        }
        if self.on_links().next().is_some() {
            moves.push(Move::Proceed);
            return moves;
        }
        moves.extend((0..self.delayed.len()).map(Move::Release));
        for side in [Side::Client, Side::Server] {
            for cm_id in self.machines[side as usize].ids.values() {
                let act = |timer| Move::Act(side, cm_id.handle, timer);
                match cm_id.state {
                    // It sends nothing more of its own accord.
                    Timewait => continue,
                    Established if self.left.endings > 0 => moves.push(act(Timer::Disconnect)),
                    RepSent | MraRepRcvd if self.partner(side, cm_id).is_some_and(is_connected) => {
                        moves.push(act(Timer::Notify));
                    }
                    _ => {}
                }
                moves.extend((self.left.endings > 0).then_some(act(Timer::Kill)));
            }
        }
        // It is last, and so followed first: most states are then first met with most faults left.
        if self.due().is_some() || self.next_time().is_some_and(|time| time > self.now()) {
            moves.push(Move::Proceed);
        }
        moves
    }

    /// Makes a move, and goes on while there is only one.
    fn go_to_next_choice(
        &mut self,
        first: Move,
        answers: &mut Answers<'_>,
    ) -> Result<(), Violation> {
        self.make(first, answers)?;
        while let [only] = self.moves()[..] {
            self.make(only, answers)?;
        }
        Ok(())
    }

    fn make(&mut self, choice: Move, answers: &mut Answers<'_>) -> Result<(), Violation> {
        let now = self.now();
        match choice {
            Move::Proceed if self.due().is_none() => {
                self.around.events.now = self.next_time().unwrap();
                self.check_entries(answers)?;
                return match self.delayed.first() {
                    Some(&(latest, _)) if self.due().is_none() && latest == self.now() => {
                        self.make(Move::Release(0), answers)
                    }
                    _ => self.make(Move::Proceed, answers),
                };
            }
            Move::Proceed => {
                let event = self.around.events.next().unwrap();
                self.handle(event, answers)?;
            }
            Move::Fault(fault) => {
                let event = *self.due().unwrap();
                let (packet, place) = leaving_link(&event).unwrap();
                (self.moves).push((now, Deed::Fault(fault, packet.mad.message(), place)));
                self.left.faults -= 1;
                if !matches!(fault, Fault::Repeated) {
                    self.around.events.next();
                }
                if !matches!(fault, Fault::Lost) {
                    self.delayed.push((now + LONGEST_DELAY, event));
                }
            }
            Move::Release(index) => {
                let (_, event) = self.delayed.remove(index);
                let message = leaving_link(&event).unwrap().0.mad.message();
                self.moves.push((now, Deed::Release(message)));
                self.handle(event, answers)?;
            }
            Move::Act(side, handle, timer) => {
                self.left.endings -= u8::from(!matches!(timer, Timer::Notify));
                self.moves.push((now, Deed::Act(side, timer)));
                self.machines[side as usize].fire(handle, timer, &mut self.around);
            }
        }
        self.drop_spent_timers();
        self.around.qp_changes.clear();
        self.check_entries(answers)
    }

    fn handle(&mut self, event: Event, answers: &mut Answers<'_>) -> Result<(), Violation> {
        let now = self.now();
        match event {
            Event::Timer(node, handle, timer) => {
                let side = self.side_of(node).unwrap();
                self.machines[side].fire(handle, timer, &mut self.around);
            }
            Event::Multiplex(sent) => {
                if let Some(packet) = self.map.multiplex(answers, now, sent) {
                    self.check_wire_id(&packet)?;
                    self.around.events.put_on_the_wire(packet);
                }
            }
            Event::Demux(sent) => {
                if let Some(packet) = self.map.demux(answers, now, sent) {
                    self.peer_has_left |=
                        matches!(packet.mad.message(), Message::Rej | Message::Dreq);
                    self.around.events.over_a_link(Event::Deliver(packet));
                }
            }
            Event::Deliver(packet) => match self.side_of(packet.to) {
                Some(side) => self.machines[side].receive(&packet, &mut self.around),
                // The map has left it to the physical function, which has no cm_id.
                None => Cm::new(packet.to).receive(&packet, &mut self.around),
            },
            Event::Start(_) | Event::Mishap(_) | Event::Resolve(_) => unreachable!("{event:?}"),
        }
        Ok(())
    }

    /// Timers that will do nothing would tell states apart that are alike.
    fn drop_spent_timers(&mut self) {
        let machines = &self.machines;
        self.around.events.retain(|time, event| match *event {
            Event::Timer(node, handle, timer) => {
                let machine = machines.iter().find(|cm| cm.node == node).unwrap();
                (machine.get(handle)).is_some_and(|cm_id| cm_id.awaits(timer, time))
            }
            _ => true,
        });
    }

    /// A REJ of a REQ may leave with 0, and an answer that no cm_id sent has no id of its own.
    fn check_wire_id(&mut self, packet: &Packet) -> Result<(), Violation> {
        let (Some(sender), wire_id @ 1..) = (packet.sender, packet.mad.local()) else {
            return Ok(());
        };
        let Some(&(_, first)) = self.wire_ids.iter().find(|known| known.0 == sender) else {
            self.wire_ids.push((sender, wire_id));
            return Ok(());
        };
        let mut far = self.machines[self.side_of(packet.to).unwrap()].ids.values();
        if wire_id == first {
            Ok(())
        } else if self.peer_has_left && far.all(|cm_id| cm_id.remote_id != first) {
            Err(Violation::WireIdChangedAfterPeerLeft)
        } else {
            Err(Violation::WireIdChanged)
        }
    }

    /// The cm_id at the other end, if each of the two takes the other for its partner.
    fn partner(&self, side: Side, cm_id: &CmId) -> Option<&CmId> {
        let far = self.machines[side.other() as usize].get(cm_id.partner?.1)?;
        (far.partner?.1 == cm_id.handle).then_some(far)
    }

    /// The client's and the server's cm_id, if both hold the connection.
    fn holders(&self) -> Option<[&CmId; 2]> {
        let client = self.machines[Side::Client as usize].ids.values().next()?;
        let ends = [client, self.partner(Side::Client, client)?];
        ends.into_iter().all(is_connected).then_some(ends)
    }

    fn check_entries(&mut self, answers: &mut Answers<'_>) -> Result<(), Violation> {
        let Some([client, server]) = self.holders() else {
            return Ok(());
        };
        let (id, wire_id) = match self.machines[Side::Client as usize].node {
            Node::Function(_) => (client.handle.id, server.remote_id),
            Node::Peer(_) => (server.handle.id, client.remote_id),
        };
        let translates = self
            .map
            .translates(answers, self.now(), (FUNCTION, id), wire_id);
        translates.then_some(()).ok_or(Violation::EntryLost)
    }

    /// The moves as comments, and then what the map saw as a scenario.
    fn trace(&self) -> String {
        let mut text = String::new();
        for &(time, deed) in &self.moves {
            let what = match deed {
                Deed::Fault(fault, message, place) => format!("{message} {place}: {fault:?}"),
                Deed::Release(message) => format!("the delayed {message} goes on"),
                Deed::Act(side, timer) => format!("{side:?}: {timer:?}"),
            };
            text += &format!("# {time} ms: {what}\n");
        }
        text += &format!("# {} ms: the violation\n", self.now());
        text + &self.map.story(self.around.plan)
    }
}

/// An end holds its connection until the other has answered its DREQ.
fn is_connected(cm_id: &CmId) -> bool {
    matches!(cm_id.state, Established | DreqSent)
}

/// The MAD that leaves a link in this event, and where that is.
fn leaving_link(event: &Event) -> Option<(&Packet, &'static str)> {
    match event {
        Event::Multiplex(packet) => Some((packet, "from the function to the map")),
        Event::Demux(packet) => Some((packet, "from the wire to the map")),
        Event::Deliver(packet) => Some((packet, "on its last link")),
        _ => None,
    }
}
