// SPDX-License-Identifier: GPL-2.0

//! The benchmarks' connections: half active and half passive, over 64 functions.

use std::ops::Range;

use scenario::mad::{Field, Mad, Message};

pub const FUNCTIONS: u32 = 64;
pub const PORT: u8 = 1;

pub const HANDSHAKE: [Message; 3] = [Message::Req, Message::Rep, Message::Rtu];
pub const TEARDOWN: [Message; 2] = [Message::Dreq, Message::Drep];

/// The connections that take each step together.
const IN_FLIGHT: u32 = 256;

/// Splits `count` connections into the groups that take their steps together.
pub fn groups(count: u32) -> impl Iterator<Item = Range<u32>> {
    let starts = (0..count).step_by(IN_FLIGHT as usize);
    starts.map(move |start| start..count.min(start + IN_FLIGHT))
}

/// One connection, by its number.
#[derive(Clone, Copy)]
pub struct Connection(pub u32);

impl Connection {
    pub fn function(self) -> u32 {
        1 + self.0 % FUNCTIONS
    }

    /// ib_cm's counter under a constant of the guest's, with its fastest byte first.
    pub fn sl_cm_id(self) -> u32 {
        ((self.0 / FUNCTIONS) ^ self.function().wrapping_mul(0x9e37_79b9)).swap_bytes()
    }

    /// Consecutive, as from another ConnectX-3, which is the C code's cheapest case.
    fn peer_cm_id(self) -> u32 {
        0x1000_0000 + self.0
    }

    /// Whether the function sends this message. The active side also disconnects.
    pub fn sends(self, message: Message) -> bool {
        let is_active = (self.0 / FUNCTIONS) % 2 == 0;
        is_active != matches!(message, Message::Rep | Message::Drep)
    }

    /// Fills in a blank message, given the wire id if that is known yet.
    pub fn mad(self, blank: Mad, pv_cm_id: u32) -> Mad {
        let (local, remote) = match self.sends(blank.message()) {
            true => (self.sl_cm_id(), self.peer_cm_id()),
            false => (self.peer_cm_id(), pv_cm_id),
        };
        let target = standin::default_guid(0, PORT, self.function());
        blank
            .ids(local, remote)
            .with(Field::Tid, self.peer_cm_id().into())
            .with_any(Field::Guid, 0x0002_c903_00ff_0001)
            .with_any(Field::Target, target)
    }
}
