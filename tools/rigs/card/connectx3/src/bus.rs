// SPDX-License-Identifier: GPL-2.0

//! The card's side of PCI: its functions, and their guests' memory.

pub mod buffer;
pub mod functions;
pub mod icm;
pub mod memory;
pub mod pci;
pub mod settings;
