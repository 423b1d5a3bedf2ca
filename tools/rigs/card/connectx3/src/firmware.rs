// SPDX-License-Identifier: GPL-2.0

//! What the firmware says about the card, and the settings that the driver starts it with.

use crate::{
    card::{Card, Hca},
    command::{Command, Outcome},
    layout::{build, Field},
    mmio,
    pci::UAR_BAR_SIZE,
    port,
};

// Limits, as powers of two. They also bound the memory that a guest can make the model use.
pub const LOG_QPS: u64 = 18;
pub const LOG_CQS: u64 = 16;
pub const LOG_SRQS: u64 = 16;
pub const LOG_REGIONS: u64 = 20;
pub const LOG_GROUPS: u64 = 13;
pub const LOG_CQ_ENTRIES: u64 = 16;
/// A message is copied whole while the card does nothing else, so it must be short.
pub const LOG_MESSAGE_SIZE: u64 = 24;
const LOG_WORK_REQUESTS: u64 = 14;

pub const AUXILIARY_PAGES: u64 = 1;

type Mailbox = [u8; 256];

/// QUERY_FW. Every offset is in BAR 0.
pub fn description() -> Mailbox {
    const PAGES: Field = Field::be16(0x00);
    const MAJOR: Field = Field::be16(0x02);
    const SUBMINOR: Field = Field::be16(0x04);
    const MINOR: Field = Field::be16(0x06);
    const INTERFACE_REVISION: Field = Field::be16(0x0a);
    const LOG_COMMANDS: Field = Field::be8(0x0f);
    const CLEAR_INTERRUPT: Field = Field::be64(0x20);
    const ERROR_BUFFER: Field = Field::be64(0x30);
    const ERROR_BUFFER_DWORDS: Field = Field::be32(0x38);
    const COMM_PAGE: Field = Field::be64(0x40);

    build(&[
        (PAGES, 16),
        (MAJOR, 2),
        (MINOR, 42),
        (SUBMINOR, 5000),
        (INTERFACE_REVISION, 3),
        (LOG_COMMANDS, 4),
        (CLEAR_INTERRUPT, mmio::CLEAR_INTERRUPT),
        (ERROR_BUFFER, mmio::ERROR_BUFFER),
        (ERROR_BUFFER_DWORDS, 16),
        (COMM_PAGE, mmio::COMM_PAGE),
    ])
}

mod cap {
    use super::Field;

    pub const LOG_SRQ_SIZE: Field = Field::be8(0x10);
    pub const LOG_QP_SIZE: Field = Field::be8(0x11);
    pub const LOG_RESERVED_QPS: Field = Field::be8(0x12);
    pub const LOG_QPS: Field = Field::be8(0x13);
    pub const LOG_RESERVED_SRQS: Field = Field::be8(0x14).bits(4, 4);
    pub const LOG_SRQS: Field = Field::be8(0x15);
    pub const LOG_CQ_SIZE: Field = Field::be8(0x19);
    pub const LOG_RESERVED_CQS: Field = Field::be8(0x1a);
    pub const LOG_CQS: Field = Field::be8(0x1b);
    pub const LOG_MPTS: Field = Field::be8(0x1d);
    pub const LOG_RESERVED_EQS: Field = Field::be8(0x1e);
    pub const LOG_EQS: Field = Field::be8(0x1f);
    pub const LOG_RESERVED_MTTS: Field = Field::be8(0x20).bits(4, 4);
    pub const LOG_RESERVED_MPTS: Field = Field::be8(0x22);
    pub const LOG_REQUESTER_READS: Field = Field::be8(0x29);
    pub const LOG_RESPONDER_READS: Field = Field::be8(0x2b);
    pub const LOG_ALL_READS: Field = Field::be8(0x2f);
    pub const ACK_DELAY: Field = Field::be8(0x35);
    pub const PORTS: Field = Field::be8(0x37);
    pub const LOG_MESSAGE_SIZE: Field = Field::be8(0x38);
    pub const RC: Field = Field::be64(0x40).bit(0);
    pub const UD: Field = Field::be64(0x40).bit(2);
    pub const SRQ: Field = Field::be64(0x40).bit(6);
    pub const UD_MULTICAST: Field = Field::be64(0x40).bit(21);
    pub const UNICAST_STEERING: Field = Field::be64(0x40).bit(41);
    pub const MULTICAST_STEERING: Field = Field::be64(0x40).bit(42);
    pub const COUNTERS: Field = Field::be64(0x40).bit(48);
    pub const PORT_MANAGEMENT_EVENTS: Field = Field::be64(0x40).bit(59);
    pub const RESERVED_UARS: Field = Field::be8(0x48).bits(4, 4);
    pub const LOG_UAR_MEGABYTES: Field = Field::be8(0x49);
    pub const LOG_PAGE_SIZE: Field = Field::be8(0x4b);
    pub const SEND_SEGMENTS: Field = Field::be8(0x51);
    pub const SEND_WQE_SIZE: Field = Field::be16(0x52);
    pub const RECEIVE_SEGMENTS: Field = Field::be8(0x55);
    pub const RECEIVE_WQE_SIZE: Field = Field::be16(0x56);
    pub const LOG_QPS_PER_GROUP: Field = Field::be8(0x61);
    pub const LOG_GROUPS: Field = Field::be8(0x63);
    pub const RESERVED_PDS: Field = Field::be8(0x64).bits(4, 4);
    pub const LOG_PDS: Field = Field::be8(0x65);
    pub const COUNTER_SETS: Field = Field::be32(0x68);
    pub const RDMARC_ENTRY_SIZE: Field = Field::be16(0x80);
    pub const QPC_ENTRY_SIZE: Field = Field::be16(0x82);
    pub const AUXC_ENTRY_SIZE: Field = Field::be16(0x84);
    pub const ALTC_ENTRY_SIZE: Field = Field::be16(0x86);
    pub const EQC_ENTRY_SIZE: Field = Field::be16(0x88);
    pub const CQC_ENTRY_SIZE: Field = Field::be16(0x8a);
    pub const SRQC_ENTRY_SIZE: Field = Field::be16(0x8c);
    pub const CMPT_ENTRY_SIZE: Field = Field::be16(0x8e);
    pub const MTT_ENTRY_SIZE: Field = Field::be16(0x90);
    pub const DMPT_ENTRY_SIZE: Field = Field::be16(0x92);
    pub const ICM_SIZE: Field = Field::be64(0xa0);
}

/// QUERY_DEV_CAP. What it leaves out, such as BlueFlame and flow steering, the driver does without.
pub fn capabilities() -> Mailbox {
    build(&[
        (cap::LOG_SRQ_SIZE, LOG_WORK_REQUESTS),
        (cap::LOG_QP_SIZE, LOG_WORK_REQUESTS),
        (cap::LOG_RESERVED_QPS, 6),
        (cap::LOG_QPS, LOG_QPS),
        (cap::LOG_RESERVED_SRQS, 6),
        (cap::LOG_SRQS, LOG_SRQS),
        (cap::LOG_CQ_SIZE, LOG_CQ_ENTRIES),
        (cap::LOG_RESERVED_CQS, 7),
        (cap::LOG_CQS, LOG_CQS),
        (cap::LOG_MPTS, LOG_REGIONS),
        (cap::LOG_RESERVED_EQS, 2),
        (cap::LOG_EQS, 6),
        (cap::LOG_RESERVED_MTTS, 4),
        (cap::LOG_RESERVED_MPTS, 8),
        (cap::LOG_REQUESTER_READS, 7),
        (cap::LOG_RESPONDER_READS, 7),
        (cap::LOG_ALL_READS, 24),
        (cap::ACK_DELAY, 15),
        (cap::PORTS, 1),
        (cap::LOG_MESSAGE_SIZE, LOG_MESSAGE_SIZE),
        (cap::RC, 1),
        (cap::UD, 1),
        (cap::SRQ, 1),
        (cap::UD_MULTICAST, 1),
        // The PF attaches a VF's queue pairs to groups only if both kinds of steering are there.
        (cap::UNICAST_STEERING, 1),
        (cap::MULTICAST_STEERING, 1),
        (cap::COUNTERS, 1),
        (cap::PORT_MANAGEMENT_EVENTS, 1),
        (cap::RESERVED_UARS, 1),
        (cap::LOG_UAR_MEGABYTES, (UAR_BAR_SIZE >> 20).ilog2().into()),
        (cap::LOG_PAGE_SIZE, 12),
        (cap::SEND_SEGMENTS, 32),
        (cap::SEND_WQE_SIZE, 1008),
        (cap::RECEIVE_SEGMENTS, 32),
        (cap::RECEIVE_WQE_SIZE, 512),
        (cap::LOG_QPS_PER_GROUP, 8),
        (cap::LOG_GROUPS, LOG_GROUPS),
        (cap::RESERVED_PDS, 4),
        (cap::LOG_PDS, 17),
        (cap::COUNTER_SETS, 128),
        (cap::RDMARC_ENTRY_SIZE, 32),
        (cap::QPC_ENTRY_SIZE, 256),
        (cap::AUXC_ENTRY_SIZE, 128),
        (cap::ALTC_ENTRY_SIZE, 64),
        (cap::EQC_ENTRY_SIZE, 64),
        (cap::CQC_ENTRY_SIZE, 64),
        (cap::SRQC_ENTRY_SIZE, 128),
        (cap::CMPT_ENTRY_SIZE, 64),
        (cap::MTT_ENTRY_SIZE, 8),
        (cap::DMPT_ENTRY_SIZE, 64),
        (cap::ICM_SIZE, 1 << 36),
    ])
}

/// QUERY_ADAPTER: a board id, in dwords whose bytes the driver swaps.
pub fn adapter() -> Mailbox {
    const BOARD_ID: usize = 0x20 + 0xd0;

    let mut mailbox = [0; 256];
    let name = b"CX3_MODEL\0\0\0";
    mailbox[BOARD_ID..][..name.len()].copy_from_slice(name);
    mailbox[BOARD_ID..]
        .chunks_exact_mut(4)
        .for_each(<[u8]>::reverse);
    mailbox
}

/// QUERY_PORT.
pub fn port(link_up: bool) -> Mailbox {
    const LINK_UP: Field = Field::be8(0x00).bit(7);
    const INFINIBAND: Field = Field::be8(0x00).bit(0);
    const MTU: Field = Field::be8(0x01);
    const WIDTHS: Field = Field::be8(0x06);
    const LOG_GUIDS: Field = Field::be8(0x07).bits(4, 4);
    const LOG_PKEYS: Field = Field::be8(0x07).bits(0, 4);
    const LOG_VLANS: Field = Field::be8(0x0a).bits(4, 4);
    const LOG_MACS: Field = Field::be8(0x0a).bits(0, 4);
    const VIRTUAL_LANES: Field = Field::be8(0x0b);

    build(&[
        (LINK_UP, link_up.into()),
        (INFINIBAND, 1),
        (MTU, port::MTU_4096),
        (WIDTHS, port::WIDTH_1X | port::WIDTH_4X),
        (LOG_GUIDS, port::GUIDS.ilog2().into()),
        (LOG_PKEYS, port::PKEYS.ilog2().into()),
        (LOG_VLANS, 7),
        (LOG_MACS, 7),
        (VIRTUAL_LANES, 4),
    ])
}

/// INIT_HCA's mailbox.
pub struct Settings(pub [u8; 512]);

impl Default for Settings {
    fn default() -> Self {
        Self([0; 512])
    }
}

impl Settings {
    const GLOBAL_CAPABILITIES: Field = Field::be8(0x04);
    pub const LOG_GROUP_ENTRY_SIZE: Field = Field::be8(0xd3).bits(0, 5);
    pub const LOG_GROUP_BUCKETS: Field = Field::be8(0xd7).bits(0, 5);
    pub const LOG_REGIONS: Field = Field::be8(0xfb).bits(0, 5);
    pub const MTT_BASE: Field = Field::be64(0x100);

    pub fn get(&self, field: Field) -> u64 {
        field.get64(&self.0)
    }

    /// QUERY_HCA, from which a VF learns what the PF chose.
    pub fn report(&self) -> [u8; 512] {
        let mut report = self.0;
        Self::GLOBAL_CAPABILITIES.set(&mut report, 0);
        report
    }
}

impl Card {
    /// MOD_STAT_CFG. Of what it can set and query, only the port's GUID matters here.
    pub(crate) fn static_configuration(&self, command: &Command) -> Outcome {
        const QUERY: u32 = 2;
        const GUID_HIGH: Field = Field::be32(0x14);
        const GUID_LOW: Field = Field::be32(0x1c);

        if command.variant != QUERY {
            return Ok(());
        }
        let guid = [(GUID_HIGH, port::GUID >> 32), (GUID_LOW, port::GUID)];
        self.reply(command, &build::<256>(&guid))
    }

    pub(crate) fn close_hca(&mut self) {
        self.hca = Hca::default();
        self.port.reset();
    }
}
