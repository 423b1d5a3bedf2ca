// SPDX-License-Identifier: GPL-2.0

//! Work requests (WQEs), as the driver writes them.

use crate::{
    base::{layout::Field, limits::LOG_MESSAGE_SIZE},
    bus::functions::Bus,
    queues::cq::Syndrome,
};
use std::sync::atomic::{fence, Ordering};

/// A protection domain. Each function numbers its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Domain {
    pub owner: usize,
    pub number: u32,
}

/// A run of bytes in a region.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub key: u32,
    pub address: u64,
    pub length: usize,
}

pub mod segment {
    use super::Field;

    pub const SIZE: usize = 16;
    pub const IS_INLINE: Field = Field::be32(0).bit(31);
    pub const LENGTH: Field = Field::be32(0).bits(0, 31);
    pub const KEY: Field = Field::be32(4);
    pub const ADDRESS: Field = Field::be64(8);
    /// The key that ends a list which is shorter than its request has room for.
    pub const END_KEY: u32 = 0x100;
}

impl Segment {
    pub fn parse(bytes: &[u8]) -> Self {
        Self {
            key: segment::KEY.get(bytes),
            address: segment::ADDRESS.get64(bytes),
            length: segment::LENGTH.get(bytes) as usize,
        }
    }
}

/// How many requests wait in a queue, by the 16-bit count that the driver keeps at `record`.
pub fn posted(bus: &Bus, owner: usize, record: u64, taken: u32) -> u32 {
    let count = bus.memory(owner).and_then(|memory| memory.load(record));
    fence(Ordering::Acquire);
    count.map_or(0, |count| {
        u32::from_be_bytes(count).wrapping_sub(taken) & 0xffff
    })
}

/// A request that was taken from its queue, and must be completed.
pub struct Receive {
    pub domain: Domain,
    pub index: u32,
    pub segments: Vec<Segment>,
}

impl Receive {
    pub fn new(domain: Domain, index: u32, list: &[u8]) -> Self {
        let segments = list
            .chunks_exact(segment::SIZE)
            .map(Segment::parse)
            .take_while(|segment| segment.key != segment::END_KEY)
            .collect();
        Self {
            domain,
            index,
            segments,
        }
    }
}

/// The segment that every request begins with.
pub mod control {
    use super::Field;

    pub const SIZE: usize = 16;
    pub const ODD_LAP: Field = Field::be8(0).bit(7);
    pub const OPCODE: Field = Field::be8(3).bits(0, 5);
    pub const VLAN_TAG: Field = Field::be16(4);
    pub const INSERT_VLAN: Field = Field::be8(6).bit(6);
    /// The request's size, in units of this segment's.
    pub const UNITS: Field = Field::be8(7).bits(0, 6);
    pub const CHECKSUM: Field = Field::be32(8).bit(5);
    pub const SIGNALED: Field = Field::be32(8).bits(2, 2);
    pub const SOLICITED: Field = Field::be32(8).bit(1);
    pub const LOOPBACK: Field = Field::be32(8).bit(0);
    /// Or the key to invalidate.
    pub const IMMEDIATE: Field = Field::be32(12);
}

pub mod opcode {
    pub const NOP: u32 = 0x00;
    pub const SEND_WITH_INVALIDATE: u32 = 0x01;
    pub const WRITE: u32 = 0x08;
    pub const WRITE_WITH_IMMEDIATE: u32 = 0x09;
    pub const SEND: u32 = 0x0a;
    pub const SEND_WITH_IMMEDIATE: u32 = 0x0b;
    pub const READ: u32 = 0x10;
    pub const REGISTER: u32 = 0x19;
    pub const INVALIDATE: u32 = 0x1b;
}

pub const MAX_MESSAGE: usize = 1 << LOG_MESSAGE_SIZE;

/// A copy of a request, which the guest can no longer change.
pub struct Request {
    pub qpn: u32,
    pub domain: Domain,
    pub control: [u8; control::SIZE],
    /// What follows the control segment.
    pub body: Vec<u8>,
    /// How many strides of its queue it takes up.
    pub blocks: u32,
}

impl Request {
    pub fn get(&self, field: Field) -> u32 {
        field.get(&self.control)
    }

    pub fn has(&self, flag: Field) -> bool {
        flag.is_set(&self.control)
    }

    pub fn immediate(&self) -> Option<u32> {
        let with_immediate = [opcode::SEND_WITH_IMMEDIATE, opcode::WRITE_WITH_IMMEDIATE];
        (with_immediate.contains(&self.get(control::OPCODE))).then(|| self.get(control::IMMEDIATE))
    }

    /// The transport's own segment of `size` bytes, and the list of data segments after it.
    pub fn split(&self, size: usize) -> Result<(&[u8], &[u8]), Syndrome> {
        (self.body.split_at_checked(size)).ok_or(Syndrome::LocalOperation)
    }
}
