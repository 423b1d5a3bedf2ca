// SPDX-License-Identifier: GPL-2.0

//! Event queues, and the interrupts that they raise.

use crate::{
    base::{
        command::{split_address, Command, Outcome},
        layout::{build, Field},
    },
    bus::{
        buffer::{Entry, Ring},
        functions::{Bus, PF},
    },
};
use std::collections::{BTreeMap, VecDeque};

pub mod context {
    use super::Field;

    pub const SIZE: usize = 64;
    pub const LOG_ENTRIES: Field = Field::be8(0x0c).bits(0, 5);
    pub const VECTOR: Field = Field::be8(0x17);
    pub const BUFFER: Field = Field::be64(0x18);
}

const LOG_MAX_ENTRIES: u64 = 20;
const NUMBER_MASK: u32 = 0x3ff;
const MAP_EQ_UNMAP: u32 = 1 << 31;
const DOORBELL_ARM: u32 = 1 << 31;
const MAX_BACKLOG: usize = 4096;

#[derive(Clone, Copy)]
pub enum Kind {
    Completion = 0x00,
    CommunicationEstablished = 0x02,
    CqError = 0x04,
    QpCatastrophe = 0x05,
    PortChange = 0x09,
    Command = 0x0a,
    QpInvalidRequest = 0x10,
    QpAccessError = 0x11,
    LastWqeReached = 0x13,
    SrqLimit = 0x14,
    CommChannel = 0x18,
    FunctionReset = 0x1c,
    PortManagement = 0x1d,
}

pub struct Event(Entry);

impl Event {
    const KIND: Field = Field::be8(1);
    pub const SUBTYPE: Field = Field::be8(3);
    /// The number of the queue or function that the event is about.
    pub const SUBJECT: Field = Field::be32(4);

    pub fn new(kind: Kind, values: &[(Field, u64)]) -> Self {
        let mut entry = build(values);
        Self::KIND.set(&mut entry, kind as u64);
        Self(entry)
    }

    pub fn about(kind: Kind, subject: u32) -> Self {
        Self::new(kind, &[(Self::SUBJECT, subject.into())])
    }

    pub fn command(token: u32, status: u8, result: u64) -> Self {
        const TOKEN: Field = Field::be16(6);
        const STATUS: Field = Field::be8(15);
        const RESULT: Field = Field::be64(16);

        let values = [
            (TOKEN, token.into()),
            (STATUS, status.into()),
            (RESULT, result),
        ];
        Self::new(Kind::Command, &values)
    }
}

struct Eq {
    ring: Ring,
    vector: usize,
    consumed: u32,
    armed: bool,
    /// Events that wait for room. The model can outrun an emulated CPU as silicon would not.
    backlog: VecDeque<Event>,
}

impl Eq {
    fn deliver(&mut self, bus: &Bus) {
        while !self.ring.is_full(self.consumed) {
            let Some(Event(entry)) = self.backlog.pop_front() else {
                break;
            };
            // A queue that is not in memory loses its events, and has no other way to say so.
            let _ = self.ring.push(bus, &entry);
        }
        if self.armed && self.ring.since(self.consumed) != 0 {
            self.armed = false;
            bus.interrupt(self.ring.buffer.owner, self.vector);
        }
    }
}

#[derive(Default)]
pub struct Events {
    /// Each function numbers its own queues.
    eqs: BTreeMap<(usize, u32), Eq>,
    pub async_eq: Option<u32>,
}

impl Events {
    pub fn create(&mut self, bus: &Bus, command: &Command) -> Outcome {
        let owner = bus.owner(command)?;
        let context: [u8; context::SIZE] = bus.mailbox(command)?;
        let buffer = bus.queue_buffer(owner, context::BUFFER.get64(&context))?;
        let log_entries = context::LOG_ENTRIES.get(&context);
        let eq = Eq {
            ring: Ring::new(bus, buffer, log_entries, LOG_MAX_ENTRIES)?,
            vector: context::VECTOR.get(&context) as usize,
            consumed: 0,
            armed: true,
            backlog: VecDeque::new(),
        };
        let eqn = command.modifier & NUMBER_MASK;
        self.eqs.insert((owner, eqn), eq);
        Ok(())
    }

    pub fn destroy(&mut self, command: &Command) {
        let (owner, _) = split_address(command.input);
        let eqn = command.modifier & NUMBER_MASK;
        self.eqs.remove(&(owner, eqn));
    }

    /// The driver sends all asynchronous events to one queue, so their mask is not kept.
    pub fn map(&mut self, command: &Command) {
        let maps = command.modifier & MAP_EQ_UNMAP == 0;
        self.async_eq = maps.then_some(command.modifier & NUMBER_MASK);
    }

    /// GEN_EQE: the PF's driver passes an event to a VF.
    pub fn generate(&mut self, bus: &mut Bus, command: &Command) -> Outcome {
        let body: [u8; 28] = bus.mailbox(command)?;
        let mut entry = Entry::default();
        entry[..body.len()].copy_from_slice(&body);
        let function = (command.modifier & 0xff) as usize;
        self.post(
            bus,
            function,
            (command.modifier >> 16) & NUMBER_MASK,
            Event(entry),
        );
        Ok(())
    }

    pub fn ring_doorbell(&mut self, bus: &Bus, function: usize, eqn: u32, value: u32) {
        if let Some(eq) = self.eqs.get_mut(&(function, eqn)) {
            eq.consumed = value & !DOORBELL_ARM;
            eq.armed |= value & DOORBELL_ARM != 0;
            eq.deliver(bus);
        }
    }

    pub fn post(&mut self, bus: &mut Bus, function: usize, eqn: u32, event: Event) {
        match self.eqs.get_mut(&(function, eqn)) {
            Some(eq) if eq.backlog.len() < MAX_BACKLOG => {
                eq.backlog.push_back(event);
                eq.deliver(bus);
            }
            Some(_) => bus.note(format_args!("function {function}: EQ {eqn} overflows")),
            None => {}
        }
    }

    /// All but completions go to the PF, whose driver passes them on to the VF that they concern.
    pub fn post_async(&mut self, bus: &mut Bus, event: Event) {
        if let Some(eqn) = self.async_eq {
            self.post(bus, PF, eqn, event);
        }
    }
}
