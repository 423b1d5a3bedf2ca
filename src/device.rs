// SPDX-License-Identifier: GPL-2.0

//! What the module knows of each mlx4 device, whether or not it serves it.

use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

use crate::{
    glue::{self, DeviceRef, IbDevice},
    saved::Frozen,
};

/// Who serves a device, and why.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Status {
    Attached,
    #[default]
    Detached,
    VirtualFunction,
    NoSriov,
    WrongBuild,
    /// Taking over needed this many bytes to be available.
    OutOfMemory(u64),
    TooManyDevices,
    Failed,
}

impl Status {
    /// What the `state` file says. Nothing tells the module when another livepatch goes, so it
    /// looks each time.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Attached | Self::Detached if glue::is_displaced() => "displaced",
            Self::Attached => "attached",
            Self::Detached => "detached",
            Self::VirtualFunction => "virtual-function",
            Self::NoSriov => "no-sriov",
            Self::WrongBuild => "wrong-build",
            Self::OutOfMemory(_) => "out-of-memory",
            Self::TooManyDevices => "too-many-devices",
            Self::Failed => "failed",
        }
    }
}

/// How a device's hand-overs have gone.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) status: Status,
    /// The entries that the last hand-back could not return.
    pub(crate) lost: u32,
    /// The map as it was handed back, until the device is taken over again.
    pub(crate) frozen: Option<Frozen>,
}

#[pin_data]
pub(crate) struct Device {
    ib_device: DeviceRef,
    #[pin]
    pub(crate) history: Mutex<History>,
}

impl Device {
    pub(crate) fn new(ib_device: DeviceRef) -> impl PinInit<Self> {
        pin_init!(Self {
            ib_device: ib_device,
            history <- new_mutex!(History::default()),
        })
    }

    pub(crate) fn ib_device(&self) -> &IbDevice {
        &self.ib_device
    }

    pub(crate) fn status(&self) -> Status {
        self.history.lock().status
    }

    pub(crate) fn set_status(&self, status: Status) {
        self.history.lock().status = status;
    }
}
