// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, two indexes, its queues and a wheel in step.

use core::mem::replace;

use super::{
    index::{Chains, HashKey, Index, Key, Page, END},
    memory::{Memory, Shortage},
    rings::{head, list_of, Links, Rings},
    slab::{Handle, Shelf, Slab, SLOTS},
    wheel::{self, Tick, Wheel},
};

/// Selects a value's first key.
pub const FIRST: bool = false;
/// Selects a value's second key.
pub const SECOND: bool = true;

/// The queue of values that [`Table::condemn`] has made due. The owner's queues follow it.
const CONDEMNED: usize = 0;

/// A value with two keys. Only a bounded number of values may share one.
pub trait Keyed {
    /// Its [`FIRST`] or its [`SECOND`] key.
    fn key(&self, by: bool) -> Key;
}

struct Slot<T> {
    next: Chains,
    timer: Links,
    queue: Links,
    value: Option<T>,
}

fn pick<T>(pair: &mut [T; 2], by: bool) -> &mut T {
    let [first, second] = pair;
    match by {
        FIRST => first,
        SECOND => second,
    }
}

/// The slots as nodes of the wheel's lists or else of the queues.
struct Lists<'a, T, M: Memory, const IS_WHEEL: bool> {
    slab: &'a mut Slab<Slot<T>, M>,
    heads: &'a mut [Links],
}

impl<T, M: Memory, const IS_WHEEL: bool> Rings for Lists<'_, T, M, IS_WHEEL> {
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        match self.slab.get_mut(Handle(node)) {
            Some(slot) if IS_WHEEL => Some(&mut slot.timer),
            Some(slot) => Some(&mut slot.queue),
            None => self.heads.get_mut(list_of(node)?),
        }
    }
}

/// The memory that meets a [`Shortage`].
pub struct Supply<T, M: Memory>(Part<T, M>);

enum Part<T, M: Memory> {
    Chunk(M::Block<Slot<T>, SLOTS>),
    Chunks(M::Slice<Shelf<Slot<T>, M>>),
    Page(Page<M>),
    Pages(M::Slice<Option<Page<M>>>),
}

/// See the [module](super). Its owner's queues are numbered from 1 to `QUEUES - 1`.
pub struct Table<T, M: Memory, const QUEUES: usize> {
    slab: Slab<Slot<T>, M>,
    index: Index<M>,
    hash_key: HashKey,
    len: usize,
    queues: M::Block<Links, QUEUES>,
    spokes: M::Block<Links, { wheel::LISTS }>,
    wheel: Wheel,
    /// Whether [`Self::next_due`] has more to return, whatever the time.
    is_behind: bool,
}

impl<T: Keyed, M: Memory, const QUEUES: usize> Table<T, M, QUEUES> {
    /// An empty table, or `None` for lack of memory.
    pub fn new(hash_key: HashKey) -> Option<Self> {
        const {
            assert!(
                size_of::<[Slot<T>; SLOTS]>() <= 4096,
                "a chunk must fit in a page"
            )
        };
        let empty = |list| Links::alone(head(list));
        Some(Self {
            slab: Slab::new(),
            index: Index::new(),
            hash_key,
            len: 0,
            queues: M::block(empty)?,
            spokes: M::block(empty)?,
            wheel: Wheel {
                earliest: Tick::NEVER,
            },
            is_behind: false,
        })
    }

    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The value at a handle.
    pub fn get(&self, handle: Handle) -> Option<&T> {
        self.slab.get(handle)?.value.as_ref()
    }

    /// The same, for any change but one to its keys.
    pub fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        self.slab.get_mut(handle)?.value.as_mut()
    }

    /// A value whose key `BY` is `key`.
    pub fn find<const BY: bool>(&self, key: Key) -> Option<(Handle, &T)> {
        let mut handle = *pick(&mut { *self.index.chains(self.hash_key.hash(key))? }, BY);
        loop {
            let slot = self.slab.get(handle)?;
            let value = slot.value.as_ref()?;
            if value.key(BY) == key {
                return Some((handle, value));
            }
            handle = *pick(&mut { slot.next }, BY);
        }
    }

    /// One short page of the values, or `None` past the last. Values never move, so a reader may
    /// let others change the table between pages, and still sees once each value that stays.
    pub fn page(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        let slots = self.slab.chunk(number)?;
        Some(slots.iter().filter_map(|slot| slot.value.as_ref()))
    }

    /// Adds a value at the end of a queue. On an error nothing has changed.
    pub fn insert(&mut self, value: T, queue: usize, due: Tick) -> Result<Handle, Shortage> {
        if let Some(shortage) = self.index.shortage(self.len) {
            return Err(shortage);
        }
        let handle = self.slab.take()?;
        let next = self.chain(handle, self.hashes(&value));
        if let Some(slot) = self.slab.get_mut(handle) {
            let (timer, queue) = (Links::alone(handle.0), Links::alone(handle.0));
            *slot = Slot {
                next,
                timer,
                queue,
                value: Some(value),
            };
        }
        self.len = self.len.wrapping_add(1);
        self.enqueue(handle, queue);
        self.schedule(handle, due);
        Ok(handle)
    }

    /// Drops a value.
    pub fn remove(&mut self, handle: Handle) {
        if self.unchain(handle).is_none() {
            return;
        }
        self.queue_lists().unlink(handle.0);
        self.schedule(handle, Tick::NEVER);
        if let Some(slot) = self.slab.get_mut(handle) {
            slot.value = None;
        }
        self.slab.give_back(handle);
        self.len = self.len.wrapping_sub(1);
        if self.index.is_sparse(self.len) {
            self.shrink_index();
        }
    }

    /// Lets `change` alter a value's keys.
    pub fn rekey(&mut self, handle: Handle, change: impl FnOnce(&mut T)) {
        self.unchain(handle);
        self.get_mut(handle).map(change);
        if let Some(hashes) = self.get(handle).map(|value| self.hashes(value)) {
            let next = self.chain(handle, hashes);
            if let Some(slot) = self.slab.get_mut(handle) {
                slot.next = next;
            }
        }
    }

    fn hashes(&self, value: &T) -> [u32; 2] {
        let hash = |by| self.hash_key.hash(value.key(by));
        [hash(FIRST), hash(SECOND)]
    }

    /// Puts `handle` at the start of its two chains, and returns what must follow it.
    fn chain(&mut self, handle: Handle, [first, second]: [u32; 2]) -> Chains {
        let mut push = |hash, by| {
            let chains = self.index.chains_mut(hash);
            chains.map_or(END, |chains| replace(pick(chains, by), handle))
        };
        [push(first, FIRST), push(second, SECOND)]
    }

    fn unchain(&mut self, handle: Handle) -> Option<()> {
        let slot = self.slab.get(handle)?;
        let ([first, second], next) = (self.hashes(slot.value.as_ref()?), slot.next);
        self.bypass::<FIRST>(first, handle, next);
        self.bypass::<SECOND>(second, handle, next)
    }

    /// Makes whatever leads to `handle` in one chain lead to `next`.
    fn bypass<const BY: bool>(
        &mut self,
        hash: u32,
        handle: Handle,
        mut next: Chains,
    ) -> Option<()> {
        let mut link = pick(self.index.chains_mut(hash)?, BY);
        while *link != handle {
            let following = *link;
            link = pick(&mut self.slab.get_mut(following)?.next, BY);
        }
        *link = *pick(&mut next, BY);
        Some(())
    }

    fn queue_lists(&mut self) -> Lists<'_, T, M, false> {
        Lists {
            slab: &mut self.slab,
            heads: &mut *self.queues,
        }
    }

    fn wheel_lists(&mut self) -> (&mut Wheel, Lists<'_, T, M, true>) {
        let (slab, heads) = (&mut self.slab, &mut *self.spokes);
        (&mut self.wheel, Lists { slab, heads })
    }

    /// Moves a value to the end of a queue.
    pub fn enqueue(&mut self, handle: Handle, queue: usize) {
        self.queue_lists().push(queue, handle.0);
    }

    /// The value that has been in a queue longest.
    pub fn oldest(&mut self, queue: usize) -> Option<Handle> {
        self.queue_lists().first(queue).map(Handle)
    }

    /// Makes all of a queue due, in one step. They come up until they are removed.
    pub fn condemn(&mut self, queue: usize) {
        self.queue_lists().append(queue, CONDEMNED);
        self.is_behind = true;
    }

    /// Sets when a value is due.
    pub fn schedule(&mut self, handle: Handle, due: Tick) {
        let (wheel, mut lists) = self.wheel_lists();
        wheel.schedule(&mut lists, handle.0, due);
    }

    /// [`Self::next_due`] has nothing to do before this.
    pub fn earliest(&self) -> Tick {
        match self.is_behind {
            true => Tick::PASSED,
            false => self.wheel.earliest,
        }
    }

    /// A value that is condemned or may be due, which the caller must remove or schedule again.
    /// When there is none, an empty table gives all of its memory back.
    pub fn next_due(&mut self, now: Tick) -> Option<Handle> {
        let (wheel, mut lists) = self.wheel_lists();
        let ripe = wheel.next(&mut lists, now).map(Handle);
        let due = ripe.or_else(|| self.oldest(CONDEMNED));
        self.is_behind = due.is_some();
        if self.len == 0 && self.wheel.earliest == Tick::NEVER {
            (self.slab, self.index) = (Slab::new(), Index::new());
        }
        due
    }

    /// Allocates what a table lacks, with no access to it.
    pub fn allocate(shortage: Shortage) -> Option<Supply<T, M>> {
        Some(Supply(match shortage {
            Shortage::Chunk => Part::Chunk(M::block(|_| Slot {
                next: [END; 2],
                timer: Links::default(),
                queue: Links::default(),
                value: None,
            })?),
            Shortage::Chunks(len) => Part::Chunks(M::slice(len)?),
            Shortage::Page => Part::Page(M::block(|_| [END; 2])?),
            Shortage::Pages(len) => Part::Pages(M::slice(len)?),
        }))
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub fn supply(&mut self, supply: Supply<T, M>) {
        match supply.0 {
            Part::Chunk(chunk) => self.slab.add_chunk(chunk),
            Part::Chunks(shelves) => self.slab.add_shelves(shelves),
            Part::Page(page) if self.index.shortage(self.len).is_some() => self.grow_index(page),
            Part::Page(_) => {}
            Part::Pages(pages) => self.index.add_directory(pages),
        }
    }

    fn grow_index(&mut self, page: Page<M>) {
        let (slab, hash_key) = (&mut self.slab, &self.hash_key);
        self.index.grow(page, |old, new, bit| {
            let stays = |value: &T, by| hash_key.hash(value.key(by)) & bit == 0;
            let chains = replace(old, [END; 2]);
            deal::<_, _, FIRST>(slab, chains, old, new, stays);
            deal::<_, _, SECOND>(slab, chains, old, new, stays);
        });
    }

    #[cold]
    fn shrink_index(&mut self) {
        let slab = &mut self.slab;
        self.index.shrink(|kept, released| {
            deal::<_, _, FIRST>(slab, released, kept, &mut [END; 2], |_, _| true);
            deal::<_, _, SECOND>(slab, released, kept, &mut [END; 2], |_, _| true);
        });
    }
}

/// Moves each value of one chain to the bucket `left` if it passes the test, and else to `right`.
fn deal<T, M: Memory, const BY: bool>(
    slab: &mut Slab<Slot<T>, M>,
    mut chains: Chains,
    left: &mut Chains,
    right: &mut Chains,
    goes_left: impl Fn(&T, bool) -> bool,
) {
    let mut handle = *pick(&mut chains, BY);
    while let Some(slot) = slab.get_mut(handle) {
        let bucket = match slot.value.as_ref().is_some_and(|it| goes_left(it, BY)) {
            true => &mut *left,
            false => &mut *right,
        };
        handle = replace(pick(&mut slot.next, BY), replace(pick(bucket, BY), handle));
    }
}
