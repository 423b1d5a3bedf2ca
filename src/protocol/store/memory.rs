// SPDX-License-Identifier: GPL-2.0

//! How a table gets memory without allocating under its owner's lock.

use core::{mem::replace, ops::DerefMut};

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

    /// An owned vector.
    type Directory<T>: Directory<T>;

    /// The most chunks of a table. That is 32 GiB, and no more can be numbered.
    const MOST_CHUNKS: usize = 1 << 23;

    /// Allocates a block whose item `i` is `item(i)`, and builds it in place.
    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>>;
}

/// A vector that never grows by itself. The default has no room, and holds no memory.
pub trait Directory<T>: DerefMut<Target = [T]> + Default {
    /// Allocates an empty one with room for so many items.
    fn with_room(room: usize) -> Option<Self>;

    /// The items that it has room for.
    fn room(&self) -> usize;

    /// Adds an item, which must fit.
    fn push(&mut self, item: T);

    /// Removes the last item.
    fn pop(&mut self) -> Option<T>;

    /// Adds all of another's items, which must fit, with one copy of their bytes.
    fn append(&mut self, other: Self);
}

/// A table has no room for another value until it has been given memory.
#[derive(Debug)]
pub struct Full;

/// What a table lacks for one more value. Each has the room of the larger directory that it needs
/// too, or else 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// A chunk of slots.
    Chunk(usize),
    /// A page of buckets.
    Page(usize),
}

/// The room of the directory that has to replace this one if it is full, and else 0. The step is
/// small because the kernel clears what it allocates, while a handler waits.
pub(super) fn next_room<T>(directory: &impl Directory<T>) -> usize {
    match directory.room() {
        room if room > directory.len() => 0,
        room => room.saturating_add(room / 8).saturating_add(16),
    }
}

/// Moves a directory into a new one, if that is larger. Returns whether another item fits.
pub(super) fn enlarge<T, D: Directory<T>>(directory: &mut D, new: D) -> bool {
    if new.room() > directory.room() {
        let old = replace(directory, new);
        directory.append(old);
    }
    directory.len() < directory.room()
}
