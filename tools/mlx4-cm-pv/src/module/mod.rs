// SPDX-License-Identifier: GPL-2.0

//! Reading the module's files in sysfs and debugfs. Nothing here changes the module.

pub mod device;
pub mod filter;
pub mod json;
pub mod listing;
pub mod selection;
pub mod snapshot;
pub mod statistics;
