// SPDX-License-Identifier: GPL-2.0

//! The subnet management agent (SMA), which reports on a port.

use crate::{
    base::layout::{fill, Field},
    network::{
        packet::mad::{self, Mad},
        port::{
            Port, DEFAULT_PKEY, GUIDS, MTU_4096, NODE_GUID, PKEYS, SM_LID, SUBNET_PREFIX,
            SUBNET_TIMEOUT, WIDTH_1X, WIDTH_4X,
        },
    },
};
use wire::Link;

const VENDOR_OUI: u64 = 0x00_02c9;

impl Port {
    /// MAD_IFC. Nothing can be set this way, as the subnet manager is built in.
    pub fn answer(&self, ports: usize, mut mad: Mad) -> Mad {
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
            Some(NODE_INFO) => node_info(self, ports, &mut data),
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

        let ((state, physical_state), lid, sm_lid) = match self.carries(Link::InfiniBand) {
            true => (ACTIVE_AND_UP, self.lid(), SM_LID),
            false => (DOWN_AND_POLLING, 0, 0),
        };
        let values = [
            (PREFIX, SUBNET_PREFIX),
            (OWN_LID, lid.into()),
            (MASTER_LID, sm_lid.into()),
            (CAPABILITIES, self.capabilities),
            (NUMBER, self.number()),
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

fn node_info(port: &Port, ports: usize, data: &mut [u8]) {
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
        (PORTS, ports as u64),
        (SYSTEM, NODE_GUID),
        (NODE, NODE_GUID),
        (PORT, port.guids[0]),
        (PARTITIONS, PKEYS),
        (DEVICE, 0x1003),
        (PORT_NUMBER, port.number()),
        (VENDOR, VENDOR_OUI),
    ];
    fill(data, &values);
}
