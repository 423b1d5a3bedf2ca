// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, two indexes and its queues in step.

use super::{
    index::{empty_page, Chains, HashKey, Index, Key, Keys, Page, FIRST, SECOND},
    memory::{Block, Directory, Full, Memory, Owned, Shortage},
    rings::{Links, Nodes, Rings},
    slab::{Chunk, Chunks, Handle, Handles, Head, Slab, SLOTS},
    wheel::Tick,
};

/// The queue that [`Table::condemn`] adds to. The owner's queues follow it.
const CONDEMNED: usize = 0;

/// What a table needs to know of its values. The default fills a slot that has never been used.
pub(crate) trait Value: Default {
    /// Its [`FIRST`] or its [`SECOND`] key, if it has one. Few values may share a key.
    fn key(&self, by: bool) -> Option<Key>;

    /// When it should come up as due.
    fn due(&self) -> Tick;

    /// Both of its keys.
    fn keys(&self) -> Keys {
        [self.key(FIRST), self.key(SECOND)]
    }
}

/// A way to name a value.
#[derive(Clone, Copy)]
pub(crate) enum Which {
    At(Handle),
    /// By its [`FIRST`] or its [`SECOND`] key.
    By(bool, Key),
}

impl Which {
    /// The first slot to look at.
    #[inline(always)]
    fn first(self, index: &Index<impl Memory>) -> Option<Handle> {
        match self {
            Self::At(handle) => Some(handle),
            Self::By(by, key) => Some(index.bucket(by, Some(key))?.get()),
        }
    }

    /// The next one, unless this is it.
    #[inline(always)]
    fn instead_of(self, slot: &Slot<impl Value>) -> Option<Handle> {
        match self {
            Self::By(by, key) if slot.value.key(by) != Some(key) => Some(slot.next.of(by).get()),
            _ => None,
        }
    }
}

#[repr(C)]
struct Slot<T> {
    queue: Links,
    next: Chains,
    value: T,
}

/// The memory that meets a [`Shortage`].
pub(crate) struct Supply<T, M: Memory>(Part<T, M>);

enum Part<T, M: Memory> {
    Chunk(Chunk<Slot<T>, M>, Chunks<Slot<T>, M>),
    Page(Page<M>, M::Directory<Page<M>>),
}

/// See the [module](super). Its owner's queues are numbered from 1 to `QUEUES - 1`.
pub(crate) struct Table<T, M: Memory, const QUEUES: usize> {
    slab: Slab<Slot<T>, M>,
    index: Index<M>,
    len: usize,
    queues: Owned<M, Links, QUEUES>,
}

impl<T: Value, M: Memory, const QUEUES: usize> Table<T, M, QUEUES> {
    /// An empty table, or `None` for lack of memory. Each index keeps at least so many buckets.
    pub(crate) fn new(hash_key: HashKey, least_buckets: usize) -> Option<Self> {
        // A chunk must fit in a page.
        const { assert!(size_of::<Block<Slot<T>, SLOTS, Head>>() <= 4096) };
        Some(Self {
            slab: Slab::new()?,
            index: Index::new(hash_key, least_buckets)?,
            len: 0,
            queues: M::block(Links::empty)?,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        Some(&self.slab.get(handle)?.0.value)
    }

    /// A value, for a change to anything but its keys and when it is due.
    #[inline(always)]
    pub(crate) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        Some(&mut self.slab.get_mut(handle)?.0.value)
    }

    /// A value whose [`FIRST`] or [`SECOND`] key is this one.
    #[inline(always)]
    pub(crate) fn find(&self, by: bool, key: Key) -> Option<(Handle, &T)> {
        let (handle, slot, _) = self.locate(Which::By(by, key))?;
        Some((handle, &slot.value))
    }

    #[inline(always)]
    fn locate(&self, which: Which) -> Option<(Handle, &Slot<T>, &Head)> {
        let mut handle = which.first(&self.index)?;
        loop {
            let (slot, head) = self.slab.get(handle)?;
            match which.instead_of(slot) {
                Some(next) => handle = next,
                None => return Some((handle, slot, head)),
            }
        }
    }

    /// One short page of the values, or `None` past the last. Values never move, so a reader may
    /// let others change the table between pages, and still sees once each value that stays.
    pub(crate) fn page(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        let handles = self.slab.taken(number)?;
        Some(handles.filter_map(|handle| self.get(handle)))
    }

    /// Adds a value with these keys. `fill` builds it in its slot, and names the queue that it goes
    /// to the end of. On an error nothing has changed, and `fill` has not run.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        keys: Keys,
        fill: impl FnOnce(&mut T) -> usize,
    ) -> Result<Handle, Full> {
        if self.index.is_full(self.len) {
            return Err(Full);
        }
        let (handle, slot, head) = self.slab.vacancy().ok_or(Full)?;
        self.index.chain(keys, handle, &slot.next);
        let is_full = head.take_first();
        let (queue, due) = (fill(&mut slot.value), slot.value.due());
        let last = slot.queue.enter(&self.queues.items, queue, handle.0);
        let is_sooner = head.set_due(handle, due);
        self.rings().set_next(last, handle.0);
        self.len = self.len.wrapping_add(1);
        if is_full {
            self.slab.file(handle.chunk());
        }
        if is_sooner {
            self.slab.schedule(handle.chunk(), due);
        }
        Ok(handle)
    }

    /// Lets `change` alter anything but a value's keys, or leave it alone and return `None`. With
    /// its result it returns when the value is due, and any queue that this must move to the end
    /// of. An error holds the value that was left alone, if there is one.
    #[inline(always)]
    pub(crate) fn update<R>(
        &mut self,
        which: Which,
        change: impl FnOnce(&mut T) -> Option<(R, Tick, Option<usize>)>,
    ) -> Result<R, Option<Handle>> {
        let mut handle = which.first(&self.index).ok_or(None)?;
        let (slot, head) = loop {
            let (slot, head) = self.slab.get_mut(handle).ok_or(None)?;
            match which.instead_of(slot) {
                Some(next) => handle = next,
                None => break (slot, head),
            }
        };
        let (result, due, queue) = change(&mut slot.value).ok_or(Some(handle))?;
        let is_sooner = head.set_due(handle, due);
        if let Some(queue) = queue {
            let old = slot.queue.clone();
            match slot.queue.enter(&self.queues.items, queue, handle.0) {
                last if last == handle.0 => slot.queue = old,
                last => {
                    let rings = self.rings();
                    rings.bypass(&old);
                    rings.set_next(last, handle.0);
                }
            }
        }
        if is_sooner {
            self.slab.schedule(handle.chunk(), due);
        }
        Ok(result)
    }

    /// Lets `change` alter a value's keys.
    pub(crate) fn rekey(&mut self, handle: Handle, change: impl FnOnce(&mut T)) {
        if let Some((slot, _)) = self.slab.get(handle) {
            self.unchain(slot.value.keys(), handle, slot);
        }
        if let Some((slot, _)) = self.slab.get_mut(handle) {
            change(&mut slot.value);
            self.index.chain(slot.value.keys(), handle, &slot.next);
        }
    }

    /// Drops a value, unless `last_look` returns `None`.
    #[inline(always)]
    pub(crate) fn remove<R>(
        &mut self,
        which: Which,
        last_look: impl FnOnce(&T) -> Option<R>,
    ) -> Option<R> {
        let (handle, slot, head) = self.locate(which)?;
        let (keys, result) = (slot.value.keys(), last_look(&slot.value)?);
        self.unlink(keys, handle, slot);
        self.count_out(handle.into(), head.give_back(handle.into()));
        Some(result)
    }

    /// Drops each of some values for which `last_look` returns `Some`, and returns the others.
    #[inline(always)]
    pub(crate) fn remove_all(
        &mut self,
        handles: Handles,
        mut last_look: impl FnMut(&T) -> Option<()>,
    ) -> Handles {
        let gone = self.slab.filter(
            handles,
            #[inline(always)]
            |handle, slot| {
                let is_gone = last_look(&slot.value).is_some();
                if is_gone {
                    self.unlink(slot.value.keys(), handle, slot);
                }
                is_gone
            },
        );
        let Some((gone, head)) = gone else {
            return handles;
        };
        self.count_out(gone, head.give_back(gone));
        handles.without(gone)
    }

    /// Takes a slot out of its chains and its queue.
    #[inline(always)]
    fn unlink(&self, keys: Keys, handle: Handle, slot: &Slot<T>) {
        self.unchain(keys, handle, slot);
        self.rings().bypass(&slot.queue);
    }

    /// Follows [`Head::give_back`], whose result is `must_file`.
    #[inline(always)]
    fn count_out(&mut self, gone: Handles, must_file: bool) {
        if must_file {
            self.slab.file(gone.chunk);
        }
        self.len = self.len.wrapping_sub(gone.len());
        while self.len < self.index.sparse_below {
            self.shrink_index();
        }
    }

    #[inline(always)]
    fn unchain(&self, [first, second]: Keys, handle: Handle, slot: &Slot<T>) {
        self.bypass(FIRST, first, handle, slot);
        self.bypass(SECOND, second, handle, slot);
    }

    /// Makes whatever leads to a slot in one chain lead to what follows it.
    #[inline(always)]
    fn bypass(&self, by: bool, key: Option<Key>, handle: Handle, slot: &Slot<T>) -> Option<()> {
        let mut link = self.index.bucket(by, key)?;
        while link.get() != handle {
            link = self.slab.get(link.get())?.0.next.of(by);
        }
        link.set(slot.next.of(by).get());
        Some(())
    }

    fn rings(&self) -> Rings<'_, impl Nodes<'_>> {
        Rings(
            &self.queues.items,
            #[inline(always)]
            |node| Some(&self.slab.get(Handle(node))?.0.queue),
        )
    }

    /// The value that has been in a queue longest.
    pub(crate) fn oldest(&self, queue: usize) -> Option<Handle> {
        self.rings().first(queue).map(Handle)
    }

    /// Sets all of a queue aside for removal, in one step.
    pub(crate) fn condemn(&mut self, queue: usize) {
        self.rings().append(queue, CONDEMNED);
        self.slab.is_sooner = true;
    }

    /// A condemned value, which the caller must remove.
    pub(crate) fn condemned(&self) -> Option<Handle> {
        self.oldest(CONDEMNED)
    }

    /// Nothing is due or condemned before this.
    pub(crate) fn earliest(&mut self) -> Tick {
        self.slab.is_sooner = false;
        (self.condemned()).map_or(self.slab.earliest(), |_| Tick::PASSED)
    }

    /// Whether that may have moved sooner since it was last asked for.
    pub(crate) fn is_sooner(&self) -> bool {
        self.slab.is_sooner
    }

    /// A few values that are due, each of which the caller must update or remove, or `None` once
    /// there are no more.
    pub(crate) fn take_due(&mut self, now: Tick) -> Option<Handles> {
        self.slab.take_due(now, |slot| slot.value.due())
    }

    /// Gives all chunks back, if it is empty and nothing is left to come up.
    pub(crate) fn trim(&mut self) {
        if self.len == 0 && self.slab.earliest() == Tick::NEVER {
            self.slab.clear();
        }
    }

    /// What it lacks for one more value, if more memory would help.
    pub(crate) fn shortage(&self) -> Option<Shortage> {
        (self.index.shortage(self.len)).or_else(|| self.slab.shortage())
    }

    /// Allocates what a table lacks, with no access to it.
    pub(crate) fn allocate(shortage: Shortage) -> Option<Supply<T, M>> {
        let slot = |_| Slot {
            queue: Links::default(),
            next: Chains::ended(),
            value: T::default(),
        };
        Some(Supply(match shortage {
            Shortage::Chunk(room) => Part::Chunk(M::block(slot)?, Directory::with_room(room)?),
            Shortage::Page(room) => Part::Page(empty_page::<M>()?, Directory::with_room(room)?),
        }))
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub(crate) fn supply(&mut self, supply: Supply<T, M>) {
        let (shortage, slab, hash_key) = (self.shortage(), &mut self.slab, self.index.hash_key);
        match (supply.0, shortage) {
            (Part::Chunk(chunk, chunks), Some(Shortage::Chunk(_))) => slab.grow(chunk, chunks),
            (Part::Page(page, pages), Some(Shortage::Page(_))) => {
                self.index.grow(page, pages, |old, new, bit| {
                    let moves = |key| hash_key.hash(key) & bit != 0;
                    Self::transfer(slab, FIRST, old, new, moves);
                    Self::transfer(slab, SECOND, old, new, moves);
                })
            }
            _ => {}
        }
    }

    #[cold]
    fn shrink_index(&mut self) {
        self.index.shrink(|kept, gone| {
            Self::transfer(&self.slab, FIRST, gone, kept, |_| true);
            Self::transfer(&self.slab, SECOND, gone, kept, |_| true);
        });
    }

    /// Moves the values whose key passes a test from one bucket's chain to another's.
    fn transfer(
        slab: &Slab<Slot<T>, M>,
        by: bool,
        from: &Chains,
        to: &Chains,
        moves: impl Fn(Key) -> bool,
    ) {
        let mut link = from.of(by);
        while let Some((slot, _)) = slab.get(link.get()) {
            let next = slot.next.of(by);
            match slot.value.key(by).is_some_and(&moves) {
                true => next.set(to.of(by).replace(link.replace(next.get()))),
                false => link = next,
            }
        }
    }
}
