// SPDX-License-Identifier: GPL-2.0

//! What is known of one connection, which messages are its own, and how it follows its rules.

use super::{
    super::{
        mad::{About, End, Mad, Message, Qpn, Token, REASON_STALE_CONNECTION, UNKNOWN},
        tabulate::tabulate,
        time::{Instant, Span, Tick},
    },
    input::{Addressee, Input, Refusal, Round},
    news::{News, Unanswered},
    opening::Opening,
    phase::{Ending, FreeReason, Legacy, Phase, Standing, State},
    rule::{Effect, Rule},
    step::{Link, Step},
    timing::{Moment, Timing},
    transitions,
    wait::Wait,
};

/// How long the C code keeps an entry after a DREQ or a REJ.
const LEGACY_HOLD: Span = Span::from_secs(30);

/// The GUID and the id of a REQ's sender.
pub(crate) type Requester = (Token, u32);

/// How far path migration has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Migration {
    None,
    LapSent,
    /// The function's ib_cm has taken a LAP, or the APR for its own, and ignores REJs from then on.
    LapTaken,
}

tabulate! {
    /// What has become of the QP that a connection named, with its word in debugfs.
    pub enum QpStatus(0 name: &'static str) {
        /// The function holds it, and no newer connection has named it.
        Held => ("held"),
        /// The function has destroyed it.
        Gone => ("gone"),
        /// A newer connection has named it.
        Reused => ("reused"),
        /// The connection has named none, or there is no way to ask.
        Unknown => ("-"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Connection {
    pub(crate) phase: Phase,
    pub(crate) wait: Wait,
    pub(crate) timing: Timing,
    /// 0 until it is known, just as in ib_cm.
    pub(crate) peer_cm_id: u32,
    pub(crate) peer_guid: Token,
    /// The function's own QP.
    pub(crate) qpn: Option<Qpn>,
    /// What the map last learnt of that QP. No rule depends on it.
    pub(crate) qp_status: QpStatus,
    pub(crate) migration: Migration,
    pub(crate) opening: Opening,
}

/// One from the C code, of which nothing is known.
impl Default for Connection {
    fn default() -> Self {
        Self {
            phase: Phase::Inherited,
            wait: Wait::for_ever(Instant::ORIGIN),
            timing: Timing::DEFAULT,
            peer_cm_id: 0,
            peer_guid: UNKNOWN,
            qpn: None,
            qp_status: QpStatus::Unknown,
            migration: Migration::None,
            opening: Opening::UNKNOWN,
        }
    }
}

/// How connections begin, and what can be asked of them.
impl Connection {
    /// The connection that a message from the function opens.
    pub(crate) fn opened_by(step: &Step<'_>) -> Self {
        let Step {
            mad, request, at, ..
        } = *step;
        let phase = match (step.message, request.is_abandoned) {
            (Message::Req, _) => Phase::ReqSent,
            (Message::Mra, false) => Phase::MraSent,
            (Message::Mra, true) => Phase::MraSentTooLate,
            (Message::Rep, false) => Phase::RepSent,
            (Message::Rep, true) => Phase::RepSentTooLate,
            _ => Phase::Sidr,
        };
        let timing = match step.message {
            Message::Req => Timing::of(mad),
            _ => request.timing,
        };
        let mut opening = request.opening;
        if !opening.is_known() {
            opening = Opening::of(mad, step.message, End::Function, step.port, at.now);
            opening.opened_by.get_or_insert(End::Peer);
        }
        let mut connection = Self {
            phase,
            wait: Wait::for_answer(at.now, timing.window_end(at)),
            timing,
            peer_cm_id: if step.answers_req() {
                mad.remote_id()
            } else {
                0
            },
            peer_guid: request.guid,
            qpn: step.sender_qpn(),
            qp_status: QpStatus::Unknown,
            migration: Migration::None,
            opening,
        };
        if step.message == Message::Mra {
            connection.acknowledge(mad, at);
        }
        connection
    }

    /// What can be made of one of the C code's entries. No deadline is sooner than its timer.
    pub(crate) fn inherited(legacy: Legacy, at: Moment) -> Self {
        let timing = Timing::DEFAULT;
        let (phase, deadline) = match legacy {
            Legacy::Established => (Phase::Inherited, Tick::NEVER),
            Legacy::Handshake => (Phase::InheritedHandshake, timing.window_end(at)),
            Legacy::Closing => {
                let deadline = timing.hold_end(at).max(at.now.deadline_in(LEGACY_HOLD));
                (Phase::InheritedDreqRcvd, deadline)
            }
        };
        Self {
            phase,
            wait: Wait::until(at.now, deadline),
            ..Self::default()
        }
    }

    pub(crate) fn state(&self) -> State {
        self.phase.state()
    }

    pub(crate) fn standing(&self) -> Standing {
        match (self.qp_status, self.phase.standing()) {
            (QpStatus::Gone, Standing::Alive | Standing::Presumed) => Standing::QpGone,
            (QpStatus::Reused, Standing::Alive | Standing::Presumed) => Standing::QpReused,
            (_, standing) => standing,
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.phase.standing() == Standing::Inherited
    }

    /// A requester that may still send a timeout REJ.
    pub(crate) fn requester(&self) -> Option<Requester> {
        matches!(self.state(), State::MraSent | State::RepSent)
            .then_some((self.peer_guid, self.peer_cm_id))
    }
}

/// Which messages are the connection's own. This follows ib_cm's lookups.
impl Connection {
    /// Whether a message that carries this connection's id is translated for it.
    pub(crate) fn owns(&self, step: &Step<'_>) -> bool {
        match (step.sender, step.message) {
            (End::Peer, message) => {
                self.is_inherited() || (message == Message::SidrRep) == (self.phase == Phase::Sidr)
            }
            // ib_cm also refuses REQs for no cm_id at all, with a local id that the requester
            // chose.
            (End::Function, Message::Rej) if step.mad.rej_refuses_req() => match self.state() {
                State::MraSent => self.has_peer(step.mad.remote_id()),
                _ => self.is_inherited() && self.phase != Phase::Inherited,
            },
            (End::Function, _) => true,
        }
    }

    /// Whether ib_cm would take a message from the wire for one from this connection's peer.
    fn is_from_peer(&self, message: Message, mad: &Mad) -> bool {
        let has_sender = self.has_peer(mad.local_id());
        // Whoever answers a REQ becomes the peer, as long as ib_cm knows none.
        let has_no_peer = self.has_peer(0);
        match message {
            Message::Rej if mad.rej_gives_up() => {
                has_sender
                    && self.state() != State::ReqSent
                    && (self.peer_guid == UNKNOWN || self.peer_guid == mad.rej_ca_guid())
            }
            Message::Mra | Message::Rej if mad.about() == About::Req => has_no_peer,
            Message::Rep => has_sender || has_no_peer,
            Message::Dreq => {
                self.may_be_connected_to(mad.local_id()) && self.has_qpn(mad.dreq_qpn())
            }
            Message::SidrRep => true,
            _ => has_sender,
        }
    }

    /// The same, or ib_cm may know another peer than the map does: after an upgrade, or if the
    /// tunnel has lost a REP.
    pub(crate) fn may_be_from_peer(&self, message: Message, mad: &Mad) -> bool {
        let answers_req = match message {
            Message::Mra => mad.about() == About::Req,
            Message::Rej => mad.rej_refuses_req(),
            _ => message == Message::Rep,
        };
        self.is_from_peer(message, mad)
            || (self.peer_cm_id == 0 && self.phase != Phase::ReqSent)
            || (self.state() == State::RepRcvd && answers_req)
    }

    /// What a message from the wire means here, if anything.
    fn received(&self, step: &Step<'_>) -> Option<Input> {
        let mad = step.mad;
        if !self.is_from_peer(step.message, mad) {
            return None;
        }
        // On RoCE ib_cm does not migrate paths.
        let can_migrate = step.link == Some(Link::InfiniBand);
        let takes_rej = self.migration != Migration::LapTaken || self.state() == State::Closing;
        match step.message {
            Message::Mra if mad.about() == About::Req => Some(Input::InMraOfReq),
            Message::Mra if mad.about() == About::Rep => Some(Input::InMraOfRep),
            Message::Rep => Some(Input::InRep(self.round(step.at))),
            Message::Rtu if self.may_be_opened_by(End::Peer) => Some(Input::InRtu),
            Message::Rej if takes_rej => Some(Input::InRej(refusal(mad))),
            Message::Dreq => Some(Input::InDreq),
            Message::Drep => Some(Input::InDrep),
            Message::SidrRep => Some(Input::InSidrRep),
            Message::Lap if can_migrate => Some(Input::InLap),
            Message::Apr if can_migrate && self.migration == Migration::LapSent => {
                Some(Input::InLap)
            }
            _ => None,
        }
    }

    /// What a message from the function means here, if anything.
    fn sent(&self, step: &Step<'_>) -> Option<Input> {
        let mad = step.mad;
        let is_active = self.may_be_opened_by(End::Function);
        let addressee = match self.peer_cm_id == mad.remote_id() {
            true => Addressee::KnownPeer,
            false => Addressee::OtherPeer,
        };
        match step.message {
            _ if self.is_replaced_by(step) => Some(Input::OutNew),
            Message::Req => Some(Input::OutReq),
            Message::Mra if mad.about() == About::Req => Some(Input::OutMraOfReq),
            Message::Mra if mad.about() == About::Rep && is_active => {
                Some(Input::OutMraOfRep(addressee))
            }
            Message::Rep => Some(Input::OutRep(self.round(step.at))),
            Message::Rtu if is_active => Some(Input::OutRtu(addressee)),
            // Only the end that sent the REQ can get a REP, and call it stale.
            Message::Rej if !is_active => Some(Input::OutRej(Refusal::Final)),
            Message::Rej => Some(Input::OutRej(refusal(mad))),
            Message::Dreq => Some(Input::OutDreq),
            // Any other DREP is ib_cm's echo of a DREQ that it did not know.
            Message::Drep if self.has_peer(mad.remote_id()) => Some(Input::OutDrep),
            Message::SidrReq => Some(Input::OutSidrReq),
            Message::Lap if self.migration == Migration::None => Some(Input::OutLap),
            _ => None,
        }
    }

    /// Whether a REQ, or an answer to one, has another role, QP or peer than this connection, or
    /// comes too late to be its own.
    fn is_replaced_by(&self, step: &Step<'_>) -> bool {
        let has_other_qp = step.sender_qpn().is_some_and(|qpn| !self.has_qpn(qpn));
        if step.message == Message::Req {
            let age = step.at.now.nanos_since(self.wait.since);
            let resends_are_over = age > self.timing.window().max(step.at.min_hold).nanos();
            has_other_qp
                || !self.may_be_opened_by(End::Function)
                || (self.phase == Phase::Established && resends_are_over)
        } else if step.answers_req() {
            has_other_qp
                || !self.may_be_opened_by(End::Peer)
                || !self.has_peer(step.mad.remote_id())
                || (self.state() == State::Closing && step.request.is_new)
        } else {
            false
        }
    }

    fn round(&self, at: Moment) -> Round {
        let nanos = at.now.nanos_since(self.wait.since);
        match self.timing.reps_ran_out(self.wait.mra_timeout, nanos) {
            true => Round::Late,
            false => Round::Early,
        }
    }

    fn has_peer(&self, id: u32) -> bool {
        self.peer_cm_id == id || self.is_inherited()
    }

    fn has_qpn(&self, qpn: Qpn) -> bool {
        self.qpn.is_none_or(|own| own == qpn)
    }

    fn may_be_opened_by(&self, end: End) -> bool {
        self.opening.opened_by != Some(end.other())
    }

    /// If the REP passed during an upgrade, the peer is not known and may be any.
    fn may_be_connected_to(&self, id: u32) -> bool {
        use Phase::*;
        let may_lack_peer = matches!(self.phase, ReqSentOrEstablished | Presumed | Established);
        self.has_peer(id) || (may_lack_peer && self.peer_cm_id == 0)
    }
}

fn refusal(rej: &Mad) -> Refusal {
    match rej.rej_reason() {
        REASON_STALE_CONNECTION if rej.about() == About::Rep => Refusal::StaleRep,
        REASON_STALE_CONNECTION => Refusal::Stale,
        _ => Refusal::Final,
    }
}

/// How messages and time change the connection.
impl Connection {
    /// Follows a message that the connection [owns](Self::owns).
    pub(crate) fn follow(&mut self, step: &Step<'_>) -> News {
        let input = match step.sender {
            End::Function => self.sent(step),
            End::Peer => self.received(step),
        };
        let Some(input) = input else {
            return News::None;
        };
        let (next, effect) = match transitions::rule(self.phase, input) {
            Rule::Ignore => return News::None,
            Rule::Reopen => {
                *self = Self::opened_by(step);
                return News::None;
            }
            Rule::Stay(effect) => (self.phase, effect),
            Rule::Go(next, effect) => (next, effect),
        };
        self.learn(input, step.mad);
        let news = self.apply(effect, step);
        self.phase = next;
        news
    }

    /// Notes what a message tells of the connection. The function's word overrules the wire's.
    fn learn(&mut self, input: Input, mad: &Mad) {
        match input {
            Input::OutReq => self.timing = Timing::of(mad),
            Input::OutMraOfRep(_) | Input::OutRtu(_) | Input::OutDreq => {
                self.set_peer(mad.remote_id());
            }
            Input::InDreq if !self.is_inherited() => self.set_peer(mad.local_id()),
            _ => {}
        }
    }

    fn set_peer(&mut self, id: u32) {
        if self.peer_cm_id != id {
            self.peer_cm_id = id;
            self.peer_guid = UNKNOWN;
        }
    }

    fn apply(&mut self, effect: Effect, step: &Step<'_>) -> News {
        let Step { mad, at, .. } = *step;
        match effect {
            Effect::NotePeer => {}
            Effect::Resend => {
                self.wait.resend(self.window_end(at));
                return News::Resent;
            }
            Effect::Extend => self.wait.extend(self.timing.window_end(at)),
            Effect::Acknowledge => self.acknowledge(mad, at),
            Effect::AwaitRtu => {
                match step.sender {
                    End::Function => self.qpn = step.sender_qpn(),
                    End::Peer => {
                        self.peer_cm_id = mad.local_id();
                        self.peer_guid = mad.rep_ca_guid();
                    }
                }
                self.await_rtu(at);
            }
            Effect::AcknowledgeUnseenRep => {
                self.await_rtu(at);
                self.acknowledge(mad, at);
            }
            Effect::AwaitAnotherRep => {
                self.set_peer(0);
                self.wait.extend(self.window_end(at));
                return self.rejection(step);
            }
            Effect::Establish => {
                self.wait = Wait::for_ever(at.now);
                return News::Established;
            }
            Effect::Keep => self.wait = Wait::for_ever(at.now),
            Effect::Reject => {
                let news = self.rejection(step);
                self.wait = Wait::until(at.now, self.timing.hold_end(at));
                return news;
            }
            Effect::AwaitDrep => self.wait = Wait::for_answer(at.now, self.timing.window_end(at)),
            Effect::Hold => self.wait = Wait::until(at.now, self.timing.hold_end(at)),
            Effect::Answered => self.wait.expect_no_answer(),
            Effect::Migrate => {
                self.migration = match step.sender {
                    End::Function => Migration::LapSent,
                    End::Peer => Migration::LapTaken,
                };
            }
        }
        News::None
    }

    /// When the resends of the awaited message are over, as far as an MRA has stretched them.
    fn window_end(&self, at: Moment) -> Tick {
        self.timing.stretched(self.wait.mra_timeout).window_end(at)
    }

    fn acknowledge(&mut self, mra: &Mad, at: Moment) {
        self.wait.mra_timeout = self.wait.mra_timeout.max(mra.mra_service_timeout());
        self.wait.extend(self.window_end(at));
    }

    /// The deadline never moves sooner: an earlier MRA holds while its answer may have been lost.
    fn await_rtu(&mut self, at: Moment) {
        let earlier = self.wait.deadline;
        self.wait = Wait::for_answer(at.now, self.timing.window_end(at));
        if earlier != Tick::NEVER {
            self.wait.extend(earlier);
        }
    }

    /// A connection fails once, however many REJs follow.
    fn rejection(&self, step: &Step<'_>) -> News {
        match self.state() {
            State::Closing => News::None,
            _ => News::Rejected {
                by: step.sender,
                reason: step.mad.rej_reason(),
            },
        }
    }

    /// Follows the clock to the time when an answer is overdue.
    pub(crate) fn miss_answer(&mut self, now: Instant) -> News {
        let Some((mut what, by)) = self.phase.awaited() else {
            self.wait.expect_no_answer();
            return News::None;
        };
        let is_acknowledged = self.wait.mra_timeout != 0;

        // It has not failed while its sender may still be waiting, as it is after an MRA.
        let window = self.timing.stretched(self.wait.mra_timeout).window();
        let given_up = self.wait.since.deadline_in(window).min(self.wait.deadline);
        if given_up > now.tick() {
            self.wait.overdue = given_up;
            if is_acknowledged && self.wait.slow_end.is_none() {
                self.wait.slow_end = Some(by);
                return News::Waiting { by };
            }
            return News::None;
        }

        self.wait.expect_no_answer();
        if is_acknowledged {
            what = Unanswered::Mra;
        }
        match self.phase.ending() {
            // REPs that merely stopped are no failure, since data may have come in place of the
            // RTU.
            Ending::Presume => News::None,
            _ => News::Unanswered { what, by },
        }
    }

    /// Why the connection is over at its deadline, or `None` if it is to be
    /// [presumed](Self::presume).
    pub(crate) fn end(&self, holds_qp: impl FnOnce(u32) -> bool) -> Option<FreeReason> {
        match self.phase.ending() {
            Ending::Free(reason) => Some(reason),
            Ending::PresumeIfQpHeld if !self.qpn.map(Qpn::number).is_some_and(holds_qp) => {
                Some(FreeReason::TimedOut)
            }
            Ending::PresumeIfQpHeld | Ending::Presume | Ending::Never => None,
        }
    }

    pub(crate) fn presume(&mut self, now: Instant) -> News {
        self.phase = Phase::Presumed;
        self.wait = Wait::for_ever(now);
        News::None
    }
}
