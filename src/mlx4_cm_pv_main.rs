// SPDX-License-Identifier: GPL-2.0

//! Connection Manager paravirtualisation for the ConnectX-3, in place of `mlx4_ib`'s `cm.c`.
//!
//! [`protocol`] decides, [`glue`] talks to C, and the modules between hold the locks, the clock
//! and the cleanup. A MAD enters at [`handlers`]. `Documentation/design.rst` has the whole picture.
//!
//! Locks are taken in this order:
//!
//! 1. The list of devices in [`glue`], which is held for all of [`lifecycle`].
//! 2. The gate, [`glue::ClosedGate`], which is held for every call of the C code's handlers.
//! 3. The lock of one [`slot::Slot`], or the history of one [`device::Device`].
//!
//! Work items and the files' readers take only the third, and are waited for without it.

use kernel::prelude::*;

mod budget;
mod delivery;
mod device;
mod errno;
mod files;
mod glue;
mod handlers;
mod handover;
mod host;
mod lifecycle;
mod listing;
pub mod protocol;
mod registry;
mod report;
mod saved;
mod served;
mod settings;
mod slot;
mod text;

use glue::Hooks;

module! {
    type: Hooks,
    name: "mlx4_cm_pv",
    authors: ["The mlx4_cm_pv developers"],
    description: "Connection Manager paravirtualisation for mlx4_ib",
    license: "GPL",
}
