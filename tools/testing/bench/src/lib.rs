// SPDX-License-Identifier: GPL-2.0

//! The benchmarks' connections: half active and half passive, over 64 functions.

use mad::{Field, Mad, Message};

pub const FUNCTIONS: u32 = 64;
pub const PORT: u8 = 1;

pub const HANDSHAKE: [Message; 3] = [Message::Req, Message::Rep, Message::Rtu];
pub const TEARDOWN: [Message; 2] = [Message::Dreq, Message::Drep];

/// The connections that take each step together.
pub const IN_FLIGHT: usize = 256;

/// One connection. All but its wire id follows from its number.
#[derive(Clone, Copy)]
pub struct Connection {
    pub number: u32,
    pub pv_cm_id: Option<u32>,
}

pub fn connections(numbers: impl IntoIterator<Item = u32>) -> Vec<Connection> {
    numbers.into_iter().map(Connection::new).collect()
}

impl Connection {
    pub fn new(number: u32) -> Self {
        Self {
            number,
            pv_cm_id: None,
        }
    }

    pub fn function(self) -> u32 {
        1 + self.number % FUNCTIONS
    }

    /// ib_cm's counter under a constant of the guest's, with its fastest byte first.
    pub fn sl_cm_id(self) -> u32 {
        ((self.number / FUNCTIONS) ^ self.function().wrapping_mul(0x9e37_79b9)).swap_bytes()
    }

    /// Consecutive, as from another ConnectX-3, which is the C code's cheapest case.
    fn peer_cm_id(self) -> u32 {
        0x1000_0000 + self.number
    }

    /// Whether the function sends this message. The active side also disconnects.
    pub fn sends(self, message: Message) -> bool {
        let is_active = (self.number / FUNCTIONS) % 2 == 0;
        is_active != matches!(message, Message::Rep | Message::Drep)
    }

    /// Fills in a message from [`blank`].
    pub fn mad(self, blank: Mad) -> Mad {
        let message = blank.message();
        let own_qpn = u64::from(self.number % 0x80_0000);
        let own = (self.sl_cm_id(), own_qpn);
        let peer = (self.peer_cm_id(), 0x80_0000 | own_qpn);
        let (sender, receiver) = match self.sends(message) {
            true => (own, peer),
            false => (peer, (self.pv_cm_id.unwrap_or(0), own_qpn)),
        };
        let mad = blank.with(Field::Tid, self.peer_cm_id().into());
        match message {
            Message::Req => mad.ids(sender.0, 0).with(Field::Qpn, sender.1).with(
                Field::Target,
                standin::default_guid(0, PORT, self.function()),
            ),
            Message::Rep => mad.ids(sender.0, receiver.0).with(Field::Qpn, sender.1),
            Message::Dreq => mad.ids(sender.0, receiver.0).with(Field::Qpn, receiver.1),
            _ => mad.ids(sender.0, receiver.0),
        }
    }
}

/// What a message has in common for all connections, which are rdma_cm's to an NVMe target.
pub fn blank(message: Message) -> Mad {
    const GUID: u64 = 0x0002_c903_00ff_0001;
    const SUBNET: u64 = 0xfe80 << 48;

    let mad = Mad::new(message).with_any(Field::Guid, GUID);
    match message {
        Message::Req => mad
            .with(Field::SourcePrefix, SUBNET)
            .with(Field::Source, GUID)
            .with(Field::TargetPrefix, SUBNET)
            .between(
                ([192, 0, 2, 1], 49152).into(),
                ([192, 0, 2, 2], 4420).into(),
            ),
        _ => mad,
    }
}
