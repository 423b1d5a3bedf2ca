// SPDX-License-Identifier: GPL-2.0

//! A message on its way, with all that the rules need to know about it.

use super::{
    super::mad::{About, End, Mad, Message, Qpn, Token, UNKNOWN},
    opening::Opening,
    timing::{Moment, Timing},
};

/// The link layer that a MAD came in on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The map picks the function.
    InfiniBand,
    /// The driver has picked it, and does not say which.
    Roce,
}

/// What a REQ from the wire says, for the connection that answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) guid: Token,
    pub(crate) timing: Timing,
    pub(crate) opening: Opening,
    /// Its sender has given up already.
    pub(crate) is_abandoned: bool,
    /// The function has not answered it yet.
    pub(crate) is_new: bool,
}

impl Request {
    /// Stands in where there is no record.
    pub(crate) const UNKNOWN: Self = Self {
        guid: UNKNOWN,
        timing: Timing::DEFAULT,
        opening: Opening::UNKNOWN,
        is_abandoned: false,
        is_new: false,
    };
}

pub(crate) struct Step<'a> {
    pub(crate) message: Message,
    pub(crate) mad: &'a Mad,
    pub(crate) sender: End,
    pub(crate) port: u8,
    /// The link that it came in on, if it is from the wire.
    pub(crate) link: Option<Link>,
    /// The REQ that it answers, if it is from the function.
    pub(crate) request: &'a Request,
    pub(crate) at: Moment,
}

impl<'a> Step<'a> {
    /// A message from the wire.
    pub(crate) fn received(
        message: Message,
        mad: &'a Mad,
        port: u8,
        link: Link,
        at: Moment,
    ) -> Self {
        Self {
            sender: End::Peer,
            link: Some(link),
            ..Self::sent(message, mad, port, at)
        }
    }

    /// A message from the function, with no REQ known that it answers.
    pub(crate) fn sent(message: Message, mad: &'a Mad, port: u8, at: Moment) -> Self {
        Self {
            message,
            mad,
            sender: End::Function,
            port,
            link: None,
            request: &Request::UNKNOWN,
            at,
        }
    }

    /// The same step, with the REQ that it answers if that is known.
    pub(crate) fn answering(&self, request: Option<&'a Request>) -> Self {
        Self {
            request: request.unwrap_or(self.request),
            ..*self
        }
    }

    /// Whether it accepts a REQ, or asks for time to.
    pub(crate) fn answers_req(&self) -> bool {
        self.message == Message::Rep
            || (self.message == Message::Mra && self.mad.about() == About::Req)
    }

    /// Whether it can be the first message that a cm_id sends.
    pub(crate) fn can_open(&self) -> bool {
        matches!(self.message, Message::Req | Message::SidrReq) || self.answers_req()
    }

    /// Its sender's QP, which only a REQ and a REP name.
    pub(crate) fn sender_qpn(&self) -> Option<Qpn> {
        match self.message {
            Message::Req => Some(self.mad.req_qpn()),
            Message::Rep => Some(self.mad.rep_qpn()),
            _ => None,
        }
    }
}
