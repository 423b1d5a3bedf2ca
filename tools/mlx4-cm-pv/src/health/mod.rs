// SPDX-License-Identifier: GPL-2.0

//! Judging the host and the module. Nothing here changes either.
//!
//! [`running`] is the one definition of health. `check` prints it, `metrics` exports it, and the
//! alerts fire on that. [`loading`] has what matters only when a module is loaded.

pub mod finding;
pub mod loading;
pub mod prerequisites;
pub mod running;
