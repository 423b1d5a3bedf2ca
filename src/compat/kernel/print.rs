// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, and panics.

use core::{fmt, panic::PanicInfo};

use crate::{bindings, ffi::c_int};

#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Level {
    Emergency = 0,
    Error = 3,
    Warning = 4,
    Info = 6,
}

/// This kernel's `printk` cannot call back into Rust, so a line is put together first.
struct Line {
    bytes: [u8; 256],
    length: usize,
}

impl fmt::Write for Line {
    /// Cuts off what does not fit.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes.iter_mut().skip(self.length).zip(text.bytes()) {
            *place = byte;
            self.length += 1;
        }
        Ok(())
    }
}

#[doc(hidden)]
#[inline(never)]
pub fn print(level: Level, arguments: fmt::Arguments<'_>) {
    let mut line = Line {
        bytes: [0; 256],
        length: 0,
    };
    // What came before a failed argument is still worth printing.
    let _ = fmt::write(&mut line, arguments);
    let (text, length) = (line.bytes.as_ptr(), line.length as c_int);
    // SAFETY: The text has at least that length.
    unsafe { bindings::cm_pv_compat_print(level as c_int, text, length) }
}

#[macro_export]
macro_rules! pr_err {
    ($($all:tt)*) => { $crate::print::print($crate::print::Level::Error, ::core::format_args!($($all)*)) };
}

#[macro_export]
macro_rules! pr_warn {
    ($($all:tt)*) => { $crate::print::print($crate::print::Level::Warning, ::core::format_args!($($all)*)) };
}

#[macro_export]
macro_rules! pr_info {
    ($($all:tt)*) => { $crate::print::print($crate::print::Level::Info, ::core::format_args!($($all)*)) };
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    print(Level::Emergency, format_args!("{info}\n"));
    // SAFETY: This is the instruction of `BUG()`, on which the kernel ends the task.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
