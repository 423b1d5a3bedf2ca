// SPDX-License-Identifier: GPL-2.0

//! One mapping between a function's id and a wire id.

use super::{
    arena::Handle,
    function::Owner,
    index::Key,
    mad::{Opaque, UNKNOWN},
    table::{By, Keyed},
    time::{Deadline, Stamp},
    timing::Timing,
    Function, Instant,
};

pub(super) const BY_SL_CM_ID: By = By::First;
pub(super) const BY_PV_CM_ID: By = By::Second;

/// How far a connection has come, as far as its MADs show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Active, with no REP yet.
    ReqSent,
    /// Active, with a REP passed on and no RTU seen.
    RepRcvd,
    /// Passive, with no REP yet.
    MraSent,
    /// Passive, with no RTU seen.
    RepSent,
    /// The RTU was seen.
    Established,
    /// Taken over from the C code, which keeps no role, peer or timing.
    Inherited,
    /// A DREQ or a REJ was seen. From here on, the states are in the order of eviction.
    Closing,
    /// A SIDR request, answered or not.
    Sidr,
    /// No RTU was seen, but data may have established the connection.
    Presumed,
}

impl State {
    pub(super) const COUNT: usize = Self::Presumed as usize + 1;

    /// Its name in sysfs, debugfs and the log.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ReqSent => "req_sent",
            Self::RepRcvd => "rep_rcvd",
            Self::MraSent => "mra_sent",
            Self::RepSent => "rep_sent",
            Self::Established => "established",
            Self::Inherited => "inherited",
            Self::Closing => "closing",
            Self::Sidr => "sidr",
            Self::Presumed => "presumed",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Active,
    Passive,
    /// Not known. The entry is outside the quota, and any peer id matches.
    Inherited,
}

/// The strongest sign so far that a connection is over.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    None,
    /// Its REPs were resent to the end.
    RepliesRanOut,
    /// The peer called it stale, and may be trying again.
    CalledStale,
    /// The peer sent another REJ, which the function may never have got.
    PeerRejected,
    /// The function sent a REJ.
    Rejected,
    /// A DREQ was seen.
    Disconnecting,
    /// So was its DREP, and the deadline is final.
    Disconnected,
}

/// An evictable entry's neighbours in its queue. One that awaits its requester is in no queue, and
/// keeps the record of the REQ here.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub(super) older: Handle,
    pub(super) newer: Handle,
}

impl Links {
    pub(super) const fn to_request(request: Handle) -> Self {
        Self {
            older: request,
            newer: Handle::NONE,
        }
    }

    pub(super) fn request(self) -> Handle {
        self.older
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) owner: Owner,
    pub(super) sl_cm_id: u32,
    pub(super) pv_cm_id: u32,
    /// 0 until it is known, just as in ib_cm.
    pub(super) peer_cm_id: u32,
    pub(super) peer_guid: Opaque,
    pub(super) deadline: Deadline,
    pub(super) first_rep: Stamp,
    pub(super) links: Links,
    pub(super) timing: Timing,
    pub(super) state: State,
    pub(super) role: Role,
    pub(super) ending: Ending,
}

impl Entry {
    /// An entry that has seen no message and has no wire id yet.
    #[inline(always)]
    pub(super) const fn blank(owner: Owner, sl_cm_id: u32, now: Instant) -> Self {
        Self {
            owner,
            sl_cm_id,
            pv_cm_id: 0,
            peer_cm_id: 0,
            peer_guid: UNKNOWN,
            deadline: Deadline::NEVER,
            first_rep: Stamp::at(now),
            links: Links::to_request(Handle::NONE),
            timing: Timing::DEFAULT,
            state: State::ReqSent,
            role: Role::Active,
            ending: Ending::None,
        }
    }

    pub(super) fn sl_key(owner: Owner, sl_cm_id: u32) -> Key {
        Key(u64::from(sl_cm_id), owner.bits())
    }

    pub(super) fn pv_key(pv_cm_id: u32) -> Key {
        Key(u64::from(pv_cm_id), 0)
    }

    pub(super) fn view(&self) -> EntryView {
        EntryView {
            function: self.owner.function(),
            sl_cm_id: self.sl_cm_id,
            pv_cm_id: self.pv_cm_id,
            peer_cm_id: (self.peer_cm_id != 0).then_some(self.peer_cm_id),
            state: self.state,
            deadline: self.deadline.instant(),
        }
    }
}

impl Keyed for Entry {
    const BLANK: Self = Self::blank(Owner::UNKNOWN, 0, Instant::from_nanos(0));
    const COUNTED: Option<By> = Some(BY_PV_CM_ID);

    #[inline(always)]
    fn key(&self, by: By) -> Key {
        match by {
            BY_SL_CM_ID => Self::sl_key(self.owner, self.sl_cm_id),
            BY_PV_CM_ID => Self::pv_key(self.pv_cm_id),
        }
    }
}

/// A copy of what there is to tell about an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryView {
    /// Whose it is.
    pub function: Function,
    /// The id that the function chose.
    pub sl_cm_id: u32,
    /// The id on the wire.
    pub pv_cm_id: u32,
    /// The other end's id, once known.
    pub peer_cm_id: Option<u32>,
    /// Its state.
    pub state: State,
    /// When it is freed or presumed established, unless a message comes first.
    pub deadline: Option<Instant>,
}
