// SPDX-License-Identifier: GPL-2.0

//! What a driver sees: registers, commands and the channel to the VFs.

pub mod card;
pub mod comm;
pub mod command;
pub mod firmware;
pub mod mmio;
pub mod registers;
