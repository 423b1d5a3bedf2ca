// SPDX-License-Identifier: GPL-2.0

//! An allocator that can fail, and that counts the bytes held and each access to them.

use protocol::{Heap, Memory, Owned};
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

pub struct Metered;

pub struct Held<T: ?Sized>(Box<T>);

fn allocate<T: ?Sized>(make: impl FnOnce() -> Option<Box<T>>) -> Option<Held<T>> {
    let countdown = FAIL_AFTER.get();
    FAIL_AFTER.set(countdown.and_then(|left| left.checked_sub(1)));
    if countdown == Some(0) {
        FAILURES.set(FAILURES.get() + 1);
        return None;
    }
    let held = Held(make()?);
    BYTES.set(BYTES.get() + held.size());
    Some(held)
}

impl Memory for Metered {
    type Box<T> = Held<T>;
    type Slice<T> = Held<[T]>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        allocate(|| Heap::block(item))
    }

    fn slice<T: Default>(len: usize) -> Option<Held<[T]>> {
        allocate(|| Heap::slice(len))
    }
}

impl<T: ?Sized> Held<T> {
    /// Rounded up as kmalloc would at worst.
    fn size(&self) -> usize {
        match size_of_val(&*self.0) {
            0 => 0,
            size => size.next_power_of_two(),
        }
    }
}

impl<T> Default for Held<[T]> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<T: ?Sized> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        ACCESSES.set(ACCESSES.get() + 1);
        &self.0
    }
}

impl<T: ?Sized> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut T {
        ACCESSES.set(ACCESSES.get() + 1);
        &mut self.0
    }
}

impl<T: ?Sized> Drop for Held<T> {
    fn drop(&mut self) {
        BYTES.set(BYTES.get() - self.size());
    }
}
