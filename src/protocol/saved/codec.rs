// SPDX-License-Identifier: GPL-2.0

//! The bytes of a record: a version, the fields in the order given here, zeros and a checksum.
//!
//! Released modules have written this format, so any change to it needs a new version, with this
//! one still read.

use core::fmt;

use super::{
    super::{
        failures::{Cause, Failure, Loss},
        figures::Figure,
        function::Function,
        mad::{End, Qpn},
        requests,
        rules::{
            Connection, Migration, Opening, Peer, Phase, QpStatus, Request, Service, Timing,
            Unanswered, Wait,
        },
        time::{Instant, Tick},
    },
    field::{converted, enums, structs, Field, Output},
    format_1,
    record::{Item, Record},
};

/// The length of every record.
pub const SIZE: usize = 128;

/// The format that this module writes.
pub const VERSION: u8 = 2;

/// The clock's last instant stands for no deadline.
const NEVER: Instant = Instant::from_units(u64::MAX);

/// Why bytes are no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damaged {
    /// The checksum is wrong.
    Checksum,
    /// It is in this other version of the format.
    Version(u8),
    /// A field has a value that no module writes.
    Field,
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checksum => f.write_str("its checksum is wrong"),
            Self::Version(version) => write!(f, "it is in format {version}, not 1 to {VERSION}"),
            Self::Field => f.write_str("a field has an impossible value"),
        }
    }
}

/// FNV-1a, which any change to one byte alters. It guards against accidents only.
fn checksum(body: &[u8]) -> [u8; 4] {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    body.iter().fold(0x811c_9dc5, step).to_le_bytes()
}

impl Record {
    /// Its bytes.
    pub fn encode(&self) -> [u8; SIZE] {
        let mut bytes = [0; SIZE];
        let (body, end) = bytes.split_at_mut(SIZE - 4);
        let out = &mut body.iter_mut();
        VERSION.put(out);
        self.function.put(out);
        self.item.put(out);
        checksum(body).put(&mut end.iter_mut());
        bytes
    }

    /// Reads bytes that cannot be trusted, in this format or an earlier one.
    pub fn decode(bytes: &[u8; SIZE]) -> Result<Self, Damaged> {
        let [body @ .., a, b, c, d] = bytes;
        let [version, fields @ ..] = body;
        if checksum(body) != [*a, *b, *c, *d] {
            return Err(Damaged::Checksum);
        }
        let take_item = match *version {
            1 => format_1::take_item,
            VERSION => Item::take,
            other => return Err(Damaged::Version(other)),
        };
        let input = &mut fields.as_slice();
        let record =
            Field::take(input).and_then(|function| Self::checked(function, take_item(input)?));
        record
            .filter(|_| input.iter().all(|&byte| byte == 0))
            .ok_or(Damaged::Field)
    }
}

converted! {
    Function: u8 = Function::number, |number| Self::new(number.into());
    Figure: u8 = |figure| figure as u8, |place| Self::ALL.get(usize::from(place)).copied();
    Phase: u8 = |phase| phase as u8, |place| Self::ALL.get(usize::from(place)).copied();
    Instant: [u8; 5] = instant_to_bytes, |bytes| Some(instant_from_bytes(bytes));
    Tick: Instant = |tick| tick.instant().unwrap_or(NEVER), tick_at;
    Peer: [u8; 16] = |peer| peer.0, |bytes| Some(Self(bytes));
    Qpn: [u8; 3] = qpn_to_bytes, |[a, b, c]| Some(Self::from([a, b, c, 0]));
}

fn instant_to_bytes(instant: Instant) -> [u8; 5] {
    let [low @ .., _, _, _] = instant.units().to_le_bytes();
    low
}

fn instant_from_bytes([a, b, c, d, e]: [u8; 5]) -> Instant {
    Instant::from_units(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]))
}

fn tick_at(instant: Instant) -> Option<Tick> {
    let tick = instant.tick();
    (tick.instant().unwrap_or(NEVER) == instant).then_some(tick)
}

fn qpn_to_bytes(qpn: Qpn) -> [u8; 3] {
    let [_, low @ ..] = qpn.number().to_be_bytes();
    low
}

structs! {
    Wait { since, overdue, deadline, mra_timeout, resends, slow_end }
    Timing { response, reply, ack, retries }
    Opening { peer, service, opened_by, port, began }
    Connection { phase, wait, timing, peer_cm_id, peer_guid, qpn, qp_status, migration, opening }
    Request { guid, timing, opening, is_abandoned, is_new }
    requests::Record { peer_cm_id, transaction, request, wait, sl_cm_id }
    Failure { at, first_at, count, cause, resends, opening, id }
}

enums! {
    End { 0 Function, 1 Peer }
    Migration { 0 None, 1 LapSent, 2 LapTaken }
    QpStatus { 0 Unknown, 1 Held, 2 Gone, 3 Reused }
    Service { 0 Unknown, 1 Port(port), 2 Ipoib, 3 Srp, 4 Other }
    Unanswered { 0 Req, 1 Mra, 2 Rep, 3 Dreq, 4 SidrReq }
    Loss { 0 Misaddressed, 1 RingFull, 2 TunnelDown, 3 Pkey, 4 Vlan, 5 Other }
    Cause {
        0 Rejected { by, reason }, 1 NoAnswer { by, to }, 2 OverQuota, 3 NoMemory, 4 Lost(loss),
        5 Waiting { by }
    }
    Item {
        0 Entry { sl_cm_id, pv_cm_id, connection }, 1 Request { record },
        2 Counter { figure, value }, 3 Quota { quota }, 4 Failure { failure }
    }
}
