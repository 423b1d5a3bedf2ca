// SPDX-License-Identifier: GPL-2.0

//! The entries that the module would have freed lately. The C code may still have them.

use protocol::{EntryView, FreeReason, Function, Mad, Message};

use crate::connections::{digest, Connection};
use crate::recent::Recent;

#[derive(Clone, Copy)]
pub struct Freed {
    pub entry: EntryView,
    pub reason: FreeReason,
    /// The C code's.
    pub wire_id: u32,
    request_digest: u64,
}

impl Freed {
    /// Whether a message that opens a connection goes on with this one's handshake. If not, the
    /// function has only used the id again.
    pub fn is_resumed_by(&self, mad: &Mad) -> bool {
        self.reason == FreeReason::TimedOut
            && match mad.message() {
                Some(Message::Req | Message::SidrReq) => digest(mad) == self.request_digest,
                _ => self.entry.peer_cm_id == Some(mad.remote_id()),
            }
    }

    /// Whether nobody is the worse for the entry's absence. A guest that was reset awaits nothing,
    /// and its successor only echoes what it does not know. A resent DREQ gets its DREP from the
    /// module as well, which passes both without an entry.
    pub fn can_spare(&self, message: Message, outbound: bool) -> bool {
        match (self.reason, outbound) {
            (FreeReason::Reset, false) => true,
            (FreeReason::Reset, true) => matches!(message, Message::Drep | Message::Rej),
            (FreeReason::Disconnected, false) => message == Message::Dreq,
            (FreeReason::Disconnected, true) => message == Message::Drep,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct FreedEntries {
    by_wire_id: Recent<u32, Freed>,
    /// By the function's number and its own id.
    wire_ids: Recent<(u8, u32), u32>,
}

impl FreedEntries {
    pub fn add(&mut self, connection: &Connection, reason: FreeReason) {
        let freed = Freed {
            entry: connection.entry,
            reason,
            wire_id: connection.wire_id,
            request_digest: connection.request_digest,
        };
        self.by_wire_id.insert(freed.wire_id, freed);
        self.wire_ids.insert(key(&freed.entry), freed.wire_id);
    }

    pub fn with_wire_id(&self, wire_id: u32) -> Option<Freed> {
        self.by_wire_id.get(&wire_id)
    }

    pub fn of(&self, function: Function, sl_cm_id: u32) -> Option<Freed> {
        self.with_wire_id(self.wire_ids.get(&(function.number(), sl_cm_id))?)
    }

    /// Forgets the entry whose place `successor` has taken.
    pub fn replace_with(&mut self, successor: &EntryView) {
        if let Some(wire_id) = self.wire_ids.get(&key(successor)) {
            self.wire_ids.remove(&key(successor));
            self.by_wire_id.remove(&wire_id);
        }
    }
}

fn key(entry: &EntryView) -> (u8, u32) {
    (entry.function.number(), entry.sl_cm_id)
}
