// SPDX-License-Identifier: GPL-2.0

//! An allocator that can fail, and that counts the bytes held and each access to them.

use protocol::{Block, Directory, Heap, Memory, Owned};
use std::cell::Cell;
use std::ops::{Deref, DerefMut};

thread_local! {
    /// How many allocations succeed before one fails.
    pub static FAIL_AFTER: Cell<Option<usize>> = const { Cell::new(None) };
    pub static FAILURES: Cell<usize> = const { Cell::new(0) };
    pub static BYTES: Cell<usize> = const { Cell::new(0) };
    /// A measure of work, since each step along a chain is one access.
    pub static ACCESSES: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` with allocations that neither fail nor count towards the coming failure.
pub fn without_failures<R>(work: impl FnOnce() -> R) -> R {
    let countdown = FAIL_AFTER.take();
    let result = work();
    FAIL_AFTER.set(countdown);
    result
}

pub struct Metered;

/// What was allocated, and its size.
#[derive(Default)]
pub struct Held<T>(T, usize);

fn allocate<T>(size: usize, make: impl FnOnce() -> Option<T>) -> Option<Held<T>> {
    if size == 0 {
        return Some(Held(make()?, 0));
    }
    let countdown = FAIL_AFTER.get();
    FAIL_AFTER.set(countdown.and_then(|left| left.checked_sub(1)));
    if countdown == Some(0) {
        FAILURES.set(FAILURES.get() + 1);
        return None;
    }
    // Rounded up as kmalloc would at worst.
    let held = Held(make()?, size.next_power_of_two());
    BYTES.set(BYTES.get() + held.1);
    Some(held)
}

impl Memory for Metered {
    type Box<T> = Held<Box<T>>;
    type Directory<T> = Held<Vec<T>>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        allocate(size_of::<Block<T, N, H>>(), || Heap::block(item))
    }
}

impl<T> Directory<T> for Held<Vec<T>> {
    fn with_room(room: usize) -> Option<Self> {
        allocate(room * size_of::<T>(), || Vec::with_room(room))
    }

    fn room(&self) -> usize {
        self.0.room()
    }

    fn push(&mut self, item: T) {
        Directory::push(&mut self.0, item);
    }

    fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    fn append(&mut self, mut other: Self) {
        Directory::append(&mut self.0, std::mem::take(&mut other.0));
    }
}

impl<T: Deref> Deref for Held<T> {
    type Target = T::Target;

    fn deref(&self) -> &T::Target {
        ACCESSES.set(ACCESSES.get() + 1);
        &self.0
    }
}

impl<T: DerefMut> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T::Target {
        ACCESSES.set(ACCESSES.get() + 1);
        &mut self.0
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        BYTES.set(BYTES.get() - self.1);
    }
}
