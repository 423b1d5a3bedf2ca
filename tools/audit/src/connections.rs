// SPDX-License-Identifier: GPL-2.0

//! The connections whose first message the audit saw. No others are judged.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use protocol::{EntryView, Mad};

use crate::legacy::Timer;

/// One connection, as the core and the C code each have it.
pub struct Connection {
    pub entry: EntryView,
    /// The C code's first wire id, which a peer goes on using.
    first_wire_id: u32,
    pub wire_id: u32,
    pub timer: Timer,
    /// Of the function's latest request, which a resend repeats byte for byte.
    pub request_digest: u64,
}

pub fn digest(mad: &Mad) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(mad.0)
}

/// A connection's key is the wire id that the core gave it.
#[derive(Default)]
pub struct Connections {
    by_key: HashMap<u32, Connection>,
    keys_by_wire_id: HashMap<u32, u32>,
}

impl Connections {
    pub fn get(&mut self, key: u32) -> Option<&mut Connection> {
        self.by_key.get_mut(&key)
    }

    pub fn with_wire_id(&mut self, wire_id: u32) -> Option<&mut Connection> {
        self.by_key.get_mut(self.keys_by_wire_id.get(&wire_id)?)
    }

    /// Notes that the C code has made an entry for the core's `entry`, perhaps not its first.
    pub fn add(&mut self, entry: EntryView, wire_id: u32, timer: Timer, request_digest: u64) {
        let key = entry.pv_cm_id;
        let first_wire_id = self.remove(key).map_or(wire_id, |old| old.first_wire_id);
        (self.keys_by_wire_id).extend([(first_wire_id, key), (wire_id, key)]);
        let connection = Connection {
            entry,
            first_wire_id,
            wire_id,
            timer,
            request_digest,
        };
        self.by_key.insert(key, connection);
    }

    pub fn remove(&mut self, key: u32) -> Option<Connection> {
        let connection = self.by_key.remove(&key)?;
        self.keys_by_wire_id.remove(&connection.first_wire_id);
        self.keys_by_wire_id.remove(&connection.wire_id);
        Some(connection)
    }

    /// Removes and returns those whose entry is `wanted`.
    pub fn take(&mut self, wanted: impl Fn(&EntryView) -> bool) -> Vec<Connection> {
        let keys: Vec<u32> = (self.by_key.iter())
            .filter_map(|(&key, connection)| wanted(&connection.entry).then_some(key))
            .collect();
        keys.into_iter()
            .filter_map(|key| self.remove(key))
            .collect()
    }
}
