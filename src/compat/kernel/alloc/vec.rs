// SPDX-License-Identifier: GPL-2.0

//! `KVec` and `KVVec`.

use core::{
    mem::{self, MaybeUninit},
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
    slice,
};

use super::{AllocError, Flags, Room};

/// # Invariants
///
/// `start` is that of `room`, or dangles if there is none. There is room for `capacity` elements,
/// of which the first `length` are valid.
pub struct Vec<T, const MAY_VMALLOC: bool> {
    start: NonNull<T>,
    length: usize,
    capacity: usize,
    room: Option<Room<T>>,
}

// SAFETY: It is the only way to its elements.
unsafe impl<T: Send, const MAY_VMALLOC: bool> Send for Vec<T, MAY_VMALLOC> {}
// SAFETY: Sharing it shares only its elements.
unsafe impl<T: Sync, const MAY_VMALLOC: bool> Sync for Vec<T, MAY_VMALLOC> {}

/// The element for which there was no room.
pub struct PushError<T>(pub T);

impl<T, const MAY_VMALLOC: bool> Vec<T, MAY_VMALLOC> {
    pub const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            length: 0,
            capacity: 0,
            room: None,
        }
    }

    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self, AllocError> {
        let mut vec = Self::new();
        vec.reserve(capacity, flags)?;
        Ok(vec)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn into_raw_parts(self) -> (*mut T, usize, usize) {
        let parts = (self.start.as_ptr(), self.length, self.capacity);
        mem::forget(self);
        parts
    }

    /// # Safety
    ///
    /// `start` and `capacity` must be from [`Self::into_raw_parts`], and `length` elements valid.
    pub unsafe fn from_raw_parts(start: *mut T, length: usize, capacity: usize) -> Self {
        let start = NonNull::new(start).unwrap_or(NonNull::dangling());
        // INVARIANT: As the caller promises. Only a vector with no capacity has no room.
        let room = (capacity != 0).then(|| Room(start));
        Self {
            start,
            length,
            capacity,
            room,
        }
    }

    pub fn spare_capacity_mut(&mut self) -> &mut [MaybeUninit<T>] {
        let spare = self.capacity - self.length;
        // SAFETY: By the type invariants, this is the rest of the room.
        unsafe { slice::from_raw_parts_mut(self.start.add(self.length).as_ptr().cast(), spare) }
    }

    /// # Safety
    ///
    /// So many elements must have been written into the spare capacity.
    pub unsafe fn inc_len(&mut self, additional: usize) {
        self.length += additional;
    }

    pub fn reserve(&mut self, additional: usize, flags: Flags) -> Result<(), AllocError> {
        let needed = self.length.checked_add(additional).ok_or(AllocError)?;
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = needed.max(self.capacity.saturating_mul(2));
        let room = Room::new(capacity, flags, MAY_VMALLOC)?;
        // SAFETY: The new room is another, and larger. The old one is freed without its elements.
        unsafe { ptr::copy_nonoverlapping(self.start.as_ptr(), room.start(), self.length) };
        (self.start, self.capacity, self.room) = (room.0, capacity, Some(room));
        Ok(())
    }

    pub fn push(&mut self, element: T, flags: Flags) -> Result<(), AllocError> {
        self.reserve(1, flags)?;
        self.push_within_capacity(element).or(Err(AllocError))
    }

    pub fn push_within_capacity(&mut self, element: T) -> Result<(), PushError<T>> {
        if self.length >= self.capacity {
            return Err(PushError(element));
        }
        // SAFETY: There is room at that index.
        unsafe { self.start.add(self.length).write(element) };
        self.length += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: That element was valid, and is no longer counted.
        Some(unsafe { self.start.add(self.length).read() })
    }

    pub fn truncate(&mut self, length: usize) {
        if let Some(rest) = self.get_mut(length..).map(ptr::from_mut) {
            self.length = length;
            // SAFETY: Those elements were valid, and are no longer counted.
            unsafe { rest.drop_in_place() };
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.length {
            if keep(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }
}

impl<T, const MAY_VMALLOC: bool> Unpin for Vec<T, MAY_VMALLOC> {}

impl<T, const MAY_VMALLOC: bool> Default for Vec<T, MAY_VMALLOC> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const MAY_VMALLOC: bool> Deref for Vec<T, MAY_VMALLOC> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: By the type invariants.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T, const MAY_VMALLOC: bool> DerefMut for Vec<T, MAY_VMALLOC> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: By the type invariants.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T, const MAY_VMALLOC: bool> Drop for Vec<T, MAY_VMALLOC> {
    fn drop(&mut self) {
        self.truncate(0);
    }
}
