// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues, whose requests form a linked list.

use crate::{
    card::Card,
    command::{index, Command, Outcome, Status},
    eq::{Event, Kind},
    firmware::LOG_SRQS,
    icm::Buffer,
    layout::Field,
    receive::{posted, Receive},
    region::Domain,
};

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

pub struct Srq {
    context: [u8; context::SIZE],
    buffer: Buffer,
    next: u32,
    taken: u32,
}

impl Card {
    pub(crate) fn create_srq(&mut self, command: &Command) -> Outcome {
        let srqn = index(command.modifier, LOG_SRQS)?;
        let context: [u8; context::SIZE] = self.mailbox(command)?;
        let srq = Srq {
            context,
            buffer: self.queue_buffer(self.owner(command)?, context::BUFFER.get64(&context))?,
            next: 0,
            taken: 0,
        };
        self.hca.srqs.insert(srqn, srq);
        Ok(())
    }

    pub(crate) fn query_srq(&self, command: &Command) -> Outcome {
        let srq = self.hca.srqs.get(&command.modifier);
        self.reply(command, &srq.ok_or(Status::BadResourceState)?.context)
    }

    pub(crate) fn arm_srq(&mut self, command: &Command) -> Outcome {
        let srq = self.hca.srqs.get_mut(&command.modifier);
        let srq = srq.ok_or(Status::BadResourceState)?;
        context::LIMIT.set(&mut srq.context, command.input);
        Ok(())
    }

    pub(crate) fn shared_receives(&self, owner: usize, srqn: u32) -> u32 {
        let srq = self.hca.srqs.get(&srqn);
        srq.filter(|srq| srq.buffer.owner == owner)
            .map_or(0, |srq| {
                let record = context::DOORBELL_RECORD.get64(&srq.context);
                posted(&self.bus, owner, record, srq.taken)
            })
    }

    pub(crate) fn take_shared_receive(&mut self, owner: usize, srqn: u32) -> Option<Receive> {
        let left = self.shared_receives(owner, srqn).checked_sub(1)?;
        let srq = self.hca.srqs.get_mut(&srqn)?;

        let index = srq.next % (1 << context::LOG_ENTRIES.get(&srq.context));
        let mut wqe = vec![0; LINK_SIZE << context::LOG_STRIDE.get(&srq.context)];
        let offset = u64::from(index) * wqe.len() as u64;
        srq.buffer.read(&self.bus, offset, &mut wqe).ok()?;
        srq.next = LINK_NEXT.get(&wqe);
        srq.taken = srq.taken.wrapping_add(1);

        let number = context::DOMAIN.get(&srq.context);
        if left < context::LIMIT.get(&srq.context) {
            context::LIMIT.set(&mut srq.context, 0);
            self.post_async(Event::about(Kind::SrqLimit, srqn));
        }
        let domain = Domain { owner, number };
        Some(Receive::new(domain, index, &wqe[LINK_SIZE..]))
    }
}
