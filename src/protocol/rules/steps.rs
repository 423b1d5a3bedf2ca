// SPDX-License-Identifier: GPL-2.0

//! The changes that transitions make to a connection's phase and deadline.

use super::{
    super::{
        mad::{End, Mad, Message, REASON_STALE_CONNECTION, UNKNOWN},
        store::Tick,
        time::{Instant, Span, Stamp},
    },
    connection::{Connection, Doubt, Legacy, Outlook, Phase, Replies, State},
    news::{News, Unanswered},
    timing::Moment,
    wait::Wait,
};

/// How long the C code keeps an entry after a DREQ or a REJ.
const LEGACY_HOLD: Span = Span::from_secs(30);

impl Connection {
    /// What can be made of one of the C code's entries. No deadline is sooner than its timer.
    pub(crate) fn inherited(legacy: Legacy, at: Moment) -> Self {
        let mut it = Self::default();
        match legacy {
            Legacy::Established => {}
            Legacy::Handshake => it.wait = Wait::until(it.timing.window_end(at)),
            Legacy::Closing => {
                it.phase = Phase::Disconnecting { by: End::Peer };
                it.wait = Wait::until(it.timing.hold_end(at).max(at.now.after(LEGACY_HOLD)));
            }
        }
        it
    }

    /// The function has named its peer, which overrules what arrived.
    pub(super) fn confirm_peer(&mut self, id: u32) {
        if self.peer_cm_id != id {
            (self.peer_cm_id, self.peer_guid) = (id, UNKNOWN);
        }
    }

    /// The function is still at the start of its handshake.
    pub(super) fn dispel_doubt(&mut self) {
        if let Phase::ReqSent { doubt, .. } | Phase::MraSent { doubt, .. } = &mut self.phase {
            // One resend may have crossed the REP, but not the RTU too.
            if *doubt == Doubt::MayBeEstablished {
                *doubt = Doubt::MayHaveRep;
            }
        }
    }

    fn mra_mut(&mut self) -> Option<&mut u8> {
        match &mut self.phase {
            Phase::ReqSent { mra, .. }
            | Phase::MraSent { mra, .. }
            | Phase::RepRcvd(Replies { mra, .. })
            | Phase::RepSent(Replies { mra, .. }) => Some(mra),
            _ => None,
        }
    }

    fn replies_with(&mut self, outlook: Outlook) -> Option<&mut Replies> {
        match &mut self.phase {
            Phase::RepRcvd(it) | Phase::RepSent(it) if it.outlook == outlook => Some(it),
            _ => None,
        }
    }

    /// When the resends of the awaited message are over, as far as an MRA has stretched them.
    fn stretched_end(&mut self, at: Moment) -> Tick {
        let mra = self.mra_mut().map_or(0, |mra| *mra);
        self.timing.stretched(mra).window_end(at)
    }

    #[cold]
    pub(super) fn resend(&mut self, at: Moment) -> News {
        let end = self.stretched_end(at);
        self.wait.resend(end);
        News::Resent
    }

    #[cold]
    pub(super) fn resend_rep(&mut self, at: Moment) -> News {
        let timing = self.timing;
        if let Some(replies) = self.replies_with(Outlook::Open) {
            if timing.replies_ran_out(replies.mra, replies.first.nanos_until(at.now)) {
                replies.outlook = Outlook::RanOut;
            }
        }
        self.resend(at)
    }

    #[cold]
    pub(super) fn acknowledge(&mut self, mra: &Mad, at: Moment) {
        if let Some(longest) = self.mra_mut() {
            *longest = mra.mra_service_timeout().max(*longest);
        }
        if let Some(replies) = self.replies_with(Outlook::RanOut) {
            replies.outlook = Outlook::Open;
        }
        let end = self.stretched_end(at);
        self.wait.extend(end);
    }

    pub(super) fn send_rep(&mut self, rep: &Mad, outlook: Outlook, at: Moment) {
        self.qpn = rep.rep_qpn();
        self.await_rtu(Phase::RepSent(Replies::new(outlook, at)), at);
    }

    #[inline(always)]
    pub(super) fn take_rep(&mut self, rep: &Mad, at: Moment) {
        (self.peer_cm_id, self.peer_guid) = (rep.local_id(), rep.rep_ca_guid());
        self.await_rtu(Phase::RepRcvd(Replies::new(Outlook::Open, at)), at);
    }

    /// The deadline never moves sooner: an earlier MRA holds while its answer may have been lost.
    #[inline(always)]
    pub(super) fn await_rtu(&mut self, phase: Phase, at: Moment) {
        let earlier = self.wait.deadline();
        (self.phase, self.wait) = (phase, Wait::for_answer(self.timing.window_end(at)));
        if earlier > self.wait.due && earlier != Tick::NEVER {
            self.wait.extend(earlier);
        }
    }

    /// ib_cm goes on resending its REQ after it has called a REP stale.
    #[cold]
    pub(super) fn request_again(&mut self, rej: &Mad, at: Moment) -> News {
        if let Phase::RepRcvd(Replies { mra, .. }) = self.phase {
            let doubt = Doubt::MayHaveRep;
            self.phase = Phase::ReqSent { mra, doubt };
        }
        self.confirm_peer(0);
        let end = self.stretched_end(at);
        self.wait.extend(end);
        self.rejection(End::Function, rej)
    }

    pub(crate) fn establish(&mut self, now: Instant) -> News {
        let since = Stamp::at(now);
        (self.phase, self.wait) = (Phase::Established { since }, Wait::FOR_EVER);
        News::Established
    }

    fn rejection(&self, by: End, rej: &Mad) -> News {
        let (reason, resends) = (rej.rej_reason(), self.wait.resends);
        News::Rejected {
            by,
            reason,
            resends,
        }
    }

    #[cold]
    pub(super) fn reject(&mut self, by: End, rej: &Mad, at: Moment) -> News {
        let as_stale = rej.rej_reason() == REASON_STALE_CONNECTION;
        let news = match self.state() {
            State::Closing => News::None,
            _ => self.rejection(by, rej),
        };
        self.phase = match (self.phase, by) {
            // It is about an earlier REP than the one that the RTU accepted.
            (Phase::Established { .. }, _) if rej.rej_calls_rep_stale() => return News::None,
            (Phase::Disconnected, _) | (Phase::Rejected, End::Peer) => return News::None,
            (Phase::Disconnecting { .. }, _) => self.phase,
            (_, End::Function) => Phase::Rejected,
            (Phase::PeerRejected { as_stale: false }, _) => self.phase,
            (Phase::RepSent(it), _) if it.outlook == Outlook::Abandoned => {
                Phase::PeerRejected { as_stale: false }
            }
            _ => Phase::PeerRejected { as_stale },
        };
        self.wait = Wait::until(self.timing.hold_end(at));
        news
    }

    #[inline(always)]
    pub(super) fn disconnect(&mut self, by: End, at: Moment) -> News {
        let end = self.timing.window_end(at);
        match self.phase {
            Phase::Disconnected => {}
            Phase::Disconnecting { by: first } if first == by => return self.resend(at),
            Phase::Disconnecting { .. } => self.wait.extend(end),
            _ => (self.phase, self.wait) = (Phase::Disconnecting { by }, Wait::for_answer(end)),
        }
        News::None
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, at: Moment) {
        if !matches!(self.phase, Phase::Disconnected) {
            (self.phase, self.wait) = (Phase::Disconnected, Wait::until(self.timing.hold_end(at)));
        }
    }

    /// An inherited connection with no deadline may be established, so nothing here sets one.
    #[cold]
    pub(super) fn follow_inherited(&mut self, message: Message, mad: &Mad, at: Moment) {
        use Message::*;
        let Self { wait, timing, .. } = self;
        match message {
            Rtu => *wait = Wait::FOR_EVER,
            Mra => wait.extend(timing.stretched(mad.mra_service_timeout()).window_end(at)),
            Req | Rep | SidrReq => wait.extend(timing.window_end(at)),
            _ => {}
        }
    }
}

impl Replies {
    pub(crate) fn new(outlook: Outlook, at: Moment) -> Self {
        let (first, mra) = (Stamp::at(at.now), 0);
        Self {
            first,
            mra,
            outlook,
        }
    }

    /// REPs that merely stopped are no failure, since data may have arrived in place of the RTU.
    pub(super) fn unanswered(self) -> Option<Unanswered> {
        match (self.outlook, self.mra) {
            (Outlook::RanOut, _) => Some(Unanswered::Rep),
            (Outlook::Open, 1..) => Some(Unanswered::Mra),
            _ => None,
        }
    }
}
