// SPDX-License-Identifier: GPL-2.0

//! The module's protocol core, compiled from the module's own files, and a bench to run it on.

#[path = "../../../src/protocol/mod.rs"]
mod core;
mod directory;
#[cfg(test)]
mod manual;
mod simulated;

pub use self::core::*;
pub use simulated::{Heap, SimulatedDevice, SimulatedHost};
