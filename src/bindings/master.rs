// SPDX-License-Identifier: GPL-2.0

//! A registered device, and what the driver knows of it if it is a physical function with SR-IOV.

use core::{
    ops::{Deref, RangeInclusive},
    ptr::{self, NonNull},
};

use kernel::{error::to_result, prelude::*};

use super::{raw, DeviceRef, Driver, IbDevice};
use crate::protocol::Function;

pub(crate) use raw::cm_pv_stage as Stage;

/// The most ports that a card has.
pub(crate) const PORTS: usize = raw::CM_PV_PORTS as usize;

const _: () = assert!(Function::COUNT == raw::CM_PV_FUNCTIONS as usize);

/// # Invariants
///
/// The device is registered with ib_core, so its driver is loaded and keeps its `mlx4_dev`.
pub(crate) struct Registered(DeviceRef);

/// What a device is to SR-IOV.
pub(crate) enum Role {
    NoSriov,
    VirtualFunction,
    Master(Master),
}

impl Registered {
    /// # Safety
    ///
    /// ib_core must be adding the device to our client. The result, and every [`Master`] and
    /// [`Resets`] that comes from it, must be dropped before that device's removal returns.
    pub(crate) unsafe fn new(device: &IbDevice) -> Self {
        Self(device.into())
    }

    pub(crate) fn role(&self, _driver: &Driver) -> Role {
        // SAFETY: By the invariants of `Driver` the layout is known, and by those of `self` the
        // structures are there.
        let description = unsafe { raw::cm_pv_describe(self.as_raw()) };
        if description.is_master {
            // INVARIANT: The caller of `new` has promised how long it lives.
            Role::Master(Master {
                device: self.0.clone(),
                description,
            })
        } else if description.is_slave {
            Role::VirtualFunction
        } else {
            Role::NoSriov
        }
    }
}

impl Deref for Registered {
    type Target = IbDevice;

    fn deref(&self) -> &IbDevice {
        &self.0
    }
}

/// Whether mlx4_core can be asked which function holds a QP.
pub(crate) fn has_qp_lookup() -> bool {
    // SAFETY: It only reads a static flag.
    unsafe { raw::cm_pv_has_qp_lookup() }
}

/// A physical function with SR-IOV, which the driver calls the master.
///
/// # Invariants
///
/// The device is a registered master of the build of `mlx4_ib` that the shim was compiled for, and
/// `description` is its own.
#[derive(Clone)]
pub(crate) struct Master {
    device: DeviceRef,
    description: raw::cm_pv_description,
}

// SAFETY: The description's pointers lead into the device, and any thread may read through them.
unsafe impl Send for Master {}

impl Master {
    pub(crate) fn device(&self) -> &IbDevice {
        &self.device
    }

    /// How many functions it has, itself included.
    pub(crate) fn functions(&self) -> u32 {
        let count = self.description.num_vfs.saturating_add(1);
        count.min(Function::COUNT as u32)
    }

    pub(crate) fn ports(&self) -> RangeInclusive<u8> {
        1..=self.description.num_ports
    }

    /// The most QPs that one function may have.
    pub(crate) fn max_qps(&self) -> u32 {
        self.description.max_qps
    }

    pub(crate) fn stage(&self) -> Stage {
        // SAFETY: By the type invariants the layout is known, and the `mlx4_dev` is there.
        unsafe { raw::cm_pv_stage(self.device.as_raw()) }
    }

    /// A reader of each function's big-endian GUID on a port. One that has none has 0.
    fn guids(&self, port: u8) -> Option<impl Fn(Function) -> u64 + '_> {
        let table = (self.description.guids).get(usize::from(port).wrapping_sub(1))?;
        // SAFETY: By the type invariants a port's table is an array in the device with a word for
        // every function. The driver too reads it with no lock.
        Some(|function: Function| unsafe { table.add(function.number().into()).read_volatile() })
    }

    /// A function's GUID on a port, or 0 if it has none or there is no such port.
    pub(crate) fn guid(&self, port: u8, function: Function) -> u64 {
        (self.guids(port)).map_or(0, |guid_of| u64::from_be(guid_of(function)))
    }

    pub(crate) fn function_with_guid(&self, port: u8, guid: u64) -> Option<Function> {
        let guid_of = self.guids(port)?;
        Function::all().find(|&function| guid_of(function) == guid.to_be())
    }

    /// The VLAN that the host has put a function in.
    pub(crate) fn vlan(&self, port: u8, function: Function) -> Option<u16> {
        if !self.ports().contains(&port) || u32::from(function.number()) >= self.functions() {
            return None;
        }
        let device = self.device.as_raw();
        let mut vlan = 0;
        // SAFETY: By the type invariants the device is a master. It has that port and function.
        unsafe { raw::cm_pv_default_vlan(device, port.into(), function.number().into(), &mut vlan) }
            .then_some(vlan)
    }

    /// Whether a function holds a QP, unless mlx4_core cannot be asked.
    pub(crate) fn holds_qp(&self, function: Function, qpn: u32) -> Option<bool> {
        // SAFETY: By the type invariants the device is a master, and so has a resource tracker.
        let owner = unsafe { raw::cm_pv_qp_owner(self.device.as_raw(), qpn) };
        has_qp_lookup().then_some(owner == function.number().into())
    }

    /// Has `cm_pv_on_poll` asked before each poll of a tunnel, or no longer.
    ///
    /// # Safety
    ///
    /// This may be on only while the driver is hooked, since it is [`Driver::unhook`] that waits
    /// for the last such call.
    pub(crate) unsafe fn take_turns(&self, on: bool) {
        // SAFETY: By the type invariants the device is there, and the caller promises that the
        // module outlasts the pointer that this stores in it.
        unsafe { raw::cm_pv_take_turns(self.device.as_raw(), on) }
    }

    pub(crate) fn hear_resets(&self) -> Result<Resets> {
        let mut resets = ptr::null_mut();
        // SAFETY: By the type invariants the `mlx4_dev` is there. The caller of `Registered::new`
        // has promised that the subscription ends before it goes.
        to_result(unsafe { raw::cm_pv_resets_start(self.device.as_raw(), &mut resets) })?;
        NonNull::new(resets).map(Resets).ok_or(ENOMEM)
    }
}

/// While this exists, `cm_pv_on_reset` hears of each reset of a master's functions.
///
/// # Invariants
///
/// It owns the pointer, which came from `cm_pv_resets_start` for a device that is still registered.
pub(crate) struct Resets(NonNull<raw::cm_pv_resets>);

// SAFETY: A notifier can be unregistered from any thread.
unsafe impl Send for Resets {}

impl Drop for Resets {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the subscription is ours, and its device is still there.
        unsafe { raw::cm_pv_resets_stop(self.0.as_ptr()) }
    }
}
