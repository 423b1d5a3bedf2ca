// SPDX-License-Identifier: GPL-2.0

//! One mapping between a function's id and a wire id.

use super::{
    function::{Function, Owner},
    rules::{Class, Connection, Legacy, Opening, State},
    store::{Key, Tick, Value, FIRST, SECOND},
    tabulate::tabulate,
    time::Instant,
};

pub(super) const BY_SL_CM_ID: bool = FIRST;
pub(super) const BY_PV_CM_ID: bool = SECOND;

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

    pub(super) fn view(&self) -> EntryView {
        let connection = &self.connection;
        EntryView {
            function: self.owner.function(),
            sl_cm_id: self.sl_cm_id,
            pv_cm_id: self.pv_cm_id,
            peer_cm_id: Some(connection.peer_cm_id).filter(|&id| id != 0),
            qpn: match connection.qpn {
                Connection::ANY_QPN => None,
                [high, middle, low] => Some(u32::from_be_bytes([0, high, middle, low])),
            },
            state: connection.state(),
            class: connection.class(),
            deadline: Some(Instant::at(connection.wait.deadline()))
                .filter(|&it| it != Instant::NEVER),
            opening: connection.opening,
            legacy: connection.legacy(),
        }
    }
}

impl Value for Entry {
    fn key(&self, by: bool) -> Option<Key> {
        Some(match by {
            BY_SL_CM_ID => Self::sl_key(self.owner, self.sl_cm_id),
            BY_PV_CM_ID => Self::pv_key(self.pv_cm_id),
        })
    }

    fn due(&self) -> Tick {
        self.connection.wait.due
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
    /// What it is worth at the quota.
    pub class: Class,
    /// When it is freed or presumed established, unless a message comes first.
    pub deadline: Option<Instant>,
    /// Its peer, service and age.
    pub opening: Opening,
    /// What the C code should be brought to believe about it.
    pub legacy: Legacy,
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
