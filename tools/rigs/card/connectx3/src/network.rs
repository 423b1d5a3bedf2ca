// SPDX-License-Identifier: GPL-2.0

//! The ports, what travels between them, and the subnet manager.

pub mod agent;
pub mod frame;
pub mod packet;
pub mod port;
pub mod sa;
pub mod steering;
