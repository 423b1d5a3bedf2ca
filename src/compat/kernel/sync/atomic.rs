// SPDX-License-Identifier: GPL-2.0

//! Atomic integers. On x86-64, those of `core` are the same instructions as the kernel's.

use core::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering};

pub use Ordering::{Relaxed, Release, SeqCst as Full};

/// An integer that can be atomic.
pub trait AtomicType: Copy {
    type Cell;
}

/// It holds the plain integer, since `new` must be `const` and so cannot call a trait's method.
#[repr(transparent)]
pub struct Atomic<T: AtomicType>(core::cell::UnsafeCell<T>);

// SAFETY: The value is only ever accessed atomically.
unsafe impl<T: AtomicType> Sync for Atomic<T> {}

impl<T: AtomicType> Atomic<T> {
    pub const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    fn cell(&self) -> &T::Cell {
        // SAFETY: Each `Cell` below has the size and, on x86-64, the alignment of its integer.
        unsafe { &*self.0.get().cast() }
    }
}

macro_rules! atomics {
    ($($integer:ty: $cell:ty),*) => {$(
        impl AtomicType for $integer {
            type Cell = $cell;
        }

        impl Atomic<$integer> {
            pub fn load(&self, ordering: Ordering) -> $integer {
                self.cell().load(ordering)
            }

            pub fn store(&self, value: $integer, ordering: Ordering) {
                self.cell().store(value, ordering)
            }

            pub fn xchg(&self, value: $integer, ordering: Ordering) -> $integer {
                self.cell().swap(value, ordering)
            }
        }
    )*};
}

atomics!(i32: AtomicI32, u32: AtomicU32, usize: AtomicUsize);
