// SPDX-License-Identifier: GPL-2.0

//! Room for what may be too much for memory.

use std::env;
use std::path::PathBuf;
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 8 << 20;

/// What to say when a spool fails.
pub const FAILED: &str = "cannot use a temporary file; set TMPDIR to a directory with 1 GB free";

/// A buffer that moves into a nameless file once it is large.
pub fn new() -> SpooledTempFile {
    // /tmp is often in memory itself.
    let directory = env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from);
    SpooledTempFile::new_in(IN_MEMORY, directory)
}
