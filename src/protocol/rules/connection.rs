// SPDX-License-Identifier: GPL-2.0

//! What is known of one connection.

use super::{
    super::{
        figures::Figure,
        mad::{End, Opaque, Qpn, UNKNOWN},
        store::Tick,
        tabulate::tabulate,
        time::Stamp,
    },
    opening::Opening,
    timing::Timing,
    wait::Wait,
};

/// How far a connection has come, as far as its MADs show. `mra` is the service timeout of an MRA
/// for the message that is awaited, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Phase {
    /// The function sent a REQ.
    ReqSent { mra: u8, doubt: Doubt },
    /// The peer answered with a REP.
    RepRcvd(Replies),
    /// The function asked for time to answer a REQ.
    MraSent {
        mra: u8,
        doubt: Doubt,
        outlook: Outlook,
    },
    /// The function answered a REQ with a REP.
    RepSent(Replies),
    /// No RTU was seen, but data may have established the connection.
    Presumed,
    /// The RTU was seen.
    Established { since: Stamp },
    /// The peer sent a REJ, which the tunnel to the function may yet lose.
    PeerRejected { as_stale: bool },
    /// The function sent a REJ.
    Rejected,
    /// One end sent a DREQ.
    Disconnecting { by: End },
    /// A DREP was seen, and the deadline is final.
    Disconnected,
    /// The function sent a SIDR_REQ.
    Sidr,
    /// As the C code left it: in a handshake if it has a deadline, and else perhaps established.
    Inherited,
}

/// What may have happened that the phase does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    None,
    /// A REP passed during an upgrade, or before the REJ of a stale one came back.
    MayHaveRep,
    /// So did the RTU, during an upgrade on a kernel whose C code keeps no sign of it.
    MayBeEstablished,
}

/// A REP that awaits its RTU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Replies {
    pub(crate) first: Stamp,
    pub(crate) mra: u8,
    pub(crate) outlook: Outlook,
}

/// Whether a handshake can have succeeded with its RTU lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outlook {
    Open,
    /// No: the REPs were resent to the end.
    RanOut,
    /// No: the peer has given up.
    Abandoned,
}

/// How far path migration has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lap {
    None,
    Sent,
    /// The function's ib_cm has taken a LAP, or the APR for its own, and ignores REJs from then on.
    Taken,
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

/// What an entry is worth when its function is at its quota.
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

/// The GUID and the id of a REQ's sender.
pub(crate) type Requester = (Opaque, u32);

/// What a REQ from the wire says, for the connection that answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) guid: Opaque,
    pub(crate) timing: Timing,
    pub(crate) opening: Opening,
    /// Its sender has given up already.
    pub(crate) abandoned: bool,
    /// The function has not answered it yet.
    pub(crate) is_new: bool,
}

impl Request {
    pub(crate) const UNKNOWN: Self = Self {
        guid: UNKNOWN,
        timing: Timing::DEFAULT,
        opening: Opening::UNKNOWN,
        abandoned: false,
        is_new: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Connection {
    pub(crate) phase: Phase,
    pub(crate) wait: Wait,
    pub(crate) timing: Timing,
    /// 0 until it is known, just as in ib_cm.
    pub(crate) peer_cm_id: u32,
    pub(crate) peer_guid: Opaque,
    /// The function's own QP, or [`Self::ANY_QPN`].
    pub(crate) qpn: Qpn,
    pub(crate) lap: Lap,
    /// It began under the C code, so any peer matches.
    pub(crate) is_inherited: bool,
    pub(crate) opening: Opening,
}

/// One from the C code, of which nothing is known.
impl Default for Connection {
    fn default() -> Self {
        Self {
            phase: Phase::Inherited,
            wait: Wait::FOR_EVER,
            timing: Timing::DEFAULT,
            peer_cm_id: 0,
            peer_guid: UNKNOWN,
            qpn: Self::ANY_QPN,
            lap: Lap::None,
            is_inherited: true,
            opening: Opening::UNKNOWN,
        }
    }
}

impl Connection {
    /// The number that stands for multicast, which no connected QP has.
    pub(crate) const ANY_QPN: Qpn = [0xff; 3];

    pub(crate) fn state(&self) -> State {
        use Phase::*;
        match self.phase {
            ReqSent { .. } => State::ReqSent,
            RepRcvd(_) => State::RepRcvd,
            MraSent { .. } => State::MraSent,
            RepSent(_) => State::RepSent,
            Presumed => State::Presumed,
            Established { .. } => State::Established,
            PeerRejected { .. } | Rejected | Disconnecting { .. } | Disconnected => State::Closing,
            Sidr => State::Sidr,
            Inherited => State::Inherited,
        }
    }

    pub(crate) fn class(&self) -> Class {
        match self.phase {
            _ if self.is_inherited => Class::Inherited,
            Phase::PeerRejected { .. } | Phase::Rejected | Phase::Disconnected => Class::Finished,
            Phase::Disconnecting { .. } => Class::Disconnecting,
            Phase::Sidr => Class::Sidr,
            Phase::Presumed => Class::Presumed,
            _ => Class::Alive,
        }
    }

    /// What the C code should be brought to believe about it.
    pub(crate) fn legacy(&self) -> Legacy {
        match (self.state(), self.wait.due) {
            (State::Closing, _) => Legacy::Closing,
            (_, Tick::NEVER) => Legacy::Established,
            _ => Legacy::Handshake,
        }
    }

    /// A requester that may still send a timeout REJ.
    pub(crate) fn requester(&self) -> Option<Requester> {
        matches!(self.phase, Phase::MraSent { .. } | Phase::RepSent(_))
            .then_some((self.peer_guid, self.peer_cm_id))
    }

    pub(super) fn has_peer(&self, id: u32) -> bool {
        self.peer_cm_id == id || self.is_inherited
    }

    pub(super) fn has_qpn(&self, qpn: Qpn) -> bool {
        self.qpn == qpn || self.qpn == Self::ANY_QPN
    }

    pub(super) fn may_be_opened_by(&self, end: End) -> bool {
        self.opening.opened_by != Some(end.other())
    }
}
