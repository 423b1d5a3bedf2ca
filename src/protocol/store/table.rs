// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, two indexes and its queues in step.

use core::mem::replace;

use super::{
    index::{Bucket, Chains, HashKey, Index, Key, Keys, Page, FIRST, SECOND},
    memory::{Block, Directory, Full, Memory, Owned, Shortage},
    rings::{Links, Nodes, Rings},
    slab::{Chunk, Chunks, Handle, Handles, Head, Slab, SLOTS},
    wheel::Tick,
};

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

/// When a value is due, and any queue that it must move to the end of.
type Placing = (Tick, Option<usize>);

#[derive(Default)]
#[repr(C)]
pub(crate) struct Slot<T> {
    queue: Links,
    next: Chains,
    value: T,
}

/// The memory that meets a [`Shortage`].
pub(crate) enum Supply<T, M: Memory> {
    Chunk(Chunk<Slot<T>, M>, Chunks<Slot<T>, M>),
    Page(Page<M>, M::Directory<Page<M>>),
}

/// See the [module](super). Its owner may use all queues but the last.
pub(crate) struct Table<T, M: Memory, const QUEUES: usize> {
    slab: Slab<Slot<T>, M>,
    index: Index<M>,
    len: usize,
    queues: Owned<M, Links, QUEUES>,
}

impl<T: Value, M: Memory, const QUEUES: usize> Table<T, M, QUEUES> {
    /// The queue that [`Self::condemn`] adds to.
    const CONDEMNED: usize = QUEUES - 1;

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

    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        Some(&self.slab.get(handle)?.0.value)
    }

    /// A value, for a change to anything but its keys and when it is due.
    pub(crate) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        Some(&mut self.slab.get_mut(handle)?.0.value)
    }

    /// A value whose [`FIRST`] or [`SECOND`] key is this one.
    #[inline(always)]
    pub(crate) fn find(&self, by: bool, key: Key) -> Option<(Handle, &T)> {
        let mut handle = self.index.bucket(by, Some(key))?.get();
        loop {
            let (slot, _) = self.slab.get(handle)?;
            if slot.value.key(by) == Some(key) {
                return Some((handle, &slot.value));
            }
            // With this exit, the compiler sees that a caller's `get` has been done already.
            handle = Some(slot.next.of(by).get()).filter(|&it| it != Handle::END)?;
        }
    }

    /// One short page of the values, or `None` past the last. Values never move, so a reader may
    /// let others change the table between pages, and still sees once each value that stays.
    pub(crate) fn page(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        Some(self.slab.taken(number)?.filter_map(|it| self.get(it)))
    }

    /// Adds a value with these keys. `fill` builds it in its slot, and names the queue that it goes
    /// to the end of. On an error nothing has changed, and `fill` has not run.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        [first, second]: Keys,
        fill: impl FnOnce(&mut T) -> usize,
    ) -> Result<Handle, Full> {
        if self.index.is_full(self.len) {
            return Err(Full);
        }
        let first = self.index.bucket(FIRST, first);
        let second = self.index.bucket(SECOND, second);
        let (handle, slot, head) = self.slab.take().ok_or(Full)?;
        let is_full = head.vacant.get() == 0;
        slot.next.enter(FIRST, first, handle);
        slot.next.enter(SECOND, second, handle);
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

    /// Lets `change` alter anything but a value's keys.
    #[inline(always)]
    pub(crate) fn update(&mut self, handle: Handle, change: impl FnOnce(&mut T) -> Placing) {
        let Some((slot, head)) = self.slab.get_mut(handle) else {
            return;
        };
        let (due, queue) = change(&mut slot.value);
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
    }

    /// Lets `change` alter a value's keys.
    pub(crate) fn rekey(&mut self, handle: Handle, change: impl FnOnce(&mut T)) {
        if let Some((slot, _)) = self.slab.get(handle) {
            for by in [FIRST, SECOND] {
                self.unchain(by, self.index.bucket(by, slot.value.key(by)), handle, slot);
            }
        }
        if let Some((slot, _)) = self.slab.get_mut(handle) {
            change(&mut slot.value);
            for by in [FIRST, SECOND] {
                let bucket = self.index.bucket(by, slot.value.key(by));
                slot.next.enter(by, bucket, handle);
            }
        }
    }

    /// Drops each of some values for which `last_look` returns `Some`, and returns the others.
    #[inline(always)]
    pub(crate) fn remove_all(
        &mut self,
        some: impl IntoIterator<Item = Handle> + Into<Handles> + Copy,
        mut last_look: impl FnMut(&T) -> Option<()>,
    ) -> Handles {
        let handles: Handles = some.into();
        let Some(Block { items, head }) = self.slab.chunk(handles.chunk) else {
            return handles;
        };
        let mut gone = handles;
        for handle in some {
            match items.get(handle.slot()) {
                Some(slot) if last_look(&slot.value).is_some() => {
                    let first = self.index.bucket(FIRST, slot.value.key(FIRST));
                    let second = self.index.bucket(SECOND, slot.value.key(SECOND));
                    self.unchain(FIRST, first, handle, slot);
                    self.unchain(SECOND, second, handle, slot);
                    self.rings().bypass(&slot.queue);
                }
                _ => gone = gone.without([handle].into()),
            }
        }
        if head.give_back(gone) {
            self.slab.file(gone.chunk);
        }
        self.len = self.len.wrapping_sub(gone.len());
        while self.len < self.index.sparse_below {
            self.shrink_index();
        }
        handles.without(gone)
    }

    /// Makes whatever leads to a slot in one chain lead to what follows it.
    #[inline(always)]
    fn unchain(&self, by: bool, bucket: Bucket<'_>, handle: Handle, slot: &Slot<T>) -> Option<()> {
        let mut link = bucket?;
        while link.get() != handle {
            link = self.slab.get(link.get())?.0.next.of(by);
        }
        link.set(slot.next.of(by).get());
        Some(())
    }

    fn rings(&self) -> Rings<'_, impl Nodes<'_>> {
        let links = |node| Some(&self.slab.get(Handle(node))?.0.queue);
        Rings(&self.queues.items, links)
    }

    /// The value that has been in a queue longest.
    pub(crate) fn oldest(&self, queue: usize) -> Option<Handle> {
        self.rings().first(queue).map(Handle)
    }

    /// Sets all of a queue aside for removal, in one step.
    pub(crate) fn condemn(&mut self, queue: usize) {
        self.rings().append(queue, Self::CONDEMNED);
        self.slab.is_sooner = true;
    }

    /// Nothing is due or condemned before this.
    pub(crate) fn earliest(&mut self) -> Tick {
        self.slab.is_sooner = false;
        (self.oldest(Self::CONDEMNED)).map_or(self.slab.wheel.earliest(), |_| Tick::PASSED)
    }

    /// Whether that may have moved sooner since it was last asked for.
    pub(crate) fn is_sooner(&self) -> bool {
        self.slab.is_sooner
    }

    /// A few values that are due, or else a condemned one, while there is any `budget` left. The
    /// caller must remove each, or update one that was due. An empty table gives its chunks back.
    pub(crate) fn take_work(&mut self, now: Tick, budget: &mut usize) -> Option<Handles> {
        if self.len == 0 && self.slab.wheel.earliest() == Tick::NEVER {
            self.slab.clear();
        }
        // Looking at a chunk costs about as much as a value, even if nothing is due.
        *budget = budget.checked_sub(1)?;
        let due = self.slab.take_due(now, |slot| slot.value.due());
        let work = due.or_else(|| self.oldest(Self::CONDEMNED).map(|it| [it].into()))?;
        *budget = budget.saturating_sub(work.len());
        Some(work)
    }

    /// What it lacks for one more value, if more memory would help.
    pub(crate) fn shortage(&self) -> Option<Shortage> {
        (self.index.shortage(self.len)).or_else(|| self.slab.shortage())
    }

    /// Allocates what a table lacks, with no access to it.
    pub(crate) fn allocate(shortage: Shortage) -> Option<Supply<T, M>> {
        let (slot, bucket) = (|_| Slot::default(), |_| Chains::default());
        Some(match shortage {
            Shortage::Chunk(room) => Supply::Chunk(M::block(slot)?, Directory::with_room(room)?),
            Shortage::Page(room) => Supply::Page(M::block(bucket)?, Directory::with_room(room)?),
        })
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub(crate) fn supply(&mut self, supply: Supply<T, M>) {
        match (supply, self.shortage()) {
            (Supply::Chunk(chunk, list), Some(Shortage::Chunk(_))) => self.slab.grow(chunk, list),
            (Supply::Page(page, list), Some(Shortage::Page(_))) => {
                let number = self.index.grow(page, list);
                self.rehash(self.index.buddy(number));
            }
            _ => {}
        }
    }

    #[cold]
    fn shrink_index(&mut self) {
        let page = self.index.shrink();
        self.rehash(page.as_ref());
    }

    /// Moves each value in a page's chains to the chain that its key leads to now.
    fn rehash(&self, page: Option<&Page<M>>) -> Option<()> {
        for bucket in &page?.items {
            for by in [FIRST, SECOND] {
                let mut next = bucket.of(by).replace(Handle::END);
                while let Some((slot, _)) = self.slab.get(next) {
                    let handle = replace(&mut next, slot.next.of(by).get());
                    let bucket = self.index.bucket(by, slot.value.key(by));
                    slot.next.enter(by, bucket, handle);
                }
            }
        }
        Some(())
    }
}
