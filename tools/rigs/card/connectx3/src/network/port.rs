// SPDX-License-Identifier: GPL-2.0

//! A port: the state of its link, and its addresses.
//!
//! The InfiniBand ports are on one subnet, whose manager configures each the moment its link is up.
//! The Ethernet ports are on one switch.

use crate::{
    base::{
        command::{Command, Outcome, Status},
        layout::{Field, GidField},
        limits::MAX_PORTS,
    },
    bus::functions::Bus,
};
use std::{array, time::Instant};
use wire::Link;

pub const LIDS: [u16; MAX_PORTS] = [1, 3];
pub const SM_LID: u16 = 2;
pub const FIRST_MULTICAST_LID: u16 = 0xc000;
pub const LAST_MULTICAST_LID: u16 = 0xfffe;

pub const SUBNET_PREFIX: u64 = 0xfe80 << 48;
pub const NODE_GUID: u64 = 0x0002_c903_00c3_0000;
const FIRST_MAC: u64 = 0x0002_c9c3_0001;
/// The size of each of an Ethernet port's tables.
pub const ADDRESSES: usize = 128;
pub const GUIDS: usize = 128;
pub const GUIDS_PER_BLOCK: usize = 8;
pub const PKEYS: u64 = 128;
pub const DEFAULT_PKEY: u16 = 0xffff;

pub const MTU_2048: u64 = 4;
pub const MTU_4096: u64 = 5;
pub const WIDTH_1X: u64 = 1;
pub const WIDTH_4X: u64 = 2;
/// A packet's lifetime as a power of two times 4.096 µs, as OpenSM has it.
pub const SUBNET_TIMEOUT: u64 = 18;

const DESCRIPTION: &[u8] = b"ConnectX-3 model";

/// There is one partition.
pub fn pkey(index: u32) -> u16 {
    match index {
        0 => DEFAULT_PKEY,
        _ => 0,
    }
}

pub struct Port {
    /// One less than the number that the driver knows it by.
    pub index: usize,
    pub link: Link,
    /// Whether the driver has opened the port.
    pub open: bool,
    pub active: bool,
    pub trained_at: Option<Instant>,
    /// The port's own, and then an alias for each VF; 0 where there is none.
    pub guids: [u64; GUIDS],
    pub description: [u8; 64],
    pub capabilities: u64,
    /// Ethernet's tables, which the PF's driver keeps for all functions; 0 where there is none.
    pub macs: [u64; ADDRESSES],
    pub vlans: [u16; ADDRESSES],
    pub roce_gids: [u128; ADDRESSES],
}

impl Port {
    pub fn new(index: usize, link: Link) -> Self {
        let mut guids = [0; GUIDS];
        guids[0] = NODE_GUID + 1 + index as u64;
        let mut description = [0; 64];
        description[..DESCRIPTION.len()].copy_from_slice(DESCRIPTION);
        Self {
            index,
            link,
            open: false,
            active: false,
            trained_at: None,
            guids,
            description,
            capabilities: 0,
            macs: [0; ADDRESSES],
            vlans: [0; ADDRESSES],
            roce_gids: [0; ADDRESSES],
        }
    }

    pub fn number(&self) -> u64 {
        self.index as u64 + 1
    }

    pub fn lid(&self) -> u16 {
        LIDS[self.index]
    }

    pub fn carries(&self, link: Link) -> bool {
        self.active && self.link == link
    }

    /// An entry of the GID table; 0 if it is empty.
    pub fn gid(&self, index: usize) -> u128 {
        match (self.link, self.guids[index % GUIDS]) {
            (Link::Ethernet, _) => self.roce_gids[index % ADDRESSES],
            (Link::InfiniBand, 0) => 0,
            (Link::InfiniBand, guid) => (u128::from(SUBNET_PREFIX) << 64) | u128::from(guid),
        }
    }

    /// A GID's place in the table. On InfiniBand that is the number of the function that has it.
    pub fn index_of(&self, gid: u128) -> Option<usize> {
        (0..GUIDS).find(|&index| gid != 0 && self.gid(index) == gid)
    }

    /// Writes a block of the GUID table; one beyond its end is left as it is.
    pub fn report_guids(&self, block: usize, data: &mut [u8]) {
        let guids = self.guids.chunks(GUIDS_PER_BLOCK).nth(block);
        for (guid, place) in guids.into_iter().flatten().zip(data.chunks_exact_mut(8)) {
            place.copy_from_slice(&guid.to_be_bytes());
        }
    }

    pub fn own_mac(&self) -> u64 {
        FIRST_MAC + self.index as u64
    }

    pub fn has_mac(&self, mac: u64) -> bool {
        mac != 0 && self.macs.contains(&mac)
    }

    /// SET_PORT. Of what it sets, only the capability mask and the tables of addresses are kept.
    pub fn set(&mut self, bus: &Bus, command: &Command) -> Outcome {
        const INFINIBAND: u32 = 0;
        const CAPABILITIES: Field = Field::be32(4);
        const ETHERNET: u32 = 1;
        const GENERAL: u32 = 0;
        const MAC_TABLE: u32 = 2;
        const VLAN_TABLE: u32 = 3;
        const GID_TABLE: u32 = 5;

        match (command.variant, command.modifier >> 8) {
            (INFINIBAND, _) => self.capabilities = CAPABILITIES.get64(&bus.mailbox::<8>(command)?),
            (ETHERNET, GENERAL) => {}
            (ETHERNET, MAC_TABLE) => {
                let table: [u8; 8 * ADDRESSES] = bus.mailbox(command)?;
                self.macs = array::from_fn(|index| Field::be48(8 * index + 2).get64(&table));
            }
            (ETHERNET, VLAN_TABLE) => {
                let table: [u8; 4 * ADDRESSES] = bus.mailbox(command)?;
                self.vlans =
                    array::from_fn(|index| Field::be32(4 * index).bits(0, 12).get(&table) as u16);
            }
            (ETHERNET, GID_TABLE) => {
                let table: [u8; 16 * ADDRESSES] = bus.mailbox(command)?;
                self.roce_gids = array::from_fn(|index| GidField(16 * index).get(&table));
            }
            _ => return Err(Status::BadOpcode),
        }
        Ok(())
    }
}
