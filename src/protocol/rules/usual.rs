// SPDX-License-Identifier: GPL-2.0

//! Which cases of the rules the compiler makes quick. No result depends on anything here.

use super::{
    super::mad::{Mad, Message},
    connection::{Connection, Phase},
    opening::End,
};

/// A message, and the end that sent it.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a>(pub(crate) Message, pub(crate) &'a Mad, pub(crate) End);

impl Step<'_> {
    /// Whether it comes next in a life that goes by the book.
    #[inline(always)]
    pub(crate) fn is_usual_for(self, connection: &Connection) -> bool {
        use {End::*, Message::*, Phase::*};
        let Self(message, mad, sender) = self;
        let is_next = match (message, sender, connection.phase) {
            (Rep, Peer, ReqSent { .. }) => return !connection.is_inherited,
            (Rtu, Function, RepRcvd(_)) | (Rtu, Peer, RepSent(_)) => true,
            (Dreq, Function, Established { .. }) | (Drep, _, Disconnecting { .. }) => true,
            (Dreq, Peer, Established { .. }) => connection.qpn == mad.dreq_qpn(),
            _ => false,
        };
        let peer = match sender {
            Function => mad.remote_id(),
            Peer => mad.local_id(),
        };
        is_next && !connection.is_inherited && connection.peer_cm_id == peer
    }

    /// The same for a life that began under the C code.
    #[inline(always)]
    pub(crate) fn is_usual_for_inherited(self, connection: &Connection) -> bool {
        let is_next = match self.0 {
            Message::Drep => matches!(connection.phase, Phase::Disconnecting { .. }),
            _ => matches!(connection.phase, Phase::Inherited),
        };
        is_next && connection.is_inherited
    }
}

impl Connection {
    /// Whether it is at the end of a life that went by the book.
    pub(crate) fn ends_as_usual(&self) -> bool {
        matches!(self.phase, Phase::Disconnected)
    }
}
