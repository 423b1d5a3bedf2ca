// SPDX-License-Identifier: GPL-2.0

//! The phases of a connection, and what each means for operators, the quota and the deadline.

use super::{
    super::{figures::Figure, mad::End, tabulate::tabulate},
    news::Unanswered,
};

use Ending::{Free, Presume, PresumeIfQpHeld};
use FreeReason::TimedOut;

tabulate! {
    /// How far a connection has come, as far as its MADs show. Saved state goes by the order, so
    /// new ones come last.
    pub(crate) enum Phase(0 state: State, 1 standing: Standing, 2 ending: Ending) {
        /// The function has sent a REQ.
        ReqSent => (State::ReqSent, Standing::Alive, Free(TimedOut)),
        /// It may also have taken a REP: one that passed during an upgrade, or one that arrived
        /// while its REJ of a stale one was on the way.
        ReqSentOrRepRcvd => (State::ReqSent, Standing::Alive, PresumeIfQpHeld),
        /// The RTU may have passed too, during an upgrade by way of C code that keeps no sign of
        /// it.
        ReqSentOrEstablished => (State::ReqSent, Standing::Alive, Presume),
        /// The peer has answered with a REP.
        RepRcvd => (State::RepRcvd, Standing::Alive, Presume),
        /// The peer has resent its REP to the end, so it has probably given up.
        RepRcvdToTheEnd => (State::RepRcvd, Standing::Alive, PresumeIfQpHeld),

        /// The function has asked for time to answer a REQ.
        MraSent => (State::MraSent, Standing::WithoutQp, Free(TimedOut)),
        /// Its REP may have passed during an upgrade.
        MraSentOrRepSent => (State::MraSent, Standing::Alive, Free(TimedOut)),
        /// So may the RTU, by way of C code that keeps no sign of it.
        MraSentOrEstablished => (State::MraSent, Standing::Alive, Presume),
        /// The function has asked for time, but the peer had given up already.
        MraSentTooLate => (State::MraSent, Standing::WithoutQp, Free(TimedOut)),
        /// The function has answered a REQ with a REP.
        RepSent => (State::RepSent, Standing::Alive, Presume),
        /// The function has resent its REP to the end, so it has probably given up.
        RepSentToTheEnd => (State::RepSent, Standing::Alive, PresumeIfQpHeld),
        /// The function has sent a REP, but a REJ had ended the request already. The REP may have
        /// overtaken that REJ.
        RepSentTooLate => (State::RepSent, Standing::Alive, PresumeIfQpHeld),

        /// No RTU was seen, but data may have established the connection.
        Presumed => (State::Presumed, Standing::Presumed, Ending::Never),
        /// The RTU was seen.
        Established => (State::Established, Standing::Alive, Ending::Never),

        /// The peer has rejected the function's REQ. The tunnel may yet lose that REJ.
        ReqRejected => (State::Closing, Standing::Finished, Free(FreeReason::Rejected)),
        /// The peer has sent a REJ at a later stage. The tunnel may yet lose it.
        PeerRejected => (State::Closing, Standing::Finished, Free(FreeReason::Rejected)),
        /// The peer's REJ calls the connection stale, after which it may still take a REP.
        CalledStale => (State::Closing, Standing::Finished, Free(FreeReason::Rejected)),
        /// The function has sent a REJ.
        Rejected => (State::Closing, Standing::Finished, Free(FreeReason::Rejected)),
        /// The function has sent a DREQ.
        DreqSent => (State::Closing, Standing::Disconnecting, Free(FreeReason::Disconnected)),
        /// The peer has sent a DREQ.
        DreqRcvd => (State::Closing, Standing::Disconnecting, Free(FreeReason::Disconnected)),
        /// A DREP was seen, and the deadline is final.
        Disconnected => (State::Closing, Standing::Finished, Free(FreeReason::Disconnected)),

        /// The function has sent a SIDR_REQ.
        Sidr => (State::Sidr, Standing::Sidr, Free(TimedOut)),

        /// The C code had a handshake's timer running for it.
        InheritedHandshake => (State::Inherited, Standing::Inherited, Free(TimedOut)),
        /// The C code had no timer for it, or its RTU has been seen since.
        Inherited => (State::Inherited, Standing::Inherited, Ending::Never),
        /// Either end has sent a REJ.
        InheritedRejected => (State::Closing, Standing::Inherited, Free(FreeReason::Rejected)),
        /// That REJ calls the connection stale, after which its sender may still take a REP.
        InheritedStale => (State::Closing, Standing::Inherited, Free(FreeReason::Rejected)),
        /// The function has sent a DREQ.
        InheritedDreqSent => (State::Closing, Standing::Inherited, Free(FreeReason::Disconnected)),
        /// The peer has sent a DREQ, or the C code had its closing timer running.
        InheritedDreqRcvd => (State::Closing, Standing::Inherited, Free(FreeReason::Disconnected)),
        /// A DREP was seen.
        InheritedDisconnected => (State::Closing, Standing::Inherited, Free(FreeReason::Disconnected)),
    }
}

impl Phase {
    /// The message whose answer is awaited, and the end that owes it.
    pub(super) fn awaited(self) -> Option<(Unanswered, End)> {
        use Phase::*;
        match self {
            ReqSent | ReqSentOrRepRcvd => Some((Unanswered::Req, End::Peer)),
            RepRcvd | RepRcvdToTheEnd => Some((Unanswered::Rep, End::Function)),
            MraSent => Some((Unanswered::Mra, End::Function)),
            RepSent | RepSentToTheEnd => Some((Unanswered::Rep, End::Peer)),
            DreqSent | InheritedDreqSent => Some((Unanswered::Dreq, End::Peer)),
            DreqRcvd | InheritedDreqRcvd => Some((Unanswered::Dreq, End::Function)),
            Sidr => Some((Unanswered::SidrReq, End::Peer)),
            _ => None,
        }
    }

    /// What the C code should be brought to believe about a connection.
    pub(crate) fn legacy(self) -> Legacy {
        match (self.state(), self.ending()) {
            (State::Closing, _) => Legacy::Closing,
            (_, Ending::Never) => Legacy::Established,
            _ => Legacy::Handshake,
        }
    }
}

/// What becomes of a connection at its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It has none.
    Never,
    /// Its entry is freed.
    Free(FreeReason),
    /// It is presumed established. The first data packet can do that in place of a lost RTU, and
    /// no MAD tells of it.
    Presume,
    /// The same if the function still holds its QP, and otherwise it has timed out.
    PresumeIfQpHeld,
}

tabulate! {
    /// A phase as operators see it, with the figure that counts its entries.
    pub enum State(0 figure: Figure) {
        /// Active, with no REP yet.
        ReqSent => (Figure::InReqSent),
        /// Active, with a REP passed on and no RTU seen.
        RepRcvd => (Figure::InRepRcvd),
        /// Passive, with no REP yet.
        MraSent => (Figure::InMraSent),
        /// Passive, with no RTU seen.
        RepSent => (Figure::InRepSent),
        /// No RTU was seen, but data may have established the connection.
        Presumed => (Figure::InPresumed),
        /// The RTU was seen.
        Established => (Figure::InEstablished),
        /// A DREQ or a REJ was seen.
        Closing => (Figure::InClosing),
        /// A SIDR request, answered or not.
        Sidr => (Figure::InSidr),
        /// Taken over from the C code, which keeps no role, peer or timing.
        Inherited => (Figure::InInherited),
    }
}

impl State {
    /// Its name in sysfs, debugfs and the log.
    pub const fn name(self) -> &'static str {
        self.figure().name()
    }
}

tabulate! {
    /// How readily an entry is given up when its function is at its quota, the most readily first.
    /// Each function has a queue for each.
    pub(crate) enum Standing(0 class: Class) {
        /// Held only for stragglers, after its DREP or a REJ.
        Finished => (Class::Finished),
        /// Awaiting its DREP.
        Disconnecting => (Class::Disconnecting),
        /// A SIDR request.
        Sidr => (Class::Sidr),
        /// The function has destroyed its QP.
        QpGone => (Class::Alive),
        /// Its QP serves a newer connection.
        QpReused => (Class::Alive),
        /// The function has asked for time to answer a REQ, and has named no QP yet.
        WithoutQp => (Class::Alive),
        /// Possibly alive.
        Presumed => (Class::Presumed),
        /// Established or on the way there, as far as is known. It is never given up.
        Alive => (Class::Alive),
        /// From the C code. It is outside the quota.
        Inherited => (Class::Inherited),
    }
}

impl Standing {
    /// A function's entries that have named no QP yet are given up only beyond this many, which is
    /// rdma_cm's default backlog. Such an entry is the one kind that no limit on QPs bounds. Losing
    /// it costs little, since the peer learns our id only from the REP.
    pub(crate) const KEPT_WITHOUT_QP: u32 = 1024;
}

/// What a phase is worth when a function is at its quota, whatever has become of the QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Held only for stragglers, after its DREP or a REJ.
    Finished,
    /// Awaiting its DREP.
    Disconnecting,
    /// A SIDR request.
    Sidr,
    /// Possibly alive.
    Presumed,
    /// Established, or on the way there.
    Alive,
    /// From the C code, and outside the quota.
    Inherited,
}

tabulate! {
    /// Why an entry is freed, with its words in the log and the figure that counts it.
    pub enum FreeReason(0 name: &'static str, 1 figure: Figure) {
        /// The hold after a DREQ ended.
        Disconnected => ("disconnected", Figure::Expired),
        /// The hold after a REJ ended.
        Rejected => ("rejected", Figure::Expired),
        /// A handshake or a SIDR exchange can go no further.
        TimedOut => ("timed out", Figure::Expired),
        /// Its function needed the room.
        Evicted => ("evicted", Figure::Evicted),
        /// Its function was reset.
        Reset => ("reset", Figure::Reset),
        /// The operator flushed its function.
        Flushed => ("flushed", Figure::Flushed),
    }
}

/// All that the C code knows of a connection's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Legacy {
    /// A timer waits for the RTU. SIDR looks the same.
    Handshake,
    /// No timer runs.
    Established,
    /// A timer runs after a DREQ or a REJ.
    Closing,
}
