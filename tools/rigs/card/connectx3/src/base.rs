// SPDX-License-Identifier: GPL-2.0

//! What every part uses.

pub mod command;
pub mod layout;
pub mod limits;
pub mod log;
