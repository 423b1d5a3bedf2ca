// SPDX-License-Identifier: GPL-2.0

//! One machine's ib_cm, after `drivers/infiniband/core/cm.c` of Linux 7.3: its tables, and how a
//! MAD finds its cm_id. `cm_id.rs` has what happens then.

use crate::cm_id::{reject, CmId, End, State, ABOUT_REP, ABOUT_REQ, REASON_STALE};
use crate::events::{Event, Events, Millis, Node, Packet};
use crate::outcomes::Outcomes;
use crate::plan::{Kind, Plan, Side, REUSED};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::{BTreeMap, BTreeSet};

/// Where a SIDR_REP has its status, which is 0 for success.
pub const SIDR_STATUS: usize = 28;
const REASON_NO_QP: u64 = 1;

/// A cm_id's id, with a number that tells it from others that have had that id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub id: u32,
    serial: u32,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Timer {
    /// The cm_id's request is due to be sent, unless it has been answered or put off since.
    Send,
    /// The application answers a REQ or a REP.
    Decide,
    GiveUp,
    /// The first data packet arrives.
    Notify,
    Migrate,
    DestroyQp,
    Disconnect,
    AnswerDreq,
    LeaveTimewait,
    Kill,
}

#[derive(Clone, Copy, Debug)]
pub enum QpChange {
    Created(u32),
    Destroyed(u32),
}

/// What lies outside one machine.
#[derive(Clone)]
pub struct Surroundings<'a> {
    pub plan: &'a Plan,
    pub events: Events,
    pub outcomes: Outcomes,
    /// What the card has yet to be told.
    pub qp_changes: Vec<(Node, QpChange)>,
}

impl<'a> Surroundings<'a> {
    pub fn new(plan: &'a Plan, events: Events) -> Self {
        Self {
            plan,
            events,
            outcomes: Outcomes::new(plan),
            qp_changes: Vec::new(),
        }
    }
}

#[derive(Clone, Hash)]
pub struct Cm {
    pub node: Node,
    /// All machines count from the same number, so that ids collide all the time.
    made: u32,
    pub is_up: bool,
    pub ids: BTreeMap<u32, CmId>,
    /// The SIDR_REQs that await their answer, by sender and id.
    resolving: BTreeSet<(Node, u32)>,
}

impl Cm {
    pub fn new(node: Node) -> Self {
        Self {
            node,
            made: REUSED,
            is_up: true,
            ids: BTreeMap::new(),
            resolving: BTreeSet::new(),
        }
    }

    /// Forgets everything, and tells nobody.
    pub fn crash(&mut self, around: &mut Surroundings<'_>) {
        for cm_id in self.ids.values() {
            (around.outcomes).died(cm_id.attempt, cm_id.side, around.events.now);
        }
        (around.qp_changes).extend(self.qps().map(|qpn| (self.node, QpChange::Destroyed(qpn))));
        self.is_up = false;
        self.ids.clear();
        self.resolving.clear();
    }

    pub fn qps(&self) -> impl Iterator<Item = u32> + '_ {
        (self.ids.values()).filter_map(|cm_id| cm_id.has_qp.then_some(cm_id.qpn))
    }

    fn can_create_qp(&self, plan: &Plan) -> bool {
        let limit = plan
            .limits
            .qps
            .filter(|_| matches!(self.node, Node::Function(_)));
        limit.is_none_or(|limit| self.qps().count() < limit)
    }

    pub fn start(&mut self, attempt: usize, around: &mut Surroundings<'_>) {
        if self.is_up && self.can_create_qp(around.plan) {
            let id = self.create(attempt, Side::Client, around);
            self.act(id, around, |end| end.request());
        }
    }

    fn create(&mut self, attempt: usize, side: Side, around: &mut Surroundings<'_>) -> u32 {
        let conduct = around.plan.attempts[attempt].conduct(side);
        let id = conduct.id.filter(|id| !self.ids.contains_key(id));
        let qpn = (conduct.qpn).filter(|&qpn| self.qps().all(|held| held != qpn));
        around.outcomes.took_numbers(attempt, side, [id, qpn]);

        self.made += 1;
        let handle = Handle {
            id: id.unwrap_or(self.made),
            serial: self.made,
        };
        let cm_id = CmId::new(handle, qpn.unwrap_or(self.made), attempt, side);
        (around.qp_changes).push((self.node, QpChange::Created(cm_id.qpn)));
        self.ids.insert(handle.id, cm_id);
        if let Some(time) = conduct.killed_after {
            self.after(time, handle, Timer::Kill, around);
        }
        handle.id
    }

    fn after(&self, delay: Millis, handle: Handle, timer: Timer, around: &mut Surroundings<'_>) {
        (around.events).after(delay, Event::Timer(self.node, handle, timer));
    }

    /// The application destroys a cm_id as soon as it is idle.
    fn act(&mut self, id: u32, around: &mut Surroundings<'_>, act: impl FnOnce(&mut End<'_, '_>)) {
        let cm_id = self.ids.get_mut(&id).unwrap();
        act(&mut End::new(cm_id, around));
        if cm_id.state == State::Idle {
            self.ids.remove(&id);
        }
    }

    pub fn get(&self, handle: Handle) -> Option<&CmId> {
        (self.ids.get(&handle.id)).filter(|cm_id| cm_id.handle == handle)
    }

    pub fn fire(&mut self, handle: Handle, timer: Timer, around: &mut Surroundings<'_>) {
        if self.get(handle).is_some() {
            self.act(handle.id, around, |end| end.fire(timer));
        }
    }

    /// `cm_acquire_id()`.
    fn acquire(&self, id: u32, remote_id: u32) -> Option<&CmId> {
        (self.ids.get(&id)).filter(|cm_id| cm_id.remote_id == remote_id)
    }

    /// The cm_ids in ib_cm's tables of remote ids and QP numbers, for the sender of a MAD.
    fn connected_to<'a>(&'a self, mad: &Mad) -> impl Iterator<Item = &'a CmId> {
        let guid = mad.get(Field::Guid);
        (self.ids.values()).filter(move |cm_id| cm_id.remote_guid == Some(guid))
    }

    fn by_remote_id(&self, mad: &Mad) -> Option<&CmId> {
        (self.connected_to(mad)).find(|cm_id| cm_id.remote_id == mad.local())
    }

    fn find(&self, mad: &Mad) -> Option<&CmId> {
        let about_req = mad.get(Field::About) == ABOUT_REQ;
        match mad.message() {
            Message::Req => self.by_remote_id(mad),
            Message::Rej if mad.get(Field::Reason) == REASON_TIMEOUT => self.by_remote_id(mad),
            Message::Rej | Message::Mra if about_req => self.acquire(mad.remote(), 0),
            Message::Rep => {
                (self.acquire(mad.remote(), 0)).or(self.acquire(mad.remote(), mad.local()))
            }
            Message::SidrReq => None,
            _ => self.acquire(mad.remote(), mad.local()),
        }
    }

    pub fn receive(&mut self, packet: &Packet, around: &mut Surroundings<'_>) {
        if !self.is_up {
            return;
        }
        let Some(cm_id) = self.find(&packet.mad) else {
            return match packet.mad.message() {
                Message::Req => self.receive_new_req(packet, around),
                Message::SidrReq => self.receive_sidr_req(packet, around),
                Message::Dreq => around.events.send(packet.echo(Mad::new(Message::Drep))),
                _ => {}
            };
        };
        let (id, attempt) = (cm_id.handle.id, cm_id.attempt);

        if packet.mad.message() == Message::Rep && cm_id.awaits_rep() {
            around.outcomes.mistook(attempt, packet.attempt);
            if let Some(holder) = self.by_remote_id(&packet.mad) {
                return around.outcomes.mistook(packet.attempt, holder.attempt);
            }
            let qpn = cm_id.qpn_in_rep(&packet.mad, around.plan);
            if self.calls_stale(packet, qpn, ABOUT_REP, around) {
                return;
            }
        }
        self.act(id, around, |end| {
            let before = end.cm_id.state;
            end.receive(packet);
            if end.cm_id.state != before {
                end.around.outcomes.mistook(attempt, packet.attempt);
            }
            if end.cm_id.state != before || packet.mad.message() == Message::Req {
                end.around.outcomes.mistook(packet.attempt, attempt);
            }
        });
    }

    /// A QP is in one connection at a time, so an older one with the sender's QP must be dead.
    /// ib_cm disconnects that one, and rejects the new one.
    fn calls_stale(
        &mut self,
        packet: &Packet,
        qpn: u32,
        about: u64,
        around: &mut Surroundings<'_>,
    ) -> bool {
        let old = self
            .connected_to(&packet.mad)
            .find(|cm_id| cm_id.remote_qpn == qpn);
        let Some((handle, attempt)) = old.map(|old| (old.handle, old.attempt)) else {
            return false;
        };
        around.outcomes.called_stale(packet.attempt, attempt);
        around.events.send(packet.echo(reject(about, REASON_STALE)));
        self.fire(handle, Timer::Disconnect, around);
        true
    }

    fn receive_new_req(&mut self, packet: &Packet, around: &mut Surroundings<'_>) {
        if self.calls_stale(packet, packet.mad.get(Field::Qpn) as u32, ABOUT_REQ, around) {
            return;
        }
        let lacks_qp = (!self.can_create_qp(around.plan)).then_some(REASON_NO_QP);
        if let Some(reason) = around.plan.attempts[packet.attempt]
            .turned_away
            .or(lacks_qp)
        {
            return around.events.send(packet.echo(reject(ABOUT_REQ, reason)));
        }
        let id = self.create(packet.attempt, Side::Server, around);
        self.act(id, around, |end| end.take_req(packet));
    }

    fn receive_sidr_req(&mut self, packet: &Packet, around: &mut Surroundings<'_>) {
        let attempt = &around.plan.attempts[packet.attempt];
        assert_eq!(attempt.kind, Kind::Sidr);
        if self.resolving.insert((packet.from, packet.mad.local())) {
            let listens = attempt.server.node == self.node;
            let delay = if listens {
                attempt.server.decides_after
            } else {
                0
            };
            around.events.after(delay, Event::Resolve(*packet));
        }
    }

    pub fn resolve(&mut self, request: &Packet, around: &mut Surroundings<'_>) {
        if self.resolving.remove(&(request.from, request.mad.local())) {
            let listens = around.plan.attempts[request.attempt].server.node == self.node;
            let mut answer = Mad::new(Message::SidrRep);
            answer.0[SIDR_STATUS] = u8::from(!listens);
            around.events.send(request.echo(answer));
        }
    }
}
