// SPDX-License-Identifier: GPL-2.0

//! The fields of a CM MAD. Integers are big-endian, and offsets count from the MAD's start.

use core::num::NonZero;

use super::tabulate::tabulate;

/// Base version 1, class CM, class version 2, method Send.
const CM_SEND: [u8; 4] = [1, 0x07, 2, 0x03];
const CLASS_PORT_INFO: u16 = 0x0001;

// The fields that are also written.
const ATTRIBUTE: usize = 16;
const LOCAL_ID: usize = 24;
const REMOTE_ID: usize = 28;
const REQ_TARGET_GUID: usize = 104;

// Those whose place depends on the message.
const SIDR_PRIVATE_DATA: usize = 40;
const REQ_PRIVATE_DATA: usize = 164;

/// The reason of a REJ whose sender has stopped waiting.
pub const REASON_TIMEOUT: u16 = 4;
pub(super) const REASON_STALE_CONNECTION: u16 = 10;

tabulate! {
    /// The thirteen CM messages by attribute id, with the specification's names.
    #[repr(u8)]
    pub enum Message(0 name: &'static str) {
        /// Connection request.
        Req = 0x10 => ("REQ"),
        /// Message receipt acknowledgement: the answer will take longer.
        Mra => ("MRA"),
        /// Reject.
        Rej => ("REJ"),
        /// Reply to a request.
        Rep => ("REP"),
        /// Ready to use.
        Rtu => ("RTU"),
        /// Disconnection request.
        Dreq => ("DREQ"),
        /// Disconnection reply.
        Drep => ("DREP"),
        /// Service id resolution request.
        SidrReq => ("SIDR_REQ"),
        /// Service id resolution reply.
        SidrRep => ("SIDR_REP"),
        /// Load alternate path.
        Lap => ("LAP"),
        /// Alternate path response.
        Apr => ("APR"),
        /// Suggest alternate path. Linux's ib_cm has neither this nor its answer, but others may.
        Sap => ("SAP"),
        /// Suggest path response.
        Spr => ("SPR"),
    }
}

tabulate! {
    /// One end of a connection, with its name in debugfs and the tracepoints.
    pub enum End(0 name: &'static str) {
        /// The card's function.
        Function => ("function"),
        /// Whoever is across the wire.
        Peer => ("peer"),
    }
}

impl End {
    pub(crate) const fn other(self) -> Self {
        match self {
            Self::Function => Self::Peer,
            Self::Peer => Self::Function,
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

/// Declares a reader for each field, from its offset. A shift drops the low bits of its byte.
macro_rules! fields {
    ($read:ident: $($(#[$doc:meta])* $vis:vis $name:ident: $type:ty = $at:tt $(>> $by:tt)?;)*) => {
        impl Mad {$(
            $(#[$doc])*
            $vis fn $name(&self) -> $type {
                <$type>::$read(self.field::<$at, { size_of::<$type>() }>()) $(>> $by)?
            }
        )*}
    };
}

fields! { from_be_bytes:
    /// The attribute id, whatever the rest of the header says.
    pub attribute: u16 = ATTRIBUTE;
    /// The sender's id. In both SIDR messages these bytes hold the requester's.
    pub local_id: u32 = LOCAL_ID;
    /// The receiver's id. In a REQ and in SIDR these bytes mean something else.
    pub remote_id: u32 = REMOTE_ID;
    about_code: u8 = 32 >> 6;
    pub(super) mra_service_timeout: u8 = 33 >> 3;
    /// A REJ's reason.
    pub rej_reason: u16 = 34;
    /// The service that a REQ or a SIDR_REQ asks for.
    pub(super) service_id: u64 = 32;
    pub(super) req_remote_timeout: u8 = 67 >> 3;
    pub(super) req_local_timeout: u8 = 71 >> 3;
    pub(super) req_retries: u8 = 75 >> 4;
    pub(super) req_sender_gid: u128 = 80;
    pub(super) req_target_gid: u128 = 96;
    /// The interface id of the port that a REQ is for.
    pub req_target_guid: u64 = REQ_TARGET_GUID;
    pub(super) req_ack_timeout: u8 = 119 >> 3;
}

// These are made from their bytes.
fields! { from:
    pub(super) transaction_id: Token = 8;
    /// The sender's CA GUID, which only a timeout REJ carries.
    pub rej_ca_guid: Token = 36;
    /// The CA GUID of a REQ's sender.
    pub req_ca_guid: Token = 40;
    pub(super) rep_ca_guid: Token = 52;
    /// The sender's QP.
    pub(super) req_qpn: Qpn = 56;
    rep_usual_qpn: Qpn = 36;
    rep_xrc_qpn: Qpn = 40;
    /// The receiver's QP.
    pub(super) dreq_qpn: Qpn = 32;
}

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

    /// The message, if the header is one that ib_cm would be given.
    pub fn message(&self) -> Option<Message> {
        let place = self.attribute().checked_sub(Message::Req as u16)?;
        let message = Message::ALL.get(usize::from(place)).copied();
        message.filter(|_| self.field::<0, 4>() == CM_SEND)
    }

    /// ClassPortInfo holds no ids, and the MAD core answers it.
    pub(super) fn is_class_port_info(&self) -> bool {
        self.attribute() == CLASS_PORT_INFO
    }

    /// Writes [`Self::local_id`].
    pub fn set_local_id(&mut self, id: u32) {
        self.set_field::<LOCAL_ID, 4>(id.to_be_bytes());
    }

    /// Writes [`Self::remote_id`].
    pub fn set_remote_id(&mut self, id: u32) {
        self.set_field::<REMOTE_ID, 4>(id.to_be_bytes());
    }

    /// The receiver's id, which a SIDR_REP has in the place of the sender's.
    pub(super) fn receiver_id(&self, message: Message) -> u32 {
        match message {
            Message::SidrRep => self.local_id(),
            _ => self.remote_id(),
        }
    }

    /// Writes [`Self::receiver_id`].
    pub(super) fn set_receiver_id(&mut self, message: Message, id: u32) {
        match message {
            Message::SidrRep => self.set_local_id(id),
            _ => self.set_remote_id(id),
        }
    }

    /// What an MRA or a REJ is about.
    pub fn about(&self) -> About {
        match self.about_code() {
            0 => About::Req,
            1 => About::Rep,
            _ => About::Other,
        }
    }

    /// The start of the private data of a REQ or a SIDR_REQ.
    pub(super) fn private_data(&self, message: Message) -> &[u8; 36] {
        let data = match message {
            Message::SidrReq => self.0.get(SIDR_PRIVATE_DATA..),
            _ => self.0.get(REQ_PRIVATE_DATA..),
        };
        data.and_then(<[u8]>::first_chunk).unwrap_or(&[0; 36])
    }

    /// The sender's QP. An XRC target leaves the usual field 0, which no connected QP is.
    pub(super) fn rep_qpn(&self) -> Qpn {
        match self.rep_usual_qpn().number() {
            0 => self.rep_xrc_qpn(),
            _ => self.rep_usual_qpn(),
        }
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

/// A QP number, in the top three bytes of a word as in a MAD. The low byte is all ones, so that an
/// `Option` of it takes no more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Qpn(pub(super) NonZero<u32>);

impl From<[u8; 4]> for Qpn {
    fn from(word: [u8; 4]) -> Self {
        Self(NonZero::<u32>::from(NonZero::<u8>::MAX) | u32::from_be_bytes(word))
    }
}

impl Qpn {
    pub(super) fn number(self) -> u32 {
        self.0.get() >> u8::BITS
    }
}

/// A GUID or a transaction id: only ever compared, and as bytes it needs no padding.
pub(super) type Token = [u8; 8];

pub(super) const UNKNOWN: Token = [0; 8];
