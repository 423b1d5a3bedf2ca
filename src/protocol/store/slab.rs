// SPDX-License-Identifier: GPL-2.0

//! Slots that never move, in chunks of one page, and when each is due.
//!
//! Chunks are small, so that the few survivors of a large table pin little memory. The wheel holds
//! chunks rather than slots, so most changes of a deadline only set a bit.

use core::num::NonZero;

use super::{
    super::time::Tick,
    invariants::Invariants,
    lists::{Links, Lists, Nodes, FIRST_HEAD},
    memory::{enlarge, next_room, Block, Directory, Memory, Owned, Shortage},
    wheel::Wheel,
};

/// The slots in a chunk.
pub(crate) const SLOTS: usize = 40;
const SLOT_BITS: u32 = u8::BITS;
const ALL_SLOTS: u64 = (1 << SLOTS) - 1;

/// A table this small keeps its empty chunks, so that a trickle of values allocates nothing.
const CHUNKS_KEPT: usize = 8;

/// The number of the list of chunks that have a vacant slot.
const NOT_FULL: usize = 0;

const STALE_HANDLE: &str = "a handle names a vacant slot";

/// Where a value is: its chunk's number above its slot's. It goes stale when the value is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub(super) u32);

impl Handle {
    /// Ends a hash chain. No slab has such a slot.
    pub(super) const END: Self = Self(u32::MAX);

    fn chunk(self) -> u32 {
        self.0 >> SLOT_BITS
    }

    fn slot(self) -> usize {
        (self.0 as u8).into()
    }

    /// Its bit in its chunk's masks.
    fn bit(self) -> u64 {
        1u64.wrapping_shl(self.slot() as u32)
    }
}

/// Some slots of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Handles {
    chunk: u32,
    slots: u64,
}

impl Handles {
    pub(super) fn only(handle: Handle) -> Self {
        Self {
            chunk: handle.chunk(),
            slots: handle.bit(),
        }
    }

    pub(super) fn len(self) -> usize {
        self.slots.count_ones() as usize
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
    /// A bit for each slot that holds a value.
    taken: u64,
    /// A bit for each of those that is ever due.
    timed: u64,
    /// When the wheel brings the chunk up, which is no later than any slot is due.
    due: Tick,
    not_full: Links,
    on_wheel: Links,
}

pub(super) struct Slab<S, M: Memory> {
    /// A chunk's number is its place here. A chunk that is released leaves a gap.
    chunks: Chunks<S, M>,
    /// How many places have a chunk.
    chunk_count: usize,
    /// Where the search for a gap goes on.
    cursor: usize,
    not_full: [Links; 1],
    wheel: Wheel<M>,
    /// Whether [`Self::earliest`] may have moved sooner since this was cleared.
    pub(super) is_sooner: bool,
    pub(super) invariants: Invariants,
}

fn wheel_nodes<'a, S: 'a, M: Memory>(chunks: &'a [Option<Chunk<S, M>>]) -> impl Nodes<'a> {
    |node| Some(&chunks.get(node as usize)?.as_ref()?.head.on_wheel)
}

impl<S, M: Memory> Slab<S, M> {
    pub(super) fn new() -> Option<Self> {
        const {
            assert!(
                size_of::<Block<S, SLOTS, Head>>() <= 4096,
                "a chunk must fit in a page"
            );
            // A handle is also a node of a queue, so it must not look like a head.
            assert!(M::MOST_CHUNKS <= (FIRST_HEAD >> SLOT_BITS) as usize);
        };
        Some(Self {
            chunks: Default::default(),
            chunk_count: 0,
            cursor: 0,
            not_full: [Links::empty(NOT_FULL)],
            wheel: Wheel::new()?,
            is_sooner: false,
            invariants: Invariants::default(),
        })
    }

    /// Releases all chunks. Nothing may be on the wheel.
    pub(super) fn clear(&mut self) {
        self.chunks = Default::default();
        self.chunk_count = 0;
        self.cursor = 0;
        self.not_full = [Links::empty(NOT_FULL)];
    }

    fn chunk_lists(&self) -> Lists<'_, impl Nodes<'_>> {
        Lists {
            heads: &self.not_full,
            nodes: |node| Some(&self.chunk(node)?.head.not_full),
            invariants: &self.invariants,
        }
    }

    fn chunk(&self, number: u32) -> Option<&Block<S, SLOTS, Head>> {
        self.chunks.get(number as usize)?.as_deref()
    }

    fn head_mut(&mut self, number: u32) -> Option<&mut Head> {
        let chunk = self.chunks.get_mut(number as usize);
        let head = chunk.and_then(|chunk| Some(&mut chunk.as_mut()?.head));
        self.invariants.require(head, "a chunk in use is missing")
    }

    /// A slot whether or not it is taken, for a caller that checks its links instead.
    pub(super) fn slot(&self, handle: Handle) -> Option<&S> {
        self.chunk(handle.chunk())?.items.get(handle.slot())
    }

    pub(super) fn get(&self, handle: Handle) -> Option<&S> {
        let slot = (self.chunk(handle.chunk()))
            .filter(|chunk| chunk.head.taken & handle.bit() != 0)
            .and_then(|chunk| chunk.items.get(handle.slot()));
        self.invariants.require(slot, STALE_HANDLE)
    }

    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut S> {
        let slot = (self.chunks.get_mut(handle.chunk() as usize))
            .and_then(|chunk| chunk.as_deref_mut())
            .filter(|chunk| chunk.head.taken & handle.bit() != 0)
            .and_then(|chunk| chunk.items.get_mut(handle.slot()));
        self.invariants.require(slot, STALE_HANDLE)
    }

    /// Takes a vacant slot, if there is one.
    pub(super) fn take(&mut self) -> Option<(Handle, &mut S)> {
        let chunk = self.chunk_lists().first(NOT_FULL)?;
        let head = self.head_mut(chunk)?;
        let slots = ALL_SLOTS & !head.taken;
        let handle = Handles { chunk, slots }.next()?;
        head.taken |= handle.bit();
        if head.taken == ALL_SLOTS {
            self.chunk_lists().unlink(chunk);
        }
        Some((handle, self.get_mut(handle)?))
    }

    /// Makes a slot vacant, and releases its chunk if that is empty.
    pub(super) fn give_back(&mut self, handle: Handle) -> Option<()> {
        let number = handle.chunk();
        let head = self.head_mut(number)?;
        let was_full = head.taken == ALL_SLOTS;
        head.taken &= !handle.bit();
        head.timed &= !handle.bit();
        if was_full {
            self.chunk_lists().push(NOT_FULL, number)?;
        } else if head.taken == 0 && self.chunk_count > CHUNKS_KEPT {
            self.release(number)?;
        }
        Some(())
    }

    /// Frees a chunk that is empty, and leaves a gap.
    fn release(&mut self, number: u32) -> Option<()> {
        self.chunk_lists().unlink(number)?;
        self.schedule(number, Tick::NEVER)?;
        *self.chunks.get_mut(number as usize)? = None;
        self.chunk_count = self.chunk_count.saturating_sub(1);
        Some(())
    }

    /// Drops the last place, unless it holds a value. Chunks fill in the order of their places.
    pub(super) fn trim(&mut self) -> Option<()> {
        let last = self.chunks.len().checked_sub(1)? as u32;
        match self.chunk(last).map(|chunk| chunk.head.taken) {
            Some(0) => self.release(last)?,
            Some(_) => return None,
            None => {}
        }
        self.chunks.pop().map(drop)
    }

    /// Notes when a slot is due.
    pub(super) fn set_due(&mut self, handle: Handle, due: Tick) -> Option<()> {
        let head = self.head_mut(handle.chunk())?;
        match due {
            Tick::NEVER => head.timed &= !handle.bit(),
            _ => head.timed |= handle.bit(),
        }
        if due < head.due {
            self.schedule(handle.chunk(), due)?;
        }
        Some(())
    }

    /// Has the wheel bring up a chunk at `due`.
    #[cold]
    fn schedule(&mut self, number: u32, due: Tick) -> Option<()> {
        self.head_mut(number)?.due = due;
        self.is_sooner |= due < self.earliest();
        let nodes = wheel_nodes::<S, M>(&self.chunks);
        self.wheel.schedule(nodes, &self.invariants, number, due);
        Some(())
    }

    /// No slot is due before this.
    pub(super) fn earliest(&self) -> Tick {
        self.wheel.earliest(&self.invariants)
    }

    /// The slots of one chunk that are due, which may be none, or `None` once no chunk is left to
    /// look at. The caller must set a new time for each of them, or give it back.
    pub(super) fn take_due(&mut self, now: Tick, due_of: impl Fn(&S) -> Tick) -> Option<Handles> {
        let nodes = wheel_nodes::<S, M>(&self.chunks);
        let chunk = self.wheel.first_due(nodes, &self.invariants, now)?;
        let slots = self.head_mut(chunk)?.timed;
        let mut due_now = Handles { chunk, slots: 0 };
        let mut next = Tick::NEVER;
        for handle in (Handles { chunk, slots }) {
            match due_of(self.get(handle)?) {
                due if due <= now => due_now.slots |= handle.bit(),
                due => next = next.min(due),
            }
        }
        self.schedule(chunk, next)?;
        Some(due_now)
    }

    /// The slots of one chunk that are taken, or `None` past the last.
    pub(super) fn taken(&self, number: usize) -> Option<Handles> {
        let chunk = self.chunks.get(number)?.as_ref();
        Some(Handles {
            chunk: number as u32,
            slots: chunk.map_or(0, |chunk| chunk.head.taken),
        })
    }

    /// Whether the directory has so many gaps that the search for one is short on average.
    fn has_gaps(&self) -> bool {
        self.chunks.len().saturating_sub(self.chunk_count) > self.chunks.len() / 8
    }

    /// What it lacks to take another slot, if more memory would help.
    pub(super) fn shortage(&self) -> Option<Shortage> {
        match self.chunk_lists().first(NOT_FULL) {
            Some(_) => None,
            None if self.has_gaps() => Some(Shortage::Chunk(0)),
            None if self.chunks.len() >= M::MOST_CHUNKS => None,
            None => Some(Shortage::Chunk(next_room(&self.chunks))),
        }
    }

    /// What it lacks to have `count` slots in all, if more memory would help.
    pub(super) fn shortage_for(&self, count: usize) -> Option<Shortage> {
        let is_short = self.chunk_count < count.div_ceil(SLOTS);
        (is_short && self.chunks.len() < M::MOST_CHUNKS)
            .then(|| Shortage::Chunk(next_room(&self.chunks)))
    }

    /// Adds a chunk, in a gap or at the end. `directory` replaces the present one if that is full.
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
        let number = self.cursor as u32;
        chunk.head = Head {
            taken: 0,
            timed: 0,
            due: Tick::NEVER,
            not_full: Links::alone(number),
            on_wheel: Links::alone(number),
        };
        if let Some(place) = self.chunks.get_mut(self.cursor) {
            *place = Some(chunk);
            self.chunk_count = self.chunk_count.saturating_add(1);
            self.chunk_lists().push(NOT_FULL, number);
        }
    }
}
