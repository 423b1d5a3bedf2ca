// SPDX-License-Identifier: GPL-2.0

//! InfiniBand datagrams, and the header that every management datagram (MAD) has.

use crate::layout::{build, Field, GidField};

pub const MTU: usize = 4096;
pub const GRH_SIZE: usize = 40;
const LRH_SIZE: usize = 8;
const TRANSPORT_SIZE: usize = 20;
const ICRC_SIZE: usize = 4;
pub const MAX_PACKET: usize = LRH_SIZE + GRH_SIZE + TRANSPORT_SIZE + MTU + ICRC_SIZE;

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

    pub type Mad = [u8; wire::MAD_SIZE];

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packet {
    pub source_lid: u16,
    pub destination_lid: u16,
    pub service_level: u32,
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
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (lrh, mut rest) = bytes.split_at_checked(LRH_SIZE)?;
        let mut route = None;
        if LRH_HAS_GRH.is_set(lrh) {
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
            source_lid: LRH_SOURCE.get(lrh) as u16,
            destination_lid: LRH_DESTINATION.get(lrh) as u16,
            service_level: LRH_SERVICE_LEVEL.get(lrh),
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
        wire::Datagram {
            source_lid: self.source_lid,
            destination_lid: self.destination_lid,
            grh: self.grh().as_ref(),
            pkey: self.pkey,
            source_qp: self.source_qp,
            destination_qp: self.destination_qp,
            qkey: self.qkey,
            payload: &self.payload,
        }
        .packet()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_the_capture_writes_and_nothing_shorter_than_its_headers() {
        let packet = Packet {
            source_lid: 1,
            destination_lid: 2,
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
        let vcrc = 2;
        assert_eq!(Packet::parse(&bytes[..bytes.len() - vcrc]), Some(packet));
        assert!((0..72).all(|length| Packet::parse(&bytes[..length]).is_none()));
    }
}
