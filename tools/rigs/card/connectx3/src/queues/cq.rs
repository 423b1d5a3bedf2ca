// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    base::{
        command::{index, Command, Outcome},
        layout::{build, fill, Field},
        limits::{LOG_CQS, LOG_CQ_ENTRIES},
    },
    bus::{
        buffer::{Entry, Ring},
        functions::Bus,
    },
    queues::eq::{Event, Events, Kind},
};
use std::collections::BTreeMap;

pub mod context {
    use super::Field;

    pub const SIZE: usize = 64;
    pub const LOG_ENTRIES: Field = Field::be8(0x0c).bits(0, 5);
    pub const UAR_PAGE: Field = Field::be32(0x0c).bits(0, 24);
    pub const EQ: Field = Field::be8(0x17);
    pub const BUFFER: Field = Field::be64(0x18);
    pub const DOORBELL_RECORD: Field = Field::be64(0x38);
}

pub mod cqe {
    use super::Field;

    pub const QP: Field = Field::be32(0x00).bits(0, 24);
    pub const HAS_VLAN: Field = Field::be32(0x00).bit(29);
    pub const IMMEDIATE: Field = Field::be32(0x04);
    pub const HAS_GRH: Field = Field::be32(0x08).bit(31);
    pub const SOURCE_QP: Field = Field::be32(0x08).bits(0, 24);
    pub const SERVICE_LEVEL: Field = Field::be16(0x0c).bits(12, 4);
    pub const SOURCE_LID: Field = Field::be16(0x0e);
    /// On Ethernet these two take the place of the service level and the LID.
    pub const VLAN_TAG: Field = Field::be16(0x0c);
    pub const SOURCE_MAC: Field = Field::be48(0x0e);
    pub const LENGTH: Field = Field::be32(0x14);
    pub const WQE_INDEX: Field = Field::be16(0x18);
    pub const SYNDROME: Field = Field::be8(0x1b);
    pub const IS_SEND: Field = Field::be8(0x1f).bit(6);
    pub const OPCODE: Field = Field::be8(0x1f).bits(0, 5);

    pub const RECEIVED_WRITE_WITH_IMMEDIATE: u64 = 0x00;
    pub const RECEIVED_SEND: u64 = 0x01;
    pub const RECEIVED_SEND_WITH_IMMEDIATE: u64 = 0x02;
    pub const RECEIVED_SEND_WITH_INVALIDATE: u64 = 0x03;
    pub const ERROR: u64 = 0x1e;
}

const ARM_SEQUENCE: Field = Field::be32(0).bits(28, 2);
const ARM_FOR_ANY: Field = Field::be32(0).bit(25);
const ARM_CQ: Field = Field::be32(0).bits(0, 24);

const ERROR_SYNDROME: Field = Field::be8(15);
const OVERRUN: u64 = 1;
const ACCESS_VIOLATION: u64 = 2;

/// Why a work request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    LocalLength = 0x01,
    LocalOperation = 0x02,
    LocalProtection = 0x04,
    Flushed = 0x05,
    Registration = 0x06,
    RemoteInvalidRequest = 0x12,
    RemoteAccess = 0x13,
    RemoteOperation = 0x14,
    RetriesExceeded = 0x15,
    RnrRetriesExceeded = 0x16,
}

pub struct Completion {
    entry: Entry,
    solicited: bool,
}

impl Completion {
    pub fn new(values: &[(Field, u64)], solicited: bool) -> Self {
        let entry = build(values);
        Self { entry, solicited }
    }

    pub fn error(syndrome: Syndrome) -> Self {
        let values = [(cqe::OPCODE, cqe::ERROR), (cqe::SYNDROME, syndrome as u64)];
        Self::new(&values, true)
    }

    pub fn with(mut self, values: &[(Field, u64)]) -> Self {
        fill(&mut self.entry, values);
        self
    }
}

#[derive(Clone, Copy)]
struct Arming {
    sequence: u32,
    for_any: bool,
}

struct Cq {
    ring: Ring,
    eqn: u32,
    uar_page: u64,
    /// Where the driver keeps the count of entries that it has taken.
    doorbell_record: u64,
    armed: Option<Arming>,
    /// The sequence number of the arming that last fired. The driver moves on to the next once it
    /// has seen the event, so a request that still has this one is already answered.
    fired: Option<u32>,
    /// The ring's count after its last solicited entry.
    last_solicited: Option<u32>,
    broken: bool,
}

/// Completion queues by their number.
#[derive(Default)]
pub struct Cqs(BTreeMap<u32, Cq>);

impl Cqs {
    pub fn create(&mut self, bus: &Bus, command: &Command) -> Outcome {
        let cqn = index(command.modifier, LOG_CQS)?;
        let context: [u8; context::SIZE] = bus.mailbox(command)?;
        let buffer = bus.queue_buffer(bus.owner(command)?, context::BUFFER.get64(&context))?;
        let log_entries = context::LOG_ENTRIES.get(&context);
        let cq = Cq {
            ring: Ring::new(bus, buffer, log_entries, LOG_CQ_ENTRIES)?,
            eqn: context::EQ.get(&context),
            uar_page: context::UAR_PAGE.get64(&context),
            doorbell_record: context::DOORBELL_RECORD.get64(&context),
            armed: None,
            fired: None,
            last_solicited: None,
            broken: false,
        };
        self.0.insert(cqn, cq);
        Ok(())
    }

    pub fn destroy(&mut self, cqn: u32) {
        self.0.remove(&cqn);
    }

    fn cq_of(&mut self, owner: usize, cqn: u32) -> Option<&mut Cq> {
        let cq = self.0.get_mut(&cqn)?;
        (cq.ring.buffer.owner == owner && !cq.broken).then_some(cq)
    }

    /// Entries beyond the `consumed` that the driver has seen fire the event at once.
    pub fn arm(
        &mut self,
        bus: &mut Bus,
        events: &mut Events,
        function: usize,
        page: u64,
        [request, consumed]: [u32; 2],
    ) {
        let request = request.to_be_bytes();
        let (cqn, sequence) = (ARM_CQ.get(&request), ARM_SEQUENCE.get(&request));
        let Some(cq) = self.cq_of(function, cqn) else {
            return;
        };
        if cq.uar_page != page || cq.fired == Some(sequence) {
            return;
        }
        let for_any = ARM_FOR_ANY.is_set(&request) || cq.armed.is_some_and(|old| old.for_any);
        cq.armed = Some(Arming { sequence, for_any });

        let unread = cq.ring.since(consumed);
        let solicited = cq.last_solicited.map(|count| cq.ring.since(count));
        if unread != 0 {
            self.notify(
                bus,
                events,
                function,
                cqn,
                solicited.is_some_and(|age| age < unread),
            );
        }
    }

    fn notify(
        &mut self,
        bus: &mut Bus,
        events: &mut Events,
        owner: usize,
        cqn: u32,
        solicited: bool,
    ) {
        let Some(cq) = self.cq_of(owner, cqn) else {
            return;
        };
        if let Some(arming) = cq.armed.take_if(|arming| arming.for_any || solicited) {
            cq.fired = Some(arming.sequence);
            let eqn = cq.eqn;
            events.post(bus, owner, eqn, Event::about(Kind::Completion, cqn));
        }
    }

    /// Adds a completion to a queue, provided that `owner` owns it.
    pub fn complete(
        &mut self,
        bus: &mut Bus,
        events: &mut Events,
        owner: usize,
        cqn: u32,
        completion: Completion,
    ) {
        let (Some(cq), Ok(memory)) = (self.0.get_mut(&cqn), bus.memory(owner)) else {
            return;
        };
        if cq.ring.buffer.owner != owner || cq.broken {
            return;
        }
        let syndrome = match memory.load(cq.doorbell_record).map(u32::from_be_bytes) {
            Ok(consumed) if cq.ring.is_full(consumed) => OVERRUN,
            Ok(_) if cq.ring.push(bus, &completion.entry).is_ok() => {
                if completion.solicited {
                    cq.last_solicited = Some(cq.ring.produced);
                }
                return self.notify(bus, events, owner, cqn, completion.solicited);
            }
            _ => ACCESS_VIOLATION,
        };
        cq.broken = true;
        let error = [(Event::SUBJECT, cqn.into()), (ERROR_SYNDROME, syndrome)];
        events.post_async(bus, Event::new(Kind::CqError, &error));
    }
}
