// SPDX-License-Identifier: GPL-2.0

//! Judging the host and the module. Nothing here changes either.

pub mod checks;
