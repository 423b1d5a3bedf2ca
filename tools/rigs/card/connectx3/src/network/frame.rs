// SPDX-License-Identifier: GPL-2.0

//! Ethernet frames.

use crate::base::layout::{build, Field};

/// With jumbo frames, and less the FCS.
pub const MAX_FRAME: usize = 9600;
pub const TYPE_ROCE: u16 = 0x8915;
const TYPE_IPV4: u16 = 0x0800;
const TYPE_VLAN: u16 = 0x8100;
const TYPE_IPV6: u16 = 0x86dd;
pub const VLAN_ID_MASK: u16 = 0x0fff;

const ADDRESSES_SIZE: usize = 12;
const DESTINATION: Field = Field::be48(0);
const SOURCE: Field = Field::be48(6);
const GROUP_BIT: u64 = 1 << 40;

/// A frame's header but for its type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub destination: u64,
    pub source: u64,
    /// The VLAN and the priority.
    pub tag: Option<u16>,
}

impl Header {
    pub fn is_multicast(&self) -> bool {
        self.destination & GROUP_BIT != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub header: Header,
    pub ether_type: u16,
    pub payload: Vec<u8>,
}

fn take_be16(bytes: &mut &[u8]) -> Option<u16> {
    let (value, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u16::from_be_bytes(*value))
}

impl Frame {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (addresses, mut rest) = bytes.split_at_checked(ADDRESSES_SIZE)?;
        let (tag, ether_type) = match take_be16(&mut rest)? {
            TYPE_VLAN => (Some(take_be16(&mut rest)?), take_be16(&mut rest)?),
            ether_type => (None, ether_type),
        };
        let header = Header {
            destination: DESTINATION.get64(addresses),
            source: SOURCE.get64(addresses),
            tag,
        };
        Some(Self {
            header,
            ether_type,
            payload: rest.into(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Header {
            destination,
            source,
            tag,
        } = self.header;
        let mut bytes =
            build::<ADDRESSES_SIZE>(&[(DESTINATION, destination), (SOURCE, source)]).to_vec();
        if let Some(tag) = tag {
            bytes.extend([TYPE_VLAN, tag].map(u16::to_be_bytes).as_flattened());
        }
        bytes.extend(self.ether_type.to_be_bytes());
        bytes.extend(&self.payload);
        bytes
    }

    /// A tag that the frame has already becomes part of its payload.
    pub fn push_tag(&mut self, tag: u16) {
        if let Some(inner) = self.header.tag.replace(tag) {
            let inner = [inner, self.ether_type].map(u16::to_be_bytes);
            self.payload = [inner.as_flattened(), &self.payload].concat();
            self.ether_type = TYPE_VLAN;
        }
    }

    /// Finishes a TCP or UDP checksum, in whose place Linux has left the pseudo-header's sum.
    /// `None` if there is none.
    pub fn finish_checksum(&mut self) -> Option<()> {
        const TCP: u8 = 6;
        const UDP: u8 = 17;

        let packet = &mut self.payload;
        let (protocol, start) = match self.ether_type {
            TYPE_IPV4 => (*packet.get(9)?, usize::from(packet[0] & 0xf) * 4),
            TYPE_IPV6 => (*packet.get(6)?, 40),
            _ => return None,
        };
        let place = match protocol {
            TCP => 16,
            UDP => 6,
            _ => return None,
        };
        let segment = packet.get_mut(start..)?;
        let checksum = match internet_checksum::checksum(segment) {
            // To UDP, 0 would mean that there is none.
            [0, 0] => [0xff; 2],
            checksum => checksum,
        };
        segment
            .get_mut(place..place + 2)?
            .copy_from_slice(&checksum);
        Some(())
    }
}
