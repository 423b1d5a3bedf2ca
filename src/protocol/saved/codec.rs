// SPDX-License-Identifier: GPL-2.0

//! The bytes of a record: a version, the fields in the order given here, zeros and a checksum.
//!
//! Integers are little-endian. Each variant is a tag and its fields. Released modules have written
//! this format, so any change to it needs a new version, with this one still read.

use core::fmt;

use super::{
    super::{
        failures::{Cause, Failure, Loss},
        figures::Figure,
        function::Function,
        mad::End,
        requests,
        rules::{
            Connection, Doubt, Lap, Opening, Outlook, Peer, Phase, Replies, Request, Service,
            Timing, Unanswered, Wait,
        },
        store::Tick,
        time::{Date, Instant, Stamp},
    },
    record::{Item, Record},
};

/// The length of every record.
pub const SIZE: usize = 128;

/// The format that this module writes.
pub const VERSION: u8 = 1;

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
            Self::Version(version) => write!(f, "it is in format {version}, not {VERSION}"),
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
        let [body @ .., a, b, c, d] = &mut bytes;
        let out = &mut body.iter_mut();
        VERSION.put(out);
        self.function.put(out);
        self.item.put(out);
        [*a, *b, *c, *d] = checksum(body);
        bytes
    }

    /// Reads bytes that cannot be trusted.
    pub fn decode(bytes: &[u8; SIZE]) -> Result<Self, Damaged> {
        let [body @ .., a, b, c, d] = bytes;
        let [version, fields @ ..] = body;
        if checksum(body) != [*a, *b, *c, *d] {
            return Err(Damaged::Checksum);
        }
        if *version != VERSION {
            return Err(Damaged::Version(*version));
        }
        let input = &mut fields.as_slice();
        let record = Field::take(input).and_then(|it| Self::checked(it, Field::take(input)?));
        record
            .filter(|_| input.iter().all(|&byte| byte == 0))
            .ok_or(Damaged::Field)
    }
}

type Output<'a> = core::slice::IterMut<'a, u8>;

trait Field: Sized {
    fn put(&self, out: &mut Output<'_>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl<const N: usize> Field for [u8; N] {
    fn put(&self, out: &mut Output<'_>) {
        self.iter()
            .zip(out)
            .for_each(|(&byte, place)| *place = byte);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let bytes;
        (bytes, *input) = input.split_first_chunk()?;
        Some(*bytes)
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Output<'_>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match bool::take(input)? {
            true => T::take(input).map(Some),
            false => Some(None),
        }
    }
}

/// Types that are written as another, with a conversion each way.
macro_rules! converted {
    ($($type:ty: $other:ty = $to:expr, $from:expr;)*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                let to: fn(Self) -> $other = $to;
                to(*self).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                <$other>::take(input).and_then($from)
            }
        }
    )*};
}

converted! {
    u8: [u8; 1] = u8::to_le_bytes, |it| Some(Self::from_le_bytes(it));
    u16: [u8; 2] = u16::to_le_bytes, |it| Some(Self::from_le_bytes(it));
    u32: [u8; 4] = u32::to_le_bytes, |it| Some(Self::from_le_bytes(it));
    u64: [u8; 8] = u64::to_le_bytes, |it| Some(Self::from_le_bytes(it));
    bool: u8 = u8::from, |it| (it <= 1).then_some(it == 1);
    Function: u8 = Function::number, |it| Self::new(it.into());
    Figure: u8 = |it| it as u8, |it| Self::ALL.get(usize::from(it)).copied();
    Tick: u32 = |it| it.0, |it| Some(Self(it));
    Instant: u64 = |it| it.0, |it| Some(Self(it));
    Stamp: [u8; 2] = |it| it.0, |it| Some(Self(it));
    Date: [u8; 5] = |it| it.0, |it| Some(Self(it));
    Peer: [u8; 16] = |it| it.0, |it| Some(Self(it));
}

macro_rules! structs {
    ($($type:ty { $($field:ident),* })*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::take(input)?),* })
            }
        }
    )*};
}

structs! {
    Wait { due, grace, resends, expects_answer }
    Timing { response, reply, ack, retries }
    Replies { first, mra, outlook }
    Opening { peer, service, opened_by, port, began }
    Connection { phase, wait, timing, peer_cm_id, peer_guid, qpn, lap, is_inherited, opening }
    Request { guid, timing, opening, abandoned, is_new }
    requests::Record { peer_cm_id, transaction, request, wait, sl_cm_id }
}

impl Field for Failure {
    fn put(&self, out: &mut Output<'_>) {
        self.at.put(out);
        self.cause.put(out);
        self.resends.put(out);
        self.opening.put(out);
        self.id.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self::new(
            Field::take(input)?,
            Field::take(input)?,
            Field::take(input)?,
            Field::take(input)?,
            Field::take(input)?,
        ))
    }
}

macro_rules! enums {
    ($($type:ty { $($tag:literal $variant:ident $(($only:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? => {
                        u8::put(&$tag, out);
                        $($only.put(out);)?
                        $($($field.put(out);)*)?
                    }
                )*}
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => {
                        $(let $only = Field::take(input)?;)?
                        $($(let $field = Field::take(input)?;)*)?
                        Some(Self::$variant $(($only))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

enums! {
    End { 0 Function, 1 Peer }
    Doubt { 0 None, 1 MayHaveRep, 2 MayBeEstablished }
    Outlook { 0 Open, 1 RanOut, 2 Abandoned }
    Lap { 0 None, 1 Sent, 2 Taken }
    Service { 0 Unknown, 1 Port(port), 2 Ipoib, 3 Srp, 4 Other }
    Unanswered { 0 Req, 1 Mra, 2 Rep, 3 Dreq, 4 SidrReq }
    Loss { 0 Misaddressed, 1 RingFull, 2 TunnelDown, 3 Pkey, 4 Vlan, 5 Other }
    Cause { 0 Rejected { by, reason }, 1 NoAnswer { by, to }, 2 OverQuota, 3 NoMemory, 4 Lost(loss) }
    Phase {
        0 ReqSent { mra, doubt }, 1 RepRcvd(replies), 2 MraSent { mra, doubt, outlook },
        3 RepSent(replies), 4 Presumed, 5 Established { since }, 6 PeerRejected { as_stale },
        7 Rejected, 8 Disconnecting { by }, 9 Disconnected, 10 Sidr, 11 Inherited
    }
    Item {
        0 Entry { sl_cm_id, pv_cm_id, connection }, 1 Request { record },
        2 Counter { figure, value }, 3 Quota { quota }, 4 Failure { failure }
    }
}
