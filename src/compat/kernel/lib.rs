// SPDX-License-Identifier: GPL-2.0

//! Stands in for the kernel's `kernel` crate, where that is missing or too old.
//!
//! It has only the items that the module uses, under the same paths and with the same meaning, so
//! the real crate's documentation serves for both.

#![no_std]

pub mod alloc;
pub mod bindings;
pub mod error;
pub mod fmt;
mod module;
pub mod print;
pub mod seq_file;
pub mod sync;

pub use module::{Module, ThisModule};

pub mod ffi {
    pub use core::ffi::{c_int, c_uint, c_void, CStr};

    #[allow(non_camel_case_types)]
    mod kernel_types {
        pub type c_char = u8;
        pub type c_long = isize;
        pub type c_ulong = usize;
    }
    pub use kernel_types::*;
}

pub mod prelude {
    pub use core::pin::Pin;

    pub use pin_init::{pin_data, pin_init, Init, PinInit};

    pub use crate::{
        alloc::{flags::*, KBox, KVBox, KVVec, KVec},
        error::{code::*, Error, Result},
        ffi::*,
        fmt, module, pr_err, pr_info, pr_warn, static_assert,
        str::CStrExt as _,
        ThisModule,
    };
}

pub mod str {
    use crate::ffi::{c_char, CStr};

    pub trait CStrExt {
        /// # Safety
        ///
        /// `text` must be a C string that outlives the result.
        unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self;

        fn as_char_ptr(&self) -> *const c_char;
    }

    impl CStrExt for CStr {
        unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self {
            // SAFETY: As the caller promises.
            unsafe { Self::from_ptr(text.cast()) }
        }

        fn as_char_ptr(&self) -> *const c_char {
            self.as_ptr().cast()
        }
    }
}

pub mod task {
    pub fn might_sleep() {
        // SAFETY: It has no preconditions.
        unsafe { crate::bindings::cm_pv_compat_might_sleep() }
    }
}

#[macro_export]
macro_rules! static_assert {
    ($($condition:tt)*) => {
        const _: () = ::core::assert!($($condition)*);
    };
}
