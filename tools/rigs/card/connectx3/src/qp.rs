// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their contexts and their states.

use crate::{
    card::{Card, PF},
    command::{index, Command, Outcome, Status},
    eq::{Event, Kind},
    firmware::LOG_QPS,
    icm::Buffer,
    layout::{Field, GidField},
    region::Domain,
    reliable::Stall,
};
use std::ops::Range;

/// The mailbox of a transition: a mask of optional fields, and then the context.
pub mod context {
    use super::{Field, GidField, Range};

    pub const SIZE: usize = 0x100;
    pub const OPTIONAL: Field = Field::be32(0x00);
    pub const STATE: Field = Field::be32(0x08).bits(28, 4);
    pub const TRANSPORT: Field = Field::be32(0x08).bits(16, 8);
    pub const DOMAIN: Field = Field::be32(0x0c).bits(0, 17);
    pub const MTU_AND_MESSAGE_SIZE: Field = Field::be8(0x10);
    pub const RQ_SHAPE: Field = Field::be8(0x11);
    pub const SQ_SHAPE: Field = Field::be8(0x12);
    pub const UAR_PAGE: Field = Field::be32(0x14).bits(0, 24);
    pub const REMOTE_QP: Field = Field::be32(0x1c).bits(0, 24);

    pub const NO_PKEY_CHECK: Field = Field::be8(0x22).bit(6);
    pub const PKEY_INDEX: Field = Field::be8(0x23).bits(0, 7);
    pub const HAS_GRH: Field = Field::be8(0x25).bit(7);
    pub const REMOTE_LID: Field = Field::be16(0x26);
    pub const ACK_TIMEOUT: Field = Field::be8(0x28).bits(3, 5);
    /// The PF's driver sets this, so that a VF's datagrams carry no other source GID.
    pub const GID_IS_FORCED: Field = Field::be8(0x29).bit(7);
    pub const GID_INDEX: Field = Field::be8(0x29).bits(0, 7);
    pub const REMOTE_GID: GidField = GidField(0x30);
    pub const PORT_AND_SERVICE_LEVEL: Field = Field::be8(0x40);
    pub const PATH: [Range<usize>; 2] = [0x25..0x28, 0x29..0x41];

    pub const LOG_OWN_READS: Field = Field::be32(0x78).bits(21, 3);
    pub const RETRIES: Field = Field::be32(0x78).bits(16, 3);
    pub const RNR_RETRIES: Field = Field::be32(0x78).bits(13, 3);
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

/// Special queue pairs come in blocks of eight: the real ones, then a block of proxies for each
/// function, then a block of tunnels for each. QP0 and QP1 of port 1 are at 0 and 2 in a block.
const SPECIAL_BLOCK: u32 = 8;
const SPECIAL_FUNCTIONS: u32 = 128;
const SPECIAL_QP1: u32 = 2;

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

    pub fn next_offset(&self) -> u64 {
        self.start + u64::from(self.taken % self.size) * self.stride as u64
    }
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

    pub fn srq(&self) -> Option<u32> {
        self.has(context::HAS_SRQ).then(|| self.get(context::SRQ))
    }

    pub fn can_receive(&self) -> bool {
        !matches!(self.state, State::Init | State::Error)
    }

    /// A transition's context is blank but for what changes, so only that may be copied.
    fn modify(&mut self, transition: Transition, new: &[u8]) -> Outcome {
        use {context::*, State::*};

        let (state, required): (_, &[Field]) = match (transition, self.state) {
            (Transition::InitToInit, Init) => (Init, &[]),
            (Transition::InitToRtr, Init) => (
                ReadyToReceive,
                &[
                    MTU_AND_MESSAGE_SIZE,
                    REMOTE_QP,
                    RECEIVE_PSN,
                    PORT_AND_SERVICE_LEVEL,
                    GID_IS_FORCED,
                    GID_INDEX,
                ],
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
        if is_given(OPTIONAL_PATH) && self.transport == Transport::Reliable {
            for part in PATH {
                self.context[part.clone()].copy_from_slice(&new[part]);
            }
        }
        Ok(())
    }
}

impl Card {
    pub(crate) fn create_qp(&mut self, command: &Command) -> Outcome {
        let qpn = index(command.modifier, LOG_QPS)?;
        let owner = self.owner(command)?;
        let context: [u8; context::SIZE] = self.mailbox(command)?;
        let transport = [Transport::Reliable, Transport::Datagram, Transport::Raw]
            .into_iter()
            .find(|&transport| transport as u32 == context::TRANSPORT.get(&context))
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
        let qp = Qp {
            context,
            state: State::Init,
            transport,
            domain: Domain {
                owner,
                number: context::DOMAIN.get(&context),
            },
            buffer: self.queue_buffer(owner, context::BUFFER.get64(&context))?,
            sq,
            rq,
            stall: None,
            has_received: false,
        };
        self.hca.qps.insert(qpn, qp);
        Ok(())
    }

    pub(crate) fn modify_qp(&mut self, command: &Command, transition: Transition) -> Outcome {
        let context: [u8; context::SIZE] = self.mailbox(command)?;
        let qp = self.hca.qps.get_mut(&command.modifier);
        qp.ok_or(Status::BadQpState)?.modify(transition, &context)?;
        self.run_send_queue(command.modifier);
        Ok(())
    }

    /// A queue pair in the reset state has no context, and reads as zeroes.
    pub(crate) fn query_qp(&self, command: &Command) -> Outcome {
        let mut context = [0; context::SIZE];
        if let Some(qp) = self.hca.qps.get(&command.modifier) {
            context = qp.context;
            context::STATE.set(&mut context, qp.state as u64);
        }
        self.reply(command, &context)
    }

    /// Enters the error state, in which all requests, present and future, are flushed.
    pub(crate) fn fail_qp(&mut self, qpn: u32) {
        let qp = self.hca.qps.get_mut(&qpn);
        let Some(qp) = qp.filter(|qp| qp.state != State::Error) else {
            return;
        };
        qp.state = State::Error;
        if qp.srq().is_some() {
            self.post_async(Event::about(Kind::LastWqeReached, qpn));
        }
        self.run_send_queue(qpn);
        self.flush_receives(qpn);
    }

    /// Fails a queue pair for a reason that no completion can carry.
    pub(crate) fn fail_qp_with_event(&mut self, qpn: u32, reason: Kind) {
        if (self.hca.qps.get(&qpn)).is_some_and(|qp| qp.state != State::Error) {
            self.post_async(Event::about(reason, qpn));
            self.fail_qp(qpn);
        }
    }

    /// The card's number for the queue pair that a packet names.
    pub(crate) fn internal_qpn(&self, on_wire: u32) -> u32 {
        match on_wire {
            0 => self.hca.special_qp_base,
            1 => self.hca.special_qp_base + SPECIAL_QP1,
            qpn => qpn,
        }
    }

    /// The number of a function's proxy for QP1; its end of the tunnel.
    pub(crate) fn proxy_qp1(&self, function: usize) -> u32 {
        self.hca.special_qp_base + SPECIAL_BLOCK * (1 + function as u32) + SPECIAL_QP1
    }

    /// The function whose proxy for QP1 this is.
    pub(crate) fn proxy_owner(&self, qpn: u32) -> Option<usize> {
        let offset = qpn.checked_sub(self.proxy_qp1(PF))?;
        let function = offset / SPECIAL_BLOCK;
        (offset % SPECIAL_BLOCK == 0 && function < SPECIAL_FUNCTIONS).then_some(function as usize)
    }
}
