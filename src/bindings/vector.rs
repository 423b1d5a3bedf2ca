// SPDX-License-Identifier: GPL-2.0

//! The kernel's vector as a directory of the map's blocks.

use kernel::{alloc::flags::__GFP_NOWARN, prelude::*};

use crate::protocol::Directory;

impl<T> Directory<T> for KVVec<T> {
    /// A failure is counted and logged under a rate limit, so the allocator need not warn too.
    fn with_room(room: usize) -> Option<Self> {
        Self::with_capacity(room, GFP_KERNEL | __GFP_NOWARN).ok()
    }

    fn room(&self) -> usize {
        self.capacity()
    }

    fn push(&mut self, item: T) {
        _ = self.push_within_capacity(item);
    }

    fn pop(&mut self) -> Option<T> {
        Self::pop(self)
    }

    /// The kernel crate can move items only one by one, and a handler waits meanwhile.
    fn append(&mut self, other: Self) {
        let Some(spare) = self.spare_capacity_mut().get_mut(..other.len()) else {
            return;
        };
        let (start, len, capacity) = other.into_raw_parts();
        // SAFETY: `start` has `len` items, and `spare` has room for them in another allocation.
        unsafe { start.copy_to_nonoverlapping(spare.as_mut_ptr().cast(), len) };
        // SAFETY: That many were just written after the last one.
        unsafe { self.inc_len(len) };
        // SAFETY: These are a vector's parts, less the items, which have moved.
        drop(unsafe { Self::from_raw_parts(start, 0, capacity) });
    }
}
