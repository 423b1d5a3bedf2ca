// SPDX-License-Identifier: GPL-2.0

//! Receive queues, and the lists of segments that data is scattered to.

use crate::{
    card::{Bus, Card},
    cq::{cqe, Completion, Syndrome},
    layout::Field,
    qp::{context, Qp, State},
    region::{Access, Domain, Segment},
};
use std::sync::atomic::{fence, Ordering};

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

/// So that one flush holds the card only briefly; the rest follows at the next poll.
const FLUSH_BATCH: usize = 1024;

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
    index: u32,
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

impl Card {
    fn own_receives(&self, qp: &Qp) -> u32 {
        let record = context::DOORBELL_RECORD.get64(&qp.context);
        match posted(&self.bus, qp.domain.owner, record, qp.rq.taken) {
            count if count <= qp.rq.size => count,
            _ => 0,
        }
    }

    pub(crate) fn has_receive(&self, qpn: u32) -> bool {
        self.hca.qps.get(&qpn).is_some_and(|qp| match qp.srq() {
            Some(srqn) => self.shared_receives(qp.domain.owner, srqn) != 0,
            None => self.own_receives(qp) != 0,
        })
    }

    pub(crate) fn take_receive(&mut self, qpn: u32) -> Option<Receive> {
        if !self.has_receive(qpn) {
            return None;
        }
        let qp = self.hca.qps.get_mut(&qpn)?;
        let owner = qp.domain.owner;
        if let Some(srqn) = qp.srq() {
            return self.take_shared_receive(owner, srqn);
        }
        let mut wqe = vec![0; qp.rq.stride];
        let offset = qp.rq.next_offset();
        qp.buffer.read(&self.bus, offset, &mut wqe).ok()?;
        let receive = Receive::new(qp.domain, qp.rq.taken, &wqe);
        qp.rq.taken = qp.rq.taken.wrapping_add(1);
        Some(receive)
    }

    pub(crate) fn complete_receive(&mut self, qpn: u32, receive: &Receive, result: Completion) {
        if let Some(qp) = self.hca.qps.get(&qpn) {
            let request = [
                (cqe::QP, qpn.into()),
                (cqe::WQE_INDEX, receive.index.into()),
            ];
            let cqn = qp.get(context::RECEIVE_CQ);
            self.complete(qp.domain.owner, cqn, result.with(&request));
        }
    }

    pub(crate) fn scatter(
        &self,
        domain: Domain,
        segments: &[Segment],
        mut data: &[u8],
    ) -> Result<(), Syndrome> {
        if data.len() > segments.iter().map(|segment| segment.length).sum() {
            return Err(Syndrome::LocalLength);
        }
        for &segment in segments {
            let (part, rest) = data.split_at(data.len().min(segment.length));
            self.write_segment(domain, Access::Local, segment, part)
                .map_err(|_| Syndrome::LocalProtection)?;
            data = rest;
        }
        Ok(())
    }

    /// Flushes a failed queue pair's own receive queue, and keeps watching it for more.
    pub(crate) fn flush_receives(&mut self, qpn: u32) {
        let qp = self.hca.qps.get(&qpn);
        if qp.is_some_and(|qp| qp.state == State::Error && qp.srq().is_none()) {
            for _ in 0..FLUSH_BATCH {
                let Some(receive) = self.take_receive(qpn) else {
                    break;
                };
                self.complete_receive(qpn, &receive, Completion::error(Syndrome::Flushed));
            }
            self.poll_later(qpn);
        }
    }
}
