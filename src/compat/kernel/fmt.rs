// SPDX-License-Identifier: GPL-2.0

//! Formatting. The kernel has a `Display` of its own, so that it can print a `CStr`.

pub use core::fmt::{Arguments, Debug, Error, Formatter, Result, Write};

use crate::ffi::CStr;

pub trait Display {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result;
}

impl<T: Display + ?Sized> Display for &T {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        T::fmt(self, f)
    }
}

impl Display for CStr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.to_bytes().iter().try_for_each(|&byte| match byte {
            b' '..=b'~' => f.write_char(byte.into()),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}

macro_rules! display_as_in_core {
    ($($type:ty),*) => {
        $(impl Display for $type {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                core::fmt::Display::fmt(self, f)
            }
        })*
    };
}

display_as_in_core!(bool, char, str, Arguments<'_>);
display_as_in_core!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

/// Shows an argument of [`fmt!`](crate::fmt!) to `core`'s formatting.
#[doc(hidden)]
pub struct Adapter<'a, T: ?Sized>(pub &'a T);

macro_rules! adapt {
    ($($theirs:ident from $ours:path),*) => {
        $(impl<T: $ours + ?Sized> core::fmt::$theirs for Adapter<'_, T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                <T as $ours>::fmt(self.0, f)
            }
        })*
    };
}

adapt!(Display from Display, Debug from Debug, LowerHex from core::fmt::LowerHex);

/// A variable that is named inside the string needs `core`'s `Display` here.
#[macro_export]
macro_rules! fmt {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        ::core::format_args!($format $(, $crate::fmt::Adapter(&$argument))*)
    };
}
