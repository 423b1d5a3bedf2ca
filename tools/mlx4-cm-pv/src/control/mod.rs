// SPDX-License-Identifier: GPL-2.0

//! Changing the running module.

pub mod hand_over;
pub mod origins;
pub mod saved;
