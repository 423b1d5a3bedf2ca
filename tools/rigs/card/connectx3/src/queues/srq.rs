// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, whose requests form a linked list.

use crate::{
    base::{
        command::{index, Command, Outcome, Status},
        layout::Field,
        limits::LOG_SRQS,
    },
    bus::{buffer::Buffer, functions::Bus},
    queues::{
        eq::{Event, Events, Kind},
        wqe::{posted, Domain, Receive},
    },
};
use std::collections::BTreeMap;

pub mod context {
    use super::Field;

    pub const SIZE: usize = 48;
    pub const LOG_ENTRIES: Field = Field::be8(0x00).bits(0, 4);
    pub const LOG_STRIDE: Field = Field::be8(0x04).bits(0, 3);
    pub const BUFFER: Field = Field::be64(0x10);
    pub const DOMAIN: Field = Field::be32(0x18).bits(0, 17);
    /// With fewer requests than this left, the queue raises an event, once.
    pub const LIMIT: Field = Field::be16(0x1c);
    pub const DOORBELL_RECORD: Field = Field::be64(0x28);
}

const LINK_SIZE: usize = 16;
const LINK_NEXT: Field = Field::be16(2);

struct Srq {
    context: [u8; context::SIZE],
    buffer: Buffer,
    next: u32,
    taken: u32,
}

/// Shared receive queues by their number.
#[derive(Default)]
pub struct Srqs(BTreeMap<u32, Srq>);

impl Srqs {
    pub fn create(&mut self, bus: &Bus, command: &Command) -> Outcome {
        let srqn = index(command.modifier, LOG_SRQS)?;
        let context: [u8; context::SIZE] = bus.mailbox(command)?;
        let srq = Srq {
            context,
            buffer: bus.queue_buffer(bus.owner(command)?, context::BUFFER.get64(&context))?,
            next: 0,
            taken: 0,
        };
        self.0.insert(srqn, srq);
        Ok(())
    }

    pub fn destroy(&mut self, srqn: u32) {
        self.0.remove(&srqn);
    }

    pub fn query(&self, bus: &Bus, command: &Command) -> Outcome {
        let srq = self.0.get(&command.modifier);
        bus.reply(command, &srq.ok_or(Status::BadResourceState)?.context)
    }

    pub fn arm(&mut self, command: &Command) -> Outcome {
        let srq = self.0.get_mut(&command.modifier);
        let srq = srq.ok_or(Status::BadResourceState)?;
        context::LIMIT.set(&mut srq.context, command.input);
        Ok(())
    }

    pub fn waiting(&self, bus: &Bus, owner: usize, srqn: u32) -> u32 {
        let srq = self.0.get(&srqn);
        srq.filter(|srq| srq.buffer.owner == owner)
            .map_or(0, |srq| {
                let record = context::DOORBELL_RECORD.get64(&srq.context);
                posted(bus, owner, record, srq.taken)
            })
    }

    pub fn take(
        &mut self,
        bus: &mut Bus,
        events: &mut Events,
        owner: usize,
        srqn: u32,
    ) -> Option<Receive> {
        let left = self.waiting(bus, owner, srqn).checked_sub(1)?;
        let srq = self.0.get_mut(&srqn)?;

        let index = srq.next % (1 << context::LOG_ENTRIES.get(&srq.context));
        let mut wqe = vec![0; LINK_SIZE << context::LOG_STRIDE.get(&srq.context)];
        let offset = u64::from(index) * wqe.len() as u64;
        srq.buffer.read(bus, offset, &mut wqe).ok()?;
        srq.next = LINK_NEXT.get(&wqe);
        srq.taken = srq.taken.wrapping_add(1);

        let number = context::DOMAIN.get(&srq.context);
        if left < context::LIMIT.get(&srq.context) {
            context::LIMIT.set(&mut srq.context, 0);
            events.post_async(bus, Event::about(Kind::SrqLimit, srqn));
        }
        let domain = Domain { owner, number };
        Some(Receive::new(domain, index, &wqe[LINK_SIZE..]))
    }
}
