// SPDX-License-Identifier: GPL-2.0

//! The `mlx4_ib` that is loaded, and the hooks in it.

use kernel::{error::to_result, prelude::*};

use super::raw::{self, cm_pv_driver};

/// Why there is no [`Driver`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    NotLoaded,
    /// It is another build, so none of its private structures can be read.
    WrongBuild,
    /// The kernel would not give the addresses of its functions.
    Unreachable,
}

/// # Invariants
///
/// While this exists, `mlx4_ib` is loaded and is the build that the shim was compiled for, and the
/// shim has the addresses of its functions. There is at most one.
pub(crate) struct Driver(());

impl Driver {
    /// # Safety
    ///
    /// No other may exist. The result must be dropped before `cm_pv_on_driver_unloaded` returns.
    pub(crate) unsafe fn find() -> Result<Self, Missing> {
        // SAFETY: With no other `Driver`, no hook uses the addresses that this writes.
        match unsafe { raw::cm_pv_find_driver() } {
            // INVARIANT: The shim has checked the build, and the caller promises the rest.
            cm_pv_driver::CM_PV_DRIVER_READY => Ok(Self(())),
            cm_pv_driver::CM_PV_DRIVER_ABSENT => Err(Missing::NotLoaded),
            cm_pv_driver::CM_PV_DRIVER_WRONG_BUILD => Err(Missing::WrongBuild),
            cm_pv_driver::CM_PV_DRIVER_UNREACHABLE => Err(Missing::Unreachable),
        }
    }

    /// Sends every later call of the hooked functions through the module, or logs why it cannot.
    /// `EBUSY` means that a livepatch has one of them, or that ftrace is disabled.
    pub(crate) fn hook(&mut self) -> Result {
        // SAFETY: By the type invariants the addresses are known, and `&mut self` is the only way
        // to the shim's ftrace state.
        to_result(unsafe { raw::cm_pv_hook() })
    }

    /// Removes the hooks, if any, and waits until the driver's calls have left the module.
    pub(crate) fn unhook(&mut self) -> Result {
        // SAFETY: By the type invariants, `&mut self` is the only way to the shim's ftrace state.
        to_result(unsafe { raw::cm_pv_unhook() })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Once ftrace has shut itself down the hooks stay, and freeing the code that they lead to
        // would crash the host. An unloading cannot be refused, so it is never allowed to end.
        while self.unhook().is_err() {
            super::sleep_ms(u32::MAX);
        }
    }
}
