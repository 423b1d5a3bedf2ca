// SPDX-License-Identifier: GPL-2.0

//! Values that belong to C.

use core::{cell::UnsafeCell, marker::PhantomPinned, mem::MaybeUninit};

/// A value that C may change at any time, and that Rust never reads or moves.
#[repr(transparent)]
pub struct Opaque<T> {
    value: UnsafeCell<MaybeUninit<T>>,
    _pinned: PhantomPinned,
}

impl<T> Opaque<T> {
    pub const fn get(&self) -> *mut T {
        self.value.get().cast()
    }
}
