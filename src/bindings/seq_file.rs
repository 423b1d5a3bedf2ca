// SPDX-License-Identifier: GPL-2.0

//! An open listing in debugfs.

use core::fmt;

use super::{c_str, raw};

/// Where a listing's lines go. If they do not fit, the kernel asks again with a larger buffer.
///
/// # Invariants
///
/// The pointer is to a `struct seq_file` that nothing else uses while this exists.
pub(crate) struct SeqFile(*mut raw::seq_file);

impl SeqFile {
    /// # Safety
    ///
    /// `file` must be the argument of a `show` operation that outlasts the result.
    pub(crate) unsafe fn new(file: *mut raw::seq_file) -> Self {
        // INVARIANT: The kernel holds the file's mutex during that operation.
        Self(file)
    }
}

impl fmt::Write for SeqFile {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: By the type invariants the file is ours, and `text` is borrowed for the call.
        unsafe { raw::cm_pv_listing_write(self.0, c_str(text)) };
        Ok(())
    }
}
