// SPDX-License-Identifier: GPL-2.0

//! The fields of a CM MAD. Integers are big-endian, and offsets count from the MAD's start.

use super::timing::Timing;

/// Base version 1, class CM, class version 2, method Send.
const CM_SEND: [u8; 4] = [1, 0x07, 2, 0x03];
const CLASS_PORT_INFO: u16 = 0x0001;

const TRANSACTION_ID: usize = 8;
const ATTRIBUTE: usize = 16;
const LOCAL_ID: usize = 24;
const REMOTE_ID: usize = 28;
const ABOUT: usize = 32;
const MRA_SERVICE_TIMEOUT: usize = 33;
const REJ_REASON: usize = 34;
const REJ_INFO: usize = 36;
const REP_CA_GUID: usize = 52;
const REQ_CA_GUID: usize = 40;
const REQ_REMOTE_TIMEOUT: usize = 67;
const REQ_LOCAL_TIMEOUT: usize = 71;
const REQ_RETRIES: usize = 75;
const REQ_TARGET_GUID: usize = 104;
const REQ_ACK_TIMEOUT: usize = 119;

pub(super) const REASON_TIMEOUT: u16 = 4;
pub(super) const REASON_STALE_CONNECTION: u16 = 10;

/// The eleven CM messages, by attribute id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Message {
    /// Connection request.
    Req = 0x10,
    /// Message receipt acknowledgement: the answer will take longer.
    Mra,
    /// Reject.
    Rej,
    /// Reply to a request.
    Rep,
    /// Ready to use.
    Rtu,
    /// Disconnection request.
    Dreq,
    /// Disconnection reply.
    Drep,
    /// Service id resolution request.
    SidrReq,
    /// Service id resolution reply.
    SidrRep,
    /// Load alternate path.
    Lap,
    /// Alternate path response.
    Apr,
}

impl Message {
    const ALL: [Self; 11] = [
        Self::Req,
        Self::Mra,
        Self::Rej,
        Self::Rep,
        Self::Rtu,
        Self::Dreq,
        Self::Drep,
        Self::SidrReq,
        Self::SidrRep,
        Self::Lap,
        Self::Apr,
    ];

    /// The specification's name for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Req => "REQ",
            Self::Mra => "MRA",
            Self::Rej => "REJ",
            Self::Rep => "REP",
            Self::Rtu => "RTU",
            Self::Dreq => "DREQ",
            Self::Drep => "DREP",
            Self::SidrReq => "SIDR_REQ",
            Self::SidrRep => "SIDR_REP",
            Self::Lap => "LAP",
            Self::Apr => "APR",
        }
    }
}

/// The message that an MRA acknowledges or a REJ rejects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum About {
    Req,
    Rep,
    Other,
}

/// A MAD, edited in place. "Local" and "remote" are its sender's view.
pub struct Mad<'a>(&'a mut [u8; Mad::SIZE]);

impl<'a> Mad<'a> {
    /// The length of every MAD.
    pub const SIZE: usize = 256;

    /// Wraps any bytes; nothing is checked until a field is read.
    pub fn new(bytes: &'a mut [u8; Mad::SIZE]) -> Self {
        Self(bytes)
    }

    /// A message with only the fields that the C code reads.
    pub fn made_up(message: Message, local_id: u32, target_guid: u64) -> [u8; Mad::SIZE] {
        let mut bytes = [0; Mad::SIZE];
        let mut mad = Mad(&mut bytes);
        mad.set_field::<0, 4>(CM_SEND);
        mad.set_field::<ATTRIBUTE, 2>((message as u16).to_be_bytes());
        mad.set_field::<REQ_TARGET_GUID, 8>(target_guid.to_be_bytes());
        mad.set_local_id(local_id);
        bytes
    }

    fn field<const AT: usize, const LEN: usize>(&self) -> [u8; LEN] {
        const { assert!(AT + LEN <= Mad::SIZE) };
        let mut field = [0; LEN];
        field.copy_from_slice(&self.0[AT..AT + LEN]);
        field
    }

    fn set_field<const AT: usize, const LEN: usize>(&mut self, field: [u8; LEN]) {
        const { assert!(AT + LEN <= Mad::SIZE) };
        self.0[AT..AT + LEN].copy_from_slice(&field);
    }

    /// The attribute id, whatever the rest of the header says.
    pub fn attribute(&self) -> u16 {
        u16::from_be_bytes(self.field::<ATTRIBUTE, 2>())
    }

    /// The message, if the header is one that ib_cm would be given.
    pub fn message(&self) -> Option<Message> {
        let attribute = self.attribute_if_sent()?;
        Message::ALL.into_iter().find(|&it| it as u8 == attribute)
    }

    /// The attribute id, if it fits a byte and the header is that of a CM Send.
    #[inline(always)]
    pub(super) fn attribute_if_sent(&self) -> Option<u8> {
        let (high, low) = (self.0[ATTRIBUTE], self.0[ATTRIBUTE + 1]);
        (self.field::<0, 4>() == CM_SEND && high == 0).then_some(low)
    }

    /// ClassPortInfo holds no ids, and the MAD core answers it.
    pub(super) fn is_class_port_info(&self) -> bool {
        self.attribute() == CLASS_PORT_INFO
    }

    /// The sender's id. In both SIDR messages these bytes hold the requester's.
    pub fn local_id(&self) -> u32 {
        u32::from_be_bytes(self.field::<LOCAL_ID, 4>())
    }

    /// The receiver's id. In a REQ and in SIDR these bytes mean something else.
    pub fn remote_id(&self) -> u32 {
        u32::from_be_bytes(self.field::<REMOTE_ID, 4>())
    }

    pub(super) fn set_local_id(&mut self, id: u32) {
        self.set_field::<LOCAL_ID, 4>(id.to_be_bytes());
    }

    pub(super) fn set_remote_id(&mut self, id: u32) {
        self.set_field::<REMOTE_ID, 4>(id.to_be_bytes());
    }

    pub(super) fn transaction_id(&self) -> Opaque {
        self.field::<TRANSACTION_ID, 8>()
    }

    pub(super) fn about(&self) -> About {
        match self.0[ABOUT] >> 6 {
            0 => About::Req,
            1 => About::Rep,
            _ => About::Other,
        }
    }

    pub(super) fn mra_service_timeout(&self) -> u8 {
        self.0[MRA_SERVICE_TIMEOUT] >> 3
    }

    pub(super) fn rej_reason(&self) -> u16 {
        u16::from_be_bytes(self.field::<REJ_REASON, 2>())
    }

    /// The sender's CA GUID, which only a timeout REJ carries.
    pub(super) fn rej_ca_guid(&self) -> Opaque {
        self.field::<REJ_INFO, 8>()
    }

    pub(super) fn rep_ca_guid(&self) -> Opaque {
        self.field::<REP_CA_GUID, 8>()
    }

    pub(super) fn req_ca_guid(&self) -> Opaque {
        self.field::<REQ_CA_GUID, 8>()
    }

    /// The interface id of the port that a REQ is for.
    pub(super) fn req_target_guid(&self) -> u64 {
        u64::from_be_bytes(self.field::<REQ_TARGET_GUID, 8>())
    }

    #[inline(always)]
    pub(super) fn req_timing(&self) -> Timing {
        Timing::new(
            self.0[REQ_REMOTE_TIMEOUT] >> 3,
            self.0[REQ_LOCAL_TIMEOUT] >> 3,
            self.0[REQ_ACK_TIMEOUT] >> 3,
            self.0[REQ_RETRIES] >> 4,
        )
    }
}

/// A GUID or a transaction id: only ever compared, and as bytes it needs no padding.
pub(super) type Opaque = [u8; 8];

pub(super) const UNKNOWN: Opaque = [0; 8];
