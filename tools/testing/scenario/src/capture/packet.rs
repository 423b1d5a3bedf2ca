// SPDX-License-Identifier: GPL-2.0

//! The headers in front of a MAD: InfiniBand, RoCE v1 and RoCE v2.

use mad::{Mad, CM_CLASS};
use pcap_parser::Linktype;
use std::fmt;
use std::net::IpAddr;

const ERF_ETHERNET: [u8; 4] = [2, 11, 16, 20];
const ERF_INFINIBAND: u8 = 21;
const ERF_IP: [u8; 2] = [22, 23];
const ERF_EXTENDED: u8 = 0x80;
const UDP: u8 = 17;
const ROCE_V2_PORT: u16 = 4791;
const UD_SEND_ONLY: u8 = 0x64;
const GSI_QP: [u8; 3] = [0, 0, 1];
const BTH_AND_DETH_SIZE: usize = 20;
const GRH_SIZE: usize = 40;

/// One end of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Lid(u16),
    Roce(IpAddr),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lid(lid) => write!(f, "LID {lid}"),
            Self::Roce(address) => address.fmt(f),
        }
    }
}

/// The two ends, and the bytes from the BTH on.
type Transport<'a> = (End, End, &'a [u8]);

/// Reads the headers of one link type.
pub(super) struct Link(fn(&[u8]) -> Option<Transport<'_>>);

impl Link {
    /// `None` for a link type that carries no MADs, such as IPoIB.
    pub(super) fn new(link: Linktype) -> Option<Self> {
        // The upper bits of a pcap's link type tell of a frame check sequence.
        Some(Self(match Linktype(link.0 & 0xffff) {
            Linktype::ETHERNET => |frame| ethernet(frame, 12, 14),
            Linktype::LINUX_SLL => |frame| ethernet(frame, 14, 16),
            Linktype::LINUX_SLL2 => |frame| ethernet(frame, 0, 20),
            // Old writers put their system's own number for raw IP in the file.
            Linktype::RAW | Linktype(12 | 14) | Linktype::IPV4 | Linktype::IPV6 => ip,
            Linktype(197) => erf,
            Linktype(247) => infiniband,
            _ => return None,
        }))
    }

    /// The sender, receiver and MAD of a CM packet, or `None` for any other packet.
    pub(super) fn find_mad(&self, data: &[u8]) -> Result<Option<(End, End, Mad)>, &'static str> {
        let Some((from, to, payload)) = self.0(data).and_then(general_services) else {
            return Ok(None);
        };
        if payload.get(1).is_some_and(|&class| class != CM_CLASS) {
            return Ok(None);
        }
        let mad = bytes(payload, 0).ok_or("the MAD is cut short; capture whole packets")?;
        Ok(Some((from, to, Mad(mad))))
    }
}

fn bytes<const N: usize>(data: &[u8], at: usize) -> Option<[u8; N]> {
    data.get(at..)?.first_chunk().copied()
}

fn be16(data: &[u8], at: usize) -> Option<u16> {
    bytes(data, at).map(u16::from_be_bytes)
}

fn general_services((from, to, bth): Transport<'_>) -> Option<Transport<'_>> {
    let payload = bth.get(BTH_AND_DETH_SIZE..)?;
    (bth[0] == UD_SEND_ONLY && bth[5..8] == GSI_QP).then_some((from, to, payload))
}

fn erf(record: &[u8]) -> Option<Transport<'_>> {
    let kind = *record.get(8)?;
    let (mut extended, mut rest) = (kind & ERF_EXTENDED != 0, record.get(16..)?);
    while extended {
        extended = rest.first()? & ERF_EXTENDED != 0;
        rest = rest.get(8..)?;
    }
    match kind & !ERF_EXTENDED {
        ERF_INFINIBAND => infiniband(rest),
        // Two bytes of padding come before the frame.
        kind if ERF_ETHERNET.contains(&kind) => ethernet(rest.get(2..)?, 12, 14),
        kind if ERF_IP.contains(&kind) => ip(rest),
        _ => None,
    }
}

fn infiniband(lrh: &[u8]) -> Option<Transport<'_>> {
    let bth = match lrh.get(1)? & 3 {
        2 => lrh.get(8..)?,
        3 => lrh.get(8 + GRH_SIZE..)?,
        _ => return None,
    };
    Some((End::Lid(be16(lrh, 6)?), End::Lid(be16(lrh, 2)?), bth))
}

fn ethernet(frame: &[u8], type_at: usize, header_size: usize) -> Option<Transport<'_>> {
    let (mut ether_type, mut packet) = (be16(frame, type_at)?, frame.get(header_size..)?);
    while matches!(ether_type, 0x8100 | 0x88a8) {
        (ether_type, packet) = (be16(packet, 2)?, packet.get(4..)?);
    }
    match ether_type {
        0x0800 | 0x86dd => ip(packet),
        0x8915 => Some((
            address::<16>(packet, 8)?,
            address::<16>(packet, 24)?,
            packet.get(GRH_SIZE..)?,
        )),
        _ => None,
    }
}

fn address<const N: usize>(packet: &[u8], at: usize) -> Option<End>
where
    IpAddr: From<[u8; N]>,
{
    bytes::<N>(packet, at).map(|address| End::Roce(address.into()))
}

fn ip(packet: &[u8]) -> Option<Transport<'_>> {
    match packet.first()? >> 4 {
        4 if *packet.get(9)? == UDP => {
            let udp = packet.get(usize::from(packet[0] & 15) * 4..)?;
            Some((
                address::<4>(packet, 12)?,
                address::<4>(packet, 16)?,
                roce_v2(udp)?,
            ))
        }
        6 if *packet.get(6)? == UDP => {
            let udp = packet.get(GRH_SIZE..)?;
            Some((
                address::<16>(packet, 8)?,
                address::<16>(packet, 24)?,
                roce_v2(udp)?,
            ))
        }
        _ => None,
    }
}

fn roce_v2(udp: &[u8]) -> Option<&[u8]> {
    udp.get(8..).filter(|_| be16(udp, 2) == Some(ROCE_V2_PORT))
}
