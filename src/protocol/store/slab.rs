// SPDX-License-Identifier: GPL-2.0

//! Slots that never move, in chunks of one page, and when each is due.
//!
//! Chunks are small, so that the few survivors of a large table pin little memory. The wheel holds
//! chunks rather than slots, so most changes of a deadline only set a bit.

use core::mem::replace;

use super::{
    memory::{doubled, enlarge, Block, Memory, Owned, Shortage},
    rings::{head, Links, Nodes, Rings},
    wheel::{self, Tick, Wheel},
};

/// The slots in a chunk.
pub(crate) const SLOTS: usize = 46;
const SLOT_BITS: u32 = 8;
const ALL_VACANT: u64 = (1 << SLOTS) - 1;

/// A table this small keeps its empty chunks, so that a trickle of values allocates nothing.
const CHUNKS_KEPT: usize = 8;

/// The one list by room: the chunks that have a vacant slot.
const OPEN: usize = 0;

/// Where a value is. It must not be used once that has left its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub(super) u32);

impl Handle {
    fn chunk(self) -> u32 {
        self.0 >> SLOT_BITS
    }

    fn slot(self) -> usize {
        self.0 as usize % (1 << SLOT_BITS)
    }

    /// Its bit in its chunk's masks.
    fn bit(self) -> u64 {
        1u64.wrapping_shl(self.0)
    }
}

/// Some slots of one chunk.
pub(crate) struct Handles {
    chunk: u32,
    slots: u64,
}

impl From<Handle> for Handles {
    fn from(handle: Handle) -> Self {
        let (chunk, slots) = (handle.chunk(), handle.bit());
        Self { chunk, slots }
    }
}

impl Iterator for Handles {
    type Item = Handle;

    fn next(&mut self) -> Option<Handle> {
        let rest = self.slots & self.slots.checked_sub(1)?;
        Some(Handle(
            (self.chunk << SLOT_BITS) | replace(&mut self.slots, rest).trailing_zeros(),
        ))
    }
}

pub(super) type Chunk<S, M> = Owned<M, S, SLOTS, Head>;

/// What a chunk knows of its slots. It is in the chunk, so that the directory stays small.
#[derive(Default)]
pub(super) struct Head {
    /// A bit for each vacant slot.
    vacant: u64,
    /// A bit for each slot that is ever due.
    timed: u64,
    /// When the wheel brings it up, which is no later than any slot is due.
    due: Tick,
    by_room: Links,
    by_time: Links,
}

impl Head {
    /// Notes when a slot is due, and returns whether [`Slab::schedule`] has to follow.
    #[inline(always)]
    pub(super) fn set_due(&mut self, handle: Handle, due: Tick) -> bool {
        match due {
            Tick::NEVER => self.timed &= !handle.bit(),
            _ => self.timed |= handle.bit(),
        }
        due < self.due
    }

    pub(super) fn is_full(&self) -> bool {
        self.vacant == 0
    }

    /// Marks a slot as vacant, and returns whether [`Slab::file`] has to follow.
    #[inline(always)]
    pub(super) fn give_back(&mut self, handle: Handle) -> bool {
        let (bit, was_full) = (handle.bit(), self.is_full());
        (self.vacant, self.timed) = (self.vacant | bit, self.timed & !bit);
        was_full || self.vacant == ALL_VACANT
    }
}

/// The directory of chunks.
pub(super) struct Chunks<'a, S, M: Memory>(&'a mut [Option<Chunk<S, M>>]);

impl<S, M: Memory> Chunks<'_, S, M> {
    #[inline(always)]
    pub(super) fn slot(&mut self, handle: Handle) -> Option<&mut S> {
        let chunk = self.0.get_mut(handle.chunk() as usize)?.as_mut()?;
        chunk.items.get_mut(handle.slot())
    }
}

/// The chunks as nodes of the wheel's lists, or else of [`OPEN`].
struct Heads<'a, S, M: Memory, const BY_TIME: bool>(&'a mut [Option<Chunk<S, M>>]);

impl<S, M: Memory, const BY_TIME: bool> Nodes for Heads<'_, S, M, BY_TIME> {
    #[inline(always)]
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        let head = &mut self.0.get_mut(node as usize)?.as_mut()?.head;
        Some(match BY_TIME {
            true => &mut head.by_time,
            false => &mut head.by_room,
        })
    }
}

pub(super) struct Slab<S, M: Memory> {
    chunks: M::Slice<Option<Chunk<S, M>>>,
    /// How many places of that directory have a chunk.
    count: usize,
    /// Where the search for a place without one goes on.
    cursor: usize,
    open: [Links; 1],
    spokes: Owned<M, Links, { wheel::LISTS }>,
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
            chunks: Default::default(),
            count: 0,
            cursor: 0,
            open: [empty_list(OPEN)],
            spokes: M::block(empty_list)?,
            wheel: Wheel {
                earliest: Tick::NEVER,
            },
            earliest: Tick::NEVER,
        })
    }

    /// Releases all chunks. Nothing may be on the wheel.
    pub(super) fn clear(&mut self) {
        (self.chunks, self.count, self.cursor) = Default::default();
        self.open = [empty_list(OPEN)];
    }

    pub(super) fn chunks(&mut self) -> Chunks<'_, S, M> {
        Chunks(&mut self.chunks)
    }

    fn by_room(&mut self) -> Rings<'_, Heads<'_, S, M, false>> {
        Rings(Heads(&mut self.chunks), &mut self.open)
    }

    fn by_time(&mut self) -> (&mut Wheel, Rings<'_, Heads<'_, S, M, true>>) {
        let rings = Rings(Heads(&mut self.chunks), &mut self.spokes.items);
        (&mut self.wheel, rings)
    }

    #[inline(always)]
    fn chunk(&mut self, number: u32) -> Option<&mut Block<S, SLOTS, Head>> {
        self.chunks.get_mut(number as usize)?.as_deref_mut()
    }

    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&S> {
        let chunk = self.chunks.get(handle.chunk() as usize)?.as_ref()?;
        chunk.items.get(handle.slot())
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut S> {
        self.chunk(handle.chunk())?.items.get_mut(handle.slot())
    }

    /// A slot, and the head that must be told when that is due.
    #[inline(always)]
    pub(super) fn with_head(&mut self, handle: Handle) -> Option<(&mut S, &mut Head)> {
        let Block { items, head } = self.chunk(handle.chunk())?;
        Some((items.get_mut(handle.slot())?, head))
    }

    /// Has the wheel bring up a slot's chunk at `due`.
    #[cold]
    pub(super) fn schedule(&mut self, handle: Handle, due: Tick) {
        let number = handle.chunk();
        if let Some(chunk) = self.chunk(number) {
            chunk.head.due = due;
            let (wheel, mut rings) = self.by_time();
            wheel.schedule(&mut rings, number, due);
            self.earliest = self.earliest.min(due);
        }
    }

    /// The slots of one chunk that are due, which may be none, or `None` once no chunk is left to
    /// look at. The caller must update each of them, or give it back.
    pub(super) fn take_due(&mut self, now: Tick, due_of: impl Fn(&S) -> Tick) -> Option<Handles> {
        let (wheel, mut rings) = self.by_time();
        let number = wheel.take(&mut rings, now);
        self.earliest = number.map_or(self.wheel.earliest, |_| Tick::PASSED);
        let (chunk, Block { items, head }) = (number?, self.chunk(number?)?);
        head.due = Tick::NEVER;
        let (mut slots, mut next) = (head.timed, Tick::NEVER);
        for handle in (Handles { chunk, slots }) {
            let due = items.get(handle.slot()).map_or(Tick::NEVER, &due_of);
            if due > now {
                (slots, next) = (slots & !handle.bit(), next.min(due));
            }
        }
        if next != Tick::NEVER {
            self.schedule(Handle(chunk << SLOT_BITS), next);
        }
        Some(Handles { chunk, slots })
    }

    /// The slots of one chunk that are taken, or `None` past the last.
    pub(super) fn taken(&self, number: usize) -> Option<Handles> {
        let chunk = self.chunks.get(number)?.as_ref();
        let slots = chunk.map_or(0, |it| ALL_VACANT & !it.head.vacant);
        let chunk = number as u32;
        Some(Handles { chunk, slots })
    }

    /// Takes a vacant slot. If that was its chunk's last, [`Self::file`] has to follow.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<(Handle, &mut S, &mut Head)> {
        let chunk = self.by_room().first(OPEN)?;
        let Block { items, head } = self.chunk(chunk)?;
        let place = head.vacant.trailing_zeros();
        let slot = items.get_mut(place as usize)?;
        head.vacant &= head.vacant.wrapping_sub(1);
        Some((Handle((chunk << SLOT_BITS) | place), slot, head))
    }

    /// Lists a slot's chunk if it has room, or releases it if it is empty.
    #[cold]
    pub(super) fn file(&mut self, handle: Handle) {
        let number = handle.chunk();
        match self.chunk(number).map_or(0, |it| it.head.vacant) {
            0 => self.by_room().unlink(number),
            ALL_VACANT if self.count > CHUNKS_KEPT => {
                self.by_room().unlink(number);
                self.by_time().1.unlink(number);
                self.chunks.get_mut(number as usize).map(Option::take);
                self.count = self.count.saturating_sub(1);
            }
            _ => self.by_room().push(OPEN, number),
        }
    }

    /// What it lacks to take another slot. An eighth of the directory stays bare, so that the
    /// search for a place is short on average.
    pub(super) fn shortage(&mut self) -> Option<Shortage> {
        let len = self.chunks.len();
        match self.by_room().first(OPEN) {
            Some(_) => None,
            None if self.count < len.saturating_sub(len / 8) => Some(Shortage::Chunk),
            None => Some(Shortage::Chunks(doubled(len))),
        }
    }

    /// Takes a chunk, if one is what it lacks.
    pub(super) fn add_chunk(&mut self, mut chunk: Chunk<S, M>) {
        if self.shortage() != Some(Shortage::Chunk) {
            return;
        }
        while self.chunks.get(self.cursor).is_none_or(Option::is_some) {
            let next = self.cursor.wrapping_add(1);
            self.cursor = if next < self.chunks.len() { next } else { 0 };
        }
        let number = self.cursor as u32;
        chunk.head = Head {
            vacant: ALL_VACANT,
            timed: 0,
            due: Tick::NEVER,
            by_room: Links::alone(number),
            by_time: Links::alone(number),
        };
        if let Some(place) = self.chunks.get_mut(self.cursor) {
            (*place, self.count) = (Some(chunk), self.count.saturating_add(1));
            self.by_room().push(OPEN, number);
        }
    }

    pub(super) fn add_directory(&mut self, chunks: M::Slice<Option<Chunk<S, M>>>) {
        enlarge(&mut self.chunks, chunks);
    }
}
