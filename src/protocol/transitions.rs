// SPDX-License-Identifier: GPL-2.0

//! What each message does to an entry's state and deadline.
//!
//! A message changes an entry only if ib_cm would have accepted it. What the function sends is
//! the truth about its side. What arrives is provisional, since the tunnel may yet lose it.

use super::{
    entry::{Ending, Entry, Role},
    mad::{About, Opaque, REASON_STALE_CONNECTION, UNKNOWN},
    time::{Deadline, Span, Stamp},
    timing::Timing,
    FreeReason, Host, Instant, Mad, Message, State,
};

/// The time of a message, and the least hold then in force.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) now: Instant,
    min_hold: Span,
}

impl Moment {
    #[inline(always)]
    pub(super) fn of(host: &impl Host) -> Self {
        Self {
            now: host.now(),
            min_hold: host.min_hold(),
        }
    }

    #[inline(always)]
    pub(super) fn after_window(self, timing: &Timing) -> Deadline {
        self.now.after(timing.window(self.min_hold))
    }

    #[inline(always)]
    pub(super) fn after_hold(self, timing: &Timing) -> Deadline {
        self.now.after(timing.hold(self.min_hold))
    }
}

/// What a passive entry learns from the REQ that it answers.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) guid: Opaque,
    pub(super) timing: Timing,
    /// The requester has given up already.
    pub(super) abandoned: bool,
}

impl Origin {
    pub(super) const UNKNOWN: Self = Self {
        guid: UNKNOWN,
        timing: Timing::DEFAULT,
        abandoned: false,
    };
}

impl Entry {
    pub(super) fn has_peer(&self, id: u32) -> bool {
        self.peer_cm_id == id || self.role == Role::Inherited
    }

    /// Whether a passive entry's requester may still send a timeout REJ.
    pub(super) fn awaits_requester(&self) -> bool {
        matches!(self.state, State::MraSent | State::RepSent)
    }

    /// Whether a REJ from the peer closed it, which the function's next message may overrule.
    fn is_provisionally_closed(&self) -> bool {
        self.state == State::Closing && self.ending <= Ending::PeerRejected
    }

    /// Whether a REP from the function takes it back into its handshake.
    fn is_revived_by_rep(&self) -> bool {
        self.role == Role::Passive && self.is_provisionally_closed()
    }

    /// Whether a message from the function begins a new connection under this entry's id.
    pub(super) fn is_restarted_by(&self, message: Message, mad: &Mad<'_>, at: Moment) -> bool {
        self.role != Role::Inherited
            && match message {
                // A resend may cross the REP, or be overtaken by the RTU.
                Message::Req => match (self.role, self.state) {
                    (_, State::ReqSent | State::RepRcvd) => false,
                    (Role::Active, State::Established) => {
                        self.first_rep.nanos_until(at.now) > self.timing.window(at.min_hold).nanos()
                    }
                    _ => true,
                },
                Message::Rep => self.role != Role::Passive || self.peer_cm_id != mad.remote_id(),
                Message::SidrReq => self.state != State::Sidr,
                _ => false,
            }
    }

    /// Begins a connection with a REQ, REP, MRA or SIDR_REQ from the function.
    #[inline(always)]
    pub(super) fn start(&mut self, message: Message, mad: &Mad<'_>, origin: &Origin, at: Moment) {
        (self.role, self.state, self.peer_cm_id) = match message {
            Message::Req => (Role::Active, State::ReqSent, 0),
            Message::Rep => (Role::Passive, State::RepSent, mad.remote_id()),
            Message::Mra => (Role::Passive, State::MraSent, mad.remote_id()),
            _ => (Role::Active, State::Sidr, 0),
        };
        self.timing = match message {
            Message::Req => mad.req_timing(),
            _ => origin.timing,
        };
        self.timing.forget_mra();
        if message == Message::Mra {
            self.timing.acknowledge(mad.mra_service_timeout());
        }
        self.peer_guid = origin.guid;
        self.ending = if origin.abandoned {
            Ending::PeerRejected
        } else {
            Ending::None
        };
        self.first_rep = Stamp::at(at.now);
        self.deadline = at.after_window(&self.timing);
    }

    /// Follows a message from the function that does not restart the entry.
    pub(super) fn sent(&mut self, message: Message, mad: &Mad<'_>, at: Moment) {
        let replied_to = self.role == Role::Active
            && match self.state {
                State::RepRcvd | State::Presumed => true,
                // The next REP may have passed before the REJ of the stale one came back.
                State::ReqSent => self.ending == Ending::CalledStale,
                // The REJ came from another cm_id than the one whose REP the function took.
                State::Closing => {
                    self.is_provisionally_closed() && self.peer_cm_id != mad.remote_id()
                }
                _ => false,
            };
        match message {
            _ if self.state == State::Sidr => {
                if message == Message::SidrReq {
                    self.arm(at);
                }
            }
            Message::Dreq => {
                self.confirm_peer(mad.remote_id());
                self.close(Ending::Disconnecting, at);
            }
            // Any other DREP is ib_cm's echo of a DREQ that it did not know.
            Message::Drep if self.has_peer(mad.remote_id()) && self.state != State::ReqSent => {
                self.close(Ending::Disconnected, at);
            }
            Message::Rej => self.sent_rej(mad, at),
            _ if self.role == Role::Inherited => self.inherited_sent(message, mad, at),
            Message::Rtu if replied_to => {
                self.confirm_peer(mad.remote_id());
                self.establish();
            }
            Message::Rtu if self.role == Role::Active && self.state == State::Established => {
                self.confirm_peer(mad.remote_id());
            }
            Message::Req if self.state != State::Established => self.arm(at),
            Message::Rep if self.state == State::RepSent => self.rep_again(at),
            Message::Rep if self.state == State::MraSent || self.is_revived_by_rep() => {
                self.first_rep(State::RepSent, at);
            }
            Message::Mra if mad.about() == About::Req && self.state == State::MraSent => {
                self.acknowledged(mad, at);
            }
            Message::Mra if mad.about() == About::Rep && replied_to => {
                self.confirm_peer(mad.remote_id());
                if self.state != State::RepRcvd {
                    self.ending = Ending::None;
                    self.first_rep(State::RepRcvd, at);
                }
                self.acknowledged(mad, at);
            }
            _ => {}
        }
    }

    /// Whether a REJ about a REQ is this entry's own. ib_cm also sends them for no cm_id at all,
    /// with a local id that the requester chose.
    pub(super) fn owns_rej_of_req(&self, mad: &Mad<'_>) -> bool {
        match self.role {
            Role::Inherited => self.deadline != Deadline::NEVER,
            _ => self.state == State::MraSent && self.has_peer(mad.remote_id()),
        }
    }

    fn sent_rej(&mut self, mad: &Mad<'_>, at: Moment) {
        if calls_rep_stale(mad) && matches!(self.state, State::ReqSent | State::RepRcvd) {
            // ib_cm goes on resending its REQ.
            if self.state == State::RepRcvd {
                self.ending = Ending::CalledStale;
            }
            self.state = State::ReqSent;
            self.confirm_peer(0);
            self.arm(at);
        } else if !self.has_outlived(mad) {
            self.close(Ending::Rejected, at);
        }
    }

    /// Follows a message from the wire, other than a timeout REJ.
    pub(super) fn received(&mut self, message: Message, mad: &Mad<'_>, at: Moment) {
        let from_peer = self.has_peer(mad.local_id());
        match message {
            Message::Dreq
                if from_peer && !matches!(self.state, State::ReqSent | State::MraSent) =>
            {
                self.close(Ending::Disconnecting, at);
            }
            Message::Drep if from_peer && self.ending == Ending::Disconnecting => {
                self.close(Ending::Disconnected, at);
            }
            Message::Rej => {
                // ib_cm takes a REJ about its REQ from anyone, as long as it knows no peer.
                let sender = match mad.about() {
                    About::Req => 0,
                    _ => mad.local_id(),
                };
                if self.has_peer(sender) && !self.has_outlived(mad) {
                    self.rejected(mad, at);
                }
            }
            _ if self.role == Role::Inherited => self.inherited_handshake(message, mad, at),
            Message::Rtu
                if from_peer
                    && self.role == Role::Passive
                    && (matches!(self.state, State::RepSent | State::Presumed)
                        || self.ending == Ending::CalledStale) =>
            {
                self.establish();
            }
            Message::Rep if self.is_requesting() => self.take_rep(mad, at),
            Message::Rep if from_peer && self.state == State::RepRcvd => self.rep_again(at),
            Message::Mra => match (mad.about(), self.state) {
                (About::Req, State::ReqSent) => self.acknowledged(mad, at),
                (About::Rep, State::RepSent) if from_peer => self.acknowledged(mad, at),
                _ => {}
            },
            _ => {}
        }
    }

    /// Follows the REP that a request was waiting for.
    #[inline(always)]
    pub(super) fn take_rep(&mut self, rep: &Mad<'_>, at: Moment) {
        self.peer_cm_id = rep.local_id();
        self.peer_guid = rep.rep_ca_guid();
        self.ending = Ending::None;
        self.first_rep(State::RepRcvd, at);
    }

    /// Whether a REJ is of an earlier REP than the one that the RTU accepted.
    fn has_outlived(&self, rej: &Mad<'_>) -> bool {
        self.state == State::Established && calls_rep_stale(rej)
    }

    /// Whether the function may still be waiting for a REP.
    fn is_requesting(&self) -> bool {
        self.state == State::ReqSent
            || (self.role == Role::Active && self.peer_cm_id == 0 && self.is_provisionally_closed())
    }

    /// Follows a REJ that ib_cm would match to this entry.
    pub(super) fn rejected(&mut self, mad: &Mad<'_>, at: Moment) {
        let ending = match mad.rej_reason() {
            REASON_STALE_CONNECTION => Ending::CalledStale,
            _ => Ending::PeerRejected,
        };
        if self.ending != Ending::Rejected {
            self.close(ending, at);
        }
    }

    /// Why the entry goes at its deadline, or `None` if it must be presumed established.
    pub(super) fn reason_to_expire(&self) -> Option<FreeReason> {
        match (self.state, self.ending) {
            (State::Closing, Ending::Disconnecting | Ending::Disconnected) => {
                Some(FreeReason::Disconnected)
            }
            (State::Closing, _) => Some(FreeReason::Rejected),
            (State::RepRcvd | State::RepSent, Ending::None | Ending::CalledStale) => None,
            _ => Some(FreeReason::TimedOut),
        }
    }

    pub(super) fn presume(&mut self) {
        self.establish();
        self.state = State::Presumed;
    }

    fn inherited_sent(&mut self, message: Message, mad: &Mad<'_>, at: Moment) {
        let goes_on = match message {
            Message::Req | Message::SidrReq => self.state == State::Closing,
            Message::Rep => self.is_provisionally_closed(),
            // After calling a REP stale, ib_cm may accept the next.
            Message::Rtu => self.ending == Ending::Rejected,
            _ => false,
        };
        if goes_on {
            self.state = State::Inherited;
            self.ending = Ending::None;
        }
        if message == Message::Req {
            self.timing = mad.req_timing();
        }
        self.inherited_handshake(message, mad, at);
    }

    /// An inherited entry with no deadline may be established, so nothing here sets one.
    fn inherited_handshake(&mut self, message: Message, mad: &Mad<'_>, at: Moment) {
        if self.state == State::Inherited && self.deadline != Deadline::NEVER {
            match message {
                Message::Rtu => self.deadline = Deadline::NEVER,
                Message::Req | Message::Rep | Message::SidrReq => self.arm(at),
                Message::Mra => self.acknowledged(mad, at),
                _ => {}
            }
        }
    }

    /// The function has named its peer, which overrules what arrived.
    fn confirm_peer(&mut self, id: u32) {
        if self.peer_cm_id != id {
            self.peer_cm_id = id;
            self.peer_guid = UNKNOWN;
        }
    }

    /// Keeps the entry while the message just seen can be resent. The deadline never moves
    /// sooner: an earlier MRA holds for as long as its answer may have been lost.
    #[inline(always)]
    fn arm(&mut self, at: Moment) {
        let deadline = at.after_window(&self.timing);
        if self.deadline < deadline || self.deadline == Deadline::NEVER {
            self.deadline = deadline;
        }
    }

    fn acknowledged(&mut self, mra: &Mad<'_>, at: Moment) {
        self.timing.acknowledge(mra.mra_service_timeout());
        if self.ending == Ending::RepliesRanOut {
            self.ending = Ending::None;
        }
        self.arm(at);
    }

    #[inline(always)]
    fn first_rep(&mut self, state: State, at: Moment) {
        self.state = state;
        self.first_rep = Stamp::at(at.now);
        self.timing.forget_mra();
        self.arm(at);
    }

    fn rep_again(&mut self, at: Moment) {
        let resent_for = self.first_rep.nanos_until(at.now);
        if self.ending < Ending::PeerRejected && self.timing.replies_ran_out(resent_for) {
            self.ending = Ending::RepliesRanOut;
        }
        self.arm(at);
    }

    #[inline(always)]
    pub(super) fn establish(&mut self) {
        self.state = State::Established;
        self.ending = Ending::None;
        self.deadline = Deadline::NEVER;
    }

    fn close(&mut self, ending: Ending, at: Moment) {
        if self.ending == Ending::Disconnected {
            return;
        }
        self.state = State::Closing;
        self.ending = self.ending.max(ending);
        self.timing.forget_mra();
        self.deadline = match ending {
            Ending::Disconnecting => at.after_window(&self.timing),
            _ => at.after_hold(&self.timing),
        };
    }
}

fn calls_rep_stale(rej: &Mad<'_>) -> bool {
    rej.about() == About::Rep && rej.rej_reason() == REASON_STALE_CONNECTION
}
