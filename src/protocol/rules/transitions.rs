// SPDX-License-Identifier: GPL-2.0

//! The state machine. `Documentation/protocol.rst` has it as a table.
//!
//! A message changes a connection only if ib_cm would have accepted it. What the function sends is
//! the truth about its side. What arrives is provisional, since the tunnel may yet lose it.

use super::{
    super::{
        mad::{About, Mad, Message, UNKNOWN},
        store::Tick,
    },
    connection::{Connection, Doubt, Lap, Outlook, Phase, Replies, Request, State},
    news::{Ending, News, Unanswered},
    opening::{End, Opening},
    timing::{Moment, Timing},
    wait::Wait,
};

/// A message on its way, and the end that sent it.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub(crate) message: Message,
    pub(crate) mad: &'a Mad,
    pub(crate) sender: End,
}

impl Connection {
    /// Whether a message from the function can be the first that a cm_id sends.
    pub(crate) fn can_open(message: Message, mad: &Mad) -> bool {
        matches!(message, Message::Req | Message::SidrReq) || Self::answers_req(message, mad)
    }

    /// Whether a message from the function accepts a REQ, or asks for time to.
    pub(crate) fn answers_req(message: Message, mad: &Mad) -> bool {
        message == Message::Rep || (message == Message::Mra && mad.about() == About::Req)
    }

    /// Becomes the connection that a message opens. `request` is the REQ that it answers, if any.
    #[inline(always)]
    pub(crate) fn open(
        &mut self,
        message: Message,
        mad: &Mad,
        port: u8,
        request: &Request,
        at: Moment,
    ) {
        // This names every field, so that nothing of the slot's last connection can stay.
        let Self {
            phase,
            wait,
            timing,
            peer_cm_id,
            peer_guid,
            qpn,
            lap,
            is_inherited,
            opening,
        } = self;
        (*lap, *is_inherited) = (Lap::None, false);
        if matches!(message, Message::Req | Message::SidrReq) {
            (*peer_cm_id, *peer_guid) = (0, UNKNOWN);
            *opening = Opening::of(mad, message, End::Function, port, at.now);
        } else {
            (*peer_cm_id, *peer_guid) = (mad.remote_id(), request.guid);
            *opening = request.opening;
            if request.opening.port == 0 {
                *opening = Opening::of(mad, message, End::Function, port, at.now);
                opening.opened_by = Some(End::Peer);
            }
        }
        let (mra, doubt) = (0, Doubt::None);
        let outlook = Outlook::abandoned_if(request.abandoned);
        (*timing, *qpn) = match message {
            Message::Req => (Timing::of(mad), mad.req_qpn()),
            Message::Rep => (request.timing, mad.rep_qpn()),
            _ => (request.timing, Self::ANY_QPN),
        };
        *phase = match message {
            Message::Req => Phase::ReqSent { mra, doubt },
            Message::Rep => Phase::RepSent(Replies::new(outlook, at)),
            Message::Mra => Phase::MraSent {
                mra,
                doubt,
                outlook,
            },
            _ => Phase::Sidr,
        };
        *wait = Wait::for_answer(timing.window_end(at));
        if message == Message::Mra {
            self.acknowledge(mad, at);
        }
    }

    /// The C code's entries do not show how far they have come, so any message may be their own.
    pub(crate) fn can_be_replaced(&self) -> bool {
        !matches!(self.phase, Phase::Inherited)
    }

    /// Whether a message that can open a connection begins a new one under this one's id.
    pub(crate) fn is_replaced_by(
        &self,
        message: Message,
        mad: &Mad,
        request: &Request,
        at: Moment,
    ) -> bool {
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
        let (message, mad) = (step.message, step.mad);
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
    pub(crate) fn sent(&mut self, message: Message, mad: &Mad, at: Moment) -> News {
        use {Message::*, Phase::*};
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
            (Rep, MraSent { outlook, .. }) => {
                self.qpn = mad.rep_qpn();
                self.await_rtu(RepSent(Replies::new(outlook, at)), at);
            }
            // The function evidently did not get the REJ.
            (Rep, PeerRejected { as_stale }) => {
                self.qpn = mad.rep_qpn();
                self.await_rtu(
                    RepSent(Replies::new(Outlook::abandoned_if(!as_stale), at)),
                    at,
                );
            }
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

    /// Follows a message from the wire. ib_cm migrates paths only on InfiniBand.
    #[inline(always)]
    pub(crate) fn received(
        &mut self,
        message: Message,
        mad: &Mad,
        is_roce: bool,
        at: Moment,
    ) -> News {
        use {Message::*, Phase::*};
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
                if from_peer && !is_roce && (message == Lap || self.lap == self::Lap::Sent) {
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
    pub(crate) fn ending(&self) -> Option<Ending> {
        use Phase::*;
        match self.phase {
            _ if self.wait.expects_answer || self.wait.grace != 0 => None,
            Disconnecting { .. } | Disconnected => Some(Ending::Disconnected),
            PeerRejected { .. } | Rejected => Some(Ending::Rejected),
            RepRcvd(replies) | RepSent(replies) if replies.outlook == Outlook::Open => None,
            ReqSent { doubt, .. } | MraSent { doubt, .. } if doubt == Doubt::MayBeEstablished => {
                None
            }
            _ => Some(Ending::TimedOut),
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
