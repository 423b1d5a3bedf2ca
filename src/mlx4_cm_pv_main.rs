// SPDX-License-Identifier: GPL-2.0

//! Connection Manager paravirtualisation for the ConnectX-3, in place of `mlx4_ib`'s `cm.c`.
//!
//! The modules below are layers, and each uses only those that are listed before it. A MAD enters
//! at [`entry`], and goes by way of [`card`] to [`protocol`], which decides what becomes of it.
//! `Documentation/design.rst` has the whole picture.
//!
//! There are three locks, which are taken in this order:
//!
//! 1. The one around [`lifecycle::Lifecycle`], which is held for a whole hand-over.
//! 2. The one of a [`card::Card`], which is held for each MAD, whoever serves the card.
//! 3. The one around a device's [`files::Status`].
//!
//! MADs, work items and the files of a device never take the first, so its holder can wait for
//! them. It must not hold the second meanwhile.

use kernel::prelude::*;

pub mod protocol;

mod bindings;

mod settings;

mod report;

mod card;

mod files;

mod lifecycle;

mod entry;

use entry::CmPv;

module! {
    type: CmPv,
    name: "mlx4_cm_pv",
    authors: ["The mlx4_cm_pv developers"],
    description: "Connection Manager paravirtualisation for mlx4_ib",
    license: "GPL",
}
