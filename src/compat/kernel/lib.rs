// SPDX-License-Identifier: GPL-2.0

//! Stands in for the kernel's `kernel` crate, where that is missing or too old.
//!
//! It has only the items that the module uses, under the same paths and with the same meaning, so
//! the real crate's documentation serves for both.

#![no_std]

pub mod alloc;
pub mod bindings;
pub mod error;
mod module;
pub mod print;
pub mod sync;
pub mod types;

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

    pub use pin_init::{pin_data, pin_init, PinInit};

    pub use crate::{
        alloc::{flags::*, KBox, KVBox, KVVec, KVec},
        error::{code::*, Error, Result},
        ffi::*,
        module, pr_err, pr_info, pr_warn, ThisModule,
    };
}
