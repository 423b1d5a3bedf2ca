// SPDX-License-Identifier: GPL-2.0

//! The fields of a CM MAD. Integers are big-endian, and offsets count from the MAD's start.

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
const DREQ_QPN: usize = 32;
const REP_QPN: usize = 36;
const REP_XRC_QPN: usize = 40;
const REP_CA_GUID: usize = 52;
const SERVICE_ID: usize = 32;
const SIDR_PRIVATE_DATA: usize = 40;
const REQ_CA_GUID: usize = 40;
const REQ_QPN: usize = 56;
const REQ_REMOTE_TIMEOUT: usize = 67;
const REQ_LOCAL_TIMEOUT: usize = 71;
const REQ_RETRIES: usize = 75;
const REQ_SENDER_GID: usize = 80;
const REQ_TARGET_GID: usize = 96;
const REQ_TARGET_GUID: usize = 104;
const REQ_ACK_TIMEOUT: usize = 119;
const REQ_PRIVATE_DATA: usize = 164;

/// The reason of a REJ whose sender has stopped waiting.
pub const REASON_TIMEOUT: u16 = 4;
pub(super) const REASON_STALE_CONNECTION: u16 = 10;

/// The thirteen CM messages, by attribute id.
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
    /// Suggest alternate path. Linux's ib_cm has neither this nor its answer, but others may.
    Sap,
    /// Suggest path response.
    Spr,
}

impl Message {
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
            Self::Sap => "SAP",
            Self::Spr => "SPR",
        }
    }
}

/// The message that an MRA acknowledges or a REJ rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About {
    /// A REQ.
    Req,
    /// A REP.
    Rep,
    /// Anything else.
    Other,
}

/// Any 256 bytes, unchecked until a field is read. "Local" and "remote" are its sender's view.
#[repr(transparent)]
pub struct Mad(pub [u8; Mad::SIZE]);

impl Mad {
    /// The length of every MAD.
    pub const SIZE: usize = 256;

    /// A message with only the fields that the C code reads.
    pub fn made_up(message: Message, local_id: u32, target_guid: u64) -> Self {
        let mut mad = Self([0; Self::SIZE]);
        mad.set_field::<0, 4>(CM_SEND);
        mad.set_field::<ATTRIBUTE, 2>((message as u16).to_be_bytes());
        mad.set_field::<REQ_TARGET_GUID, 8>(target_guid.to_be_bytes());
        mad.set_local_id(local_id);
        mad
    }

    fn field<const AT: usize, const LEN: usize>(&self) -> [u8; LEN] {
        const { assert!(AT + LEN <= Mad::SIZE) };
        let field = self.0.get(AT..).and_then(|rest| rest.first_chunk());
        field.copied().unwrap_or([0; LEN])
    }

    fn set_field<const AT: usize, const LEN: usize>(&mut self, field: [u8; LEN]) {
        const { assert!(AT + LEN <= Mad::SIZE) };
        if let Some(bytes) = self.0.get_mut(AT..).and_then(|rest| rest.first_chunk_mut()) {
            *bytes = field;
        }
    }

    /// The attribute id, whatever the rest of the header says.
    pub fn attribute(&self) -> u16 {
        u16::from_be_bytes(self.field::<ATTRIBUTE, 2>())
    }

    /// The message, if the header is one that ib_cm would be given.
    pub fn message(&self) -> Option<Message> {
        use Message::*;
        let all = [
            Req, Mra, Rej, Rep, Rtu, Dreq, Drep, SidrReq, SidrRep, Lap, Apr, Sap, Spr,
        ];
        all.into_iter().find(|&message| self.is(message))
    }

    /// Whether it is this message, with a header that ib_cm would be given.
    #[inline(always)]
    pub(super) fn is(&self, message: Message) -> bool {
        self.field::<0, 4>() == CM_SEND
            && self.field::<ATTRIBUTE, 2>() == (message as u16).to_be_bytes()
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

    /// Writes [`Self::local_id`].
    pub fn set_local_id(&mut self, id: u32) {
        self.set_field::<LOCAL_ID, 4>(id.to_be_bytes());
    }

    /// Writes [`Self::remote_id`].
    pub fn set_remote_id(&mut self, id: u32) {
        self.set_field::<REMOTE_ID, 4>(id.to_be_bytes());
    }

    pub(super) fn transaction_id(&self) -> Opaque {
        self.field::<TRANSACTION_ID, 8>()
    }

    /// What an MRA or a REJ is about.
    pub fn about(&self) -> About {
        match self.0[ABOUT] >> 6 {
            0 => About::Req,
            1 => About::Rep,
            _ => About::Other,
        }
    }

    pub(super) fn mra_service_timeout(&self) -> u8 {
        self.0[MRA_SERVICE_TIMEOUT] >> 3
    }

    /// A REJ's reason.
    pub fn rej_reason(&self) -> u16 {
        u16::from_be_bytes(self.field::<REJ_REASON, 2>())
    }

    /// The sender's CA GUID, which only a timeout REJ carries.
    pub fn rej_ca_guid(&self) -> Opaque {
        self.field::<REJ_INFO, 8>()
    }

    pub(super) fn rep_ca_guid(&self) -> Opaque {
        self.field::<REP_CA_GUID, 8>()
    }

    /// The CA GUID of a REQ's sender.
    pub fn req_ca_guid(&self) -> Opaque {
        self.field::<REQ_CA_GUID, 8>()
    }

    /// The interface id of the port that a REQ is for.
    pub fn req_target_guid(&self) -> u64 {
        u64::from_be_bytes(self.field::<REQ_TARGET_GUID, 8>())
    }

    pub(super) fn req_sender_gid(&self) -> [u8; 16] {
        self.field::<REQ_SENDER_GID, 16>()
    }

    pub(super) fn req_target_gid(&self) -> [u8; 16] {
        self.field::<REQ_TARGET_GID, 16>()
    }

    /// The exponents of a REQ's remote and local response timeouts, and of its ACK timeout.
    pub(super) fn req_timeouts(&self) -> [u8; 3] {
        [
            self.0[REQ_REMOTE_TIMEOUT] >> 3,
            self.0[REQ_LOCAL_TIMEOUT] >> 3,
            self.0[REQ_ACK_TIMEOUT] >> 3,
        ]
    }

    pub(super) fn req_retries(&self) -> u8 {
        self.0[REQ_RETRIES] >> 4
    }

    /// The service that a REQ or a SIDR_REQ asks for.
    pub(super) fn service_id(&self) -> u64 {
        u64::from_be_bytes(self.field::<SERVICE_ID, 8>())
    }

    /// The start of the private data of a REQ or a SIDR_REQ.
    pub(super) fn private_data(&self, message: Message) -> &[u8; 36] {
        let data = match message {
            Message::SidrReq => self.0.get(SIDR_PRIVATE_DATA..),
            _ => self.0.get(REQ_PRIVATE_DATA..),
        };
        data.and_then(|it| it.first_chunk()).unwrap_or(&[0; 36])
    }

    /// The sender's QP.
    pub(super) fn req_qpn(&self) -> Qpn {
        self.field::<REQ_QPN, 3>()
    }

    /// The sender's QP. An XRC target leaves the usual field 0, which no connected QP is.
    pub(super) fn rep_qpn(&self) -> Qpn {
        match u32::from_be_bytes(self.field::<REP_QPN, 4>()) >> u8::BITS {
            0 => self.field::<REP_XRC_QPN, 3>(),
            _ => self.field::<REP_QPN, 3>(),
        }
    }

    /// The receiver's QP.
    pub(super) fn dreq_qpn(&self) -> Qpn {
        self.field::<DREQ_QPN, 3>()
    }

    /// Whether a REJ says that its sender has stopped waiting.
    pub(super) fn rej_gives_up(&self) -> bool {
        self.rej_reason() == REASON_TIMEOUT
    }

    /// Whether a REJ refuses a REQ. Its receiver ignores the local id.
    pub(super) fn rej_refuses_req(&self) -> bool {
        self.about() == About::Req && !self.rej_gives_up()
    }

    /// Whether a REJ refuses a REP whose QP is in an older connection. Its sender tries again.
    pub(super) fn rej_calls_rep_stale(&self) -> bool {
        self.about() == About::Rep && self.rej_reason() == REASON_STALE_CONNECTION
    }
}

/// A QP number.
pub(super) type Qpn = [u8; 3];

/// A GUID or a transaction id: only ever compared, and as bytes it needs no padding.
pub(super) type Opaque = [u8; 8];

pub(super) const UNKNOWN: Opaque = [0; 8];
