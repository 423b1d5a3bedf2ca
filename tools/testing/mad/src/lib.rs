// SPDX-License-Identifier: GPL-2.0

//! Builds and reads CM MADs.
//!
//! The layout is stated here apart from the core's, so that a wrong offset in one shows up.
//!
//! ```
//! use mad::{Field, Mad, Message};
//!
//! let rej = Mad::new(Message::Rej).ids(0xa, 7).with(Field::Reason, 10);
//! assert_eq!(rej.0[24..36], [0, 0, 0, 0xa, 0, 0, 0, 7, 0x80, 0, 0, 10]);
//! assert_eq!(rej.remote(), 7);
//! ```

#![forbid(unsafe_code)]

use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// Bytes in a MAD.
pub const SIZE: usize = 256;
/// The management class of CM.
pub const CM_CLASS: u8 = 7;
/// The reason of the REJ that is matched by GUID, and not by remote id.
pub const REASON_TIMEOUT: u64 = 4;

const HEADER_SIZE: usize = 24;

/// What a MAD's attribute id stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Message {
    Req,
    Mra,
    Rej,
    Rep,
    Rtu,
    Dreq,
    Drep,
    SidrReq,
    SidrRep,
    Lap,
    Apr,
    ClassPortInfo,
    Unknown(u16),
}

impl Message {
    /// Each message with its attribute id and its name in a scenario.
    pub const KNOWN: [(Self, u16, &'static str); 12] = [
        (Self::Req, 0x10, "req"),
        (Self::Mra, 0x11, "mra"),
        (Self::Rej, 0x12, "rej"),
        (Self::Rep, 0x13, "rep"),
        (Self::Rtu, 0x14, "rtu"),
        (Self::Dreq, 0x15, "dreq"),
        (Self::Drep, 0x16, "drep"),
        (Self::SidrReq, 0x17, "sidr_req"),
        (Self::SidrRep, 0x18, "sidr_rep"),
        (Self::Lap, 0x19, "lap"),
        (Self::Apr, 0x1a, "apr"),
        (Self::ClassPortInfo, 0x01, "classportinfo"),
    ];

    /// The eleven messages that ib_cm sends or receives.
    pub fn all() -> impl Iterator<Item = Self> {
        let known = Self::KNOWN.into_iter().map(|row| row.0);
        known.filter(|&message| message != Self::ClassPortInfo)
    }

    pub fn from_attribute(attribute: u16) -> Self {
        let known = Self::KNOWN.iter().find(|row| row.1 == attribute);
        known.map_or(Self::Unknown(attribute), |row| row.0)
    }

    /// The message in bytes from the wire; `None` for another class, or for too few bytes.
    pub fn of(mad: &[u8]) -> Option<Self> {
        let attribute = mad.get(16..)?.first_chunk()?;
        (mad[1] == CM_CLASS).then(|| Self::from_attribute(u16::from_be_bytes(*attribute)))
    }

    /// The name in capitals, as fault rules and the rigs' logs have it.
    pub fn name(self) -> String {
        self.to_string().to_uppercase()
    }

    pub fn attribute(self) -> u16 {
        match self {
            Self::Unknown(attribute) => attribute,
            _ => self.row().1,
        }
    }

    fn row(self) -> (Self, u16, &'static str) {
        let row = Self::KNOWN.into_iter().find(|row| row.0 == self);
        row.expect("KNOWN lists every message but Unknown")
    }

    pub fn has(self, field: Field) -> bool {
        self.locate(field).is_some()
    }

    /// The field's first byte, its width in bits, and the bits below it in its last byte.
    ///
    /// A REQ and the attributes without ids get `Local` and `Remote` where the others have them,
    /// since those are the bytes that a careless reader takes for ids.
    #[inline]
    fn locate(self, field: Field) -> Option<(usize, u32, u32)> {
        Some(match (field, self) {
            (Field::BaseVersion, _) => (0, 8, 0),
            (Field::ClassVersion, _) => (2, 8, 0),
            (Field::Method, _) => (3, 8, 0),
            (Field::Tid, _) => (8, 64, 0),
            (Field::Local, Self::SidrRep) | (Field::Remote, Self::SidrReq) => return None,
            (Field::Local, _) | (Field::Remote, Self::SidrRep) => (24, 32, 0),
            (Field::Remote, _) => (28, 32, 0),
            (Field::Guid, Self::Req) => (40, 64, 0),
            (Field::Guid, Self::Rep) => (52, 64, 0),
            (Field::Guid, Self::Rej) => (36, 64, 0),
            (Field::ServiceId, Self::Req | Self::SidrReq) => (32, 64, 0),
            (Field::Qpn, Self::Req) => (56, 24, 0),
            (Field::Qpn, Self::Rep | Self::Lap) => (36, 24, 0),
            (Field::Qpn, Self::Dreq) => (32, 24, 0),
            (Field::XrcQpn, Self::Rep) => (40, 24, 0),
            (Field::Transport, Self::Req) => (67, 2, 1),
            (Field::RemoteTimeout, Self::Req) => (67, 5, 3),
            (Field::LocalTimeout, Self::Req) => (71, 5, 3),
            (Field::Retries, Self::Req) => (75, 4, 4),
            (Field::SourcePrefix, Self::Req) => (80, 64, 0),
            (Field::Source, Self::Req) => (88, 64, 0),
            (Field::TargetPrefix, Self::Req) => (96, 64, 0),
            (Field::Target, Self::Req) => (104, 64, 0),
            (Field::AckTimeout, Self::Req) => (119, 5, 3),
            (Field::About, Self::Mra | Self::Rej) => (32, 2, 6),
            (Field::Service, Self::Mra) => (33, 5, 3),
            (Field::AriLength, Self::Rej) => (33, 7, 1),
            (Field::Reason, Self::Rej) => (34, 16, 0),
            _ => return None,
        })
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(attribute) => write!(f, "{attribute:#06x}"),
            _ => f.write_str(self.row().2),
        }
    }
}

/// A field that the paravirtualisation layer may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    BaseVersion,
    ClassVersion,
    Method,
    Tid,
    /// The sender's comm id, or a SIDR_REQ's request id.
    Local,
    /// The receiver's comm id, or a SIDR_REP's request id.
    Remote,
    /// The sender's CA GUID in a REQ or a REP, and the ARI of a timeout REJ.
    Guid,
    ServiceId,
    /// The sender's QP in a REQ or a REP, and the receiver's in a DREQ or a LAP.
    Qpn,
    /// Where the REP of an XRC connection has its sender's QP.
    XrcQpn,
    /// A REQ's transport service type: 0 RC, 1 UC, 3 XRC.
    Transport,
    /// The upper half of the GID that a REQ is from.
    SourcePrefix,
    /// The interface id of that GID.
    Source,
    /// The upper half of the GID that a REQ is for.
    TargetPrefix,
    /// The interface id of that GID.
    Target,
    RemoteTimeout,
    LocalTimeout,
    AckTimeout,
    Retries,
    /// The message that is rejected or acknowledged: 0 REQ, 1 REP, 2 other.
    About,
    /// An MRA's service timeout.
    Service,
    AriLength,
    Reason,
}

/// The bytes of one MAD.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mad(pub [u8; SIZE]);

impl Mad {
    /// A message as rdma_cm would send it, with ids and GUIDs of zero.
    pub fn new(message: Message) -> Self {
        Self::filled(message, 0)
    }

    /// As [`Mad::new`], with `fill` in each payload position that has no default below.
    pub fn filled(message: Message, fill: u8) -> Self {
        let mut mad = Self([0; SIZE]);
        mad.0[1] = CM_CLASS;
        mad.0[16..18].copy_from_slice(&message.attribute().to_be_bytes());
        mad.0[HEADER_SIZE..].fill(fill);

        let defaults = [
            (Field::BaseVersion, 1),
            (Field::ClassVersion, 2),
            (Field::Method, 3),
            (Field::Local, 0),
            (Field::Remote, 0),
            (Field::Guid, 0),
            (Field::Target, 0),
            (Field::RemoteTimeout, 20),
            (Field::LocalTimeout, 20),
            (Field::AckTimeout, 19),
            (Field::Retries, 15),
            (Field::About, if message == Message::Rej { 2 } else { 0 }),
            (Field::Service, 24),
            (Field::AriLength, 0),
            (Field::Reason, 28),
        ];
        defaults
            .into_iter()
            .fold(mad, |mad, (field, value)| mad.with_any(field, value))
    }

    /// The REJ that an end with node GUID `guid` sends when it gives up its REQ.
    pub fn timeout_rej(guid: u64) -> Self {
        Self::new(Message::Rej)
            .with(Field::Reason, REASON_TIMEOUT)
            .with(Field::AriLength, 8)
            .with(Field::Guid, guid)
    }

    /// Gives a REQ or a SIDR_REQ the service id and the private data that rdma_cm would.
    #[must_use]
    pub fn between(mut self, source: SocketAddr, destination: SocketAddr) -> Self {
        const TCP_PORTS: u64 = 0x0106_0000;
        const UDP_PORTS: u64 = 0x0111_0000;

        let (private_data, ports) = match self.message() {
            Message::SidrReq => (40, UDP_PORTS),
            _ => (164, TCP_PORTS),
        };
        let padded = |end: SocketAddr| match end.ip() {
            IpAddr::V4(address) => address.to_ipv6_compatible().octets(),
            IpAddr::V6(address) => address.octets(),
        };
        let versions = [0, if source.is_ipv4() { 0x40 } else { 0x60 }];
        let port = source.port().to_be_bytes();
        let header = [&versions[..], &port, &padded(source), &padded(destination)].concat();
        self.0[private_data..][..header.len()].copy_from_slice(&header);
        self.with(Field::ServiceId, ports | u64::from(destination.port()))
    }

    pub fn message(&self) -> Message {
        Message::from_attribute(u16::from_be_bytes([self.0[16], self.0[17]]))
    }

    /// Sets a field to the low bits of `value`.
    ///
    /// # Panics
    ///
    /// If the message has no such field.
    #[must_use]
    #[inline]
    pub fn with(self, field: Field, value: u64) -> Self {
        let message = self.message();
        assert!(message.has(field), "{message} has no {field:?}");
        self.with_any(field, value)
    }

    /// Sets a field if the message has it.
    #[must_use]
    #[inline]
    pub fn with_any(mut self, field: Field, value: u64) -> Self {
        if let Some((at, width, shift)) = self.message().locate(field) {
            let length = (width + shift).div_ceil(8) as usize;
            let mask = (u64::MAX >> (64 - width)) << shift;
            let word = (self.word(at, length) & !mask) | ((value << shift) & mask);
            self.0[at..at + length].copy_from_slice(&word.to_be_bytes()[8 - length..]);
        }
        self
    }

    /// Sets whichever of the two ids the message has.
    #[must_use]
    #[inline]
    pub fn ids(self, local: u32, remote: u32) -> Self {
        self.with_any(Field::Local, local.into())
            .with_any(Field::Remote, remote.into())
    }

    /// A field's value, or zero if the message has no such field.
    #[inline]
    pub fn get(&self, field: Field) -> u64 {
        let Some((at, width, shift)) = self.message().locate(field) else {
            return 0;
        };
        let length = (width + shift).div_ceil(8) as usize;
        (self.word(at, length) >> shift) & (u64::MAX >> (64 - width))
    }

    #[inline]
    pub fn local(&self) -> u32 {
        self.get(Field::Local) as u32
    }

    pub fn remote(&self) -> u32 {
        self.get(Field::Remote) as u32
    }

    /// The offset of the first byte in which two MADs differ.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        (0..SIZE).find(|&at| self.0[at] != other.0[at])
    }

    #[inline]
    fn word(&self, at: usize, length: usize) -> u64 {
        let bytes = self.0[at..at + length].iter();
        bytes.fold(0, |word, &byte| (word << 8) | u64::from(byte))
    }
}

impl fmt::Debug for Mad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (message, local, remote) = (self.message(), self.local(), self.remote());
        write!(f, "{message} local={local:#x} remote={remote:#x}")?;
        for (key, field) in [("about", Field::About), ("reason", Field::Reason)] {
            if message.has(field) {
                write!(f, " {key}={}", self.get(field))?;
            }
        }
        Ok(())
    }
}
