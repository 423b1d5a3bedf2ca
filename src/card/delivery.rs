// SPDX-License-Identifier: GPL-2.0

//! What becomes of a MAD after the map has passed it, as the driver's two send functions show.
//!
//! On RoCE the driver picks the function by the MAD's address, and tells only the send function
//! which. So the demux handler notes whose entry the MAD named. Both calls are made by the port's
//! one worker, with no other MAD between them.

use kernel::sync::atomic::Relaxed;

use super::state::{on_port, Card};
use crate::protocol::{Function, Loss, Mad, Message};

/// Must be called for each MAD from a RoCE port, with `None` if it named nobody's entry.
pub(super) fn note_owner(card: &Card, port: u8, owner: Option<Function>) {
    if let Some(in_hand) = on_port(&card.owners_in_hand, port) {
        in_hand.store(owner.map_or(-1, |owner| owner.number().into()), Relaxed);
    }
}

/// Whether a RoCE MAD from the GID `source` may go to the function that the driver has picked.
pub(crate) fn may_deliver(
    card: &Card,
    port: u8,
    source: [u8; 16],
    addressee: Function,
    mad: &Mad,
) -> bool {
    let in_hand = on_port(&card.owners_in_hand, port);
    let Some(owner) = in_hand.and_then(|owner| Function::new(owner.xchg(-1, Relaxed))) else {
        if mad.message() == Some(Message::Req) {
            card.with_served(|served| served.map.charge_request(addressee, mad));
        }
        return true;
    };
    // The MAD now holds an id of the owner's, which a stranger must not get to show to a neighbour.
    // The entry's own peer may, since a guest that bonds two functions moves its address.
    let is_misaddressed = owner != addressee
        && card.with_served(|served| served.map.is_from_peer(owner, Some(source), mad))
            == Some(false);
    if is_misaddressed {
        count_loss(card, port, owner, Loss::Misaddressed, false, mad);
    }
    !is_misaddressed
}

/// Counts and lists a MAD that was from `function`, or should have reached it.
pub(crate) fn count_loss(
    card: &Card,
    port: u8,
    function: Function,
    loss: Loss,
    outbound: bool,
    mad: &Mad,
) {
    card.with_served(|served| {
        let map = &mut served.map;
        map.count_loss(&served.master, port, function, loss, outbound, mad)
    });
}
