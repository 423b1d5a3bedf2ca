// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their contexts and their states.

use crate::{
    base::{
        command::{Command, Outcome, Status},
        layout::{Field, GidField},
    },
    bus::{
        buffer::Buffer,
        functions::{Bus, PF},
    },
    queues::{cq::Syndrome, wqe::Domain},
};
use std::{ops::Range, time::Instant};

/// The mailbox of a transition: a mask of optional fields, and then the context.
pub mod context {
    use super::{Field, GidField, Range};

    pub const SIZE: usize = 0x100;
    pub const OPTIONAL: Field = Field::be32(0x00);
    pub const STATE: Field = Field::be32(0x08).bits(28, 4);
    pub const TRANSPORT: Field = Field::be32(0x08).bits(16, 8);
    pub const SPREADS: Field = Field::be32(0x08).bit(13);
    pub const DOMAIN: Field = Field::be32(0x0c).bits(0, 17);
    pub const MTU_AND_MESSAGE_SIZE: Field = Field::be8(0x10);
    pub const RQ_SHAPE: Field = Field::be8(0x11);
    pub const SQ_SHAPE: Field = Field::be8(0x12);
    pub const UAR_PAGE: Field = Field::be32(0x14).bits(0, 24);
    pub const REMOTE_QP: Field = Field::be32(0x1c).bits(0, 24);

    pub const HAS_VLAN: Field = Field::be8(0x20).bit(6);
    pub const HIDES_VLAN: Field = Field::be8(0x20).bit(2);
    pub const SENDS_NO_TAGGED: Field = Field::be8(0x21).bit(6);
    pub const SENDS_NO_PRIORITY: Field = Field::be8(0x21).bit(5);
    pub const SENDS_NO_UNTAGGED: Field = Field::be8(0x21).bit(4);
    pub const TAKES_NO_TAGGED: Field = Field::be8(0x21).bit(2);
    pub const TAKES_NO_PRIORITY: Field = Field::be8(0x21).bit(1);
    pub const TAKES_NO_UNTAGGED: Field = Field::be8(0x21).bit(0);
    pub const NO_PKEY_CHECK: Field = Field::be8(0x22).bit(6);
    pub const PKEY_INDEX: Field = Field::be8(0x23).bits(0, 7);
    pub const HAS_GRH: Field = Field::be8(0x25).bit(7);
    pub const MAC_INDEX: Field = Field::be8(0x25).bits(0, 7);
    pub const REMOTE_LID: Field = Field::be16(0x26);
    pub const ACK_TIMEOUT: Field = Field::be8(0x28).bits(3, 5);
    pub const IS_ETHERNET: Field = Field::be8(0x28).bit(0);
    /// The PF's driver sets this, so that a VF's datagrams carry no other source GID.
    pub const GID_IS_FORCED: Field = Field::be8(0x29).bit(7);
    pub const GID_INDEX: Field = Field::be8(0x29).bits(0, 7);
    pub const REMOTE_GID: GidField = GidField(0x30);
    pub const PORT: Field = Field::be8(0x40).bit(6);
    pub const VLAN_INDEX: Field = Field::be8(0x41).bits(0, 7);
    pub const TAKES_OWN_VLAN_ONLY: Field = Field::be8(0x43).bit(0);
    pub const REMOTE_MAC: Field = Field::be48(0x46);
    /// For a queue pair that only spreads frames over others (RSS), the first of those.
    pub const DEFAULT_QP: Field = Field::be32(0x48).bits(0, 24);
    pub const PATH: [Range<usize>; 3] = [0x20..0x22, 0x25..0x28, 0x29..0x4c];

    pub const LOG_OWN_READS: Field = Field::be32(0x78).bits(21, 3);
    pub const RETRIES: Field = Field::be32(0x78).bits(16, 3);
    pub const RNR_RETRIES: Field = Field::be32(0x78).bits(13, 3);
    pub const MAY_REGISTER: Field = Field::be32(0x78).bit(11);
    pub const SEND_PSN: Field = Field::be32(0x80).bits(0, 24);
    pub const SEND_CQ: Field = Field::be32(0x84).bits(0, 24);
    pub const LOG_PEER_READS: Field = Field::be32(0x98).bits(21, 3);
    pub const REMOTE_READ: Field = Field::be32(0x98).bit(15);
    pub const REMOTE_WRITE: Field = Field::be32(0x98).bit(14);
    pub const REMOTE_ATOMIC: Field = Field::be32(0x98).bit(13);
    pub const RNR_TIMER: Field = Field::be32(0x9c).bits(24, 5);
    pub const RECEIVE_PSN: Field = Field::be32(0x9c).bits(0, 24);
    pub const RECEIVE_CQ: Field = Field::be32(0xa4).bits(0, 24);
    pub const DOORBELL_RECORD: Field = Field::be64(0xa8);
    pub const QKEY: Field = Field::be32(0xb0);
    pub const HAS_SRQ: Field = Field::be32(0xb4).bit(24);
    pub const SRQ: Field = Field::be32(0xb4).bits(0, 24);
    pub const KEEPS_VLAN: Field = Field::be32(0xc8).bit(30);
    pub const BUFFER: Field = Field::be64(0xd0);
}

/// The fields that a transition sets if their bit is in its mask.
const OPTIONAL_FIELDS: [(u32, Field); 12] = [
    (1, context::REMOTE_READ),
    (2, context::REMOTE_ATOMIC),
    (3, context::REMOTE_WRITE),
    (4, context::PKEY_INDEX),
    (4, context::NO_PKEY_CHECK),
    (5, context::QKEY),
    (6, context::RNR_TIMER),
    (8, context::LOG_OWN_READS),
    (9, context::LOG_PEER_READS),
    (12, context::RETRIES),
    (13, context::RNR_RETRIES),
    (14, context::ACK_TIMEOUT),
];
const OPTIONAL_PATH: u32 = 7;

/// The mailbox of UPDATE_QP: masks, and then a context.
pub mod update {
    use super::{context, Field};

    /// Where a transition's mailbox would begin, had it its context in the same place.
    pub const CONTEXT: usize = 0x18;
    pub const SIZE: usize = CONTEXT + context::SIZE;

    const fn path(bit: u32) -> Field {
        Field::be32(0x08).bit(bit)
    }

    /// Each bit of a mask, with the field that it names.
    pub const FIELDS: [(Field, Field); 12] = [
        (Field::be32(0x00).bit(1), context::KEEPS_VLAN),
        (path(2), context::MAC_INDEX),
        (path(4), context::HAS_VLAN),
        (path(5), context::VLAN_INDEX),
        (path(6), context::HIDES_VLAN),
        (path(7), context::SENDS_NO_UNTAGGED),
        (path(8), context::SENDS_NO_PRIORITY),
        (path(9), context::SENDS_NO_TAGGED),
        (path(10), context::TAKES_NO_UNTAGGED),
        (path(11), context::TAKES_NO_PRIORITY),
        (path(12), context::TAKES_NO_TAGGED),
        (path(16), context::TAKES_OWN_VLAN_ONLY),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Init = 1,
    ReadyToReceive = 2,
    ReadyToSend = 3,
    SendError = 4,
    Error = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Reliable = 0,
    Datagram = 3,
    /// Datagrams whose headers the driver writes ("MLX").
    Raw = 7,
    /// Ethernet frames. A context calls this `Raw` too, and sets `IS_ETHERNET`.
    Ethernet,
}

#[derive(Clone, Copy)]
pub enum Transition {
    InitToInit,
    InitToRtr,
    RtrToRts,
    BackToRts,
}

/// A send or receive queue's place in its buffer.
#[derive(Clone, Copy, Default)]
pub struct WorkQueue {
    start: u64,
    pub size: u32,
    pub stride: usize,
    /// How many requests the card has taken.
    pub taken: u32,
}

impl WorkQueue {
    fn new(shape: u32) -> Self {
        Self {
            start: 0,
            size: 1 << ((shape >> 3) & 0xf),
            stride: 16 << (shape & 0x7),
            taken: 0,
        }
    }

    fn bytes(&self) -> u64 {
        u64::from(self.size) * self.stride as u64
    }

    /// Where the block is that comes `ahead` after the next.
    pub fn offset(&self, ahead: u32) -> u64 {
        self.start + u64::from(self.taken.wrapping_add(ahead) % self.size) * self.stride as u64
    }
}

/// Why a send waits, as the error that it will end in, and since when.
#[derive(Clone, Copy)]
pub struct Stall {
    pub error: Syndrome,
    pub since: Instant,
}

pub struct Qp {
    pub context: [u8; context::SIZE],
    pub state: State,
    pub transport: Transport,
    pub domain: Domain,
    pub buffer: Buffer,
    pub sq: WorkQueue,
    /// Empty if there is a shared one.
    pub rq: WorkQueue,
    /// Why the first send is waiting.
    pub stall: Option<Stall>,
    pub has_received: bool,
}

impl Qp {
    pub fn get(&self, field: Field) -> u32 {
        field.get(&self.context)
    }

    pub fn has(&self, flag: Field) -> bool {
        flag.is_set(&self.context)
    }

    /// Ports are counted from 0.
    pub fn port(&self) -> usize {
        self.get(context::PORT) as usize
    }

    pub fn srq(&self) -> Option<u32> {
        self.has(context::HAS_SRQ).then(|| self.get(context::SRQ))
    }

    pub fn can_receive(&self) -> bool {
        !matches!(self.state, State::Init | State::Error)
    }

    /// A transition's context is blank but for what changes, so only that may be copied.
    pub fn modify(&mut self, transition: Transition, new: &[u8]) -> Outcome {
        use {context::*, State::*};

        let (state, required): (_, &[Field]) = match (transition, self.state) {
            (Transition::InitToInit, Init) => (Init, &[]),
            (Transition::InitToRtr, Init) => (
                ReadyToReceive,
                &[MTU_AND_MESSAGE_SIZE, REMOTE_QP, RECEIVE_PSN],
            ),
            (Transition::RtrToRts, ReadyToReceive) => (ReadyToSend, &[SEND_PSN]),
            (Transition::BackToRts, ReadyToSend | SendError) => (ReadyToSend, &[]),
            _ => return Err(Status::BadQpState),
        };
        self.state = state;

        let is_given = |bit: u32| OPTIONAL.get(new) & (1 << bit) != 0;
        let optional = OPTIONAL_FIELDS.iter().filter(|(bit, _)| is_given(*bit));
        for field in optional.map(|(_, field)| field).chain(required) {
            field.copy(new, &mut self.context);
        }
        let has_new_path = is_given(OPTIONAL_PATH) && self.transport == Transport::Reliable;
        if state == ReadyToReceive || has_new_path {
            for part in PATH {
                self.context[part.clone()].copy_from_slice(&new[part]);
            }
        }
        Ok(())
    }

    /// RST2INIT_QP.
    pub fn new(bus: &Bus, command: &Command) -> Outcome<Self> {
        let owner = bus.owner(command)?;
        let context: [u8; context::SIZE] = bus.mailbox(command)?;
        let transport = [Transport::Reliable, Transport::Datagram, Transport::Raw]
            .into_iter()
            .find(|&transport| transport as u32 == context::TRANSPORT.get(&context))
            .map(|transport| match transport {
                Transport::Raw if context::IS_ETHERNET.is_set(&context) => Transport::Ethernet,
                other => other,
            })
            // Whoever writes the headers can pass for any sender.
            .filter(|&transport| transport != Transport::Raw || owner == PF)
            .ok_or(Status::BadParameter)?;

        let mut sq = WorkQueue::new(context::SQ_SHAPE.get(&context));
        let mut rq = WorkQueue::new(context::RQ_SHAPE.get(&context));
        if context::HAS_SRQ.is_set(&context) {
            rq = WorkQueue::default();
        } else if rq.stride > sq.stride {
            sq.start = rq.bytes();
        } else {
            rq.start = sq.bytes();
        }
        Ok(Self {
            context,
            state: State::Init,
            transport,
            domain: Domain {
                owner,
                number: context::DOMAIN.get(&context),
            },
            buffer: bus.queue_buffer(owner, context::BUFFER.get64(&context))?,
            sq,
            rq,
            stall: None,
            has_received: false,
        })
    }

    pub fn update(&mut self, mailbox: &[u8; update::SIZE]) {
        for (bit, field) in update::FIELDS {
            if bit.is_set(mailbox) {
                field.copy(&mailbox[update::CONTEXT..], &mut self.context);
            }
        }
    }
}
