// SPDX-License-Identifier: GPL-2.0

//! Slots that never move, in chunks of one page.
//!
//! Chunks are small so that the few survivors of a large table pin little memory.

use super::{
    memory::{doubled, enlarge, Memory, Shortage},
    rings::{head, list_of, Links, Rings},
};

/// The slots in a chunk.
pub const SLOTS: usize = 42;
const SLOT_BITS: u32 = 6;
const ALL_VACANT: u64 = (1 << SLOTS) - 1;

/// A table this small keeps its empty chunks, so that a trickle of values allocates nothing.
const CHUNKS_KEPT: usize = 8;

/// The list of shelves whose chunk has a vacant slot.
const OPEN: usize = 0;
/// The list of shelves whose chunk was released.
const BARE: usize = 1;

/// Where a value is, for as long as it stays in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub(super) u32);

impl Handle {
    fn shelf(self) -> u32 {
        self.0 >> SLOT_BITS
    }

    fn slot(self) -> u32 {
        self.0 % (1 << SLOT_BITS)
    }
}

/// One place in the directory of chunks.
pub(super) struct Shelf<S, M: Memory> {
    chunk: Option<M::Block<S, SLOTS>>,
    /// A bit for each vacant slot.
    vacant: u64,
    links: Links,
}

impl<S, M: Memory> Default for Shelf<S, M> {
    fn default() -> Self {
        Self {
            chunk: None,
            vacant: 0,
            links: Links::default(),
        }
    }
}

pub(super) struct Slab<S, M: Memory> {
    shelves: M::Slice<Shelf<S, M>>,
    /// The shelves from here on have never had a chunk.
    unused: u32,
    chunks: usize,
    heads: [Links; 2],
}

impl<S, M: Memory> Rings for Slab<S, M> {
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        match list_of(node) {
            Some(list) => self.heads.get_mut(list),
            None => Some(&mut self.shelves.get_mut(node as usize)?.links),
        }
    }
}

impl<S, M: Memory> Slab<S, M> {
    pub(super) fn new() -> Self {
        Self {
            shelves: Default::default(),
            unused: 0,
            chunks: 0,
            heads: [OPEN, BARE].map(|list| Links::alone(head(list))),
        }
    }

    pub(super) fn get(&self, handle: Handle) -> Option<&S> {
        let shelf = self.shelves.get(handle.shelf() as usize)?;
        shelf.chunk.as_ref()?.get(handle.slot() as usize)
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut S> {
        let shelf = self.shelves.get_mut(handle.shelf() as usize)?;
        shelf.chunk.as_mut()?.get_mut(handle.slot() as usize)
    }

    /// The slots of one chunk, vacant ones included, or `None` past the last.
    pub(super) fn chunk(&self, number: usize) -> Option<&[S]> {
        let shelf = self.shelves.get(..self.unused as usize)?.get(number)?;
        Some(shelf.chunk.as_deref().map_or(&[], |slots| slots))
    }

    /// Marks a vacant slot as taken.
    pub(super) fn take(&mut self) -> Result<Handle, Shortage> {
        let open = self.first(OPEN).and_then(|number| {
            let vacant = &mut self.shelves.get_mut(number as usize)?.vacant;
            let slot = vacant.trailing_zeros();
            *vacant &= vacant.wrapping_sub(1);
            Some((number, slot, *vacant == 0))
        });
        let Some((number, slot, is_full)) = open else {
            return Err(match self.bare_shelf() {
                Some(_) => Shortage::Chunk,
                None => Shortage::Chunks(doubled(self.shelves.len())),
            });
        };
        if is_full {
            self.unlink(number);
        }
        Ok(Handle((number << SLOT_BITS) | slot))
    }

    /// Marks a slot as vacant.
    pub(super) fn give_back(&mut self, handle: Handle) {
        let Some(shelf) = self.shelves.get_mut(handle.shelf() as usize) else {
            return;
        };
        let was_full = shelf.vacant == 0;
        shelf.vacant |= 1 << handle.slot();
        if was_full {
            self.push(OPEN, handle.shelf());
        } else if shelf.vacant == ALL_VACANT && self.chunks > CHUNKS_KEPT {
            shelf.chunk = None;
            self.chunks = self.chunks.saturating_sub(1);
            self.push(BARE, handle.shelf());
        }
    }

    fn bare_shelf(&mut self) -> Option<u32> {
        let unused = ((self.unused as usize) < self.shelves.len()).then_some(self.unused);
        self.first(BARE).or(unused)
    }

    /// Takes a chunk, unless there is room already.
    pub(super) fn add_chunk(&mut self, chunk: M::Block<S, SLOTS>) {
        let (None, Some(number)) = (self.first(OPEN), self.bare_shelf()) else {
            return;
        };
        if let Some(shelf) = self.shelves.get_mut(number as usize) {
            (shelf.chunk, shelf.vacant) = (Some(chunk), ALL_VACANT);
            if number == self.unused {
                shelf.links = Links::alone(number);
                self.unused = number.saturating_add(1);
            }
            self.chunks = self.chunks.saturating_add(1);
            self.push(OPEN, number);
        }
    }

    pub(super) fn add_shelves(&mut self, shelves: M::Slice<Shelf<S, M>>) {
        enlarge(&mut self.shelves, shelves);
    }
}
