// SPDX-License-Identifier: GPL-2.0

//! What becomes of a MAD after the map has passed it, as the driver's two send functions show.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{
    protocol::{Function, Loss, Mad, Message},
    served::Served,
    slot::MapLock,
};

/// The owners of the RoCE MADs that are between the demux handler and their delivery.
///
/// On RoCE the driver picks the function by the MAD's address, and tells only the send function
/// which. It has one worker for each port, so at most two MADs are in hand. A word holds a MAD's
/// address, shifted up by a byte, and its owner's number; or it is 0.
#[derive(Default)]
pub(crate) struct InHand([AtomicUsize; 2]);

fn shifted_address(mad: &Mad) -> usize {
    (mad.0.as_ptr() as usize) << u8::BITS
}

impl InHand {
    #[cold]
    pub(crate) fn remember(&self, mad: &Mad, owner: Function) {
        let note = shifted_address(mad) | usize::from(owner.number());
        let claim = |word: &AtomicUsize| word.compare_exchange(0, note, Relaxed, Relaxed).is_ok();
        self.0.iter().any(claim);
    }

    fn take(&self, mad: &Mad) -> Option<Function> {
        let is_about = |note: usize| note >> u8::BITS << u8::BITS == shifted_address(mad);
        let word = self.0.iter().find(|word| is_about(word.load(Relaxed)))?;
        Function::new((word.swap(0, Relaxed) as u8).into())
    }

    pub(crate) fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}

/// Counts and lists a MAD that was from `slave`, or should have reached it.
pub(crate) fn count_loss(
    map: &MapLock<'_>,
    port: u8,
    slave: i32,
    loss: Loss,
    outbound: bool,
    mad: &Mad,
) {
    if let Some(function) = Function::new(slave) {
        map.with_served(|Served { map, host, .. }| {
            map.count_loss(host, port, function, loss, outbound, mad)
        });
    }
}

/// Whether a RoCE MAD may go to `slave`. It may not if it names the entry of another function,
/// since it now holds that function's id.
pub(crate) fn may_deliver(map: &MapLock<'_>, port: u8, slave: i32, mad: &Mad) -> bool {
    match (map.slot().in_hand.take(mad), Function::new(slave)) {
        (Some(owner), addressee) if addressee != Some(owner) => {
            let owner = owner.number().into();
            count_loss(map, port, owner, Loss::Misaddressed, false, mad);
            false
        }
        (_, Some(addressee)) if mad.message() == Some(Message::Req) => {
            map.with_served(|served| served.map.charge_request(addressee, mad));
            true
        }
        _ => true,
    }
}
