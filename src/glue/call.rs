// SPDX-License-Identifier: GPL-2.0

//! One call of a handler by the driver, and the gate in front of the C code's handlers.

use core::ptr;

use kernel::sync::MutexGuard;

use super::{bindings, hooks, IbDevice};
use crate::protocol::{Function, Link, Mad};

const _: () = assert!(Mad::SIZE == bindings::CM_PV_MAD_SIZE as usize);

/// While this exists, no other thread is in one of the C code's handlers, on any device.
///
/// # Invariants
///
/// It holds the module's one gate, which everything that enters or empties the C code asks for.
pub(crate) struct ClosedGate<'a> {
    _guard: MutexGuard<'a, ()>,
}

impl ClosedGate<'_> {
    /// # Safety
    ///
    /// The result must not outlive the call that the shim is making.
    pub(super) unsafe fn close() -> Self {
        // SAFETY: As the caller promises.
        let gate = unsafe { &hooks::shared().gate };
        Self {
            _guard: gate.lock(),
        }
    }
}

/// The driver's call of a handler, which lasts for `'a`.
pub(crate) trait Call<'a> {
    fn device(&self) -> &'a IbDevice;

    fn port(&self) -> u8;

    /// The driver's number for the function that sent an outbound MAD.
    fn sender(&self) -> Option<i32>;

    fn mad(&mut self) -> &mut Mad;

    fn close_gate(&self) -> ClosedGate<'a>;

    /// Lets the C code handle the MAD, and returns its status.
    fn run_c_code(&mut self, gate: &ClosedGate<'_>) -> i32;

    /// Enters the module's handler anew, and returns its status.
    fn start_again(&mut self) -> i32;
}

/// A MAD on its way from a function to the wire.
///
/// # Invariants
///
/// The fields are the driver's arguments for a call that lasts for `'a`.
pub(crate) struct Outbound<'a> {
    pub(super) device: &'a IbDevice,
    pub(super) port: i32,
    pub(super) slave: i32,
    pub(super) mad: &'a mut Mad,
}

impl Outbound<'_> {
    pub(crate) fn slave(&self) -> i32 {
        self.slave
    }
}

impl<'a> Call<'a> for Outbound<'a> {
    fn device(&self) -> &'a IbDevice {
        self.device
    }

    fn port(&self) -> u8 {
        self.port as u8
    }

    fn mad(&mut self) -> &mut Mad {
        self.mad
    }

    fn close_gate(&self) -> ClosedGate<'a> {
        // SAFETY: The call lasts for `'a`.
        unsafe { ClosedGate::close() }
    }

    fn sender(&self) -> Option<i32> {
        Some(self.slave)
    }

    fn run_c_code(&mut self, _gate: &ClosedGate<'_>) -> i32 {
        let (device, mad) = (self.device.as_raw(), self.mad.0.as_mut_ptr().cast());
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { bindings::cm_pv_original_multiplex(device, self.port, self.slave, mad) }
    }

    fn start_again(&mut self) -> i32 {
        let (device, mad) = (self.device.as_raw(), self.mad.0.as_mut_ptr().cast());
        // SAFETY: By the type invariants, this is the call that the driver made.
        unsafe { bindings::cm_pv_on_multiplex(device, self.port, self.slave, mad) }
    }
}

/// A MAD on its way from the wire to a function.
///
/// # Invariants
///
/// The fields are the driver's arguments for a call that lasts for `'a`.
pub(crate) struct Inbound<'a> {
    pub(super) device: &'a IbDevice,
    pub(super) port: i32,
    /// Where the driver takes the function from. On RoCE it has chosen one, and passes none.
    pub(super) slave: Option<&'a mut i32>,
    pub(super) mad: &'a mut Mad,
}

impl Inbound<'_> {
    pub(crate) fn link(&self) -> Link {
        match self.slave {
            Some(_) => Link::InfiniBand,
            None => Link::Roce,
        }
    }

    /// Tells the driver whose the MAD is. That is possible on InfiniBand only.
    pub(crate) fn deliver_to(&mut self, function: Function) {
        if let Some(slave) = &mut self.slave {
            **slave = function.number().into();
        }
    }

    fn raw_slave(&mut self) -> *mut i32 {
        let slave = self.slave.as_deref_mut();
        slave.map_or(ptr::null_mut(), ptr::from_mut)
    }
}

impl<'a> Call<'a> for Inbound<'a> {
    fn device(&self) -> &'a IbDevice {
        self.device
    }

    fn port(&self) -> u8 {
        self.port as u8
    }

    fn mad(&mut self) -> &mut Mad {
        self.mad
    }

    fn close_gate(&self) -> ClosedGate<'a> {
        // SAFETY: The call lasts for `'a`.
        unsafe { ClosedGate::close() }
    }

    fn sender(&self) -> Option<i32> {
        None
    }

    fn run_c_code(&mut self, _gate: &ClosedGate<'_>) -> i32 {
        let (slave, mad) = (self.raw_slave(), self.mad.0.as_mut_ptr().cast());
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { bindings::cm_pv_original_demux(self.device.as_raw(), self.port, slave, mad) }
    }

    fn start_again(&mut self) -> i32 {
        let (slave, mad) = (self.raw_slave(), self.mad.0.as_mut_ptr().cast());
        // SAFETY: By the type invariants, this is the call that the driver made.
        unsafe { bindings::cm_pv_on_demux(self.device.as_raw(), self.port, slave, mad) }
    }
}
