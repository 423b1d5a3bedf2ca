// SPDX-License-Identifier: GPL-2.0

//! Datagrams of InfiniBand and of RoCE v1, and the header that every management datagram (MAD) has.

use crate::{
    base::layout::{build, Field, GidField},
    network::frame::{Frame, Header, TYPE_ROCE},
};
use wire::Link;

pub const MTU: usize = 4096;
pub const GRH_SIZE: usize = 40;
const LRH_SIZE: usize = 8;
const TRANSPORT_SIZE: usize = 20;
const ICRC_SIZE: usize = 4;
const VCRC_SIZE: usize = 2;
const TAGGED_HEADER_SIZE: usize = 18;
pub const MAX_PACKET: usize = TAGGED_HEADER_SIZE + GRH_SIZE + TRANSPORT_SIZE + MTU + ICRC_SIZE;

const LRH_SERVICE_LEVEL: Field = Field::be8(1).bits(4, 4);
const LRH_HAS_GRH: Field = Field::be8(1).bit(0);
const LRH_DESTINATION: Field = Field::be16(2);
const LRH_SOURCE: Field = Field::be16(6);

const GRH_VERSION: Field = Field::be32(0).bits(28, 4);
const GRH_CLASS_AND_FLOW: Field = Field::be32(0).bits(0, 28);
const GRH_LENGTH: Field = Field::be16(4);
const GRH_NEXT_HEADER: Field = Field::be8(6);
const GRH_HOP_LIMIT: Field = Field::be8(7);
const GRH_SOURCE: GidField = GidField(8);
const GRH_DESTINATION: GidField = GidField(24);
const NEXT_IS_BTH: u64 = 0x1b;

// The base transport header and the datagram's extension of it.
const BTH_OPCODE: Field = Field::be8(0);
const BTH_SOLICITED: Field = Field::be8(1).bit(7);
const BTH_PKEY: Field = Field::be16(2);
const BTH_DESTINATION_QP: Field = Field::be32(4).bits(0, 24);
const DETH_QKEY: Field = Field::be32(12);
const DETH_SOURCE_QP: Field = Field::be32(16).bits(0, 24);
const UD_SEND: u32 = 0x64;

pub mod mad {
    use super::Field;

    pub type Mad = [u8; ::mad::SIZE];

    pub const CLASS: Field = Field::be8(1);
    pub const METHOD: Field = Field::be8(3);
    pub const STATUS: Field = Field::be16(4);
    pub const ATTRIBUTE: Field = Field::be16(16);
    pub const ATTRIBUTE_MODIFIER: Field = Field::be32(20);

    pub const GET: u32 = 0x01;
    pub const SET: u32 = 0x02;
    pub const RESPONSE: u32 = 0x80;
    pub const UNSUPPORTED: u64 = 0x000c;
    pub const QKEY: u32 = 0x8001_0000;
}

/// What a global route header says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub source: u128,
    pub destination: u128,
    pub class_and_flow: u32,
    pub hop_limit: u32,
}

/// What a packet's first header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    InfiniBand {
        source: u16,
        destination: u16,
        service_level: u32,
    },
    Ethernet(Header),
}

impl Local {
    pub fn between(source: u16, destination: u16) -> Self {
        Self::InfiniBand {
            source,
            destination,
            service_level: 0,
        }
    }

    pub fn link(&self) -> Link {
        match self {
            Self::InfiniBand { .. } => Link::InfiniBand,
            Self::Ethernet(_) => Link::Ethernet,
        }
    }
}

impl Default for Local {
    fn default() -> Self {
        Self::between(0, 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packet {
    pub local: Local,
    pub route: Option<Route>,
    pub pkey: u16,
    pub source_qp: u32,
    pub destination_qp: u32,
    pub qkey: u32,
    pub solicited: bool,
    pub immediate: Option<u32>,
    pub payload: Vec<u8>,
}

impl Packet {
    /// Reads a plain send whose headers the driver wrote, with room for a CRC at its end.
    /// `lid` is the port's, to which the driver adds only path bits.
    pub fn parse_infiniband(bytes: &[u8], lid: u16) -> Option<Self> {
        let (lrh, rest) = bytes.split_at_checked(LRH_SIZE)?;
        let local = Local::InfiniBand {
            source: LRH_SOURCE.get(lrh) as u16 | lid,
            destination: LRH_DESTINATION.get(lrh) as u16,
            service_level: LRH_SERVICE_LEVEL.get(lrh),
        };
        Self::parse(local, LRH_HAS_GRH.is_set(lrh), rest)
    }

    pub fn parse_roce(bytes: &[u8]) -> Option<Self> {
        let frame = Frame::parse(bytes).filter(|frame| frame.ether_type == TYPE_ROCE)?;
        Self::parse(Local::Ethernet(frame.header), true, &frame.payload)
    }

    fn parse(local: Local, has_grh: bool, mut rest: &[u8]) -> Option<Self> {
        let mut route = None;
        if has_grh {
            let grh;
            (grh, rest) = rest.split_at_checked(GRH_SIZE)?;
            route = Some(Route {
                source: GRH_SOURCE.get(grh),
                destination: GRH_DESTINATION.get(grh),
                class_and_flow: GRH_CLASS_AND_FLOW.get(grh),
                hop_limit: GRH_HOP_LIMIT.get(grh),
            });
        }
        let (transport, rest) = rest.split_at_checked(TRANSPORT_SIZE)?;
        let (payload, _) = rest.split_last_chunk::<ICRC_SIZE>()?;
        (BTH_OPCODE.get(transport) == UD_SEND).then(|| Self {
            local,
            route,
            pkey: BTH_PKEY.get(transport) as u16,
            source_qp: DETH_SOURCE_QP.get(transport),
            destination_qp: BTH_DESTINATION_QP.get(transport),
            qkey: DETH_QKEY.get(transport),
            solicited: BTH_SOLICITED.is_set(transport),
            immediate: None,
            payload: payload.into(),
        })
    }

    pub fn grh(&self) -> Option<[u8; GRH_SIZE]> {
        let route = self.route?;
        let length = TRANSPORT_SIZE + self.payload.len().next_multiple_of(4) + ICRC_SIZE;
        let mut grh = build(&[
            (GRH_VERSION, 6),
            (GRH_CLASS_AND_FLOW, route.class_and_flow.into()),
            (GRH_LENGTH, length as u64),
            (GRH_NEXT_HEADER, NEXT_IS_BTH),
            (GRH_HOP_LIMIT, route.hop_limit.into()),
        ]);
        GRH_SOURCE.set(&mut grh, route.source);
        GRH_DESTINATION.set(&mut grh, route.destination);
        Some(grh)
    }

    /// The packet for a capture.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (source_lid, destination_lid) = match self.local {
            Local::InfiniBand {
                source,
                destination,
                ..
            } => (source, destination),
            Local::Ethernet(_) => (0, 0),
        };
        let bytes = wire::Datagram {
            source_lid,
            destination_lid,
            grh: self.grh().as_ref(),
            pkey: self.pkey,
            source_qp: self.source_qp,
            destination_qp: self.destination_qp,
            qkey: self.qkey,
            payload: &self.payload,
        }
        .packet();
        match self.local {
            Local::InfiniBand { .. } => bytes,
            Local::Ethernet(header) => {
                let payload = bytes[LRH_SIZE..bytes.len() - VCRC_SIZE].into();
                Frame {
                    header,
                    ether_type: TYPE_ROCE,
                    payload,
                }
                .to_bytes()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_the_capture_writes_and_nothing_shorter_than_its_headers() {
        let packet = Packet {
            local: Local::between(1, 2),
            route: Some(Route {
                source: 3 << 100,
                destination: 4,
                class_and_flow: 5,
                hop_limit: 6,
            }),
            pkey: 0xffff,
            source_qp: 7,
            destination_qp: 8,
            qkey: 9,
            payload: b"data".into(),
            ..Packet::default()
        };
        let bytes = packet.to_bytes();
        let parse = |length| Packet::parse_infiniband(&bytes[..length], 0);
        assert_eq!(parse(bytes.len() - VCRC_SIZE).as_ref(), Some(&packet));
        assert!((0..72).all(|length| parse(length).is_none()));

        let header = Header {
            destination: 10,
            source: 11,
            tag: Some(12),
        };
        let packet = Packet {
            local: Local::Ethernet(header),
            ..packet
        };
        let bytes = packet.to_bytes();
        assert_eq!(Packet::parse_roce(&bytes), Some(packet));
        assert!((0..82).all(|length| Packet::parse_roce(&bytes[..length]).is_none()));
    }
}
