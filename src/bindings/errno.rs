// SPDX-License-Identifier: GPL-2.0

//! Error numbers that the `kernel` crate of Linux 7.2 has no name for.

use kernel::prelude::*;

pub(crate) struct Errno(i32);

/// `ENODATA`
pub(crate) const NO_DATA: Errno = Errno(61);
/// `EBADMSG`
pub(crate) const BAD_MESSAGE: Errno = Errno(74);
/// `ESTALE`
pub(crate) const STALE: Errno = Errno(116);

impl From<Errno> for Error {
    fn from(Errno(number): Errno) -> Self {
        Self::from_errno(-number)
    }
}
