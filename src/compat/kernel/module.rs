// SPDX-License-Identifier: GPL-2.0

//! A module's beginning and end. The entry points themselves are in `helpers.c`.

use crate::error::Result;

pub struct ThisModule;

/// Made when the module is loaded, and dropped when it is removed.
pub trait Module: Sized + Send + Sync {
    fn init(module: &'static ThisModule) -> Result<Self>;
}

#[macro_export]
macro_rules! module {
    (
        type: $type:ty,
        name: $name:literal,
        authors: [$($author:literal),*],
        description: $description:literal,
        license: $license:literal,
    ) => {
        $($crate::module!(@info "author", $author);)*
        $crate::module!(@info "description", $description);
        $crate::module!(@info "license", $license);

        const _: () = {
            static mut MODULE: Option<$type> = None;

            #[no_mangle]
            extern "C" fn cm_pv_compat_init() -> $crate::ffi::c_int {
                match <$type as $crate::Module>::init(&$crate::ThisModule) {
                    Ok(module) => {
                        // SAFETY: The kernel calls this once, and not beside the exit.
                        unsafe { MODULE = Some(module) };
                        0
                    }
                    Err(error) => error.to_errno(),
                }
            }

            #[no_mangle]
            extern "C" fn cm_pv_compat_exit() {
                // SAFETY: The kernel calls this once, after the initialisation has returned.
                unsafe { MODULE = None };
            }
        };
    };
    (@info $key:literal, $value:literal) => {
        const _: () = {
            const TEXT: &[u8] = ::core::concat!($key, "=", $value, "\0").as_bytes();
            // Plain `used` can mark the section as retained, and so part it from the C objects'.
            #[used(compiler)]
            #[link_section = ".modinfo"]
            static INFO: [u8; TEXT.len()] = *TEXT.first_chunk().unwrap();
        };
    };
}
