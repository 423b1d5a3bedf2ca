// SPDX-License-Identifier: GPL-2.0

//! As much of a driver as the tests need.
//!
//! All functions use the same bus addresses, so that an access through the wrong one succeeds, and
//! shows. Each has one event queue, one completion queue and one region.

use crate::{
    base::layout::{build, fill, Field},
    bus::{buffer::Entry, functions::PF, settings::Settings},
    device::{
        command::opcode,
        mmio::{self, Bar},
        registers::{self, hcr, HCR_SIZE},
    },
    queues::{
        cq::{self, cqe},
        eq,
        qp::{context, Transport},
        region::mpt,
        wqe::{control, segment, Segment},
    },
    Card, Options,
};
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};
use vm_memory::MmapRegion;
use wire::Link;

pub const FUNCTIONS: usize = 3;
pub const PAGE: u64 = 4096;
pub const MEMORY_SIZE: u64 = 64 * PAGE;

pub const INBOX: u64 = PAGE;
pub const OUTBOX: u64 = 2 * PAGE;
/// Entry N of this table names page N, but for the two that `DATA` swaps.
const MTT: u64 = 3 * PAGE;
const EVENTS: u64 = 4 * PAGE;
const COMPLETIONS: u64 = 5 * PAGE;
const RECORDS: u64 = 6 * PAGE;
/// Two pages, which the region has in the opposite order.
pub const DATA: u64 = 8 * PAGE;
pub const QUEUES: u64 = 16 * PAGE;

pub const REGION_START: u64 = 0x7000_0100;
pub const REGION_LENGTH: u64 = 2 * PAGE - 0x200;
pub const EQN: u32 = 4;
pub const UAR_PAGE: u64 = 128;
pub const QKEY: u64 = 0x1234;
pub const SPECIAL_BASE: u32 = 0x80;
pub const CQ_ENTRIES: u32 = 16;
const EQ_ENTRIES: u32 = 128;
pub const QUEUE_ENTRIES: u32 = 8;
pub const SEND_STRIDE: u64 = 128;
const RECEIVE_STRIDE: u64 = 32;

pub type Values<'a> = &'a [(Field, u64)];

#[derive(Clone, Copy)]
struct Queues {
    owner: usize,
    buffer: u64,
    record: u64,
    sent: u32,
    posted: u32,
}

pub struct Driver {
    pub card: Card,
    queues: BTreeMap<u32, Queues>,
    events_taken: [u32; FUNCTIONS],
    completions_taken: [u32; FUNCTIONS],
}

pub fn table_offset(address: u64) -> u64 {
    address / PAGE * 8
}

pub fn key(function: usize) -> u32 {
    (0x100 + function as u32).rotate_left(8)
}

/// Bytes of a function's own region.
pub fn own(function: usize, offset: u64, length: usize) -> Segment {
    Segment {
        key: key(function),
        address: REGION_START + offset,
        length,
    }
}

pub fn pointer(to: Segment) -> [u8; segment::SIZE] {
    build(&[
        (segment::LENGTH, to.length as u64),
        (segment::KEY, to.key.into()),
        (segment::ADDRESS, to.address),
    ])
}

pub fn inline(data: &[u8]) -> Vec<u8> {
    let header: [u8; 4] = build(&[
        (segment::IS_INLINE, 1),
        (segment::LENGTH, data.len() as u64),
    ]);
    let mut bytes = [&header, data].concat();
    bytes.resize(bytes.len().next_multiple_of(segment::SIZE), 0);
    bytes
}

impl Driver {
    /// A card with two VFs, and its link up.
    pub fn new() -> Self {
        Self::with_ports(&[Link::InfiniBand])
    }

    pub fn with_ports(ports: &[Link]) -> Self {
        let options = Options {
            ports: ports.into(),
            vfs: FUNCTIONS - 1,
            ..Options::default()
        };
        let mut driver = Self {
            card: Card::new(options, Instant::now()),
            queues: BTreeMap::new(),
            events_taken: [0; FUNCTIONS],
            completions_taken: [0; FUNCTIONS],
        };
        for function in &mut driver.card.engine.hca.bus.functions {
            let memory = MmapRegion::new(MEMORY_SIZE as usize).unwrap();
            function.memory.map(0, memory, true);
        }
        driver.start();
        (0..FUNCTIONS).for_each(|function| driver.start_function(function));
        driver.run(opcode::MAP_EQ, EQN, PF, &[]);
        for port in 1..=ports.len() as u32 {
            driver.run(opcode::INIT_PORT, port, PF, &[]);
        }
        driver.card.obey("link up").unwrap();
        driver.events(PF);
        driver
    }

    fn start(&mut self) {
        const ICM_ADDRESS: u64 = 1 << 32;

        let chunk = [ICM_ADDRESS, MTT].map(u64::to_be_bytes);
        self.run(opcode::MAP_ICM, 1, PF, chunk.as_flattened());
        for page in (0..MEMORY_SIZE).step_by(PAGE as usize) {
            let target = if page & !PAGE == DATA {
                page ^ PAGE
            } else {
                page
            };
            self.write(PF, MTT + table_offset(page), &(target | 1).to_be_bytes());
        }
        let settings: [u8; 512] = build(&[
            (Settings::MTT_BASE, ICM_ADDRESS),
            (Settings::LOG_REGIONS, 19),
            (Settings::LOG_GROUP_ENTRY_SIZE, 10),
            (Settings::LOG_GROUP_BUCKETS, 12),
        ]);
        self.run(opcode::INIT_HCA, 0, PF, &settings);
        self.run(opcode::CONF_SPECIAL_QP, SPECIAL_BASE, PF, &[]);
    }

    fn start_function(&mut self, function: usize) {
        let eq: [u8; eq::context::SIZE] = build(&[
            (eq::context::LOG_ENTRIES, EQ_ENTRIES.ilog2().into()),
            (eq::context::BUFFER, table_offset(EVENTS)),
        ]);
        self.run(opcode::SW2HW_EQ, EQN, function, &eq);
        let cq: [u8; cq::context::SIZE] = build(&[
            (cq::context::LOG_ENTRIES, CQ_ENTRIES.ilog2().into()),
            (cq::context::UAR_PAGE, UAR_PAGE),
            (cq::context::EQ, EQN.into()),
            (cq::context::BUFFER, table_offset(COMPLETIONS)),
            (cq::context::DOORBELL_RECORD, RECORDS),
        ]);
        self.run(opcode::SW2HW_CQ, function as u32, function, &cq);
        self.register(function, &[]);
    }

    /// Makes the function's region, with all rights unless `changes` says otherwise.
    pub fn register(&mut self, function: usize, changes: Values) {
        let index = key(function).rotate_right(8);
        let mut entry: [u8; mpt::SIZE] = build(&[
            (mpt::LOCAL_WRITE, 1),
            (mpt::REMOTE_READ, 1),
            (mpt::REMOTE_WRITE, 1),
            (mpt::INDEX, index.into()),
            (mpt::START, REGION_START),
            (mpt::LENGTH, REGION_LENGTH),
            (mpt::TABLE_OFFSET, table_offset(DATA)),
            (mpt::PAGE_SHIFT, 12),
        ]);
        fill(&mut entry, changes);
        self.run(opcode::SW2HW_MPT, index, function, &entry);
    }

    pub fn write(&self, function: usize, address: u64, data: &[u8]) {
        let memory = &self.card.engine.hca.bus.functions[function].memory;
        memory.write(address, data).unwrap();
    }

    pub fn read(&self, function: usize, address: u64, length: usize) -> Vec<u8> {
        let mut data = vec![0; length];
        let memory = &self.card.engine.hca.bus.functions[function].memory;
        memory.read(address, &mut data).unwrap();
        data
    }

    fn region_address(offset: u64) -> u64 {
        (DATA + REGION_START % PAGE + offset) ^ PAGE
    }

    pub fn write_region(&self, function: usize, offset: u64, data: &[u8]) {
        for (offset, &byte) in (offset..).zip(data) {
            self.write(function, Self::region_address(offset), &[byte]);
        }
    }

    pub fn read_region(&self, function: usize, offset: u64, length: u64) -> Vec<u8> {
        let byte = |offset| self.read(function, Self::region_address(offset), 1)[0];
        (offset..offset + length).map(byte).collect()
    }

    /// Runs a command, and gives the register as the card left it.
    pub fn command(&mut self, values: Values) -> [u8; HCR_SIZE] {
        let mut register: [u8; HCR_SIZE] = build(values);
        hcr::GO.set(&mut register, 1);
        self.card
            .write_bar(PF, Bar::Registers, registers::HCR, &register);
        (self.card).read_bar(PF, Bar::Registers, registers::HCR, &mut register);
        register
    }

    pub fn attempt(&mut self, opcode: u32, modifier: u32, owner: usize, inbox: &[u8]) -> u32 {
        self.write(PF, INBOX, inbox);
        hcr::STATUS.get(&self.command(&[
            (hcr::OPCODE, opcode.into()),
            (hcr::MODIFIER, modifier.into()),
            (hcr::INPUT, INBOX | owner as u64),
            (hcr::OUTPUT, OUTBOX),
        ]))
    }

    pub fn run(&mut self, opcode: u32, modifier: u32, owner: usize, inbox: &[u8]) {
        let status = self.attempt(opcode, modifier, owner, inbox);
        assert_eq!(status, 0, "command {opcode:#x}");
    }

    pub fn doorbell(&mut self, function: usize, offset: u64, dwords: &[u32]) {
        let bytes: Vec<u8> = dwords
            .iter()
            .flat_map(|dword| dword.to_be_bytes())
            .collect();
        self.card.write_bar(function, Bar::Uar, offset, &bytes);
    }

    pub fn pass(&mut self, time: Duration) {
        self.card.engine.hca.bus.now += time;
        self.card.engine.run_timers();
    }

    /// Makes a queue pair and takes it to RTS, with `settings` in every transition.
    pub fn create_qp(&mut self, owner: usize, qpn: u32, transport: Transport, settings: Values) {
        let number = self.queues.len() as u64;
        let (buffer, record) = (QUEUES + number * PAGE, RECORDS + 8 * (1 + number));
        for index in 0..u64::from(QUEUE_ENTRIES) {
            self.write(owner, buffer + index * SEND_STRIDE, &[0x80]);
        }
        let shape = |stride: u64| u64::from((QUEUE_ENTRIES.ilog2() << 3) | (stride.ilog2() - 4));
        let mut mailbox: [u8; context::SIZE] = build(&[
            (
                context::TRANSPORT,
                (transport as u64).min(Transport::Raw as u64),
            ),
            (
                context::IS_ETHERNET,
                (transport == Transport::Ethernet).into(),
            ),
            (context::SQ_SHAPE, shape(SEND_STRIDE)),
            (context::RQ_SHAPE, shape(RECEIVE_STRIDE)),
            (context::UAR_PAGE, UAR_PAGE),
            (context::SEND_CQ, owner as u64),
            (context::RECEIVE_CQ, owner as u64),
            (context::DOORBELL_RECORD, record),
            (context::QKEY, QKEY),
            (context::BUFFER, table_offset(buffer)),
        ]);
        fill(&mut mailbox, settings);
        for step in [opcode::RST2INIT_QP, opcode::INIT2RTR_QP, opcode::RTR2RTS_QP] {
            self.run(step, qpn, owner, &mailbox);
        }
        let queues = Queues {
            owner,
            buffer,
            record,
            sent: 0,
            posted: 0,
        };
        self.queues.insert(qpn, queues);
    }

    pub fn post_receive(&mut self, qpn: u32, into: Segment) {
        let queues = self.queues[&qpn];
        let slot = u64::from(queues.posted % QUEUE_ENTRIES);
        let at = queues.buffer + u64::from(QUEUE_ENTRIES) * SEND_STRIDE + slot * RECEIVE_STRIDE;
        let end = build(&[(segment::KEY, segment::END_KEY.into())]);
        self.write(queues.owner, at, [pointer(into), end].as_flattened());
        self.write(
            queues.owner,
            queues.record,
            &(queues.posted + 1).to_be_bytes(),
        );
        self.queues.get_mut(&qpn).unwrap().posted += 1;
    }

    /// Writes a signaled request, and does not ring.
    pub fn write_send(&mut self, qpn: u32, opcode: u32, body: &[&[u8]]) {
        self.write_request(qpn, &[(control::OPCODE, opcode.into())], body);
    }

    fn write_request(&mut self, qpn: u32, settings: Values, body: &[&[u8]]) {
        let (queues, body) = (self.queues[&qpn], body.concat());
        let mut control: [u8; control::SIZE] = build(&[
            (control::ODD_LAP, (queues.sent / QUEUE_ENTRIES).into()),
            (control::UNITS, 1 + (body.len() / control::SIZE) as u64),
            (control::SIGNALED, 3),
            (control::IMMEDIATE, 0xfeed),
        ]);
        fill(&mut control, settings);
        for (ahead, block) in (0..).zip([&control[..], &body].concat().chunks(SEND_STRIDE as usize))
        {
            let slot = (queues.sent + ahead) % QUEUE_ENTRIES;
            self.write(
                queues.owner,
                queues.buffer + u64::from(slot) * SEND_STRIDE,
                block,
            );
            self.queues.get_mut(&qpn).unwrap().sent += 1;
        }
    }

    pub fn send_with(&mut self, qpn: u32, settings: Values, body: &[&[u8]]) {
        self.write_request(qpn, settings, body);
        self.ring(self.queues[&qpn].owner, UAR_PAGE, qpn);
    }

    pub fn ring(&mut self, function: usize, page: u64, qpn: u32) {
        self.doorbell(function, page * PAGE + mmio::SEND_DOORBELL, &[qpn << 8]);
    }

    pub fn send(&mut self, qpn: u32, opcode: u32, body: &[&[u8]]) {
        self.send_with(qpn, &[(control::OPCODE, opcode.into())], body);
    }

    fn take(&self, function: usize, ring: u64, size: u32, taken: u32) -> Vec<Entry> {
        let entry = |count: u32| {
            let bytes = self.read(function, ring + u64::from(count % size) * 32, 32);
            let is_new = (bytes[31] >> 7 == 1) == (count & size != 0);
            is_new.then(|| bytes.try_into().unwrap())
        };
        (taken..).map_while(entry).collect()
    }

    /// Takes the new events, and arms the queue.
    pub fn events(&mut self, function: usize) -> Vec<Entry> {
        let events = self.take(function, EVENTS, EQ_ENTRIES, self.events_taken[function]);
        self.events_taken[function] += events.len() as u32;
        let doorbell = u64::from(EQN / 4) * PAGE + mmio::EQ_DOORBELLS;
        self.doorbell(
            function,
            doorbell,
            &[(1 << 31) | self.events_taken[function]],
        );
        events
    }

    pub fn event_kinds(&mut self, function: usize) -> Vec<u8> {
        self.events(function).iter().map(|event| event[1]).collect()
    }

    pub fn completions(&mut self, function: usize) -> Vec<Entry> {
        let taken = self.completions_taken[function];
        let completions = self.take(function, COMPLETIONS, CQ_ENTRIES, taken);
        let taken = taken + completions.len() as u32;
        self.completions_taken[function] = taken;
        self.write(function, RECORDS, &taken.to_be_bytes());
        completions
    }

    /// The syndrome of each new completion; 0 is success.
    pub fn syndromes(&mut self, function: usize) -> Vec<u8> {
        let syndrome = |entry: &Entry| cqe::SYNDROME.get(entry) as u8;
        self.completions(function).iter().map(syndrome).collect()
    }
}
