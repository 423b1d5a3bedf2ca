// SPDX-License-Identifier: GPL-2.0

//! Who serves a device, and why.

use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

use crate::bindings::{DeviceRef, IbDevice};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Attached,
    Detached,
    VirtualFunction,
    NoSriov,
    WrongBuild,
    /// A livepatch has one of the functions that the module hooks, or ftrace is disabled.
    Conflict,
    /// Taking over needed this many bytes to be available.
    OutOfMemory(u64),
    TooManyDevices,
    Failed,
}

impl Status {
    /// What the `state` file says.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Attached => "attached",
            Self::Detached => "detached",
            Self::VirtualFunction => "virtual-function",
            Self::NoSriov => "no-sriov",
            Self::WrongBuild => "wrong-build",
            Self::Conflict => "conflict",
            Self::OutOfMemory(_) => "out-of-memory",
            Self::TooManyDevices => "too-many-devices",
            Self::Failed => "failed",
        }
    }
}

/// The device that a directory in sysfs is about, whether or not the module serves it.
#[pin_data]
pub(crate) struct Subject {
    device: DeviceRef,
    #[pin]
    status: Mutex<Status>,
}

impl Subject {
    pub(crate) fn new(device: DeviceRef) -> impl PinInit<Self> {
        pin_init!(Self {
            device: device,
            status <- new_mutex!(Status::Detached),
        })
    }

    pub(crate) fn device(&self) -> &IbDevice {
        &self.device
    }

    pub(crate) fn status(&self) -> Status {
        *self.status.lock()
    }

    pub(crate) fn set_status(&self, status: Status) {
        *self.status.lock() = status;
    }
}
