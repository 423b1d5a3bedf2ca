// SPDX-License-Identifier: GPL-2.0

//! The driver's calls on the way of a MAD.

use kernel::ffi::c_int;

use super::shared;
use crate::{
    bindings::{
        raw::{cm_pv_fate, cm_pv_turn, ib_device, ib_mad},
        IbDevice, Inbound, Outbound,
    },
    card::{delivery, handlers, Card},
    protocol::{Function, Loss, Mad},
};

/// # Safety
///
/// `'a` must be within a call from the shim that was given `device`.
pub(super) unsafe fn card_of<'a>(device: *mut ib_device) -> Option<&'a Card> {
    // SAFETY: The caller is within a call from the shim, which keeps the device allocated.
    unsafe { shared().cards.find(IbDevice::from_raw(device)) }
}

fn loss(fate: cm_pv_fate) -> Option<Loss> {
    match fate {
        cm_pv_fate::CM_PV_SENT => None,
        cm_pv_fate::CM_PV_RING_FULL => Some(Loss::RingFull),
        cm_pv_fate::CM_PV_TUNNEL_DOWN => Some(Loss::TunnelDown),
        cm_pv_fate::CM_PV_WRONG_PKEY => Some(Loss::Pkey),
        cm_pv_fate::CM_PV_WRONG_VLAN => Some(Loss::Vlan),
        cm_pv_fate::CM_PV_LOST_OTHERWISE => Some(Loss::Other),
    }
}

exports! {
    fn cm_pv_on_multiplex(
        device: *mut ib_device,
        port: c_int,
        slave: c_int,
        mad: *mut ib_mad,
    ) -> c_int {
        // SAFETY: The shim passes on the driver's arguments, and neither result outlives the call.
        let (shared, call) = unsafe { (shared(), Outbound::new(device, port, slave, mad)) };
        handlers::multiplex(&shared.cards, call)
    }

    fn cm_pv_on_demux(
        device: *mut ib_device,
        port: c_int,
        slave: *mut c_int,
        mad: *mut ib_mad,
    ) -> c_int {
        // SAFETY: The shim passes on the driver's arguments, and neither result outlives the call.
        let (shared, call) = unsafe { (shared(), Inbound::new(device, port, slave, mad)) };
        handlers::demux(&shared.cards, call)
    }

    fn cm_pv_on_roce_delivery(
        device: *mut ib_device,
        port: u8,
        slave: c_int,
        mad: *mut ib_mad,
        source_gid: *const u8,
    ) -> bool {
        // SAFETY: The shim lends the device, a whole MAD and a whole GID for this call.
        let (card, mad, source) =
            unsafe { (card_of(device), &*mad.cast::<Mad>(), *source_gid.cast::<[u8; 16]>()) };
        match (card, Function::new(slave)) {
            (Some(card), Some(addressee)) => {
                delivery::may_deliver(card, port, source, addressee, mad)
            }
            _ => true,
        }
    }

    fn cm_pv_on_loss(
        device: *mut ib_device,
        port: u8,
        slave: c_int,
        outbound: bool,
        mad: *mut ib_mad,
        fate: cm_pv_fate,
    ) {
        // SAFETY: The shim lends the device and a whole MAD for this call.
        let (card, mad) = unsafe { (card_of(device), &*mad.cast::<Mad>()) };
        if let (Some(card), Some(function), Some(loss)) = (card, Function::new(slave), loss(fate)) {
            delivery::count_loss(card, port, function, loss, outbound, mad);
        }
    }

    fn cm_pv_on_poll(
        device: *mut ib_device,
        port: u8,
        slave: c_int,
        places_used: u32,
    ) -> cm_pv_turn {
        // SAFETY: The shim lends the device for this call.
        match (unsafe { card_of(device) }, Function::new(slave)) {
            (Some(card), Some(function)) => card.before_poll(port, function, places_used),
            _ => cm_pv_turn::CM_PV_TURN_GOES_ON,
        }
    }

    fn cm_pv_on_tunnel_empty(device: *mut ib_device, port: u8) {
        // SAFETY: The shim lends the device for this call.
        if let Some(card) = unsafe { card_of(device) } {
            card.end_turn(port);
        }
    }
}
