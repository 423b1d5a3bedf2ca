// SPDX-License-Identifier: GPL-2.0

//! Values in chunks of 16 KiB, with no allocation or timer of their own.
//!
//! Each chunk keeps a bound on its values' earliest deadline, so a sweep reads only the chunks
//! that may hold something due. A deadline that moves later costs nothing.

use core::mem;

use super::{index::Hash, memory::Memory, time::Deadline};

/// Every byte names a slot, so none needs a bounds check.
const SLOT_BITS: u32 = u8::BITS;
pub(super) const SLOTS: usize = 1 << SLOT_BITS;

/// A page is what a reader takes at a time.
const SLOTS_PER_PAGE: usize = 64;
const PAGES_PER_CHUNK: usize = SLOTS / SLOTS_PER_PAGE;

const CACHE_LINE: usize = 64;
const FIRST_DIRECTORY_LEN: usize = 8;

/// Where a value is: its chunk, then its slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle(u32);

impl Handle {
    /// Lies past any directory, so looking it up finds nothing.
    pub(super) const NONE: Self = Self(u32::MAX);

    pub(super) fn new(chunk: usize, slot: usize) -> Self {
        Self(((chunk << SLOT_BITS) | slot) as u32)
    }

    fn chunk(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    fn slot(self) -> usize {
        (self.0 & ((1 << SLOT_BITS) - 1)) as usize
    }
}

impl Default for Handle {
    fn default() -> Self {
        Self::NONE
    }
}

/// A slot, which is one cache line: a value, and its successors in two chains.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Node<T> {
    pub(super) next: [Handle; 2],
    /// Of the value's first key.
    pub(super) hash: Hash,
    pub(super) value: T,
}

impl<T> Node<T> {
    /// In a vacant slot's second link. Its first is the number of the chunk's next vacant slot.
    const VACANT: Handle = Handle(u32::MAX - 1);

    fn vacant_links(next_vacant: u8) -> [Handle; 2] {
        [Handle(next_vacant.into()), Self::VACANT]
    }

    #[inline(always)]
    pub(super) fn is_used(&self) -> bool {
        self.next[1] != Self::VACANT
    }
}

#[inline(always)]
fn used_values<T>(nodes: &[Node<T>]) -> impl Iterator<Item = &T> {
    nodes.iter().filter(|it| it.is_used()).map(|it| &it.value)
}

pub(super) type Slots<T, M> = <M as Memory>::Block<Node<T>, SLOTS>;
pub(super) type Directory<T, M> = <M as Memory>::Slice<Chunk<T, M>>;

pub(super) struct Chunk<T, M: Memory> {
    slots: Option<Slots<T, M>>,
    /// No value here expires sooner.
    due: Deadline,
    used: u16,
    first_vacant: u8,
}

impl<T, M: Memory> Default for Chunk<T, M> {
    fn default() -> Self {
        Self {
            slots: None,
            due: Deadline::NEVER,
            used: 0,
            first_vacant: 0,
        }
    }
}

/// What an arena lacks for one more value.
pub(super) enum Lack {
    Chunk,
    Directory { len: usize },
}

/// When a value's chunk is next swept.
pub(super) struct Due<'a> {
    chunk: &'a mut Deadline,
    arena: &'a Deadline,
}

impl Due<'_> {
    /// Has a sweep visit the chunk by `deadline`, unless the next sweep would have to start sooner.
    #[inline(always)]
    pub(super) fn cover(self, deadline: Deadline) -> Option<()> {
        if deadline < *self.chunk {
            if deadline < *self.arena {
                return None;
            }
            *self.chunk = deadline;
        }
        Some(())
    }
}

pub(super) struct Arena<T, M: Memory> {
    chunks: Directory<T, M>,
    len: usize,
    /// Every chunk before this one is full. Filling from the front lets the others empty.
    first_open: usize,
    /// No chunk is due sooner, apart from those that a sweep under way has yet to reach.
    due: Deadline,
    /// The next chunk of the sweep under way.
    sweep: Option<usize>,
}

impl<T, M: Memory> Arena<T, M> {
    pub(super) fn new() -> Self {
        const { assert!(mem::size_of::<Node<T>>() == CACHE_LINE) };
        Self {
            chunks: Default::default(),
            len: 0,
            first_open: 0,
            due: Deadline::NEVER,
            sweep: None,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// A slot, which may be vacant unless a chain led to it.
    #[inline(always)]
    pub(super) fn node(&self, handle: Handle) -> Option<&Node<T>> {
        let slots = self.chunks.get(handle.chunk())?.slots.as_ref()?;
        slots.get(handle.slot())
    }

    #[inline(always)]
    pub(super) fn node_mut(&mut self, handle: Handle) -> Option<&mut Node<T>> {
        self.node_with_due(handle).map(|(node, _)| node)
    }

    #[inline(always)]
    pub(super) fn node_with_due(&mut self, handle: Handle) -> Option<(&mut Node<T>, Due<'_>)> {
        let Chunk { slots, due, .. } = self.chunks.get_mut(handle.chunk())?;
        let (chunk, arena) = (due, &self.due);
        Some((
            slots.as_mut()?.get_mut(handle.slot())?,
            Due { chunk, arena },
        ))
    }

    /// The slots of one chunk, none if it is empty, or `None` past the last.
    #[inline(always)]
    fn slots(&self, chunk: usize) -> Option<&[Node<T>]> {
        let chunk = self.chunks.get(chunk)?;
        let slots = chunk.slots.as_deref().filter(|_| chunk.used != 0);
        Some(slots.map_or(&[][..], |slots| slots))
    }

    /// The values of one chunk.
    #[inline(always)]
    pub(super) fn values(&self, chunk: usize) -> impl Iterator<Item = &T> {
        used_values(self.slots(chunk).unwrap_or_default())
    }

    /// The values of one page, or `None` past the last.
    pub(super) fn page(&self, page: usize) -> Option<impl Iterator<Item = &T>> {
        let mut pages = self.slots(page / PAGES_PER_CHUNK)?.chunks(SLOTS_PER_PAGE);
        Some(used_values(
            pages.nth(page % PAGES_PER_CHUNK).unwrap_or_default(),
        ))
    }

    /// Finds the chunk that the next value goes in.
    pub(super) fn find_room(&mut self) -> Result<(), Lack> {
        while let Some(chunk) = self.chunks.get(self.first_open) {
            if usize::from(chunk.used) < SLOTS {
                return chunk.slots.as_ref().map(drop).ok_or(Lack::Chunk);
            }
            self.first_open += 1;
        }
        let len = FIRST_DIRECTORY_LEN.max(2 * self.chunks.len());
        Err(Lack::Directory { len })
    }

    /// Adds the node that `make` returns, if the chunk in use has room.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        make: impl FnOnce(Due<'_>) -> Option<Node<T>>,
    ) -> Option<Handle> {
        let open = self.chunks.get_mut(self.first_open)?;
        if usize::from(open.used) == SLOTS {
            return None;
        }
        let handle = Handle::new(self.first_open, open.first_vacant.into());
        let slot = open
            .slots
            .as_mut()?
            .get_mut(usize::from(open.first_vacant))?;
        let (chunk, arena) = (&mut open.due, &self.due);
        let node = make(Due { chunk, arena })?;
        open.first_vacant = mem::replace(slot, node).next[0].slot() as u8;
        open.used = open.used.wrapping_add(1);
        self.len = self.len.wrapping_add(1);
        Some(handle)
    }

    #[inline(always)]
    pub(super) fn remove_if(
        &mut self,
        handle: Handle,
        test: impl FnOnce(&T) -> bool,
    ) -> Option<Node<T>>
    where
        T: Copy,
    {
        let chunk = self.chunks.get_mut(handle.chunk())?;
        let slot = chunk.slots.as_mut()?.get_mut(handle.slot())?;
        if !slot.is_used() || !test(&slot.value) {
            return None;
        }
        let node = *slot;
        slot.next = Node::<T>::vacant_links(chunk.first_vacant);
        chunk.first_vacant = handle.slot() as u8;
        chunk.used = chunk.used.wrapping_sub(1);
        self.len = self.len.wrapping_sub(1);
        if handle.chunk() < self.first_open {
            self.first_open = handle.chunk();
        }
        Some(node)
    }

    /// Has a sweep visit `handle` by `deadline`.
    #[inline(always)]
    pub(super) fn schedule(&mut self, handle: Handle, deadline: Deadline) {
        if let Some(chunk) = self.chunks.get_mut(handle.chunk()) {
            if deadline < chunk.due {
                chunk.due = deadline;
                self.due = self.due.min(deadline);
            }
        }
    }

    /// Has the next sweep visit everything.
    pub(super) fn schedule_all(&mut self) {
        for chunk in self.chunks.iter_mut().filter(|chunk| chunk.slots.is_some()) {
            chunk.due = Deadline::PASSED;
            self.due = Deadline::PASSED;
        }
    }

    /// Whether [`Self::schedule_all`] may have asked for the visit to this chunk.
    pub(super) fn is_marked(&self, chunk: usize) -> bool {
        self.chunks
            .get(chunk)
            .is_some_and(|chunk| chunk.due == Deadline::PASSED)
    }

    pub(super) fn due(&self) -> Deadline {
        self.due
    }

    pub(super) fn is_sweeping(&self) -> bool {
        self.sweep.is_some()
    }

    /// Starts or continues a sweep: the next chunk that is due, which is the caller's to visit and
    /// then pass to [`Self::swept`].
    pub(super) fn next_due(&mut self, now: Deadline) -> Option<usize> {
        if self.sweep.is_none() && self.due <= now {
            self.due = Deadline::NEVER;
            self.sweep = Some(0);
        }
        let start = self.sweep.take()?;
        for (number, chunk) in self.chunks.iter().enumerate().skip(start) {
            if chunk.due <= now {
                self.sweep = Some(number + 1);
                return Some(number);
            }
            self.due = self.due.min(chunk.due);
        }
        None
    }

    /// Ends the visit to a chunk, whose earliest deadline is now `due`.
    pub(super) fn swept(&mut self, number: usize, due: Deadline) {
        match self.chunks.get_mut(number) {
            Some(chunk) if chunk.used == 0 => *chunk = Chunk::default(),
            Some(chunk) => {
                chunk.due = due;
                self.due = self.due.min(due);
            }
            None => {}
        }
    }

    /// Whether it has been used, and is empty with nothing left to sweep.
    pub(super) fn is_spent(&self) -> bool {
        self.len == 0 && self.due == Deadline::NEVER && !self.chunks.is_empty()
    }

    pub(super) fn allocate_chunk(blank: T) -> Option<Slots<T, M>>
    where
        T: Copy,
    {
        M::block(|slot| Node {
            next: Node::<T>::vacant_links((slot + 1) as u8),
            hash: Hash::default(),
            value: blank,
        })
    }

    pub(super) fn install_chunk(&mut self, slots: Slots<T, M>) {
        if let Some(chunk @ Chunk { slots: None, .. }) = self.chunks.get_mut(self.first_open) {
            chunk.slots = Some(slots);
        }
    }

    pub(super) fn install_directory(&mut self, mut chunks: Directory<T, M>) {
        if chunks.len() > self.chunks.len() {
            for (new, old) in chunks.iter_mut().zip(self.chunks.iter_mut()) {
                mem::swap(new, old);
            }
            self.chunks = chunks;
        }
    }
}
