// SPDX-License-Identifier: GPL-2.0

//! The state machine. `Documentation/protocol.rst` has it as a table.
//!
//! A message changes a connection only if ib_cm would have accepted it. What the function sends is
//! the truth about its side. What arrives is provisional, since the tunnel may yet lose it.

use super::{
    super::{
        mad::{About, End, Mad, Message, UNKNOWN},
        store::Tick,
    },
    connection::{Connection, Doubt, FreeReason, Lap, Outlook, Phase, Replies, Request, State},
    news::{News, Unanswered},
    opening::Opening,
    timing::{Moment, Timing},
    wait::Wait,
};

/// A message on its way, and the end that sent it.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub(crate) message: Message,
    pub(crate) mad: &'a Mad,
    pub(crate) sender: End,
    /// Whether it is a LAP or an APR from a RoCE link, where ib_cm does not migrate paths.
    pub(crate) is_futile: bool,
}

impl<'a> Step<'a> {
    pub(crate) fn new(sender: End, message: Message, mad: &'a Mad) -> Self {
        Self {
            message,
            mad,
            sender,
            is_futile: false,
        }
    }

    /// Whether it can be the first message that a cm_id sends.
    pub(crate) fn can_open(self) -> bool {
        matches!(self.message, Message::Req | Message::SidrReq) || self.answers_req()
    }

    /// Whether it accepts a REQ, or asks for time to.
    pub(crate) fn answers_req(self) -> bool {
        self.message == Message::Rep
            || (self.message == Message::Mra && self.mad.about() == About::Req)
    }
}

impl Connection {
    /// Becomes the connection that a message opens. `request` is the REQ that it answers, if any.
    #[inline(always)]
    pub(crate) fn open(&mut self, step: Step<'_>, port: u8, request: &Request, at: Moment) {
        // Nothing of the slot's last connection may stay.
        *self = Self::default();
        let Step { message, mad, .. } = step;
        let (mra, doubt) = (0, Doubt::None);
        let outlook = match request.abandoned {
            true => Outlook::Abandoned,
            false => Outlook::Open,
        };
        (self.timing, self.qpn, self.peer_cm_id) = match message {
            Message::Req => (Timing::of(mad), mad.req_qpn(), 0),
            Message::Rep => (request.timing, mad.rep_qpn(), mad.remote_id()),
            Message::Mra => (request.timing, Self::ANY_QPN, mad.remote_id()),
            _ => (request.timing, Self::ANY_QPN, 0),
        };
        self.phase = match message {
            Message::Req => Phase::ReqSent { mra, doubt },
            Message::Rep => Phase::RepSent(Replies::new(outlook, at)),
            Message::Mra => Phase::MraSent {
                mra,
                doubt,
                outlook,
            },
            _ => Phase::Sidr,
        };
        self.wait = Wait::for_answer(self.timing.window_end(at));
        (self.peer_guid, self.is_inherited) = (request.guid, false);
        if request.opening.port != 0 {
            self.opening = request.opening;
        } else {
            self.opening = Opening::of(mad, message, End::Function, port, at.now);
            self.opening.opened_by.get_or_insert(End::Peer);
        }
        if message == Message::Mra {
            self.acknowledge(mad, at);
        }
    }

    /// The C code's entries do not show how far they have come, so any message may be their own.
    pub(crate) fn can_be_replaced(&self) -> bool {
        !matches!(self.phase, Phase::Inherited)
    }

    /// Whether a message that can open a connection begins a new one under this one's id.
    pub(crate) fn is_replaced_by(&self, step: Step<'_>, request: &Request, at: Moment) -> bool {
        let Step { message, mad, .. } = step;
        match (message, self.phase) {
            _ if !self.can_be_replaced() => false,
            (Message::SidrReq, phase) => phase != Phase::Sidr && !self.is_inherited,
            // A resend may cross the REP, or be overtaken by the RTU.
            (Message::Req, _) if !self.has_qpn(mad.req_qpn()) => true,
            (Message::Req, Phase::ReqSent { .. } | Phase::RepRcvd(_)) => false,
            (Message::Req, Phase::Established { since })
                if self.may_be_opened_by(End::Function) =>
            {
                since.nanos_until(at.now) > self.timing.window().max(at.min_hold).nanos()
            }
            (Message::Req, _) => true,
            (Message::Rep, _) if !self.has_qpn(mad.rep_qpn()) => true,
            _ if self.state() == State::Closing && request.is_new => true,
            _ => !self.may_be_opened_by(End::Peer) || !self.has_peer(mad.remote_id()),
        }
    }

    /// Whether a message with this connection's id is its own. ib_cm also refuses REQs for no cm_id
    /// at all, with a local id that the requester chose.
    #[inline(always)]
    pub(crate) fn owns(&self, step: Step<'_>) -> bool {
        let Step { message, mad, .. } = step;
        match self.phase {
            _ if step.sender == End::Peer => {
                self.is_inherited || (message == Message::SidrRep) == (self.state() == State::Sidr)
            }
            _ if message != Message::Rej || !mad.rej_refuses_req() => true,
            Phase::MraSent { .. } => self.has_peer(mad.remote_id()),
            _ => self.is_inherited && self.wait.due != Tick::NEVER,
        }
    }

    /// Follows a message from the function.
    #[inline(always)]
    pub(crate) fn sent(&mut self, step: Step<'_>, at: Moment) -> News {
        use {Message::*, Phase::*};
        let Step { message, mad, .. } = step;
        let peer = mad.remote_id();
        match (message, self.phase) {
            (SidrReq, Sidr) | (Req, RepRcvd(_)) => return self.resend(at),
            (_, Sidr) => {}
            (SidrReq, _) if self.state() == State::Closing => {
                self.phase = Inherited;
                self.follow_inherited(message, mad, at);
            }
            (Req, ReqSent { .. }) => {
                self.timing = Timing::of(mad);
                self.dispel_doubt();
                return self.resend(at);
            }
            (Rep, RepSent(_)) => return self.resend_rep(at),
            (Rep, MraSent { outlook, .. }) => self.send_rep(mad, outlook, at),
            // The function evidently did not get the REJ.
            (Rep, PeerRejected { as_stale: true }) => self.send_rep(mad, Outlook::Open, at),
            (Rep, PeerRejected { .. }) => self.send_rep(mad, Outlook::Abandoned, at),
            (Mra, MraSent { .. }) if mad.about() == About::Req => {
                self.dispel_doubt();
                self.acknowledge(mad, at);
            }
            (Mra, _) if mad.about() == About::Rep && self.may_hold_rep_from(peer) => {
                self.confirm_peer(peer);
                if self.state() != State::RepRcvd {
                    self.await_rtu(RepRcvd(Replies::new(Outlook::Open, at)), at);
                }
                self.acknowledge(mad, at);
            }
            (Rtu, _) if self.may_hold_rep_from(peer) => {
                self.confirm_peer(peer);
                return self.establish(at.now);
            }
            (Rtu, Established { .. }) if self.may_be_opened_by(End::Function) => {
                self.confirm_peer(peer);
            }
            // After calling one REP stale, ib_cm may accept the next.
            (Rtu, Rejected) if self.is_inherited => {
                (self.phase, self.wait) = (Inherited, Wait::FOR_EVER)
            }
            (Rej, ReqSent { .. } | RepRcvd(_)) if mad.rej_calls_rep_stale() => {
                return self.request_again(mad, at);
            }
            (Rej, _) => return self.reject(End::Function, mad, at),
            (Dreq, _) => {
                self.confirm_peer(peer);
                return self.disconnect(End::Function, at);
            }
            // Any other DREP is ib_cm's echo of a DREQ that it did not know.
            (Drep, _) if self.may_be_connected_to(peer) => self.finish(at),
            (Lap, Established { .. } | Presumed | Inherited) if self.lap == self::Lap::None => {
                self.lap = self::Lap::Sent;
            }
            (_, Inherited) => {
                if message == Req {
                    self.timing = Timing::of(mad);
                }
                self.follow_inherited(message, mad, at);
            }
            _ => {}
        }
        News::None
    }

    /// Follows a message from the wire.
    #[inline(always)]
    pub(crate) fn received(&mut self, step: Step<'_>, at: Moment) -> News {
        use {Message::*, Phase::*};
        let Step { message, mad, .. } = step;
        let from_peer = self.has_peer(mad.local_id());
        match (message, self.phase) {
            (SidrRep, Sidr) => _ = self.wait.settle(),
            (Rep, ReqSent { .. }) => self.take_rep(mad, at),
            (Rep, PeerRejected { .. }) if self.peer_cm_id == 0 && self.is_active() => {
                self.take_rep(mad, at);
            }
            (Rep, RepRcvd(_)) if from_peer => return self.resend_rep(at),
            (Mra, ReqSent { .. }) if mad.about() == About::Req => self.acknowledge(mad, at),
            (Mra, RepSent(_)) if mad.about() == About::Rep && from_peer => {
                self.acknowledge(mad, at)
            }
            (Rtu, _) if from_peer && self.may_await_rtu() => return self.establish(at.now),
            (Rej, _) if self.takes_rej(mad) => return self.reject(End::Peer, mad, at),
            (Dreq, ReqSent { .. } | MraSent { .. }) => {}
            (Dreq, _) if from_peer && self.has_qpn(mad.dreq_qpn()) => {
                return self.disconnect(End::Peer, at);
            }
            (Drep, Disconnecting { .. }) if from_peer => self.finish(at),
            // With its RTU lost, a passive end may be established all the same.
            (Lap | Apr, RepSent(_) | Established { .. } | Presumed | Inherited) => {
                if from_peer && !step.is_futile && (message == Lap || self.lap == self::Lap::Sent) {
                    self.lap = self::Lap::Taken;
                }
            }
            (_, Inherited) => self.follow_inherited(message, mad, at),
            _ => {}
        }
        News::None
    }

    /// Why the connection is over when it is next due, unless it has to [`Self::wake`] then.
    #[inline(always)]
    pub(crate) fn ending(&self) -> Option<FreeReason> {
        use Phase::*;
        match self.phase {
            _ if self.wait.expects_answer || self.wait.grace != 0 => None,
            Disconnecting { .. } | Disconnected => Some(FreeReason::Disconnected),
            PeerRejected { .. } | Rejected => Some(FreeReason::Rejected),
            RepRcvd(replies) | RepSent(replies) if replies.outlook == Outlook::Open => None,
            ReqSent { doubt, .. } | MraSent { doubt, .. } if doubt == Doubt::MayBeEstablished => {
                None
            }
            _ => Some(FreeReason::TimedOut),
        }
    }

    /// Follows the clock to a time when the connection is due, and not over.
    pub(crate) fn wake(&mut self) -> News {
        use Phase::*;
        if !self.wait.expects_answer && self.wait.grace == 0 {
            (self.phase, self.wait) = (Presumed, Wait::FOR_EVER);
            return News::None;
        }
        let overdue = match self.phase {
            _ if !self.wait.settle() => None,
            ReqSent { mra: 0, .. } => Some((Unanswered::Req, End::Peer)),
            ReqSent { .. } => Some((Unanswered::Mra, End::Peer)),
            MraSent {
                outlook: Outlook::Open,
                ..
            } => Some((Unanswered::Mra, End::Function)),
            RepRcvd(replies) => replies.unanswered().map(|what| (what, End::Function)),
            RepSent(replies) => replies.unanswered().map(|what| (what, End::Peer)),
            Disconnecting { by } => Some((Unanswered::Dreq, by.other())),
            Sidr => Some((Unanswered::SidrReq, End::Peer)),
            _ => None,
        };
        let resends = self.wait.resends;
        overdue.map_or(News::None, |(what, by)| News::Overdue { what, by, resends })
    }

    fn is_active(&self) -> bool {
        !self.is_inherited && self.may_be_opened_by(End::Function)
    }

    /// Whether the function's ib_cm may have accepted a REP from `peer`, and not answered it yet.
    #[inline(always)]
    fn may_hold_rep_from(&self, peer: u32) -> bool {
        match self.phase {
            Phase::RepRcvd(_) => true,
            Phase::ReqSent { doubt, .. } => doubt != Doubt::None,
            Phase::Presumed => self.is_active(),
            // The REJ came from another cm_id than the one whose REP the function took.
            Phase::PeerRejected { .. } => self.is_active() && self.peer_cm_id != peer,
            _ => false,
        }
    }

    /// Whether the function's ib_cm may have sent a REP, and take an RTU for it.
    #[inline(always)]
    fn may_await_rtu(&self) -> bool {
        match self.phase {
            Phase::RepSent(_) => true,
            Phase::MraSent { doubt, .. } => doubt != Doubt::None,
            Phase::Presumed | Phase::PeerRejected { as_stale: true } => {
                self.may_be_opened_by(End::Peer)
            }
            _ => false,
        }
    }

    /// If the REP passed during an upgrade, the peer is not known and may be any.
    #[inline(always)]
    fn may_be_connected_to(&self, peer: u32) -> bool {
        match self.phase {
            Phase::ReqSent { doubt, .. } => doubt == Doubt::MayBeEstablished,
            Phase::Presumed | Phase::Established { .. } if self.peer_cm_id == 0 => true,
            _ => self.has_peer(peer),
        }
    }

    /// Whether ib_cm would match a REJ from the wire to this connection, and act on it.
    fn takes_rej(&self, rej: &Mad) -> bool {
        let matches = if rej.rej_gives_up() {
            self.has_peer(rej.local_id())
                && self.state() != State::ReqSent
                && (self.peer_guid == UNKNOWN || self.peer_guid == rej.rej_ca_guid())
        } else if rej.about() == About::Req {
            // It comes from anyone, as long as ib_cm knows no peer.
            self.has_peer(0)
        } else {
            self.has_peer(rej.local_id())
        };
        matches && (self.lap != Lap::Taken || self.state() == State::Closing)
    }
}
