// SPDX-License-Identifier: GPL-2.0

//! What the files in sysfs and debugfs say and do.

pub(crate) mod listing;
pub(crate) mod saved;
mod status;
pub(crate) mod sysfs;

pub(crate) use status::{Status, Subject};
