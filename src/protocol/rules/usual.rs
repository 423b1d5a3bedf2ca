// SPDX-License-Identifier: GPL-2.0

//! Which cases of the rules the compiler makes quick. No result depends on anything here.

use super::{
    super::mad::{End, Message},
    connection::{Connection, Phase},
    transitions::Step,
};

/// Keeps `action` out of the way of the usual MADs.
#[cold]
#[inline(never)]
pub(crate) fn rarely<R>(action: impl FnOnce() -> R) -> R {
    action()
}

/// A kind of life that a message may come next in.
#[derive(Clone, Copy)]
pub(crate) enum Case {
    ByTheBook,
    Inherited,
    Any,
}

impl Case {
    #[inline(always)]
    pub(crate) fn fits(self, step: Step<'_>, it: &Connection) -> bool {
        use {End::*, Message::*, Phase::*};
        let is_next = match (self, step.message, step.sender, it.phase) {
            (Self::Any, ..) => return true,
            (Self::Inherited, Drep, _, Disconnecting { .. }) => return it.is_inherited,
            (Self::Inherited, Req | Rep | Rtu | Dreq, _, Inherited) => return it.is_inherited,
            (Self::Inherited, ..) => false,
            (_, Rep, Peer, ReqSent { .. }) => return !it.is_inherited,
            (_, Rtu, Function, RepRcvd(_)) | (_, Rtu, Peer, RepSent(_)) => true,
            (_, Dreq, Function, Established { .. }) | (_, Drep, _, Disconnecting { .. }) => true,
            (_, Dreq, Peer, Established { .. }) => it.qpn == step.mad.dreq_qpn(),
            _ => false,
        };
        let peer = match step.sender {
            Function => step.mad.remote_id(),
            Peer => step.mad.local_id(),
        };
        is_next && !it.is_inherited && it.peer_cm_id == peer
    }
}
