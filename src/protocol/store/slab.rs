// SPDX-License-Identifier: GPL-2.0

//! Slots that never move, in chunks of one page, and when each is due.
//!
//! Chunks are small, so that the few survivors of a large table pin little memory. The wheel holds
//! chunks rather than slots, so most changes of a deadline only set a bit.

use core::{cell::Cell, num::NonZero};

use super::{
    memory::{enlarge, next_room, Block, Directory, Memory, Owned, Shortage},
    rings::{Links, Nodes, Rings, FIRST_HEAD},
    wheel::{Tick, Wheel},
};

/// The slots in a chunk.
pub(crate) const SLOTS: usize = 46;
const SLOT_BITS: u32 = u8::BITS;
const ALL_VACANT: u64 = (1 << SLOTS) - 1;

/// A table this small keeps its empty chunks, so that a trickle of values allocates nothing.
const CHUNKS_KEPT: usize = 8;

/// The one list by room: the chunks that have a vacant slot.
const OPEN: usize = 0;

/// Where a value is. It must not be used once that has left its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub(super) u32);

impl Default for Handle {
    fn default() -> Self {
        Self::END
    }
}

impl Handle {
    /// Ends a chain. No slab has such a slot.
    pub(super) const END: Self = Self(u32::MAX);

    pub(super) fn chunk(self) -> u32 {
        self.0 >> SLOT_BITS
    }

    pub(super) fn slot(self) -> usize {
        (self.0 as u8).into()
    }

    /// Its bit in its chunk's masks.
    fn bit(self) -> u64 {
        1u64.wrapping_shl(self.0)
    }
}

/// Some slots of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Handles {
    pub(super) chunk: u32,
    slots: u64,
}

impl Handles {
    pub(crate) fn len(self) -> usize {
        self.slots.count_ones() as usize
    }

    pub(super) fn without(self, others: Self) -> Self {
        let slots = self.slots & !others.slots;
        Self { slots, ..self }
    }
}

impl From<[Handle; 1]> for Handles {
    fn from([handle]: [Handle; 1]) -> Self {
        let (chunk, slots) = (handle.chunk(), handle.bit());
        Self { chunk, slots }
    }
}

impl Iterator for Handles {
    type Item = Handle;

    fn next(&mut self) -> Option<Handle> {
        let slot = NonZero::new(self.slots)?.trailing_zeros();
        self.slots &= self.slots.wrapping_sub(1);
        Some(Handle((self.chunk << SLOT_BITS) | slot))
    }
}

pub(super) type Chunk<S, M> = Owned<M, S, SLOTS, Head>;
pub(super) type Chunks<S, M> = <M as Memory>::Directory<Option<Chunk<S, M>>>;

/// What a chunk knows of its slots. It is in the chunk, so that the directory stays small.
#[derive(Default)]
pub(crate) struct Head {
    /// A bit for each vacant slot.
    pub(super) vacant: Cell<u64>,
    /// A bit for each slot that is ever due. It means nothing while the slot is vacant.
    timed: u64,
    /// When the wheel brings it up, which is no later than any slot is due.
    due: Tick,
    by_room: Links,
    by_time: Links,
}

impl Head {
    /// Notes when a slot is due, and returns whether [`Slab::schedule`] has to follow.
    pub(super) fn set_due(&mut self, handle: Handle, due: Tick) -> bool {
        match due {
            Tick::NEVER => self.timed &= !handle.bit(),
            _ => self.timed |= handle.bit(),
        }
        due < self.due
    }

    /// Marks slots as vacant, and returns whether [`Slab::file`] has to follow.
    pub(super) fn give_back(&self, handles: Handles) -> bool {
        let was_full = self.vacant.get() == 0;
        self.vacant.set(self.vacant.get() | handles.slots);
        was_full || self.vacant.get() == ALL_VACANT
    }
}

pub(super) struct Slab<S, M: Memory> {
    chunks: Chunks<S, M>,
    /// How many places of that directory have a chunk.
    count: usize,
    /// Where the search for a place without one goes on.
    cursor: usize,
    open: [Links; 1],
    pub(super) wheel: Wheel<M>,
    /// Whether [`Wheel::earliest`] may have moved sooner since this was cleared.
    pub(super) is_sooner: bool,
}

fn by_time<'a, S: 'a, M: Memory>(chunks: &'a [Option<Chunk<S, M>>]) -> impl Nodes<'a> {
    |node| Some(&chunks.get(node as usize)?.as_ref()?.head.by_time)
}

impl<S, M: Memory> Slab<S, M> {
    pub(super) fn new() -> Option<Self> {
        // A handle is also a node of a queue.
        const { assert!(M::MOST_CHUNKS <= (FIRST_HEAD >> SLOT_BITS) as usize) };
        Some(Self {
            chunks: Default::default(),
            count: 0,
            cursor: 0,
            open: [Links::empty(OPEN)],
            wheel: Wheel::new()?,
            is_sooner: false,
        })
    }

    /// Releases all chunks. Nothing may be on the wheel.
    pub(super) fn clear(&mut self) {
        (self.chunks, self.count, self.cursor) = Default::default();
        self.open = [Links::empty(OPEN)];
    }

    fn by_room(&self) -> Rings<'_, impl Nodes<'_>> {
        Rings(&self.open, |node| Some(&self.chunk(node)?.head.by_room))
    }

    pub(super) fn chunk(&self, number: u32) -> Option<&Block<S, SLOTS, Head>> {
        self.chunks.get(number as usize)?.as_deref()
    }

    fn chunk_mut(&mut self, number: u32) -> Option<&mut Block<S, SLOTS, Head>> {
        self.chunks.get_mut(number as usize)?.as_deref_mut()
    }

    /// A slot, and its chunk's head.
    pub(super) fn get(&self, handle: Handle) -> Option<(&S, &Head)> {
        let Block { items, head } = self.chunk(handle.chunk())?;
        Some((items.get(handle.slot())?, head))
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<(&mut S, &mut Head)> {
        let Block { items, head } = self.chunk_mut(handle.chunk())?;
        Some((items.get_mut(handle.slot())?, head))
    }

    /// Takes a vacant slot. [`Self::file`] has to follow if its chunk has no other.
    pub(super) fn take(&mut self) -> Option<(Handle, &mut S, &mut Head)> {
        let chunk = self.by_room().first(OPEN)?;
        let Block { items, head } = self.chunk_mut(chunk)?;
        let mut vacant = Handles {
            chunk,
            slots: head.vacant.get(),
        };
        let handle = vacant.next()?;
        let slot = items.get_mut(handle.slot())?;
        head.vacant.set(vacant.slots);
        Some((handle, slot, head))
    }

    /// Has the wheel bring up a chunk at `due`.
    #[cold]
    pub(super) fn schedule(&mut self, number: u32, due: Tick) {
        if let Some(chunk) = self.chunk_mut(number) {
            chunk.head.due = due;
            self.is_sooner |= due < self.wheel.earliest();
            (self.wheel).schedule(by_time::<S, M>(&self.chunks), number, due);
        }
    }

    /// The slots of one chunk that are due, which may be none, or `None` once no chunk is left to
    /// look at. The caller must update each of them, or give it back.
    pub(super) fn take_due(&mut self, now: Tick, due_of: impl Fn(&S) -> Tick) -> Option<Handles> {
        let chunk = self.wheel.take(by_time::<S, M>(&self.chunks), now)?;
        let Block { items, head } = self.chunk(chunk)?;
        let (mut slots, mut next) = (head.timed & !head.vacant.get(), Tick::NEVER);
        for handle in (Handles { chunk: 0, slots }) {
            let due = due_of(items.get(handle.slot())?);
            if due > now {
                (slots, next) = (slots & !handle.bit(), next.min(due));
            }
        }
        self.schedule(chunk, next);
        Some(Handles { chunk, slots })
    }

    /// The slots of one chunk that are taken, or `None` past the last.
    pub(super) fn taken(&self, number: usize) -> Option<Handles> {
        let chunk = self.chunks.get(number)?.as_ref();
        let slots = chunk.map_or(0, |it| ALL_VACANT & !it.head.vacant.get());
        let chunk = number as u32;
        Some(Handles { chunk, slots })
    }

    /// Lists a chunk if it has room, or releases it if it is empty.
    #[cold]
    pub(super) fn file(&mut self, number: u32) {
        match self.chunk(number).map_or(0, |it| it.head.vacant.get()) {
            0 => self.by_room().unlink(number),
            ALL_VACANT if self.count > CHUNKS_KEPT => {
                self.by_room().unlink(number);
                self.schedule(number, Tick::NEVER);
                self.chunks.get_mut(number as usize).map(Option::take);
                self.count = self.count.saturating_sub(1);
            }
            _ => self.by_room().move_to(OPEN, number),
        }
    }

    /// Whether so many places have no chunk that the search for one is short on average.
    fn has_gaps(&self) -> bool {
        self.chunks.len().saturating_sub(self.count) > self.chunks.len() / 8
    }

    /// What it lacks to take another slot, if more memory would help.
    pub(super) fn shortage(&self) -> Option<Shortage> {
        match self.by_room().first(OPEN) {
            Some(_) => None,
            None if self.has_gaps() => Some(Shortage::Chunk(0)),
            None if self.chunks.len() >= M::MOST_CHUNKS => None,
            None => Some(Shortage::Chunk(next_room(&self.chunks))),
        }
    }

    pub(super) fn grow(&mut self, mut chunk: Chunk<S, M>, directory: Chunks<S, M>) {
        if !self.has_gaps() {
            if !enlarge(&mut self.chunks, directory) {
                return;
            }
            self.cursor = self.chunks.len();
            self.chunks.push(None);
        }
        while self.chunks.get(self.cursor).is_none_or(Option::is_some) {
            let next = self.cursor.wrapping_add(1);
            self.cursor = if next < self.chunks.len() { next } else { 0 };
        }
        let (number, head) = (self.cursor as u32, &mut chunk.head);
        (head.vacant, head.due) = (Cell::new(ALL_VACANT), Tick::NEVER);
        (head.by_room, head.by_time) = (Links::alone(number), Links::alone(number));
        if let Some(place) = self.chunks.get_mut(self.cursor) {
            (*place, self.count) = (Some(chunk), self.count.saturating_add(1));
            self.by_room().move_to(OPEN, number);
        }
    }
}
