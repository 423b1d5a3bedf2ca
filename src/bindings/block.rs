// SPDX-License-Identifier: GPL-2.0

//! A box that takes a page of its own for a value of about that size.
//!
//! `kmalloc` packs eight such values into a slab, and frees none of it while one is left. The few
//! survivors of a large map would then pin nearly all that it ever had.

use core::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use super::raw;
use crate::protocol::Block;

const PAGE_SIZE: usize = 4096;

const fn fills_a_page<T>() -> bool {
    size_of::<T>() > PAGE_SIZE / 2 && size_of::<T>() <= PAGE_SIZE
}

/// # Invariants
///
/// It owns a valid `T`. The memory came from `cm_pv_alloc_page` if `T` [`fills_a_page`], and from
/// `cm_pv_alloc_block` otherwise.
pub(crate) struct BlockBox<T>(NonNull<T>);

// SAFETY: By the type invariants it is the only way to its value, and any thread may free memory.
unsafe impl<T: Send> Send for BlockBox<T> {}

impl<T, const N: usize, H: Default> BlockBox<Block<T, N, H>> {
    /// Builds it in place, since a block may be larger than the stack. It may sleep.
    pub(crate) fn new(mut item: impl FnMut(usize) -> T) -> Option<Self> {
        let size = const {
            let size = size_of::<Block<T, N, H>>();
            let align = align_of::<Block<T, N, H>>();
            // All that `kvmalloc` returns is aligned to 8, and beyond two pages to a page.
            let has_own_pages = fills_a_page::<Block<T, N, H>>() || size > 2 * PAGE_SIZE;
            assert!(size != 0 && align <= if has_own_pages { PAGE_SIZE } else { 8 });
            size
        };
        let memory = if fills_a_page::<Block<T, N, H>>() {
            // SAFETY: An allocation touches no memory of the caller's.
            unsafe { raw::cm_pv_alloc_page() }
        } else {
            // SAFETY: An allocation touches no memory of the caller's.
            unsafe { raw::cm_pv_alloc_block(size) }
        };
        let block = NonNull::new(memory)?.cast::<Block<T, N, H>>();
        for index in 0..N {
            let item = item(index);
            // SAFETY: The new memory has a block's size and alignment, and a block has `N` items.
            unsafe { (&raw mut (*block.as_ptr()).items[index]).write(item) };
        }
        // SAFETY: The new memory has a block's size and alignment.
        unsafe { (&raw mut (*block.as_ptr()).head).write(H::default()) };
        // INVARIANT: Every field has been written.
        Some(Self(block))
    }
}

impl<T> Deref for BlockBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariants the value is valid, and borrowing `self` borrows it.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for BlockBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariants the value is valid, and borrowing `self` borrows it.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for BlockBox<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the value is valid, and nothing uses it afterwards.
        unsafe { self.0.drop_in_place() };
        let free = match fills_a_page::<T>() {
            true => raw::cm_pv_free_page,
            false => raw::cm_pv_free_block,
        };
        // SAFETY: By the type invariants the memory came from the allocator that `free` is for.
        unsafe { free(self.0.as_ptr().cast()) };
    }
}
