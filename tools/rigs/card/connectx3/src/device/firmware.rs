// SPDX-License-Identifier: GPL-2.0

//! What the firmware says about the card.

use crate::{
    base::{
        layout::{build, Field},
        limits::{
            LOG_CQS, LOG_CQ_ENTRIES, LOG_GROUPS, LOG_MESSAGE_SIZE, LOG_QPS, LOG_REGIONS, LOG_SRQS,
            LOG_WORK_REQUESTS,
        },
    },
    bus::pci::UAR_BAR_SIZE,
    device::registers,
    network::{
        frame::MAX_FRAME,
        port::{self, Port},
    },
};
use wire::Link;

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
        (CLEAR_INTERRUPT, registers::CLEAR_INTERRUPT),
        (ERROR_BUFFER, registers::ERROR_BUFFER),
        (ERROR_BUFFER_DWORDS, 16),
        (COMM_PAGE, registers::COMM_PAGE),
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
    pub const TOEPLITZ_HASH: Field = Field::be8(0x2e).bit(4);
    pub const LOG_ALL_READS: Field = Field::be8(0x2f);
    pub const ACK_DELAY: Field = Field::be8(0x35);
    pub const PORTS: Field = Field::be8(0x37);
    pub const LOG_MESSAGE_SIZE: Field = Field::be8(0x38);
    pub const RC: Field = Field::be64(0x40).bit(0);
    pub const UD: Field = Field::be64(0x40).bit(2);
    pub const SRQ: Field = Field::be64(0x40).bit(6);
    pub const MIXED_PORTS: Field = Field::be64(0x40).bit(12);
    pub const ROCE: Field = Field::be64(0x40).bit(30);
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
    pub const UPDATE_QP: Field = Field::be32(0x70).bit(16);
    pub const VLAN_CONTROL: Field = Field::be32(0x70).bit(26);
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
    pub const LOCAL_INVALIDATE: Field = Field::be32(0x94).bit(6);
    pub const REMOTE_INVALIDATE: Field = Field::be32(0x94).bit(7);
    pub const FAST_REGISTRATION: Field = Field::be32(0x94).bit(11);
    pub const ICM_SIZE: Field = Field::be64(0xa0);
}

/// QUERY_DEV_CAP. What it leaves out, such as BlueFlame and flow steering, the driver does without.
pub fn capabilities(ports: usize) -> Mailbox {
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
        (cap::TOEPLITZ_HASH, 1),
        (cap::LOG_ALL_READS, 24),
        (cap::ACK_DELAY, 15),
        (cap::PORTS, ports as u64),
        (cap::LOG_MESSAGE_SIZE, LOG_MESSAGE_SIZE),
        (cap::RC, 1),
        (cap::UD, 1),
        (cap::SRQ, 1),
        (cap::MIXED_PORTS, 1),
        (cap::ROCE, 1),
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
        (cap::UPDATE_QP, 1),
        (cap::VLAN_CONTROL, 1),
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
        (cap::LOCAL_INVALIDATE, 1),
        (cap::REMOTE_INVALIDATE, 1),
        (cap::FAST_REGISTRATION, 1),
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
pub fn port(port: &Port) -> Mailbox {
    const LINK_UP: Field = Field::be8(0x00).bit(7);
    const INFINIBAND: Field = Field::be8(0x00).bit(0);
    const ETHERNET: Field = Field::be8(0x00).bit(1);
    const MTU: Field = Field::be8(0x01);
    const ETHERNET_MTU: Field = Field::be16(0x02);
    const ETHERNET_SPEED: Field = Field::be8(0x05);
    const WIDTHS: Field = Field::be8(0x06);
    const LOG_GUIDS: Field = Field::be8(0x07).bits(4, 4);
    const LOG_PKEYS: Field = Field::be8(0x07).bits(0, 4);
    const LOG_VLANS: Field = Field::be8(0x0a).bits(4, 4);
    const LOG_MACS: Field = Field::be8(0x0a).bits(0, 4);
    const VIRTUAL_LANES: Field = Field::be8(0x0b);
    const MAC: Field = Field::be48(0x12);
    const SPEED_40_GBPS: u64 = 0x40;

    build(&[
        (LINK_UP, port.active.into()),
        (INFINIBAND, (port.link == Link::InfiniBand).into()),
        (ETHERNET, (port.link == Link::Ethernet).into()),
        (ETHERNET_MTU, MAX_FRAME as u64),
        (ETHERNET_SPEED, SPEED_40_GBPS),
        (MAC, port.own_mac()),
        (MTU, port::MTU_4096),
        (WIDTHS, port::WIDTH_1X | port::WIDTH_4X),
        (LOG_GUIDS, port::GUIDS.ilog2().into()),
        (LOG_PKEYS, port::PKEYS.ilog2().into()),
        (LOG_VLANS, port::ADDRESSES.ilog2().into()),
        (LOG_MACS, port::ADDRESSES.ilog2().into()),
        (VIRTUAL_LANES, 4),
    ])
}

/// MOD_STAT_CFG's answer about a port. Of what it can query, only the GUID matters here.
pub fn static_configuration(port: &Port) -> Mailbox {
    const GUID_HIGH: Field = Field::be32(0x14);
    const GUID_LOW: Field = Field::be32(0x1c);

    build(&[(GUID_HIGH, port.guids[0] >> 32), (GUID_LOW, port.guids[0])])
}
