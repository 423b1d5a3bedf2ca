// SPDX-License-Identifier: GPL-2.0

//! Error numbers.

use core::{convert::Infallible, num::NonZeroI32};

use crate::{alloc::AllocError, ffi::c_int};

const MAX_ERRNO: c_int = 4095;

/// A negative error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(NonZeroI32);

pub type Result<T = (), E = Error> = core::result::Result<T, E>;

pub mod code {
    macro_rules! codes {
        ($($name:ident = $number:literal,)*) => {
            $(pub const $name: super::Error = super::Error(super::NonZeroI32::new(-$number).unwrap());)*
        };
    }

    codes! {
        ENOENT = 2,
        EIO = 5,
        ENOEXEC = 8,
        EAGAIN = 11,
        ENOMEM = 12,
        EBUSY = 16,
        EEXIST = 17,
        ENODEV = 19,
        EINVAL = 22,
        ENOSPC = 28,
        ERANGE = 34,
    }
}

impl Error {
    pub fn from_errno(errno: c_int) -> Self {
        let number = NonZeroI32::new(errno).filter(|_| (-MAX_ERRNO..0).contains(&errno));
        number.map_or(code::EINVAL, Self)
    }

    pub fn to_errno(self) -> c_int {
        self.0.get()
    }
}

pub fn to_result(status: c_int) -> Result {
    match status {
        0.. => Ok(()),
        errno => Err(Error::from_errno(errno)),
    }
}

macro_rules! conversions {
    ($($from:ty => $code:ident,)*) => {
        $(impl From<$from> for Error {
            fn from(_: $from) -> Self {
                code::$code
            }
        })*
    };
}

conversions! {
    AllocError => ENOMEM,
    core::fmt::Error => EINVAL,
    core::num::TryFromIntError => EINVAL,
    core::str::Utf8Error => EINVAL,
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
