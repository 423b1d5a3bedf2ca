// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand port: its link, its GUIDs, and the agent (SMA) that reports on them.
//!
//! The subnet has this port and a subnet manager, which configures it the moment the link is up.

use crate::{
    card::Card,
    command::{Command, Outcome, Status},
    eq::{Event, Kind},
    layout::{fill, Field},
    packet::mad::{self, Mad},
};
use std::time::{Duration, Instant};

pub const LID: u16 = 1;
pub const SM_LID: u16 = 2;
pub const FIRST_MULTICAST_LID: u16 = 0xc000;
pub const LAST_MULTICAST_LID: u16 = 0xfffe;

pub const SUBNET_PREFIX: u64 = 0xfe80 << 48;
const VENDOR_OUI: u64 = 0x00_02c9;
const NODE_GUID: u64 = 0x0002_c903_00c3_0000;
pub const GUID: u64 = NODE_GUID + 1;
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
    link_delay: Option<Duration>,
    /// Whether the driver has opened the port.
    pub open: bool,
    pub active: bool,
    pub trained_at: Option<Instant>,
    /// The port's own, and then an alias for each VF; 0 where there is none.
    pub guids: [u64; GUIDS],
    /// Whether a path to or from an alias has a hop limit, and so its packets a GRH.
    pub global_routes: bool,
    pub description: [u8; 64],
    capabilities: u64,
}

impl Port {
    pub fn new(link_delay: Option<Duration>) -> Self {
        let mut guids = [0; GUIDS];
        guids[0] = GUID;
        let mut description = [0; 64];
        description[..DESCRIPTION.len()].copy_from_slice(DESCRIPTION);
        Self {
            link_delay,
            open: false,
            active: false,
            trained_at: None,
            guids,
            global_routes: true,
            description,
            capabilities: 0,
        }
    }

    pub fn reset(&mut self) {
        *self = Self {
            global_routes: self.global_routes,
            ..Self::new(self.link_delay)
        };
    }

    pub fn gid(&self, index: usize) -> u128 {
        (u128::from(SUBNET_PREFIX) << 64) | u128::from(self.guids[index % GUIDS])
    }

    /// A GID's place in the table, which is also the number of the function that has it.
    pub fn index_of(&self, gid: u128) -> Option<usize> {
        (0..GUIDS).find(|&index| self.guids[index] != 0 && self.gid(index) == gid)
    }

    /// Writes a block of the GUID table; one beyond its end is left as it is.
    pub fn report_guids(&self, block: usize, data: &mut [u8]) {
        let guids = self.guids.chunks(GUIDS_PER_BLOCK).nth(block);
        for (guid, place) in guids.into_iter().flatten().zip(data.chunks_exact_mut(8)) {
            place.copy_from_slice(&guid.to_be_bytes());
        }
    }

    /// MAD_IFC. Nothing can be set this way, as the subnet manager is built in.
    pub fn answer(&self, mut mad: Mad) -> Mad {
        const CLASSES: [u32; 2] = [0x01, 0x81];
        const DATA: usize = 64;
        const NODE_DESCRIPTION: u32 = 0x10;
        const NODE_INFO: u32 = 0x11;
        const GUID_INFO: u32 = 0x14;
        const PORT_INFO: u32 = 0x15;
        const PKEY_TABLE: u32 = 0x16;
        const SL_TO_VL_TABLE: u32 = 0x17;

        let is_get = CLASSES.contains(&mad::CLASS.get(&mad)) && mad::METHOD.get(&mad) == mad::GET;
        let block = mad::ATTRIBUTE_MODIFIER.get(&mad) as usize;
        let (mut data, mut status) = ([0; 64], 0);
        match is_get.then(|| mad::ATTRIBUTE.get(&mad)) {
            Some(NODE_DESCRIPTION) => data = self.description,
            Some(NODE_INFO) => node_info(&mut data),
            Some(GUID_INFO) => self.report_guids(block, &mut data),
            Some(PORT_INFO) => self.port_info(&mut data),
            Some(PKEY_TABLE) if block == 0 => Field::be16(0).set(&mut data, DEFAULT_PKEY.into()),
            Some(PKEY_TABLE | SL_TO_VL_TABLE) => {}
            _ => status = mad::UNSUPPORTED,
        }
        mad[DATA..][..data.len()].copy_from_slice(&data);
        let method = (mad::GET | mad::RESPONSE).into();
        fill(&mut mad, &[(mad::METHOD, method), (mad::STATUS, status)]);
        mad
    }

    fn port_info(&self, data: &mut [u8]) {
        const PREFIX: Field = Field::be64(8);
        const OWN_LID: Field = Field::be16(16);
        const MASTER_LID: Field = Field::be16(18);
        const CAPABILITIES: Field = Field::be32(20);
        const NUMBER: Field = Field::be8(28);
        const WIDTHS_ENABLED: Field = Field::be8(29);
        const WIDTHS_SUPPORTED: Field = Field::be8(30);
        const WIDTH: Field = Field::be8(31);
        const SPEEDS_SUPPORTED: Field = Field::be8(32).bits(4, 4);
        const STATE: Field = Field::be8(32).bits(0, 4);
        const PHYSICAL_STATE: Field = Field::be8(33).bits(4, 4);
        const SPEED: Field = Field::be8(35).bits(4, 4);
        const SPEEDS_ENABLED: Field = Field::be8(35).bits(0, 4);
        const MTU: Field = Field::be8(36).bits(4, 4);
        const LANES: Field = Field::be8(37).bits(4, 4);
        const MAX_MTU: Field = Field::be8(41).bits(0, 4);
        const GUID_COUNT: Field = Field::be8(50);
        const TIMEOUT: Field = Field::be8(51).bits(0, 5);

        const SDR: u64 = 1;
        const DDR: u64 = 2;
        const DOWN_AND_POLLING: (u64, u64) = (1, 2);
        const ACTIVE_AND_UP: (u64, u64) = (4, 5);

        let ((state, physical_state), lid, sm_lid) = match self.active {
            true => (ACTIVE_AND_UP, LID, SM_LID),
            false => (DOWN_AND_POLLING, 0, 0),
        };
        let values = [
            (PREFIX, SUBNET_PREFIX),
            (OWN_LID, lid.into()),
            (MASTER_LID, sm_lid.into()),
            (CAPABILITIES, self.capabilities),
            (NUMBER, 1),
            (WIDTHS_ENABLED, WIDTH_1X | WIDTH_4X),
            (WIDTHS_SUPPORTED, WIDTH_1X | WIDTH_4X),
            (WIDTH, WIDTH_4X),
            (SPEEDS_SUPPORTED, SDR | DDR),
            (SPEEDS_ENABLED, SDR | DDR),
            // At QDR the driver would go on to ask for a vendor's attribute.
            (SPEED, DDR),
            (STATE, state),
            (PHYSICAL_STATE, physical_state),
            (MTU, MTU_4096),
            (MAX_MTU, MTU_4096),
            (LANES, 1),
            (GUID_COUNT, GUIDS as u64),
            (TIMEOUT, SUBNET_TIMEOUT),
        ];
        fill(data, &values);
    }
}

fn node_info(data: &mut [u8]) {
    const BASE_VERSION: Field = Field::be8(0);
    const CLASS_VERSION: Field = Field::be8(1);
    const NODE_TYPE: Field = Field::be8(2);
    const PORTS: Field = Field::be8(3);
    const SYSTEM: Field = Field::be64(4);
    const NODE: Field = Field::be64(12);
    const PORT: Field = Field::be64(20);
    const PARTITIONS: Field = Field::be16(28);
    const DEVICE: Field = Field::be16(30);
    const PORT_NUMBER: Field = Field::be8(36);
    const VENDOR: Field = Field::be32(36).bits(0, 24);
    const CHANNEL_ADAPTER: u64 = 1;

    let values = [
        (BASE_VERSION, 1),
        (CLASS_VERSION, 1),
        (NODE_TYPE, CHANNEL_ADAPTER),
        (PORTS, 1),
        (SYSTEM, NODE_GUID),
        (NODE, NODE_GUID),
        (PORT, GUID),
        (PARTITIONS, PKEYS),
        (DEVICE, 0x1003),
        (PORT_NUMBER, 1),
        (VENDOR, VENDOR_OUI),
    ];
    fill(data, &values);
}

mod event {
    use super::Field;

    pub const CHANGED_PORT: Field = Field::be32(12).bits(28, 4);
    pub const DOWN: u64 = 1;
    pub const ACTIVE: u64 = 4;

    pub const MANAGED_PORT: Field = Field::be8(7);
    pub const GUID_INFO: u64 = 0x14;
    /// The table in runs of 32, and a bit for each GUID of the run.
    pub const GUID_RUN: Field = Field::be32(8);
    pub const GUID_MASK: Field = Field::be32(12);
    pub const PORT_INFO: u64 = 0x15;
    pub const SM_LID: Field = Field::be16(8);
    pub const LID: Field = Field::be16(10);
    pub const SM_LID_CHANGED: Field = Field::be32(12).bit(0);
    pub const LID_CHANGED: Field = Field::be32(12).bit(2);
}

impl Card {
    /// mlx4_ib opens the port before it listens for events, so the link must not be up at once.
    pub(crate) fn open_port(&mut self) {
        if !self.port.open {
            self.port.open = true;
            self.port.trained_at = self.port.link_delay.map(|delay| self.now + delay);
        }
    }

    pub(crate) fn close_port(&mut self) {
        self.lower_link();
        self.port.open = false;
    }

    /// SET_PORT. Of what it sets, only the capability mask is kept.
    pub(crate) fn set_port(&mut self, command: &Command) -> Outcome {
        const INFINIBAND: u32 = 0;
        const CAPABILITIES: Field = Field::be32(4);

        if command.variant != INFINIBAND {
            return Err(Status::BadOpcode);
        }
        self.port.capabilities = CAPABILITIES.get64(&self.mailbox::<8>(command)?);
        Ok(())
    }

    pub(crate) fn raise_link(&mut self) {
        self.port.trained_at = None;
        if self.port.open && !self.port.active {
            self.port.active = true;
            let addresses = [
                (Event::SUBTYPE, event::PORT_INFO),
                (event::MANAGED_PORT, 1),
                (event::SM_LID, SM_LID.into()),
                (event::LID, LID.into()),
                (event::SM_LID_CHANGED, 1),
                (event::LID_CHANGED, 1),
            ];
            self.post_async(Event::new(Kind::PortManagement, &addresses));
            self.announce_link(event::ACTIVE, "up");
        }
    }

    pub(crate) fn lower_link(&mut self) {
        self.port.trained_at = None;
        if self.port.active {
            self.port.active = false;
            self.groups = Default::default();
            self.announce_link(event::DOWN, "down");
        }
    }

    fn announce_link(&mut self, subtype: u64, state: &str) {
        self.note(format_args!("link {state}"));
        let change = [(Event::SUBTYPE, subtype), (event::CHANGED_PORT, 1)];
        self.post_async(Event::new(Kind::PortChange, &change));
    }

    /// The PF's driver steers by the GUIDs that it reads after this event, not by the SA's reply.
    pub(crate) fn announce_guids(&mut self, block: usize) {
        let first = (block * GUIDS_PER_BLOCK) as u64;
        let change = [
            (Event::SUBTYPE, event::GUID_INFO),
            (event::MANAGED_PORT, 1),
            (event::GUID_RUN, first / 32),
            (event::GUID_MASK, 0xff << (first % 32)),
        ];
        self.post_async(Event::new(Kind::PortManagement, &change));
    }
}
