// SPDX-License-Identifier: GPL-2.0

//! Who opened a connection, to whom, for what and when. Operators read it; no id depends on it.

use core::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
};

use super::super::{
    mad::{End, Mad, Message},
    time::Instant,
};

/// The top five bytes of a service id. The rest is a port space and a port, or else a QP number.
const RDMA_CM_PREFIX: u64 = 0x00_0000_0001;
const IPOIB_PREFIX: u64 = 0x10_0000_0000;

const IPV4_MAPPED: u128 = Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().to_bits();

/// The peer's IP address or else its GID, with IPv4 mapped into IPv6. Zero if it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer(pub [u8; 16]);

impl Peer {
    pub(crate) const UNKNOWN: Self = Self([0; 16]);
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Ipv6Addr::from(self.0) {
            Ipv6Addr::UNSPECIFIED => f.write_str("-"),
            address => address.to_canonical().fmt(f),
        }
    }
}

/// What a request asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// The request was not seen.
    Unknown,
    /// A port of rdma_cm, big-endian.
    Port([u8; 2]),
    /// IPoIB's connected mode.
    Ipoib,
    /// SRP without rdma_cm.
    Srp,
    /// Any other service id.
    Other,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Port(port) => return u16::from_be_bytes(port).fmt(f),
            Self::Unknown => "-",
            Self::Ipoib => "ipoib",
            Self::Srp => "srp",
            Self::Other => "other",
        })
    }
}

/// How a connection began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// The other end.
    pub peer: Peer,
    /// The service that was asked for.
    pub service: Service,
    /// The end that sent the request, unless that was before the module's time.
    pub opened_by: Option<End>,
    /// The card's port, or 0 if it is unknown.
    pub port: u8,
    pub(crate) began: Instant,
}

impl Opening {
    /// Nothing is known.
    pub const UNKNOWN: Self = Self {
        peer: Peer::UNKNOWN,
        service: Service::Unknown,
        opened_by: None,
        port: 0,
        began: Instant::ORIGIN,
    };

    /// What any message shows that `sender` sent through `port`. Only requests name a service.
    pub fn of(mad: &Mad, message: Message, sender: End, port: u8, now: Instant) -> Self {
        let seen = Self {
            port,
            began: now,
            ..Self::UNKNOWN
        };
        if !matches!(message, Message::Req | Message::SidrReq) {
            return seen;
        }
        let data = mad.private_data(message);
        let service = match mad.service_id() {
            id if id >> 24 == RDMA_CM_PREFIX => Service::Port((id as u16).to_be_bytes()),
            id if id >> 24 == IPOIB_PREFIX => Service::Ipoib,
            // A target picks its own service id, so this goes by a login's opcode and formats.
            _ if matches!(data, [0, .., 0, 6, _, _, _, _, _, _, _, _, _, _]) => Service::Srp,
            _ => Service::Other,
        };
        // rdma_cm's header: its version, the IP version, a port, the source and the destination.
        let [version, ip_version, _, _, addresses @ ..] = data;
        let address = match sender {
            End::Peer => addresses.first_chunk::<16>(),
            End::Function => addresses.last_chunk(),
        };
        let peer = match (service, *version, ip_version >> 4, address) {
            (Service::Port(_), 0, 4, Some(&address)) => {
                IPV4_MAPPED | u128::from(u128::from_be_bytes(address) as u32)
            }
            (Service::Port(_), 0, 6, Some(&address)) => u128::from_be_bytes(address),
            _ if message != Message::Req => 0,
            _ if sender == End::Peer => mad.req_sender_gid(),
            _ => mad.req_target_gid(),
        };
        Self {
            peer: Peer(peer.to_be_bytes()),
            service,
            opened_by: Some(sender),
            ..seen
        }
    }

    /// Whether it was seen at all, which it was not if the C code served it.
    pub(crate) fn is_known(&self) -> bool {
        self.port != 0
    }

    /// Nanoseconds since the request, if that is known.
    pub fn age(&self, now: Instant) -> Option<u64> {
        self.is_known().then(|| now.nanos_since(self.began))
    }
}

/// Its fields as debugfs lists them, but for the age.
impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opened_by = self.opened_by.map_or("-", End::name);
        write!(f, "peer={} service={} ", self.peer, self.service)?;
        match self.port {
            0 => write!(f, "opened_by={opened_by} port=-"),
            port => write!(f, "opened_by={opened_by} port={port}"),
        }
    }
}
