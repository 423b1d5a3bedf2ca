// SPDX-License-Identifier: GPL-2.0

//! Writes pcap files.

#![forbid(unsafe_code)]

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    time::{Duration, SystemTime},
};

const PCAP_MAGIC: u32 = 0xa1b2_c3d4;
const PCAP_VERSION: [u16; 2] = [2, 4];

const ERF_HEADER_SIZE: usize = 16;
const ERF_TYPE_INFINIBAND: u8 = 21;
const ERF_VARYING_LENGTH: u8 = 0x04;

/// What an ERF record's 16-bit length can describe; longer packets are cut short.
const SNAP_LENGTH: usize = u16::MAX as usize;

/// What a capture holds. The values are pcap's link types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Ethernet frames without the FCS.
    Ethernet = 1,
    /// InfiniBand packets from LRH to VCRC, each in an ERF record as ibdump writes them.
    /// Wireshark does not open pcap's own link type for them, 247.
    InfiniBand = 197,
}

/// A pcap file. Each packet is one write, so the file is whole however its writer ends.
pub struct Capture<W = File> {
    out: W,
    link: Link,
}

impl Capture {
    /// Creates or empties the file at `path`, which an error names.
    pub fn create(path: impl AsRef<Path>, link: Link) -> io::Result<Self> {
        let path = path.as_ref();
        File::create(path)
            .and_then(|file| Self::new(file, link))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl<W: Write> Capture<W> {
    /// Starts a capture in `out`.
    pub fn new(mut out: W, link: Link) -> io::Result<Self> {
        let mut header = PCAP_MAGIC.to_le_bytes().to_vec();
        header.extend(PCAP_VERSION.map(u16::to_le_bytes).as_flattened());
        let rest = [0, 0, SNAP_LENGTH as u32, link as u32];
        header.extend(rest.map(u32::to_le_bytes).as_flattened());
        out.write_all(&header)?;
        Ok(Self { out, link })
    }

    /// What it writes to.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Adds `packet` with the present time.
    pub fn record(&mut self, packet: &[u8]) -> io::Result<()> {
        self.record_at(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), packet)
    }

    /// Adds `packet` with a time since 1970.
    pub fn record_at(&mut self, time: Duration, packet: &[u8]) -> io::Result<()> {
        let prefix = match self.link {
            Link::Ethernet => Vec::new(),
            Link::InfiniBand => erf_header(time, packet.len()),
        };
        let length = prefix.len() + packet.len();
        let kept = length.min(SNAP_LENGTH);
        let seconds = time.as_secs() as u32;
        let header = [seconds, time.subsec_micros(), kept as u32, length as u32];
        let record = [
            header.map(u32::to_le_bytes).as_flattened(),
            &prefix,
            &packet[..kept - prefix.len()],
        ]
        .concat();
        self.out.write_all(&record)
    }
}

fn erf_header(time: Duration, length: usize) -> Vec<u8> {
    let fixed_point_time = ((time.as_nanos() << 32) / 1_000_000_000) as u64;
    let lost = 0;
    let mut header = fixed_point_time.to_le_bytes().to_vec();
    header.extend([ERF_TYPE_INFINIBAND, ERF_VARYING_LENGTH]);
    for field in [ERF_HEADER_SIZE + length, lost, length] {
        header.extend((field.min(SNAP_LENGTH) as u16).to_be_bytes());
    }
    header
}

/// An InfiniBand unreliable datagram, for whoever sees payloads and has no packet to record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Datagram<'a> {
    pub source_lid: u16,
    pub destination_lid: u16,
    pub grh: Option<&'a [u8; 40]>,
    pub pkey: u16,
    pub source_qp: u32,
    pub destination_qp: u32,
    pub qkey: u32,
    pub payload: &'a [u8],
}

impl Datagram<'_> {
    /// The packet from LRH to VCRC. Both CRCs are zero; Wireshark checks neither.
    pub fn packet(&self) -> Vec<u8> {
        const NEXT_IS_BTH: u8 = 2;
        const NEXT_IS_GRH: u8 = 3;
        const MANAGEMENT_LANE: u8 = 15;
        const UD_SEND_ONLY: u8 = 0x64;
        const ICRC_SIZE: usize = 4;

        let lane = match self.destination_qp {
            0 => MANAGEMENT_LANE,
            _ => 0,
        };
        let next = self.grh.map_or(NEXT_IS_BTH, |_| NEXT_IS_GRH);
        let pad = self.payload.len().wrapping_neg() % 4;

        let mut packet = vec![lane << 4, next];
        let lrh = [self.destination_lid, 0, self.source_lid];
        packet.extend(lrh.map(u16::to_be_bytes).as_flattened());
        packet.extend(self.grh.into_iter().flatten());
        packet.extend([UD_SEND_ONLY, (pad as u8) << 4]);
        packet.extend(self.pkey.to_be_bytes());
        let psn = 0;
        let bth_and_deth = [self.destination_qp, psn, self.qkey, self.source_qp];
        packet.extend(bth_and_deth.map(u32::to_be_bytes).as_flattened());
        packet.extend(self.payload);
        packet.resize(packet.len() + pad + ICRC_SIZE, 0);

        let words = (packet.len() / 4) as u16;
        packet[4..6].copy_from_slice(&words.to_be_bytes());
        let vcrc = [0; 2];
        packet.extend(vcrc);
        packet
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_RECORD: usize = 24;

    fn capture(link: Link, packet: &[u8]) -> Vec<u8> {
        let mut capture = Capture::new(Vec::new(), link).unwrap();
        let time = Duration::from_millis(2500);
        capture.record_at(time, packet).unwrap();
        capture.out
    }

    #[test]
    fn an_ethernet_frame_is_stored_bare() {
        let file = capture(Link::Ethernet, b"abc");
        assert_eq!(file[..8], [0xd4, 0xc3, 0xb2, 0xa1, 2, 0, 4, 0]);
        assert_eq!(file[20..24], [1, 0, 0, 0]);
        let record = b"\x02\0\0\0\x20\xa1\x07\0\x03\0\0\0\x03\0\0\0abc";
        assert_eq!(file[FIRST_RECORD..], *record);
    }

    #[test]
    fn an_infiniband_packet_gets_an_erf_header() {
        let file = capture(Link::InfiniBand, b"abc");
        let record = b"\0\0\0\x80\x02\0\0\0\x15\x04\0\x13\0\0\0\x03abc";
        assert_eq!(file[FIRST_RECORD + 16..], *record);
    }

    #[test]
    fn a_giant_is_cut_short() {
        for link in [Link::Ethernet, Link::InfiniBand] {
            let file = capture(link, &[0; 70_000]);
            assert_eq!(file.len(), FIRST_RECORD + 16 + SNAP_LENGTH);
        }
    }

    #[test]
    fn a_mad_makes_a_packet_of_72_words() {
        let mad = [7; 256];
        let datagram = Datagram {
            source_lid: 1,
            destination_lid: 2,
            destination_qp: 1,
            payload: &mad,
            ..Datagram::default()
        };
        let packet = datagram.packet();
        assert_eq!(packet.len(), 290);
        assert_eq!(packet[..9], [0, 2, 0, 2, 0, 72, 0, 1, 0x64]);
        assert_eq!(packet[28..284], mad);
    }
}
