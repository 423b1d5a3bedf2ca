// SPDX-License-Identifier: GPL-2.0

//! Connection Manager paravirtualisation for the ConnectX-3, in place of `mlx4_ib`'s `cm.c`.
//!
//! [`protocol`] decides, [`glue`] talks to C, and the modules between hold the locks, the clock
//! and the cleanup. `Documentation/design.rst` has the whole picture.

use kernel::prelude::*;

mod device;
mod glue;
mod handlers;
mod handover;
mod host;
mod inspect;
// It is also a library on the host, where all of it is public and used.
#[allow(dead_code, unreachable_pub, unused_imports)]
mod protocol;
mod registry;
mod report;
mod settings;

module! {
    type: Mlx4CmPv,
    name: "mlx4_cm_pv",
    authors: ["The mlx4_cm_pv developers"],
    description: "Connection Manager paravirtualisation for mlx4_ib",
    license: "GPL",
}

struct Mlx4CmPv {
    _hooks: glue::Hooks,
}

impl kernel::Module for Mlx4CmPv {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let registry = KBox::pin_init(registry::Registry::new(), GFP_KERNEL)?;
        Ok(Self {
            _hooks: glue::Hooks::install(registry)?,
        })
    }
}
