// SPDX-License-Identifier: GPL-2.0

//! Boxes and vectors whose allocation can fail.

use core::{alloc::Layout, ops::BitOr, ptr::NonNull};

use crate::bindings;

mod boxed;
mod vec;

pub type KBox<T> = boxed::Box<T, false>;
pub type KVBox<T> = boxed::Box<T, true>;
pub type KVec<T> = vec::Vec<T, false>;
pub type KVVec<T> = vec::Vec<T, true>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocError;

#[derive(Clone, Copy, PartialEq)]
pub struct Flags(u32);

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub mod flags {
    use super::{bindings, Flags};

    pub const GFP_KERNEL: Flags = Flags(bindings::GFP_KERNEL);
    pub const __GFP_NOWARN: Flags = Flags(bindings::__GFP_NOWARN);
}

/// Room for a number of `T`, which knows nothing of what is in it.
///
/// # Invariants
///
/// It owns the pointer, which came from `kmalloc` or `kvmalloc`.
struct Room<T>(NonNull<T>);

// SAFETY: It is the only way to the values in it.
unsafe impl<T: Send> Send for Room<T> {}
// SAFETY: Sharing it shares only the values in it.
unsafe impl<T: Sync> Sync for Room<T> {}

impl<T> Room<T> {
    fn new(count: usize, flags: Flags, may_vmalloc: bool) -> Result<Self, AllocError> {
        const KMALLOC_ALIGN: usize = 8;
        const PAGE_SIZE: usize = 4096;
        const { assert!(align_of::<T>() <= PAGE_SIZE) };

        // For a size of 0, kmalloc returns an address that is not aligned for every type.
        let size = Layout::array::<T>(count).or(Err(AllocError))?.size().max(1);
        // An older kmalloc promises more alignment only to powers of two, and to whole pages.
        let size = match align_of::<T>() > KMALLOC_ALIGN && size <= 2 * PAGE_SIZE {
            true => size.max(align_of::<T>()).next_power_of_two(),
            false => size,
        };
        // SAFETY: An allocation touches no memory of the caller's.
        let memory = unsafe { bindings::cm_pv_compat_alloc(size, flags.0, may_vmalloc) };
        NonNull::new(memory.cast()).map(Self).ok_or(AllocError)
    }

    fn start(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Room<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the memory is ours, and `kvfree` takes either kind.
        unsafe { bindings::kvfree(self.start().cast()) }
    }
}
