// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers. Each returns 0 if the MAD may go on, or a negative errno.
//!
//! The protocol core locks the card and asks its map. If that lacks memory, it unlocks the card,
//! allocates and asks again. If there is no map the C code gets the MAD, with the card locked so
//! that a hand-over cannot come between.

use super::{cards::Cards, delivery};
use crate::{
    bindings::{trace::Passage, Inbound, Outbound},
    protocol::{self, Link, Verdict},
    report,
};

pub(crate) fn multiplex(cards: &Cards, mut call: Outbound<'_>) -> i32 {
    let Some(mut card) = cards.find(call.device()) else {
        return call.run_c_code();
    };
    let passage = Passage {
        outbound: true,
        port: call.port(),
        function: call.slave(),
        old_local_id: call.mad().local_id(),
        old_remote_id: call.mad().remote_id(),
    };
    let verdict = loop {
        if let Some(verdict) = protocol::multiplex(&mut card, call.port(), call.slave(), call.mad())
        {
            break verdict;
        }
        let state = card.lock();
        if state.served.is_none() {
            return call.run_c_code();
        }
    };
    report::verdict(call.device(), &passage, call.mad(), verdict)
}

pub(crate) fn demux(cards: &Cards, mut call: Inbound<'_>) -> i32 {
    let Some(mut card) = cards.find(call.device()) else {
        return call.run_c_code();
    };
    let mut passage = Passage {
        outbound: false,
        port: call.port(),
        function: -1,
        old_local_id: call.mad().local_id(),
        old_remote_id: call.mad().remote_id(),
    };
    let verdict = loop {
        if let Some(verdict) = protocol::demux(&mut card, call.port(), call.link(), call.mad()) {
            break verdict;
        }
        let state = card.lock();
        if state.served.is_none() {
            delivery::note_owner(card, call.port(), None);
            return call.run_c_code();
        }
    };
    if let Verdict::Pass(owner) = verdict {
        if let Some(owner) = owner {
            passage.function = owner.number().into();
            call.deliver_to(owner);
        }
        if call.link() == Link::Roce {
            delivery::note_owner(card, call.port(), owner);
        }
    }
    report::verdict(call.device(), &passage, call.mad(), verdict)
}
