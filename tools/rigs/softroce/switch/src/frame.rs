// SPDX-License-Identifier: GPL-2.0

//! RoCEv2 over IPv4, as Soft-RoCE sends it: no VLAN tag, no IP options and no UDP checksum.

use mad::{Message, SIZE as MAD_SIZE};
use standin::Mad;
use std::ops::Range;

pub type Mac = [u8; 6];

/// The sender's id in a CM MAD, and a SIDR message's request id.
pub const LOCAL_ID: Range<usize> = 24..28;
/// The receiver's id.
pub const REMOTE_ID: Range<usize> = 28..32;

const ETHERTYPE: Range<usize> = 12..14;
const IP: usize = 14;
const IP_TOS: usize = IP + 1;
const IP_TTL: usize = IP + 8;
const IP_PROTOCOL: usize = IP + 9;
const IP_CHECKSUM: Range<usize> = IP + 10..IP + 12;
const UDP: usize = IP + 20;
const UDP_PORT: Range<usize> = UDP + 2..UDP + 4;
const UDP_CHECKSUM: Range<usize> = UDP + 6..UDP + 8;
const BTH: usize = UDP + 8;
const BTH_CONGESTION: usize = BTH + 4;
const BTH_QP: Range<usize> = BTH + 5..BTH + 8;
const DETH: usize = BTH + 12;
const MAD: usize = DETH + 8;
const ICRC: usize = MAD + MAD_SIZE;
const CM_FRAME_SIZE: usize = ICRC + 4;

const ETHERTYPE_IPV4: [u8; 2] = [0x08, 0x00];
const ETHERTYPE_ARP: [u8; 2] = [0x08, 0x06];
const IPV4_WITHOUT_OPTIONS: u8 = 0x45;
const PROTOCOL_UDP: u8 = 17;
const ROCE_PORT: [u8; 2] = 4791u16.to_be_bytes();
const UD_SEND_ONLY: u8 = 0x64;
const GSI_QP: [u8; 3] = [0, 0, 1];

pub fn id_at(mad: &Mad, field: Range<usize>) -> u32 {
    mad[field]
        .iter()
        .fold(0, |id, &byte| (id << 8) | u32::from(byte))
}

/// The destination and source of a frame that the switch carries: ARP or IPv4. In anything else a
/// MAD could slip past the entry points.
pub fn addresses(frame: &[u8]) -> Option<(Mac, Mac)> {
    let ethertype = frame.get(ETHERTYPE)?;
    let (destination, rest) = frame.split_first_chunk()?;
    (ethertype == ETHERTYPE_IPV4 || ethertype == ETHERTYPE_ARP)
        .then_some((*destination, *rest.first_chunk()?))
}

/// A frame that holds a CM MAD.
#[derive(Clone)]
pub struct CmFrame {
    headers: [u8; MAD],
    pub mad: Mad,
}

impl CmFrame {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let (headers, rest) = frame.split_first_chunk::<MAD>()?;
        let mad: Mad = *rest.first_chunk()?;
        let is_cm = frame.len() == CM_FRAME_SIZE
            && headers[ETHERTYPE] == ETHERTYPE_IPV4
            && headers[IP] == IPV4_WITHOUT_OPTIONS
            && headers[IP_PROTOCOL] == PROTOCOL_UDP
            && headers[UDP_PORT] == ROCE_PORT
            && headers[BTH] == UD_SEND_ONLY
            && headers[BTH_QP] == GSI_QP
            && Message::of(&mad).is_some();
        let headers = *headers;
        is_cm.then_some(Self { headers, mad })
    }

    /// The frame, with the ICRC that its MAD now needs.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.headers[..], &self.mad, &self.icrc().to_le_bytes()].concat()
    }

    /// The ICRC counts as ones whatever a router may change, and the LRH that RoCE lacks.
    fn icrc(&self) -> u32 {
        let mut masked = self.headers;
        for byte in [IP_TOS, IP_TTL, BTH_CONGESTION] {
            masked[byte] = 0xff;
        }
        masked[IP_CHECKSUM].fill(0xff);
        masked[UDP_CHECKSUM].fill(0xff);
        let lrh = [0xff; 8];
        crc32fast::hash(&[&lrh, &masked[IP..], &self.mad].concat())
    }

    #[cfg(test)]
    pub fn new(destination: Mac, source: Mac, mad: Mad) -> Self {
        let mut headers = [0; MAD];
        headers[..ETHERTYPE.start].copy_from_slice([destination, source].as_flattened());
        headers[ETHERTYPE].copy_from_slice(&ETHERTYPE_IPV4);
        headers[IP] = IPV4_WITHOUT_OPTIONS;
        headers[IP_PROTOCOL] = PROTOCOL_UDP;
        headers[UDP_PORT].copy_from_slice(&ROCE_PORT);
        headers[BTH] = UD_SEND_ONLY;
        headers[BTH_QP].copy_from_slice(&GSI_QP);
        Self { headers, mad }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        CmFrame::new([2; 6], [4; 6], mad::Mad::new(Message::Req).0).to_bytes()
    }

    fn with_changed(byte: usize) -> Option<CmFrame> {
        let mut frame = sample();
        frame[byte] ^= 1;
        CmFrame::parse(&frame)
    }

    #[test]
    fn only_a_whole_cm_mad_for_qp1_is_one() {
        let frame = sample();
        assert_eq!(CmFrame::parse(&frame).unwrap().to_bytes(), frame);
        assert!((0..frame.len()).all(|length| CmFrame::parse(&frame[..length]).is_none()));
        let class = MAD + 1;
        for byte in [IP, IP_PROTOCOL, UDP_PORT.start, BTH, BTH_QP.start, class] {
            assert!(with_changed(byte).is_none(), "byte {byte}");
        }
    }

    #[test]
    fn the_icrc_covers_the_ids_but_not_the_ttl() {
        let icrc = CmFrame::parse(&sample()).unwrap().icrc();
        assert_eq!(with_changed(IP_TTL).unwrap().icrc(), icrc);
        assert_ne!(with_changed(MAD + LOCAL_ID.start).unwrap().icrc(), icrc);
    }

    #[test]
    fn ipv6_and_runts_are_not_carried() {
        let mut frame = sample();
        assert_eq!(addresses(&frame), Some(([2; 6], [4; 6])));
        assert_eq!(addresses(&frame[..13]), None);
        frame[ETHERTYPE].copy_from_slice(&[0x86, 0xdd]);
        assert_eq!(addresses(&frame), None);
    }
}
