// SPDX-License-Identifier: GPL-2.0

//! One mapping between a function's id and a wire id.

use super::{
    function::{Function, Owner},
    mad::Qpn,
    rules::{Class, Connection, Legacy, Opening, QpStatus, Standing, State},
    store::{Key, Value},
    time::{Instant, Tick},
};

/// The index by the function and its own id.
pub(super) const BY_SL_CM_ID: usize = 0;
/// The index by wire id.
pub(super) const BY_PV_CM_ID: usize = 1;
/// The index by the function and its QP. Only the newest connection on each QP is in it.
pub(super) const BY_QP: usize = 2;
pub(super) const INDEXES: usize = 3;

/// The number of a function's queue for the entries of one standing.
pub(super) fn queue(function: Function, standing: Standing) -> usize {
    let first = usize::from(function.number()).wrapping_mul(Standing::ALL.len());
    first.wrapping_add(standing as usize)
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
        Key(qpn.0.get(), owner.0, 0, 0)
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
            class: connection.phase.standing().class(),
            deadline: connection.wait.deadline.instant(),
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
        queue(self.owner.function(), self.connection.standing())
    }

    fn due(&self) -> Tick {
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
