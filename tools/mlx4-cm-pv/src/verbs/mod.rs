// SPDX-License-Identifier: GPL-2.0

//! Each verb's arguments, whose comments are its help, and its work.

pub mod apply;
pub mod audit;
pub mod check;
pub mod connections;
pub mod failures;
pub mod flush;
pub mod load;
pub mod metrics;
pub mod quota;
pub mod status;
pub mod unload;
pub mod upgrade;
