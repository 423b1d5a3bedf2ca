// SPDX-License-Identifier: GPL-2.0

//! A box that takes a page of its own for a value of about that size.
//!
//! `kmalloc` packs eight such values into a slab, and frees none of it while one is left. The few
//! survivors of a large map would then pin nearly all that it ever had.

use core::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use super::bindings;
use crate::protocol::Block;

/// # Invariants
///
/// It owns a valid `T`, in memory that `cm_pv_alloc_block` gave for the size of one.
pub(crate) struct PageBox<T>(NonNull<T>);

// SAFETY: It is the only way to its value, and the memory may be freed on any thread.
unsafe impl<T: Send> Send for PageBox<T> {}

impl<T, const N: usize, H: Default> PageBox<Block<T, N, H>> {
    /// Builds it in place, since a block may be larger than the stack. It may sleep.
    #[inline]
    pub(crate) fn new(mut item: impl FnMut(usize) -> T) -> Option<Self> {
        let size = const {
            let (size, align) = (size_of::<Block<T, N, H>>(), align_of::<Block<T, N, H>>());
            // All that `kvmalloc` returns is aligned to 8, and beyond two pages to a page.
            assert!(size != 0 && (align <= 8 || (size > 8192 && align <= 4096)));
            size
        };
        // SAFETY: It has no preconditions.
        let memory = NonNull::new(unsafe { bindings::cm_pv_alloc_block(size) })?;
        let block: *mut Block<T, N, H> = memory.as_ptr().cast();
        for index in 0..N {
            let item = item(index);
            // SAFETY: The memory is ours, is large and aligned enough, and has `N` items.
            unsafe { (&raw mut (*block).items).cast::<T>().add(index).write(item) };
        }
        // SAFETY: Likewise.
        unsafe { (&raw mut (*block).head).write(H::default()) };
        // INVARIANT: Every field has been written.
        Some(Self(memory.cast()))
    }
}

impl<T> Deref for PageBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariants.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for PageBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariants.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for PageBox<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the value is valid, and nothing uses it afterwards.
        unsafe { self.0.drop_in_place() };
        // SAFETY: By the type invariants the memory was allocated with this size.
        unsafe { bindings::cm_pv_free_block(self.0.as_ptr().cast(), size_of::<T>()) };
    }
}
