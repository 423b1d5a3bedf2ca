// SPDX-License-Identifier: GPL-2.0

//! How a table gets memory without allocating under its owner's lock.

use core::ops::DerefMut;

/// An array, with a head that describes it.
pub struct Block<T, const N: usize, H = ()> {
    /// The array.
    pub items: [T; N],
    /// The head.
    pub head: H,
}

/// A [`Block`] that came from `M`.
pub type Owned<M, T, const N: usize, H = ()> = <M as Memory>::Box<Block<T, N, H>>;

/// A fallible allocator.
pub trait Memory {
    /// An owned value.
    type Box<T>: DerefMut<Target = T>;

    /// An owned slice. The default is empty, and holds no memory.
    type Slice<T>: DerefMut<Target = [T]> + Default;

    /// Allocates a block whose item `i` is `item(i)`, and builds it in place.
    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>>;

    /// Allocates a slice of `len` default values.
    fn slice<T: Default>(len: usize) -> Option<Self::Slice<T>>;
}

/// A table has no room for another value until its [`Shortage`] is met.
#[derive(Debug)]
pub(crate) struct Full;

/// What a table lacks for one more value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// A chunk of slots.
    Chunk,
    /// A directory for this many chunks.
    Chunks(usize),
    /// A page of buckets.
    Page,
    /// A directory for this many pages.
    Pages(usize),
}

/// The length of the directory that follows a full one.
pub(super) fn doubled(len: usize) -> usize {
    len.saturating_mul(2).max(16)
}

/// Moves a directory into a new one, unless it has outgrown that meanwhile.
pub(super) fn enlarge<T, S: DerefMut<Target = [T]>>(directory: &mut S, mut larger: S) {
    if larger.len() > directory.len() {
        for (old, new) in directory.iter_mut().zip(larger.iter_mut()) {
            core::mem::swap(old, new);
        }
        *directory = larger;
    }
}
