// SPDX-License-Identifier: GPL-2.0

//! The core as the driver calls it, and the checks on each MAD that passes.

use crate::c_code::CCode;
use crate::cm_id::{ABOUT_OTHER, ABOUT_REQ, REASON_STALE};
use crate::events::{Millis, Node, Owner, Packet};
use crate::ib_cm::QpChange;
use crate::plan::{Fabric, Plan, Stage};
use crate::story::{Step, Story};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::{inherit_request, saved, EntryView, Event, FreeReason, Function, IdMap, Seed};
use scenario::host::{self, Host};
use scenario::play::Device;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const PHYSICAL_FUNCTION: u8 = 0;
const ENOMEM: i32 = 12;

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
    /// The id and function of each REQ that was taken over. The C code keeps no sender.
    inherited_requests: HashSet<(u32, u8)>,
    c_code: CCode,
    /// The last step of the latest upgrade.
    stage: Stage,
    /// The attempts that had an MRA, called a REP stale or reused an id during an upgrade. Neither
    /// the C code nor an inherited entry follows those.
    pub unseen: HashSet<usize>,
    /// The attempts that the C code has wronged since the last [`Self::take_wronged`].
    wronged: Vec<usize>,
    saved: Vec<[u8; saved::SIZE]>,
    seed: Seed,
    fabric: Fabric,
    now: Millis,
}

impl Card {
    pub fn new(plan: &Plan) -> Self {
        let mut host = Host::new(plan.seed);
        host.core.host.events = Some(Vec::new());
        if let Some(quota) = plan.limits.quota {
            host.core.host.quota = quota;
        }
        if !plan.limits.qp_lookup {
            host.core.host.qps = None;
        }
        Self {
            host,
            story: Story::new(plan),
            owners: HashMap::new(),
            holders: HashMap::new(),
            requests: HashSet::new(),
            inherited_requests: HashSet::new(),
            c_code: CCode::new(plan.c_code),
            stage: Stage::Restore,
            unseen: HashSet::new(),
            wronged: Vec::new(),
            saved: Vec::new(),
            seed: host::seed(plan.seed),
            fabric: plan.fabric,
            now: 0,
        }
    }

    pub fn advance(&mut self, now: Millis) {
        self.now = now;
        self.host.advance(Duration::from_millis(now));
        let freed = self.c_code.advance(now);
        (self.wronged).extend(freed.iter().filter_map(|owner| self.holders.get(owner)));
    }

    pub fn change_qp(&mut self, function: u8, change: QpChange) {
        self.story.add(self.now, function, Step::Qp(change));
        match change {
            QpChange::Created(qpn) => self.host.create_qp(function, qpn).unwrap(),
            QpChange::Destroyed(qpn) => self.host.destroy_qp(function, qpn).unwrap(),
        }
    }

    /// The C code hears of no reset, so that one during an upgrade leaves dead entries.
    pub fn purge(&mut self, function: u8, reason: FreeReason) {
        self.story.add(self.now, function, Step::Purge(reason));
        (self.host.core.map).purge(Function::new(function.into()).unwrap(), reason);
    }

    pub fn upgrade(&mut self, stage: Stage) {
        for function in 0..4 {
            self.story.add(self.now, function, Step::Upgrade(stage));
        }
        self.stage = stage;
        match stage {
            Stage::HandBack => self.hand_back(),
            Stage::TakeOver => self.take_over(),
            Stage::Restore => self.host.core.restore(&self.saved, self.c_code.kind),
        }
    }

    fn hand_back(&mut self) {
        let core = &mut self.host.core;
        self.saved = core.save();
        for entry in core.entries() {
            let owner = (entry.function.number(), entry.sl_cm_id);
            self.c_code.adopt(owner, entry.pv_cm_id, entry.legacy);
        }
        if self.fabric != Fabric::Roce {
            for (function, id) in (0..)
                .map_while(|page| core.map.request_page(page))
                .flatten()
            {
                self.c_code.note_request(function.number(), id);
            }
        }
        self.seed = host::seed(self.seed.first_id.into());
        core.map = IdMap::new(self.seed).unwrap();
    }

    fn take_over(&mut self) {
        let core = &mut self.host.core;
        let numbered = |function: u8| Function::new(function.into()).unwrap();
        for (wire_id, entry) in std::mem::take(&mut self.c_code.entries) {
            let (function, id) = entry.owner;
            (core.inherit(numbered(function), id, wire_id, entry.legacy)).unwrap();
        }
        for (id, (function, _)) in std::mem::take(&mut self.c_code.requests) {
            inherit_request(&mut core.lock(), numbered(function), id).unwrap();
            self.inherited_requests.insert((id, function));
        }
    }

    fn note_if_unseen(&mut self, packet: &Packet, goes_on_anew: bool) {
        if self.stage != Stage::Restore && (goes_on_anew || packet.mad.message() == Message::Mra) {
            self.unseen.insert(packet.attempt);
        }
    }

    pub fn take_wronged(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.wronged)
    }

    /// The entries that have gone since the last call: each with its attempt, and why.
    pub fn take_freed(&mut self) -> Vec<(EntryView, usize, FreeReason)> {
        let events = self.host.core.host.events.as_mut().unwrap().drain(..);
        let freed = events.filter_map(|(event, entry)| {
            let Event::Freed(reason) = event else {
                return None;
            };
            let owner = (entry.function.number(), entry.sl_cm_id);
            Some((entry, *self.holders.get(&owner)?, reason))
        });
        freed.collect()
    }

    pub fn multiplex(&mut self, packet: &mut Packet) -> Result<(), Refusal> {
        let holder = self
            .holders
            .get(&(function(packet.from), packet.mad.local()));
        let reuses_id = holder.is_some_and(|&holder| holder != packet.attempt);
        let calls_rep_stale =
            packet.mad.get(Field::Reason) == REASON_STALE && !refuses_req(&packet.mad);
        self.note_if_unseen(packet, reuses_id || calls_rep_stale);
        if self.stage == Stage::HandBack {
            return self.multiplex_in_c(packet).ok_or(Refusal::Other);
        }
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

    fn multiplex_in_c(&mut self, packet: &mut Packet) -> Option<()> {
        let owner = (function(packet.from), packet.mad.local());
        let result = self.c_code.multiplex(owner.0, packet.mad);
        self.story
            .add(self.now, owner.0, Step::Out(*packet, result));
        let wire_id = self.c_code.wire_id(owner);
        if let Some(wire_id) = wire_id {
            self.owners.insert(wire_id, owner);
        }
        if packet.sender.is_some() {
            self.holders.insert(owner, packet.attempt);
        }
        let needs_no_id = packet.mad.message() == Message::SidrRep || refuses_req(&packet.mad);
        if result.is_none_or(|mad| Some(mad.local()) != wire_id && !needs_no_id) {
            self.wronged.push(packet.attempt);
        }
        packet.mad = result?;
        Some(())
    }

    fn demux_in_c(&mut self, packet: &mut Packet) -> Option<()> {
        let (sent, meant) = (*packet, function(packet.to));
        let chosen = (self.c_code).demux(meant, self.fabric == Fabric::Roce, &mut packet.mad);
        let result = chosen.map(|chosen| (chosen, packet.mad));
        self.story.add(self.now, meant, Step::In(sent, result));
        if chosen != Some(meant) {
            self.wronged.push(sent.attempt);
        }
        if sent.mad.message() == Message::Req {
            self.requests.insert((sent.from, sent.mad.local(), meant));
        }
        packet.to = Node::Function(chosen?);
        Some(())
    }

    /// Whether the packet passes. It may then be for another function than it was meant for.
    pub fn demux(&mut self, packet: &mut Packet) -> bool {
        self.note_if_unseen(packet, false);
        if self.stage == Stage::HandBack {
            return self.demux_in_c(packet).is_some();
        }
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
                let by_id_alone = self.inherited_requests.contains(&(request.1, chosen));
                if by_id_alone && chosen != meant {
                    self.wronged.push(sent.attempt);
                }
                is_unrouted || by_id_alone || self.requests.contains(&request)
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
        if self.stage == Stage::HandBack {
            return self.c_code.wire_id((function, id)) == Some(wire_id);
        }
        let probe = Mad::new(Message::Mra).with(Field::About, ABOUT_OTHER);
        let (mut out, mut back) = (probe.ids(id, 0), probe.ids(0, wire_id));
        self.host.multiplex(1, function, &mut out).unwrap() == 0
            && self.route(function, 1, &mut back) == Some(function)
            && (out.local(), back.remote()) == (wire_id, id)
    }

    /// All that decides what the map does next: its entries, its records of requests, and how many
    /// wire ids it has handed out.
    pub fn state(&self) -> (Vec<[u8; saved::SIZE]>, usize) {
        let mut records = Vec::new();
        saved::visit_page(&self.host.core.map, 0, &mut |record| {
            records.extend(record.is_mapping().then(|| record.encode()));
        });
        records.sort();
        (records, self.owners.len())
    }

    pub fn holder(&self, owner: Owner) -> usize {
        self.holders[&owner]
    }
}

fn refuses_req(mad: &Mad) -> bool {
    mad.message() == Message::Rej && mad.get(Field::About) == ABOUT_REQ
}

fn function(node: Node) -> u8 {
    match node {
        Node::Function(function) => function,
        Node::Peer(_) => panic!("{node:?} is not behind the core"),
    }
}
