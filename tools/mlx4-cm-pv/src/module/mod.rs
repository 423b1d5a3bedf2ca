// SPDX-License-Identifier: GPL-2.0

//! Reading the module's files in sysfs and debugfs. Nothing here changes the module.

pub mod listing;
pub mod selection;
pub mod snapshot;
pub mod summary;
