// SPDX-License-Identifier: GPL-2.0

//! What becomes of a MAD after the map has passed it, as the driver's two send functions show.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{
    glue::IbDevice,
    protocol::{Function, Loss, Mad, Message},
    registry::Registry,
};

/// The owners of the RoCE MADs that are between the demux handler and their delivery.
///
/// On RoCE the driver picks the function by the MAD's address, and tells only the send function
/// which. It has one worker for each port, so at most two MADs are in hand. A word holds a MAD's
/// address, shifted up by a byte, and its owner's number; or it is 0.
#[derive(Default)]
pub(crate) struct InHand([AtomicUsize; 2]);

impl InHand {
    pub(crate) fn remember(&self, address: usize, owner: Function) {
        let note = (address << u8::BITS) | usize::from(owner.number());
        let claim = |word: &AtomicUsize| word.compare_exchange(0, note, Relaxed, Relaxed).is_ok();
        self.0.iter().any(claim);
    }

    fn take(&self, address: usize) -> Option<Function> {
        let is_about = |note: usize| note >> u8::BITS << u8::BITS == address << u8::BITS;
        let word = self.0.iter().find(|word| is_about(word.load(Relaxed)))?;
        Function::new((word.swap(0, Relaxed) as u8).into())
    }

    pub(crate) fn clear(&self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}

/// Whether the RoCE MAD at `address` may go to `slave`. It may not if it names the entry of
/// another function, since it now holds that function's id.
pub(crate) fn may_deliver(
    registry: &Registry,
    device: &IbDevice,
    slave: i32,
    address: usize,
    mad: &Mad<'_>,
) -> bool {
    let Some(map) = registry.find(device) else {
        return true;
    };
    match (map.slot().in_hand.take(address), Function::new(slave)) {
        (Some(owner), addressee) if addressee != Some(owner) => {
            count_loss(
                registry,
                device,
                owner.number().into(),
                Loss::Misaddressed,
                false,
                mad,
            );
            false
        }
        (_, Some(addressee)) if mad.message() == Some(Message::Req) => {
            map.with_served(|served| served.map.charge_request(addressee, mad));
            true
        }
        _ => true,
    }
}

/// Counts a MAD to or from `slave` that the map passed, but that was not sent.
pub(crate) fn count_loss(
    registry: &Registry,
    device: &IbDevice,
    slave: i32,
    loss: Loss,
    outbound: bool,
    mad: &Mad<'_>,
) {
    if let Some(function) = Function::new(slave) {
        registry.with_served(device, |served| {
            served
                .map
                .count_loss(&served.host, function, loss, outbound, mad);
        });
    }
}
