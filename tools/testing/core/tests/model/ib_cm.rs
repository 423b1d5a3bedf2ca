// SPDX-License-Identifier: GPL-2.0

//! One machine's ib_cm as Linux 7.3 has it, with consumers that are slow, choosy or impatient.

use crate::events::{Event, Events, Millis, Node, Packet};
use scenario::mad::{Field, Mad, Message, REASON_TIMEOUT};
use std::collections::HashMap;

const ACTIVE_INTERVAL: Millis = 6144;
const PASSIVE_INTERVAL: Millis = 4096;
const INTERVAL_AFTER_MRA: Millis = 67_584;
const TIMEWAIT: Millis = 2048;

const ABOUT_REQ: u64 = 0;
const ABOUT_REP: u64 = 1;
const ABOUT_OTHER: u64 = 2;
const REASON_NO_SERVICE: u64 = 8;
const REASON_STALE: u64 = 10;

/// The states in which an MRA has been prepared stand for the plain ones too, since rdma_cm
/// prepares one at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    ReqSent,
    MraReqRcvd,
    MraRepSent,
    MraReqSent,
    RepSent,
    MraRepRcvd,
    Established,
    DreqSent,
    Timewait,
}

#[derive(Clone, Copy, Debug)]
pub enum Timer {
    /// Stale unless the number is that of the connection's latest timer.
    Resend(u32),
    /// The consumer answers a REQ or a REP.
    Decide,
    /// The consumer destroys a cm_id that is still connecting.
    Abandon,
    /// The first data packet arrives.
    Notify,
    Disconnect,
    LeaveTimewait,
}

pub struct Connection {
    pub state: State,
    pub remote_id: u32,
    pub peer: Node,
    /// The other end's own id, which only the test knows.
    pub partner: Option<u32>,
    tid: u64,
    retries: u64,
    active: bool,
    unanswered: Option<Unanswered>,
    timers: u32,
}

struct Unanswered {
    mad: Mad,
    retries: u64,
    interval: Millis,
}

pub struct Cm {
    node: Node,
    next_id: u32,
    pub connections: HashMap<u32, Connection>,
    /// Local ids by the other end's GUID and id.
    remote_ids: HashMap<(u64, u32), u32>,
}

impl Cm {
    /// All ends count from the same id, so that ids collide all the time.
    pub fn new(node: Node) -> Self {
        Self {
            node,
            next_id: 1,
            connections: HashMap::new(),
            remote_ids: HashMap::new(),
        }
    }

    pub fn connect(&mut self, peer: Node, events: &mut Events) {
        let retries = [15, 15, 15, 7, 3][events.random.usize(..5)];
        let tid = (self.node.guid() << 32) | u64::from(self.next_id);
        let mut end = self.create(State::ReqSent, peer, tid, retries, events);
        let req = Mad::new(Message::Req)
            .with(Field::Retries, retries)
            .with(Field::Target, peer.gid());
        end.send_until_answered(req);
        if end.events.chance(0.1) {
            let patience = end.events.random.u64(..20_000);
            end.after(patience, Timer::Abandon);
        }
    }

    fn create<'a>(
        &'a mut self,
        state: State,
        peer: Node,
        tid: u64,
        retries: u64,
        events: &'a mut Events,
    ) -> End<'a> {
        let id = self.next_id;
        self.next_id += 1;
        let connection = Connection {
            state,
            remote_id: 0,
            peer,
            partner: None,
            tid,
            retries,
            active: state == State::ReqSent,
            unanswered: None,
            timers: 0,
        };
        self.connections.insert(id, connection);
        self.end(id, events).unwrap()
    }

    fn end<'a>(&'a mut self, id: u32, events: &'a mut Events) -> Option<End<'a>> {
        Some(End {
            node: self.node,
            id,
            connection: self.connections.get_mut(&id)?,
            remote_ids: &mut self.remote_ids,
            events,
        })
    }

    /// The cm_id that ib_cm's lookup finds for a MAD.
    fn find(&self, mad: &Mad) -> Option<u32> {
        let acquire = |remote_id| {
            let connection = self.connections.get(&mad.remote())?;
            (connection.remote_id == remote_id).then_some(mad.remote())
        };
        let by_guid = || (self.remote_ids.get(&(mad.get(Field::Guid), mad.local()))).copied();
        match mad.message() {
            Message::Req => by_guid(),
            Message::Rej if mad.get(Field::Reason) == REASON_TIMEOUT => by_guid(),
            Message::Rej | Message::Mra if mad.get(Field::About) == ABOUT_REQ => acquire(0),
            Message::Rep => acquire(0).or(acquire(mad.local())),
            _ => acquire(mad.local()),
        }
    }

    pub fn receive(&mut self, packet: &Packet, events: &mut Events) {
        let mad = &packet.mad;
        match (self.find(mad), mad.message()) {
            (Some(id), _) => self.end(id, events).unwrap().receive(packet),
            (None, Message::Req) if events.chance(0.06) => {
                let reason = [REASON_NO_SERVICE, REASON_STALE][events.random.usize(..2)];
                events.send(packet.echo(reject(ABOUT_REQ).with(Field::Reason, reason)));
            }
            (None, Message::Req) => {
                let (tid, retries) = (mad.get(Field::Tid), mad.get(Field::Retries));
                (self.create(State::MraReqSent, packet.from, tid, retries, events)).adopt(packet);
            }
            (None, Message::Dreq) => events.send(packet.echo(Mad::new(Message::Drep))),
            _ => {}
        }
    }

    pub fn fire(&mut self, id: u32, timer: Timer, events: &mut Events) {
        if let Timer::LeaveTimewait = timer {
            self.connections.remove(&id);
        } else if let Some(mut end) = self.end(id, events) {
            end.fire(timer);
        }
    }
}

fn reject(about: u64) -> Mad {
    Mad::new(Message::Rej).with(Field::About, about)
}

/// One cm_id, with all that it needs to act.
struct End<'a> {
    node: Node,
    id: u32,
    connection: &'a mut Connection,
    remote_ids: &'a mut HashMap<(u64, u32), u32>,
    events: &'a mut Events,
}

impl End<'_> {
    fn receive(&mut self, packet: &Packet) {
        use State::*;

        let about = packet.mad.get(Field::About);
        let mra = |about| Mad::new(Message::Mra).with(Field::About, about);
        match (packet.mad.message(), self.connection.state) {
            (Message::Req, MraReqSent) => self.send(mra(ABOUT_REQ)),
            (Message::Rep, ReqSent | MraReqRcvd) if self.events.chance(0.05) => {
                let rej = reject(ABOUT_REP).with(Field::Reason, REASON_STALE);
                self.events.send(packet.echo(rej));
            }
            (Message::Rep, ReqSent | MraReqRcvd) => {
                self.enter(MraRepSent);
                self.adopt(packet);
            }
            (Message::Rep, MraRepSent) => self.send(mra(ABOUT_REP)),
            (Message::Rep, Established) => self.send(Mad::new(Message::Rtu)),
            (Message::Mra, ReqSent) if about == ABOUT_REQ => self.slow_down(MraReqRcvd),
            (Message::Mra, RepSent) if about == ABOUT_REP => self.slow_down(MraRepRcvd),
            (Message::Rtu, RepSent | MraRepRcvd) => self.establish(),
            (Message::Dreq, Established | RepSent | MraRepRcvd | DreqSent | Timewait) => {
                self.send(Mad::new(Message::Drep));
                self.finish();
            }
            (Message::Drep, DreqSent) | (Message::Rej, _) => self.finish(),
            _ => {}
        }
    }

    fn fire(&mut self, timer: Timer) {
        use State::*;

        match (timer, self.connection.state) {
            (Timer::Resend(number), _) if number == self.connection.timers => self.resend(),
            (Timer::Decide, MraReqSent) if self.events.chance(0.08) => self.quit(reject(ABOUT_REQ)),
            (Timer::Decide, MraRepSent) if self.events.chance(0.05) => self.quit(reject(ABOUT_REP)),
            (Timer::Decide, MraReqSent) => {
                self.enter(RepSent);
                self.send_until_answered(Mad::new(Message::Rep));
                if self.events.chance(0.05) {
                    let patience = self.events.random.u64(..20_000);
                    self.after(patience, Timer::Abandon);
                }
            }
            (Timer::Decide, MraRepSent) => {
                self.send(Mad::new(Message::Rtu));
                self.establish();
                // Data does not pass the core, and its loss is repaired below ib_cm.
                if let (Some(partner), true) = (self.connection.partner, self.events.chance(0.5)) {
                    let event = Event::Timer(self.connection.peer, partner, Timer::Notify);
                    self.events.after(500, event);
                }
            }
            (Timer::Abandon, ReqSent | MraReqRcvd) => self.quit(Mad::timeout_rej(0)),
            (Timer::Abandon, MraRepSent) => self.quit(reject(ABOUT_REP)),
            (Timer::Abandon, RepSent | MraRepRcvd) => self.quit(reject(ABOUT_OTHER)),
            (Timer::Notify, RepSent | MraRepRcvd) => self.establish(),
            (Timer::Disconnect, Established) => {
                self.enter(DreqSent);
                self.send_until_answered(Mad::new(Message::Dreq));
            }
            _ => {}
        }
    }

    /// Takes the sender of a REQ or a REP as the other end, and asks the consumer.
    fn adopt(&mut self, packet: &Packet) {
        self.connection.remote_id = packet.mad.local();
        self.connection.partner = packet.sender;
        (self.remote_ids).insert((packet.from.guid(), packet.mad.local()), self.id);
        let longest = if self.events.chance(0.2) { 200_000 } else { 50 };
        let delay = self.events.random.u64(..longest);
        self.after(delay, Timer::Decide);
    }

    /// Enters a state, and stops resending.
    fn enter(&mut self, state: State) {
        self.connection.state = state;
        self.connection.unanswered = None;
    }

    fn establish(&mut self) {
        self.enter(State::Established);
        let life = self.events.random.u64(..4_000_000);
        self.after(life, Timer::Disconnect);
    }

    fn quit(&mut self, rej: Mad) {
        self.send(rej);
        self.finish();
    }

    fn finish(&mut self) {
        if self.connection.state != State::Timewait {
            let key = (self.connection.peer.guid(), self.connection.remote_id);
            if self.remote_ids.get(&key) == Some(&self.id) {
                self.remote_ids.remove(&key);
            }
            self.enter(State::Timewait);
            self.after(TIMEWAIT, Timer::LeaveTimewait);
        }
    }

    fn slow_down(&mut self, state: State) {
        self.connection.state = state;
        if let Some(unanswered) = &mut self.connection.unanswered {
            unanswered.interval = INTERVAL_AFTER_MRA;
            self.wait(INTERVAL_AFTER_MRA);
        }
    }

    fn send_until_answered(&mut self, mad: Mad) {
        let interval = match self.connection.active {
            true => ACTIVE_INTERVAL,
            false => PASSIVE_INTERVAL,
        };
        self.connection.unanswered = Some(Unanswered {
            mad,
            retries: self.connection.retries,
            interval,
        });
        self.send(mad);
        self.wait(interval);
    }

    /// With no retry left, ib_cm gives up and tells nobody.
    fn resend(&mut self) {
        match &mut self.connection.unanswered {
            None => {}
            Some(Unanswered { retries: 0, .. }) => self.finish(),
            Some(unanswered) => {
                unanswered.retries -= 1;
                let (mad, interval) = (unanswered.mad, unanswered.interval);
                self.send(mad);
                self.wait(interval);
            }
        }
    }

    fn wait(&mut self, interval: Millis) {
        self.connection.timers += 1;
        self.after(interval, Timer::Resend(self.connection.timers));
    }

    fn after(&mut self, delay: Millis, timer: Timer) {
        (self.events).after(delay, Event::Timer(self.node, self.id, timer));
    }

    fn send(&mut self, mad: Mad) {
        let mad = mad
            .ids(self.id, self.connection.remote_id)
            .with(Field::Tid, self.connection.tid)
            .with_any(Field::Guid, self.node.guid());
        self.events.send(Packet {
            from: self.node,
            to: self.connection.peer,
            sender: Some(self.id),
            mad,
        });
    }
}
