// SPDX-License-Identifier: GPL-2.0

//! One mapping between a function's id and a wire id.

use super::{
    function::{Function, Owner},
    mad::Qpn,
    rules::{Class, Connection, Legacy, Opening, Phase, QpStatus, State},
    store::{Key, Value},
    time::Instant,
};

/// The index by the function and its own id.
pub(super) const BY_SL_CM_ID: usize = 0;
/// The index by wire id.
pub(super) const BY_PV_CM_ID: usize = 1;
/// The index by the function and its QP. Only the newest connection on each QP is in it.
pub(super) const BY_QP: usize = 2;
pub(super) const INDEXES: usize = 3;

/// How readily an entry is given up when its function is at its quota, the most readily first.
/// Each function has a queue for each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Held only for stragglers, after its DREP or a REJ.
    Finished,
    /// Awaiting its DREP.
    Disconnecting,
    /// A SIDR request.
    Sidr,
    /// The function has destroyed its QP.
    QpGone,
    /// Its QP serves a newer connection.
    QpReused,
    /// The function has asked for time to answer a REQ, and has named no QP yet.
    WithoutQp,
    /// Possibly alive.
    Presumed,
    /// Established or on the way there, as far as is known. It is never given up.
    Alive,
    /// From the C code. It is outside the quota.
    Inherited,
}

impl Standing {
    pub(super) const COUNT: usize = Self::Inherited as usize + 1;

    /// A function's entries that have named no QP yet are given up only beyond this many, which is
    /// rdma_cm's default backlog. Such an entry is the one kind that no limit on QPs bounds. Losing
    /// it costs little, since the peer learns our id only from the REP.
    pub(super) const KEPT_WITHOUT_QP: u32 = 1024;

    /// The number of a function's queue.
    pub(super) fn queue(self, function: Function) -> usize {
        Self::first_queue(function).wrapping_add(self as usize)
    }

    /// The numbers of all of a function's queues.
    pub(super) fn queues(function: Function) -> impl Iterator<Item = usize> {
        (Self::first_queue(function)..).take(Self::COUNT)
    }

    fn first_queue(function: Function) -> usize {
        usize::from(function.number()).wrapping_mul(Self::COUNT)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) owner: Owner,
    pub(super) sl_cm_id: u32,
    pub(super) pv_cm_id: u32,
    pub(super) connection: Connection,
}

impl Entry {
    pub(super) fn sl_key(owner: Owner, sl_cm_id: u32) -> Key {
        Key(sl_cm_id, owner.0, 0, 0)
    }

    pub(super) fn pv_key(pv_cm_id: u32) -> Key {
        Key(pv_cm_id, 0, 0, 0)
    }

    pub(super) fn qp_key(owner: Owner, qpn: Qpn) -> Key {
        Key(qpn.number(), owner.0, 0, 0)
    }

    pub(super) fn standing(&self) -> Standing {
        let Connection {
            phase, qp_status, ..
        } = self.connection;
        match (phase.class(), qp_status) {
            (Class::Finished, _) => Standing::Finished,
            (Class::Disconnecting, _) => Standing::Disconnecting,
            (Class::Sidr, _) => Standing::Sidr,
            (Class::Inherited, _) => Standing::Inherited,
            (Class::Alive | Class::Presumed, QpStatus::Gone) => Standing::QpGone,
            (Class::Alive | Class::Presumed, QpStatus::Reused) => Standing::QpReused,
            (Class::Presumed, QpStatus::Held | QpStatus::Unknown) => Standing::Presumed,
            (Class::Alive, QpStatus::Held | QpStatus::Unknown) => match phase {
                Phase::MraSent | Phase::MraSentTooLate => Standing::WithoutQp,
                _ => Standing::Alive,
            },
        }
    }

    pub(super) fn view(&self) -> EntryView {
        let connection = &self.connection;
        EntryView {
            function: self.owner.function(),
            sl_cm_id: self.sl_cm_id,
            pv_cm_id: self.pv_cm_id,
            peer_cm_id: Some(connection.peer_cm_id).filter(|&id| id != 0),
            qpn: connection.qpn.map(Qpn::number),
            state: connection.state(),
            class: connection.phase.class(),
            deadline: Some(connection.wait.deadline).filter(|&due| due != Instant::NEVER),
            opening: connection.opening,
            legacy: connection.phase.legacy(),
        }
    }
}

impl Value for Entry {
    fn key(&self, index: usize) -> Option<Key> {
        let Connection { qpn, qp_status, .. } = self.connection;
        match index {
            BY_SL_CM_ID => Some(Self::sl_key(self.owner, self.sl_cm_id)),
            BY_PV_CM_ID => Some(Self::pv_key(self.pv_cm_id)),
            _ if qp_status == QpStatus::Held => Some(Self::qp_key(self.owner, qpn?)),
            _ => None,
        }
    }

    fn queue(&self) -> usize {
        self.standing().queue(self.owner.function())
    }

    fn due(&self) -> Instant {
        self.connection.wait.due()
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
    /// The function's QP, once known.
    pub qpn: Option<u32>,
    /// Its state.
    pub state: State,
    /// What its state is worth at the quota, whatever has become of its QP.
    pub class: Class,
    /// When it is freed or presumed established, unless a message comes first.
    pub deadline: Option<Instant>,
    /// Its peer, service and age.
    pub opening: Opening,
    /// What the C code should be brought to believe about it.
    pub legacy: Legacy,
}
