// SPDX-License-Identifier: GPL-2.0

//! One call of a handler by the driver.

use core::ptr;

use super::{raw, IbDevice};
use crate::protocol::{Function, Link, Mad};

const _: () = assert!(Mad::SIZE == raw::CM_PV_MAD_SIZE as usize);

/// A MAD on its way from a function to the wire.
///
/// # Invariants
///
/// The fields are the driver's arguments for a call of its multiplex handler that lasts for `'a`.
pub(crate) struct Outbound<'a> {
    device: &'a IbDevice,
    port: i32,
    slave: i32,
    mad: &'a mut Mad,
}

impl<'a> Outbound<'a> {
    /// # Safety
    ///
    /// The arguments must be the driver's, for a call of its multiplex handler that lasts for `'a`.
    pub(crate) unsafe fn new(
        device: *mut raw::ib_device,
        port: i32,
        slave: i32,
        mad: *mut raw::ib_mad,
    ) -> Self {
        Self {
            // SAFETY: The driver keeps its device for as long as it calls a handler.
            device: unsafe { IbDevice::from_raw(device) },
            port,
            slave,
            // SAFETY: The driver gives a handler the only access to a whole MAD.
            mad: unsafe { &mut *mad.cast() },
        }
    }

    pub(crate) fn device(&self) -> &'a IbDevice {
        self.device
    }

    pub(crate) fn port(&self) -> u8 {
        self.port as u8
    }

    /// The driver's number for the function that sent it.
    pub(crate) fn slave(&self) -> i32 {
        self.slave
    }

    pub(crate) fn mad(&mut self) -> &mut Mad {
        self.mad
    }

    /// Lets the C code handle the MAD, and returns its status.
    pub(crate) fn run_c_code(self) -> i32 {
        let mad = ptr::from_mut(self.mad).cast();
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { raw::cm_pv_original_multiplex(self.device.as_raw(), self.port, self.slave, mad) }
    }
}

/// A MAD on its way from the wire to a function.
///
/// # Invariants
///
/// The fields are the driver's arguments for a call of its demux handler that lasts for `'a`.
pub(crate) struct Inbound<'a> {
    device: &'a IbDevice,
    port: i32,
    /// Where the driver takes the function from. On RoCE it has chosen one, and passes none.
    slave: Option<&'a mut i32>,
    mad: &'a mut Mad,
}

impl<'a> Inbound<'a> {
    /// # Safety
    ///
    /// The arguments must be the driver's, for a call of its demux handler that lasts for `'a`.
    pub(crate) unsafe fn new(
        device: *mut raw::ib_device,
        port: i32,
        slave: *mut i32,
        mad: *mut raw::ib_mad,
    ) -> Self {
        Self {
            // SAFETY: The driver keeps its device for as long as it calls a handler.
            device: unsafe { IbDevice::from_raw(device) },
            port,
            // SAFETY: The driver passes null, or a variable on its own stack.
            slave: unsafe { slave.as_mut() },
            // SAFETY: The driver gives a handler the only access to a whole MAD.
            mad: unsafe { &mut *mad.cast() },
        }
    }

    pub(crate) fn device(&self) -> &'a IbDevice {
        self.device
    }

    pub(crate) fn port(&self) -> u8 {
        self.port as u8
    }

    pub(crate) fn link(&self) -> Link {
        match self.slave {
            Some(_) => Link::InfiniBand,
            None => Link::Roce,
        }
    }

    pub(crate) fn mad(&mut self) -> &mut Mad {
        self.mad
    }

    /// Tells the driver whose the MAD is. That is possible on InfiniBand only.
    pub(crate) fn deliver_to(&mut self, function: Function) {
        if let Some(slave) = &mut self.slave {
            **slave = function.number().into();
        }
    }

    /// Lets the C code handle the MAD, and returns its status.
    pub(crate) fn run_c_code(self) -> i32 {
        let slave = self.slave.map_or(ptr::null_mut(), ptr::from_mut);
        let mad = ptr::from_mut(self.mad).cast();
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { raw::cm_pv_original_demux(self.device.as_raw(), self.port, slave, mad) }
    }
}
