// SPDX-License-Identifier: GPL-2.0

//! Runs sequences of CM messages against the core, the module or the C code.
//!
//! `Documentation/testing.rst` describes the files.

pub mod capture;
pub mod host;
pub mod kernel;
pub mod parse;
pub mod play;
pub mod replay;
pub mod script;
pub mod spool;

pub use mad;
