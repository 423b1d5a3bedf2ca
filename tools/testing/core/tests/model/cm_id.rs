// SPDX-License-Identifier: GPL-2.0

//! The states of one cm_id, and the application that owns it.

use crate::events::{Event, Millis, Node, Packet};
use crate::ib_cm::{Handle, QpChange, Surroundings, Timer, SIDR_STATUS};
use crate::outcomes::Seen;
use crate::plan::{Attempt, Conduct, Kind, Plan, Side};
use mad::{Field, Mad, Message};
use State::*;

pub const ABOUT_REQ: u64 = 0;
pub const ABOUT_REP: u64 = 1;
pub const ABOUT_OTHER: u64 = 2;
pub const REASON_STALE: u64 = 10;
const REASON_CONSUMER: u64 = 28;
const TRANSPORT_XRC: u64 = 3;

/// Twice a packet's lifetime on the path, which is also how long timewait lasts.
const ROUND_TRIP: Millis = 2048;
/// A connection that makes a REP stale stays in ib_cm's tables until its DREQ has been answered.
const QUICKEST_DISCONNECT: Millis = 2;
const INTERVAL_AFTER_MRA: Millis = millis(24) + ROUND_TRIP;

/// `cm_convert_to_ms()`.
const fn millis(exponent: u64) -> Millis {
    1 << (exponent - 8)
}

/// The time between two sends of a request.
pub fn interval(attempt: &Attempt, side: Side) -> Millis {
    match (attempt.kind, side) {
        (Kind::Sidr, _) => millis(20),
        (_, Side::Client) => millis(attempt.timeout) + ROUND_TRIP,
        (_, Side::Server) => millis(attempt.timeout),
    }
}

pub fn reject(about: u64, reason: u64) -> Mad {
    let rej = Mad::new(Message::Rej).with(Field::About, about);
    rej.with(Field::Reason, reason)
}

/// There is no REQ_RCVD or REP_RCVD, since rdma_cm prepares an MRA at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Idle,
    ReqSent,
    MraReqRcvd,
    MraRepSent,
    MraReqSent,
    RepSent,
    MraRepRcvd,
    Established,
    DreqSent,
    DreqRcvd,
    Timewait,
    SidrReqSent,
}

#[derive(Clone, Hash)]
pub struct CmId {
    pub handle: Handle,
    pub attempt: usize,
    pub side: Side,
    pub state: State,
    pub qpn: u32,
    pub has_qp: bool,
    pub remote_id: u32,
    pub remote_qpn: u32,
    /// Set while the cm_id is in ib_cm's tables of remote ids and QP numbers.
    pub remote_guid: Option<u64>,
    /// The other end, which only the test knows.
    pub partner: Option<(Node, Handle)>,
    port: u8,
    tid: u64,
    had_lap: bool,
    called_stale: u32,
    stale_until: Millis,
    unanswered: Option<Unanswered>,
}

#[derive(Clone, Hash)]
struct Unanswered {
    message: Message,
    due: Millis,
    sends_left: u64,
    interval: Millis,
}

impl CmId {
    pub fn new(handle: Handle, qpn: u32, attempt: usize, side: Side) -> Self {
        Self {
            handle,
            attempt,
            side,
            state: Idle,
            qpn,
            has_qp: true,
            remote_id: 0,
            remote_qpn: 0,
            remote_guid: None,
            partner: None,
            port: 1,
            tid: 0,
            had_lap: false,
            called_stale: 0,
            stale_until: 0,
            unanswered: None,
        }
    }

    pub fn awaits_rep(&self) -> bool {
        matches!(self.state, ReqSent | MraReqRcvd)
    }

    /// Whether a timer that was set for `time` is still wanted.
    pub fn awaits(&self, timer: Timer, time: Millis) -> bool {
        match timer {
            Timer::Send => (self.unanswered.as_ref()).is_some_and(|request| request.due == time),
            Timer::Decide => matches!(self.state, MraReqSent | MraRepSent),
            Timer::Disconnect => self.state == Established,
            _ => true,
        }
    }

    pub fn qpn_in_rep(&self, rep: &Mad, plan: &Plan) -> u32 {
        rep.get(qpn_field(&plan.attempts[self.attempt])) as u32
    }
}

/// Where a REP has its sender's QP number.
fn qpn_field(attempt: &Attempt) -> Field {
    match attempt.kind {
        Kind::Xrc => Field::XrcQpn,
        _ => Field::Qpn,
    }
}

/// One cm_id, with all that it needs to act.
pub struct End<'a, 'p> {
    pub cm_id: &'a mut CmId,
    pub around: &'a mut Surroundings<'p>,
    attempt: &'p Attempt,
    conduct: &'p Conduct,
}

impl<'a, 'p> End<'a, 'p> {
    pub fn new(cm_id: &'a mut CmId, around: &'a mut Surroundings<'p>) -> Self {
        let attempt = &around.plan.attempts[cm_id.attempt];
        Self {
            conduct: attempt.conduct(cm_id.side),
            attempt,
            cm_id,
            around,
        }
    }

    pub fn request(&mut self) {
        self.cm_id.tid = self.own_tid();
        if self.attempt.kind == Kind::Sidr {
            return self.ask(SidrReqSent, Message::SidrReq);
        }
        self.ask(ReqSent, Message::Req);
        self.maybe_after(self.conduct.patience, Timer::GiveUp);
    }

    fn req(&self) -> Mad {
        let is_xrc = self.attempt.kind == Kind::Xrc;
        Mad::new(Message::Req)
            .with(Field::Qpn, self.cm_id.qpn.into())
            .with(Field::Transport, if is_xrc { TRANSPORT_XRC } else { 0 })
            .with(Field::RemoteTimeout, self.attempt.timeout)
            .with(Field::LocalTimeout, self.attempt.timeout)
            .with(Field::Retries, self.attempt.retries)
            .with(Field::Target, self.attempt.server.node.gid())
    }

    /// A message that is sent until it is answered.
    fn request_of(&self, message: Message) -> Mad {
        let mad = Mad::new(message);
        match message {
            Message::Req => self.req(),
            Message::Rep => mad.with(qpn_field(self.attempt), self.cm_id.qpn.into()),
            Message::Dreq | Message::Lap => mad.with(Field::Qpn, self.cm_id.remote_qpn.into()),
            _ => mad,
        }
    }

    pub fn take_req(&mut self, req: &Packet) {
        self.cm_id.tid = req.mad.get(Field::Tid);
        self.adopt(MraReqSent, req, req.mad.get(Field::Qpn) as u32);
    }

    pub fn receive(&mut self, packet: &Packet) {
        let mad = &packet.mad;
        let about = mad.get(Field::About);
        let mra = |about| Mad::new(Message::Mra).with(Field::About, about);
        match (mad.message(), self.cm_id.state) {
            (Message::Req, MraReqSent) => self.send(mra(ABOUT_REQ)),
            (Message::Rep, ReqSent | MraReqRcvd) => self.take_rep(packet),
            (Message::Rep, MraRepSent) => self.send(mra(ABOUT_REP)),
            (Message::Rep, Established) => self.send(Mad::new(Message::Rtu)),
            (Message::Mra, ReqSent) if about == ABOUT_REQ => self.slow_down(MraReqRcvd),
            (Message::Mra, RepSent) if about == ABOUT_REP => self.slow_down(MraRepRcvd),
            (Message::Rtu, RepSent | MraRepRcvd) => self.establish(),
            (Message::Rej, _) => self.take_rej(mad.get(Field::Reason)),

            (Message::Dreq, _) if mad.get(Field::Qpn) != self.cm_id.qpn.into() => {}
            (Message::Dreq, Established | RepSent | MraRepRcvd | DreqSent) => {
                self.see(Seen::Told);
                self.enter(DreqRcvd);
                self.cm_id.tid = mad.get(Field::Tid);
                self.after(self.conduct.answers_dreq_after, Timer::AnswerDreq);
            }
            (Message::Dreq, Timewait) => self.send(Mad::new(Message::Drep)),
            (Message::Drep, DreqSent | DreqRcvd) => {
                self.see(Seen::Disconnected);
                self.enter(Timewait);
            }

            // Linux no longer sends a LAP or an APR, but other stacks and older guests do.
            (Message::Lap, Established) => {
                (self.cm_id.had_lap, self.cm_id.port) = (true, packet.port);
                self.send(Mad::new(Message::Apr));
            }
            (Message::Apr, Established) if self.cm_id.unanswered.is_some() => {
                self.see(Seen::Migrated);
                (self.cm_id.had_lap, self.cm_id.unanswered) = (true, None);
            }
            (Message::SidrRep, SidrReqSent) => {
                if mad.0[SIDR_STATUS] == 0 {
                    self.see(Seen::Resolved);
                }
                self.enter(Idle);
            }
            _ => {}
        }
    }

    fn take_rep(&mut self, rep: &Packet) {
        let now = self.around.events.now;
        if now >= self.cm_id.stale_until && self.cm_id.called_stale < self.attempt.stale_replies {
            self.cm_id.called_stale += 1;
            self.cm_id.stale_until = now + QUICKEST_DISCONNECT;
        }
        if now < self.cm_id.stale_until {
            return (self.around.events).send(rep.echo(reject(ABOUT_REP, REASON_STALE)));
        }
        let qpn = self.cm_id.qpn_in_rep(&rep.mad, self.around.plan);
        self.adopt(MraRepSent, rep, qpn);
    }

    fn take_rej(&mut self, reason: u64) {
        let (seen, state) = match self.cm_id.state {
            // Whether a connection is stale depends on the others, so that is not judged.
            ReqSent | MraReqRcvd | RepSent | MraRepRcvd | MraReqSent if reason == REASON_STALE => {
                return self.enter(Timewait);
            }
            ReqSent | MraReqRcvd | RepSent | MraRepRcvd | MraReqSent => (Seen::Refused, Idle),
            MraRepSent => (Seen::Refused, Timewait),
            DreqSent => (Seen::Told, Timewait),
            Established if !self.cm_id.had_lap => (Seen::Told, Timewait),
            _ => return,
        };
        self.see(seen);
        self.enter(state);
    }

    pub fn fire(&mut self, timer: Timer) {
        match (timer, self.cm_id.state) {
            _ if !self.cm_id.awaits(timer, self.around.events.now) => {}
            (Timer::Send, _) => self.send_unanswered(),
            (Timer::Decide, MraReqSent | MraRepSent) if !self.conduct.accepts => self.destroy(),
            (Timer::Decide, MraReqSent) => {
                self.ask(RepSent, Message::Rep);
                self.maybe_after(self.conduct.patience, Timer::GiveUp);
            }
            (Timer::Decide, MraRepSent) => {
                self.send(Mad::new(Message::Rtu));
                self.establish();
                // Data does not pass the core, and its loss is repaired below ib_cm.
                if let Some((node, partner)) =
                    self.cm_id.partner.filter(|_| self.conduct.sends_data)
                {
                    (self.around.events).after(500, Event::Timer(node, partner, Timer::Notify));
                }
            }
            (Timer::GiveUp, ReqSent | MraReqRcvd | MraRepSent | RepSent | MraRepRcvd) => {
                self.destroy()
            }
            (Timer::Notify, RepSent | MraRepRcvd) => self.establish(),
            (Timer::Migrate, Established) => {
                self.cm_id.port = 2;
                self.ask(Established, Message::Lap);
            }
            (Timer::Disconnect, Established) => self.ask(DreqSent, Message::Dreq),
            (Timer::AnswerDreq, DreqRcvd) => {
                self.send(Mad::new(Message::Drep));
                self.enter(Timewait);
            }
            (Timer::DestroyQp, _) => self.destroy_qp(),
            (Timer::LeaveTimewait, _) => self.destroy(),
            (Timer::Kill, _) => {
                let (attempt, side) = (self.cm_id.attempt, self.cm_id.side);
                (self.around.outcomes).died(attempt, side, self.around.events.now);
                self.destroy();
            }
            _ => {}
        }
    }

    fn destroy_qp(&mut self) {
        if std::mem::take(&mut self.cm_id.has_qp) {
            (self.around.qp_changes).push((self.conduct.node, QpChange::Destroyed(self.cm_id.qpn)));
        }
    }

    /// `cm_destroy_id()`. A request that still waits in the send queue never leaves.
    fn destroy(&mut self) {
        let is_xrc_target = (self.attempt.kind, self.cm_id.side) == (Kind::Xrc, Side::Server);
        match self.cm_id.state {
            ReqSent | MraReqRcvd => self.send(Mad::timeout_rej(0)),
            MraReqSent => self.send(reject(ABOUT_REQ, REASON_CONSUMER)),
            MraRepSent => self.send(reject(ABOUT_REP, REASON_CONSUMER)),
            RepSent | MraRepRcvd => self.send(reject(ABOUT_OTHER, REASON_CONSUMER)),
            Established if self.conduct.last_dreq_leaves && !is_xrc_target => {
                self.send(self.request_of(Message::Dreq));
            }
            DreqRcvd => self.send(Mad::new(Message::Drep)),
            _ => {}
        }
        self.enter(Idle);
    }

    /// Takes the sender of a REQ or a REP as the other end, and asks the application.
    fn adopt(&mut self, state: State, packet: &Packet, qpn: u32) {
        self.enter(state);
        self.cm_id.remote_id = packet.mad.local();
        self.cm_id.remote_qpn = qpn;
        self.cm_id.remote_guid = Some(packet.mad.get(Field::Guid));
        self.cm_id.partner = packet.sender.map(|sender| (packet.from, sender));
        self.after(self.conduct.decides_after, Timer::Decide);
    }

    /// Enters a state, and stops resending.
    fn enter(&mut self, state: State) {
        self.cm_id.state = state;
        self.cm_id.unanswered = None;
        if state == Idle {
            self.destroy_qp();
        }
        if state == Timewait {
            self.cm_id.remote_guid = None;
            self.after(ROUND_TRIP, Timer::LeaveTimewait);
        }
    }

    fn establish(&mut self) {
        self.see(Seen::Connected);
        self.enter(Established);
        self.after(self.conduct.disconnects_after, Timer::Disconnect);
        self.maybe_after(self.conduct.migrates_after, Timer::Migrate);
        self.maybe_after(self.conduct.destroys_qp_after, Timer::DestroyQp);
    }

    fn slow_down(&mut self, state: State) {
        self.cm_id.state = state;
        if let Some(unanswered) = &mut self.cm_id.unanswered {
            unanswered.interval = INTERVAL_AFTER_MRA;
            self.wait(INTERVAL_AFTER_MRA);
        }
    }

    /// Enters a state in which `message` is sent until it is answered.
    fn ask(&mut self, state: State, message: Message) {
        self.enter(state);
        self.cm_id.unanswered = Some(Unanswered {
            message,
            due: self.around.events.now,
            sends_left: self.attempt.retries + 1,
            interval: interval(self.attempt, self.cm_id.side),
        });
        match self.conduct.backlog {
            0 => self.send_unanswered(),
            backlog => self.wait(backlog),
        }
    }

    /// With no retry left, ib_cm gives up and tells the other end nothing.
    fn send_unanswered(&mut self) {
        match (&mut self.cm_id.unanswered, self.cm_id.state) {
            (None, _) => {}
            (Some(Unanswered { sends_left: 0, .. }), Established) => self.enter(Established),
            (Some(Unanswered { sends_left: 0, .. }), DreqSent) => self.enter(Timewait),
            (Some(Unanswered { sends_left: 0, .. }), _) => self.enter(Idle),
            (Some(unanswered), _) => {
                unanswered.sends_left -= 1;
                let Unanswered {
                    message, interval, ..
                } = *unanswered;
                self.send(self.request_of(message));
                self.wait(interval);
            }
        }
    }

    fn wait(&mut self, interval: Millis) {
        if let Some(unanswered) = &mut self.cm_id.unanswered {
            unanswered.due = self.around.events.now + interval;
            self.after(interval, Timer::Send);
        }
    }

    fn after(&mut self, delay: Millis, timer: Timer) {
        let event = Event::Timer(self.conduct.node, self.cm_id.handle, timer);
        self.around.events.after(delay, event);
    }

    fn maybe_after(&mut self, delay: Option<Millis>, timer: Timer) {
        if let Some(delay) = delay {
            self.after(delay, timer);
        }
    }

    fn see(&mut self, seen: Seen) {
        let (attempt, side, now) = (self.cm_id.attempt, self.cm_id.side, self.around.events.now);
        self.around.outcomes.see(attempt, side, seen, now);
    }

    /// `cm_form_tid()`: a number of the machine's own, and the id.
    fn own_tid(&self) -> u64 {
        (self.conduct.node.guid() << 32) | u64::from(self.cm_id.handle.id)
    }

    fn send(&mut self, mad: Mad) {
        let tid = match mad.message() {
            Message::Dreq | Message::Lap => self.own_tid(),
            _ => self.cm_id.tid,
        };
        self.around.events.send(Packet {
            from: self.conduct.node,
            to: self.attempt.conduct(self.cm_id.side.other()).node,
            port: self.cm_id.port,
            attempt: self.cm_id.attempt,
            sender: Some(self.cm_id.handle),
            mad: (mad.ids(self.cm_id.handle.id, self.cm_id.remote_id))
                .with(Field::Tid, tid)
                .with_any(Field::Guid, self.conduct.node.guid()),
        });
    }
}
