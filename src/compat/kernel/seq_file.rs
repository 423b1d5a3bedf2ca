// SPDX-License-Identifier: GPL-2.0

//! Printing to a `seq_file`.

use core::cell::UnsafeCell;

use crate::{bindings, fmt};

#[repr(transparent)]
pub struct SeqFile(UnsafeCell<bindings::seq_file>);

impl SeqFile {
    /// # Safety
    ///
    /// `file` must be valid, and this thread's alone, for as long as the result is used.
    pub unsafe fn from_raw<'a>(file: *mut bindings::seq_file) -> &'a Self {
        // SAFETY: As the caller promises, and the two types have one layout.
        unsafe { &*file.cast() }
    }

    pub fn call_printf(&self, arguments: fmt::Arguments<'_>) {
        // A file that overflows remembers it, and has its reader try again with more room.
        let _ = core::fmt::write(&mut Writer(self), arguments);
    }
}

struct Writer<'a>(&'a SeqFile);

impl fmt::Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: The file is valid by the promise of `from_raw`, and the text has that length.
        match unsafe { bindings::seq_write(self.0 .0.get(), text.as_ptr().cast(), text.len()) } {
            0 => Ok(()),
            _ => Err(fmt::Error),
        }
    }
}

#[macro_export]
macro_rules! seq_print {
    ($file:expr, $($rest:tt)+) => { $file.call_printf($crate::fmt!($($rest)+)) };
}
