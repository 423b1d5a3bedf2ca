// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, two indexes and its queues in step.

use core::mem::replace;

use super::{
    index::{pick, Chains, HashKey, Index, Key, Page, END, FIRST, SECOND},
    memory::{Full, Memory, Shortage},
    rings::{head, Links, Nodes, Rings},
    slab::{Chunk, Handle, Handles, Shelf, Slab, SLOTS},
    wheel::Tick,
};

/// The queue that [`Table::condemn`] adds to. The owner's queues follow it.
const CONDEMNED: usize = 0;

/// What a table needs to know of its values.
pub(crate) trait Value {
    /// What fills a slot that has never been used.
    const BLANK: Self;

    /// Its [`FIRST`] or its [`SECOND`] key, if it has one. Few values may share a key.
    fn key(&self, by: bool) -> Option<Key>;

    /// Both of them.
    fn keys(&self) -> [Option<Key>; 2] {
        [self.key(FIRST), self.key(SECOND)]
    }

    /// When [`Table::take_due`] should return it.
    fn due(&self) -> Tick;
}

struct Slot<T> {
    next: Chains,
    queue: Links,
    value: T,
}

impl<T: Value> Default for Slot<T> {
    fn default() -> Self {
        let (next, queue, value) = ([Handle(0); 2], Links::default(), T::BLANK);
        Self { next, queue, value }
    }
}

impl<T, M: Memory> Nodes for &mut Slab<Slot<T>, M> {
    #[inline(always)]
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        Some(&mut self.get_mut(Handle(node))?.queue)
    }
}

/// The memory that meets a [`Shortage`].
pub(crate) struct Supply<T, M: Memory>(Part<T, M>);

enum Part<T, M: Memory> {
    Chunk(Chunk<Slot<T>, M>),
    Chunks(M::Slice<Shelf<Slot<T>, M>>),
    Page(Page<M>),
    Pages(M::Slice<Option<Page<M>>>),
}

/// See the [module](super). Its owner's queues are numbered from 1 to `QUEUES - 1`.
pub(crate) struct Table<T, M: Memory, const QUEUES: usize> {
    slab: Slab<Slot<T>, M>,
    index: Index<M>,
    len: usize,
    queues: M::Block<Links, QUEUES>,
}

impl<T: Value, M: Memory, const QUEUES: usize> Table<T, M, QUEUES> {
    /// An empty table, or `None` for lack of memory.
    pub(crate) fn new(hash_key: HashKey) -> Option<Self> {
        const {
            assert!(
                size_of::<[Slot<T>; SLOTS]>() <= 4096,
                "a chunk must fit in a page"
            )
        };
        Some(Self {
            slab: Slab::new()?,
            index: Index::new(hash_key),
            len: 0,
            queues: M::block(|list| Links::alone(head(list)))?,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        Some(&self.slab.get(handle)?.value)
    }

    /// A value, for a change to anything but its keys and when it is due.
    #[inline(always)]
    pub(crate) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        Some(&mut self.slab.get_mut(handle)?.value)
    }

    /// A value whose key `BY` is `key`.
    #[inline(always)]
    pub(crate) fn find<const BY: bool>(&self, key: Key) -> Option<(Handle, &T)> {
        let mut handle = *pick(&mut { *self.index.chains(key)? }, BY);
        loop {
            let slot = self.slab.get(handle)?;
            if slot.value.key(BY) == Some(key) {
                return Some((handle, &slot.value));
            }
            handle = *pick(&mut { slot.next }, BY);
        }
    }

    /// One short page of the values, or `None` past the last. Values never move, so a reader may
    /// let others change the table between pages, and still sees once each value that stays.
    pub(crate) fn page(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        Some(
            self.slab
                .taken(number)?
                .filter_map(|handle| self.get(handle)),
        )
    }

    /// Adds a value at the end of a queue. On an error nothing has changed.
    #[inline(always)]
    pub(crate) fn insert(&mut self, value: T, queue: usize) -> Result<Handle, Full> {
        if self.index.is_full(self.len) {
            return Err(Full);
        }
        let handle = self.slab.take().ok_or(Full)?;
        let started = self.slab.update(
            handle,
            #[inline(always)]
            |slot| {
                slot.value = value;
                slot.next = self.index.chain(handle, slot.value.keys());
                slot.queue = Links::alone(handle.0);
                let started = slot.queue.start(handle.0, &mut *self.queues, queue);
                (started, slot.value.due())
            },
        );
        self.rings().finish(started.flatten());
        self.len = self.len.wrapping_add(1);
        Ok(handle)
    }

    /// Lets `change` alter anything but a value's keys. It may name a queue to move it to the end of.
    #[inline(always)]
    pub(crate) fn update(&mut self, handle: Handle, change: impl FnOnce(&mut T) -> Option<usize>) {
        let heads = &mut *self.queues;
        let started = self.slab.update(
            handle,
            #[inline(always)]
            |slot| {
                let queue = change(&mut slot.value);
                let started = queue.and_then(|to| slot.queue.start(handle.0, heads, to));
                (started, slot.value.due())
            },
        );
        self.rings().finish(started.flatten());
    }

    /// Drops a value if `should_go` says so, and returns whether it did.
    #[inline(always)]
    pub(crate) fn remove_if(&mut self, handle: Handle, should_go: impl FnOnce(&T) -> bool) -> bool {
        let Some(slot) = self.slab.get(handle) else {
            return false;
        };
        if !should_go(&slot.value) {
            return false;
        }
        let (keys, next, links) = (slot.value.keys(), slot.next, slot.queue);
        self.unchain(handle, keys, next);
        self.rings().close_gap(handle.0, links);
        self.slab.give_back(handle);
        self.len = self.len.wrapping_sub(1);
        if self.index.is_sparse(self.len) {
            self.shrink_index();
        }
        true
    }

    /// Lets `change` alter a value's keys.
    pub(crate) fn rekey(&mut self, handle: Handle, change: impl FnOnce(&mut T)) -> Option<()> {
        let slot = self.slab.get_mut(handle)?;
        let (value, next) = (&mut slot.value, slot.next);
        let old = value.keys();
        change(value);
        let new = value.keys();
        if new != old {
            self.unchain(handle, old, next);
            self.slab.get_mut(handle)?.next = self.index.chain(handle, new);
        }
        Some(())
    }

    #[inline(always)]
    fn unchain(&mut self, handle: Handle, keys: [Option<Key>; 2], next: Chains) {
        self.bypass::<FIRST>(keys[0], handle, next[0]);
        self.bypass::<SECOND>(keys[1], handle, next[1]);
    }

    /// Makes whatever leads to `handle` in one chain lead to `next`.
    #[inline(always)]
    fn bypass<const BY: bool>(
        &mut self,
        key: Option<Key>,
        handle: Handle,
        next: Handle,
    ) -> Option<()> {
        let mut link = self.index.bucket(key?, BY)?;
        while *link != handle {
            let following = *link;
            link = pick(&mut self.slab.get_mut(following)?.next, BY);
        }
        *link = next;
        Some(())
    }

    fn rings(&mut self) -> Rings<'_, &mut Slab<Slot<T>, M>> {
        Rings(&mut self.slab, &mut *self.queues)
    }

    /// The value that has been in a queue longest.
    pub(crate) fn oldest(&mut self, queue: usize) -> Option<Handle> {
        self.rings().first(queue).map(Handle)
    }

    /// Sets all of a queue aside for removal, in one step.
    pub(crate) fn condemn(&mut self, queue: usize) {
        self.rings().append(queue, CONDEMNED);
        self.slab.earliest = Tick::PASSED;
    }

    /// A condemned value, which the caller must remove.
    pub(crate) fn condemned(&mut self) -> Option<Handle> {
        self.oldest(CONDEMNED)
    }

    /// Nothing is due or condemned before this.
    pub(crate) fn earliest(&self) -> Tick {
        self.slab.earliest
    }

    /// A few values that are due, each of which the caller must update or remove, or `None` once
    /// there are no more. An empty table then gives its memory back.
    pub(crate) fn take_due(&mut self, now: Tick) -> Option<Handles> {
        let due_of = |slot: &Slot<T>| slot.value.due();
        let due = self.slab.take_due(now, due_of);
        if self.condemned().is_some() {
            self.slab.earliest = Tick::PASSED;
        } else if self.len == 0 && self.slab.earliest == Tick::NEVER {
            self.slab.clear();
            self.index = Index::new(self.index.hash_key);
        }
        due
    }

    /// What it lacks for one more value.
    pub(crate) fn shortage(&mut self) -> Option<Shortage> {
        self.index
            .shortage(self.len)
            .or_else(|| self.slab.shortage())
    }

    /// Allocates what a table lacks, with no access to it.
    pub(crate) fn allocate(shortage: Shortage) -> Option<Supply<T, M>> {
        Some(Supply(match shortage {
            Shortage::Chunk => Part::Chunk(M::block(|_| Slot::default())?),
            Shortage::Chunks(len) => Part::Chunks(M::slice(len)?),
            Shortage::Page => Part::Page(M::block(|_| [END; 2])?),
            Shortage::Pages(len) => Part::Pages(M::slice(len)?),
        }))
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub(crate) fn supply(&mut self, supply: Supply<T, M>) {
        match supply.0 {
            Part::Chunk(chunk) => self.slab.add_chunk(chunk),
            Part::Chunks(shelves) => self.slab.add_shelves(shelves),
            Part::Page(page) if self.index.is_full(self.len) => self.grow_index(page),
            Part::Page(_) => {}
            Part::Pages(pages) => self.index.add_directory(pages),
        }
    }

    fn grow_index(&mut self, page: Page<M>) {
        let (slab, hash_key) = (&mut self.slab, self.index.hash_key);
        self.index.grow(page, |old, new, bit| {
            let stays = |value: &T, by| {
                value
                    .key(by)
                    .is_some_and(|key| hash_key.hash(key) & bit == 0)
            };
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
        let bucket = match goes_left(&slot.value, BY) {
            true => &mut *left,
            false => &mut *right,
        };
        handle = replace(pick(&mut slot.next, BY), replace(pick(bucket, BY), handle));
    }
}
