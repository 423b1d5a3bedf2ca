// SPDX-License-Identifier: GPL-2.0

//! Slots that never move, in chunks of one page, and when each is due.
//!
//! Chunks are small, so that the few survivors of a large table pin little memory. The wheel holds
//! chunks rather than slots, so most changes of a deadline only set a bit.

use core::mem::replace;

use super::{
    memory::{doubled, enlarge, Memory, Shortage},
    rings::{head, Links, Nodes, Rings},
    wheel::{self, Tick, Wheel},
};

/// The slots in a chunk.
pub(crate) const SLOTS: usize = 46;
const SLOT_BITS: u32 = 8;
const ALL_VACANT: u64 = (1 << SLOTS) - 1;

/// A table this small keeps its empty chunks, so that a trickle of values allocates nothing.
const CHUNKS_KEPT: usize = 8;

/// The list of shelves whose chunk has a vacant slot.
const OPEN: usize = 0;
/// The list of shelves whose chunk was released.
const BARE: usize = 1;

/// Where a value is. It must not be used once that has left its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub(super) u32);

impl Handle {
    fn shelf(self) -> u32 {
        self.0 >> SLOT_BITS
    }

    fn slot(self) -> u32 {
        self.0 % (1 << SLOT_BITS)
    }

    /// Its bit in its shelf's masks.
    fn bit(self) -> u64 {
        1u64.wrapping_shl(self.0)
    }
}

/// Some slots of one chunk.
pub(crate) struct Handles {
    shelf: u32,
    slots: u64,
}

impl From<Handle> for Handles {
    fn from(handle: Handle) -> Self {
        let (shelf, slots) = (handle.shelf(), handle.bit());
        Self { shelf, slots }
    }
}

impl Iterator for Handles {
    type Item = Handle;

    fn next(&mut self) -> Option<Handle> {
        let rest = self.slots & self.slots.checked_sub(1)?;
        Some(Handle(
            (self.shelf << SLOT_BITS) | replace(&mut self.slots, rest).trailing_zeros(),
        ))
    }
}

pub(super) type Chunk<S, M> = <M as Memory>::Block<S, SLOTS>;

/// One place in the directory of chunks. A table's last survivor pins all of these, so keep it small.
pub(super) struct Shelf<S, M: Memory> {
    /// `None` if it was released.
    chunk: Option<Chunk<S, M>>,
    /// A bit for each vacant slot.
    vacant: u64,
    /// A bit for each slot that is ever due.
    timed: u64,
    /// When the wheel brings it up, which is no later than any slot is due.
    due: Tick,
    by_room: Links,
    by_time: Links,
}

impl<S, M: Memory> Default for Shelf<S, M> {
    fn default() -> Self {
        Self {
            chunk: None,
            vacant: 0,
            timed: 0,
            due: Tick::NEVER,
            by_room: Links::default(),
            by_time: Links::default(),
        }
    }
}

/// The shelves as nodes of the wheel's lists, or else of [`OPEN`] and [`BARE`].
struct Shelves<'a, S, M: Memory, const BY_TIME: bool>(&'a mut [Shelf<S, M>]);

impl<S, M: Memory, const BY_TIME: bool> Nodes for Shelves<'_, S, M, BY_TIME> {
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        let Shelf {
            by_time, by_room, ..
        } = self.0.get_mut(node as usize)?;
        Some(if BY_TIME { by_time } else { by_room })
    }
}

pub(super) struct Slab<S, M: Memory> {
    shelves: M::Slice<Shelf<S, M>>,
    /// The shelves from here on have never had a chunk.
    unused: u32,
    chunks: usize,
    heads: [Links; 2],
    spokes: M::Block<Links, { wheel::LISTS }>,
    wheel: Wheel,
    /// [`Self::take_due`] has nothing to return before this.
    pub(super) earliest: Tick,
}

fn empty_list(list: usize) -> Links {
    Links::alone(head(list))
}

impl<S, M: Memory> Slab<S, M> {
    pub(super) fn new() -> Option<Self> {
        Some(Self {
            shelves: Default::default(),
            unused: 0,
            chunks: 0,
            heads: [OPEN, BARE].map(empty_list),
            spokes: M::block(empty_list)?,
            wheel: Wheel {
                earliest: Tick::NEVER,
            },
            earliest: Tick::NEVER,
        })
    }

    /// Releases all chunks. Nothing may be on the wheel.
    pub(super) fn clear(&mut self) {
        (self.shelves, self.unused, self.chunks) = Default::default();
        self.heads = [OPEN, BARE].map(empty_list);
    }

    fn by_room(&mut self) -> Rings<'_, Shelves<'_, S, M, false>> {
        Rings(Shelves(&mut self.shelves), &mut self.heads)
    }

    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&S> {
        let shelf = self.shelves.get(handle.shelf() as usize)?;
        shelf.chunk.as_ref()?.get(handle.slot() as usize)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut S> {
        let shelf = self.shelves.get_mut(handle.shelf() as usize)?;
        shelf.chunk.as_mut()?.get_mut(handle.slot() as usize)
    }

    /// Lets `change` alter a slot and say when that is due.
    #[inline(always)]
    pub(super) fn update<R>(
        &mut self,
        handle: Handle,
        change: impl FnOnce(&mut S) -> (R, Tick),
    ) -> Option<R> {
        let shelf = self.shelves.get_mut(handle.shelf() as usize)?;
        let (result, due) = change(shelf.chunk.as_mut()?.get_mut(handle.slot() as usize)?);
        if due == Tick::NEVER {
            shelf.timed &= !handle.bit();
        } else {
            shelf.timed |= handle.bit();
            if due < shelf.due {
                self.schedule(handle.shelf(), due);
            }
        }
        Some(result)
    }

    #[cold]
    fn schedule(&mut self, number: u32, due: Tick) {
        if let Some(shelf) = self.shelves.get_mut(number as usize) {
            shelf.due = due;
            let mut rings = Rings(Shelves::<_, _, true>(&mut self.shelves), &mut *self.spokes);
            self.wheel.schedule(&mut rings, number, due);
            self.earliest = self.earliest.min(due);
        }
    }

    /// The slots of one chunk that are due, which may be none, or `None` once no chunk is left to
    /// look at. The caller must update each of them, or give it back.
    pub(super) fn take_due(&mut self, now: Tick, due_of: impl Fn(&S) -> Tick) -> Option<Handles> {
        let mut rings = Rings(Shelves::<_, _, true>(&mut self.shelves), &mut *self.spokes);
        let number = self.wheel.take(&mut rings, now);
        self.earliest = number.map_or(self.wheel.earliest, |_| Tick::PASSED);
        let (shelf, place) = (number?, self.shelves.get_mut(number? as usize)?);
        place.due = Tick::NEVER;
        let chunk = place.chunk.as_deref().map_or(&[][..], |it| it);
        let (mut slots, mut next) = (0, Tick::NEVER);
        for handle in (Handles {
            shelf,
            slots: place.timed,
        }) {
            match chunk
                .get(handle.slot() as usize)
                .map_or(Tick::NEVER, &due_of)
            {
                due if due <= now => slots |= handle.bit(),
                due => next = next.min(due),
            }
        }
        if next != Tick::NEVER {
            self.schedule(shelf, next);
        }
        Some(Handles { shelf, slots })
    }

    /// The slots of one chunk that are taken, or `None` past the last.
    pub(super) fn taken(&self, shelf: usize) -> Option<Handles> {
        let vacant = self.shelves.get(..self.unused as usize)?.get(shelf)?.vacant;
        let (shelf, slots) = (shelf as u32, ALL_VACANT & !vacant);
        Some(Handles { shelf, slots })
    }

    /// Marks a vacant slot as taken.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<Handle> {
        let shelf = self.by_room().first(OPEN)?;
        let vacant = &mut self.shelves.get_mut(shelf as usize)?.vacant;
        let handle = Handle((shelf << SLOT_BITS) | vacant.trailing_zeros());
        *vacant &= vacant.wrapping_sub(1);
        if *vacant == 0 {
            self.file(handle.shelf());
        }
        Some(handle)
    }

    /// Marks a slot as vacant.
    #[inline(always)]
    pub(super) fn give_back(&mut self, handle: Handle) {
        if let Some(shelf) = self.shelves.get_mut(handle.shelf() as usize) {
            let (bit, was_full) = (handle.bit(), shelf.vacant == 0);
            (shelf.vacant, shelf.timed) = (shelf.vacant | bit, shelf.timed & !bit);
            if was_full || shelf.vacant == ALL_VACANT {
                self.file(handle.shelf());
            }
        }
    }

    /// Puts a shelf that has a chunk in the list for the room that it has.
    #[inline(never)]
    fn file(&mut self, number: u32) {
        match self.shelves.get_mut(number as usize) {
            Some(Shelf { vacant: 0, .. }) => self.by_room().unlink(number),
            Some(Shelf {
                vacant: ALL_VACANT,
                chunk,
                ..
            }) if self.chunks > CHUNKS_KEPT => {
                (*chunk, self.chunks) = (None, self.chunks.saturating_sub(1));
                self.by_room().push(BARE, number);
            }
            _ => self.by_room().push(OPEN, number),
        }
    }

    /// What it lacks to take another slot.
    pub(super) fn shortage(&mut self) -> Option<Shortage> {
        match (self.by_room().first(OPEN), self.bare_shelf()) {
            (Some(_), _) => None,
            (None, Some(_)) => Some(Shortage::Chunk),
            (None, None) => Some(Shortage::Chunks(doubled(self.shelves.len()))),
        }
    }

    fn bare_shelf(&mut self) -> Option<u32> {
        let unused = ((self.unused as usize) < self.shelves.len()).then_some(self.unused);
        self.by_room().first(BARE).or(unused)
    }

    /// Takes a chunk, unless there is room already.
    pub(super) fn add_chunk(&mut self, chunk: Chunk<S, M>) {
        let (None, Some(number)) = (self.by_room().first(OPEN), self.bare_shelf()) else {
            return;
        };
        if let Some(shelf) = self.shelves.get_mut(number as usize) {
            (shelf.chunk, shelf.vacant) = (Some(chunk), ALL_VACANT);
            if number == self.unused {
                (shelf.by_room, shelf.by_time) = (Links::alone(number), Links::alone(number));
                self.unused = number.saturating_add(1);
            }
            self.chunks = self.chunks.saturating_add(1);
            self.by_room().push(OPEN, number);
        }
    }

    pub(super) fn add_shelves(&mut self, shelves: M::Slice<Shelf<S, M>>) {
        enlarge(&mut self.shelves, shelves);
    }
}
