// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, its indexes and its queues in step.

use core::{array, cell::Cell};

use super::{
    super::time::Tick,
    index::{new_page, HashKey, Indexes, Key, Link, Page},
    lists::{Links, Lists, Nodes},
    memory::{Directory, Full, Memory, Owned, Shortage},
    slab::{Chunk, Chunks, Handle, Handles, Slab},
};

/// What a table needs to know of its values. The default fills a slot that has never been used.
pub(crate) trait Value: Copy + Default {
    /// Its key in one of the table's indexes, if it has one. Few values may share a key.
    fn key(&self, index: usize) -> Option<Key>;

    /// The queue that it belongs in.
    fn queue(&self) -> usize;

    /// When it should come up as due, which may be never.
    fn due(&self) -> Tick;
}

pub(crate) struct Slot<T, const KEYS: usize> {
    queue: Links,
    /// The next value in its chain of each index.
    chains: [Link; KEYS],
    value: T,
}

/// The memory that meets a [`Shortage`].
pub(crate) enum Supply<T, M: Memory, const KEYS: usize> {
    Chunk(Chunk<Slot<T, KEYS>, M>, Chunks<Slot<T, KEYS>, M>),
    Page(Page<M>, M::Directory<Page<M>>),
}

/// See the [module](super). Values may use all queues but the last.
///
/// A method that takes a [`Handle`] returns `None` only if an invariant is broken, which
/// [`Self::take_broken`] then tells. Lookups are always inlined, so that the index is a constant.
pub(crate) struct Table<T, M: Memory, const KEYS: usize, const QUEUES: usize> {
    slab: Slab<Slot<T, KEYS>, M>,
    indexes: Indexes<M, KEYS>,
    queues: Owned<M, Links, QUEUES>,
    len: usize,
}

impl<T: Value, M: Memory, const KEYS: usize, const QUEUES: usize> Table<T, M, KEYS, QUEUES> {
    /// The queue that [`Self::condemn`] adds to.
    const CONDEMNED: usize = QUEUES - 1;

    /// An empty table, or `None` for lack of memory. Each index keeps at least so many buckets.
    pub(crate) fn new(hash_key: HashKey, least_buckets: usize) -> Option<Self> {
        Some(Self {
            slab: Slab::new()?,
            indexes: Indexes::new(hash_key, least_buckets)?,
            queues: M::block(Links::empty)?,
            len: 0,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.len
    }

    pub(crate) fn is_broken(&self) -> bool {
        !self.slab.invariants.hold()
    }

    /// The first invariant that was found broken since this was last called.
    pub(crate) fn take_broken(&self) -> Option<&'static str> {
        self.slab.invariants.take_broken()
    }

    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        Some(&self.slab.get(handle)?.value)
    }

    /// A value that has this key in this index.
    #[inline(always)]
    pub(crate) fn find(&self, index: usize, key: Key) -> Option<(Handle, &T)> {
        let mut handle = self.bucket(index, key)?.get();
        while handle != Handle::END {
            let slot = self.slab.get(handle)?;
            if slot.value.key(index) == Some(key) {
                return Some((handle, &slot.value));
            }
            handle = slot.chains.get(index)?.get();
        }
        None
    }

    /// One short page of the values, or `None` past the last. Values never move, so a reader may
    /// let others change the table between pages, and still sees once each value that stays.
    pub(crate) fn page(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        let handles = self.slab.taken(number)?;
        Some(handles.filter_map(|handle| self.get(handle)))
    }

    /// Adds a value, at the end of its queue. On an error nothing has changed.
    pub(crate) fn insert(&mut self, value: &T) -> Result<Handle, Full> {
        if self.indexes.is_full(self.len) {
            return Err(Full);
        }
        let (handle, slot) = self.slab.take().ok_or(Full)?;
        slot.value = *value;
        for (index, link) in slot.chains.iter().enumerate() {
            self.indexes.chain(index, value.key(index), handle, link);
        }
        self.len = self.len.wrapping_add(1);
        self.queues().push(value.queue(), handle.0);
        self.slab.set_due(handle, value.due());
        Ok(handle)
    }

    /// Lets `change` alter a value, and follows whatever that does to its keys, queue and time.
    pub(crate) fn update<R>(
        &mut self,
        handle: Handle,
        change: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let value = &mut self.slab.get_mut(handle)?.value;
        let old_keys: [_; KEYS] = array::from_fn(|index| value.key(index));
        let old_queue = value.queue();
        let result = change(value);
        let has_same_keys = (0..KEYS).all(|index| old_keys.get(index) == Some(&value.key(index)));
        let new_queue = value.queue();
        let due = value.due();

        if !has_same_keys {
            self.rekey(handle, old_keys);
        }
        if old_queue != new_queue {
            self.queues().move_to(new_queue, handle.0);
        }
        self.slab.set_due(handle, due);
        Some(result)
    }

    /// Moves a value from the chains of its old keys to those of its present ones.
    fn rekey(&self, handle: Handle, old_keys: [Option<Key>; KEYS]) -> Option<()> {
        let slot = self.slab.get(handle)?;
        for (index, (link, old)) in slot.chains.iter().zip(old_keys).enumerate() {
            let new = slot.value.key(index);
            if old != new {
                self.unchain(index, old, handle, link);
                self.indexes.chain(index, new, handle, link);
            }
        }
        Some(())
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Option<()> {
        let slot = self.slab.get(handle)?;
        for (index, link) in slot.chains.iter().enumerate() {
            self.unchain(index, slot.value.key(index), handle, link);
        }
        self.queues().unlink(handle.0);
        self.slab.give_back(handle);
        self.len = self.len.wrapping_sub(1);
        self.shrink_indexes();
        Some(())
    }

    /// Gives up a page of buckets if the values are far too few, and returns whether it did.
    #[inline(always)]
    fn shrink_indexes(&mut self) -> bool {
        let page = self.indexes.shrink(self.len);
        page.map(|page| self.rehash(&page)).is_some()
    }

    #[inline(always)]
    fn bucket(&self, index: usize, key: Key) -> Option<&Link> {
        let bucket = self.indexes.bucket(index, key);
        self.slab.invariants.require(bucket, "a key has no bucket")
    }

    /// Takes a value out of its key's chain, if it has a key. `own` is the link that leads on from
    /// it.
    #[inline(always)]
    fn unchain(&self, index: usize, key: Option<Key>, handle: Handle, own: &Link) -> Option<()> {
        let mut link = self.bucket(index, key?)?;
        while link.get() != handle {
            if link.get() == Handle::END {
                self.slab
                    .invariants
                    .note_broken("a value is not in its hash chain");
                return None;
            }
            link = self.slab.get(link.get())?.chains.get(index)?;
        }
        link.set(own.get());
        Some(())
    }

    /// Moves each value in a page's chains to the chain that its key leads to now.
    fn rehash(&self, page: &Page<M>) -> Option<()> {
        for (index, buckets) in Indexes::<M, KEYS>::buckets_of(page).enumerate() {
            for bucket in buckets {
                let mut handle = bucket.replace(Handle::END);
                while handle != Handle::END {
                    let slot = self.slab.get(handle)?;
                    let link = slot.chains.get(index)?;
                    let next = link.get();
                    self.indexes
                        .chain(index, slot.value.key(index), handle, link);
                    handle = next;
                }
            }
        }
        Some(())
    }

    fn queues(&self) -> Lists<'_, impl Nodes<'_>> {
        Lists {
            heads: &self.queues.items,
            nodes: |node| Some(&self.slab.slot(Handle(node))?.queue),
            invariants: &self.slab.invariants,
        }
    }

    /// The value that has been in a queue longest.
    pub(crate) fn oldest(&self, queue: usize) -> Option<Handle> {
        self.queues().first(queue).map(Handle)
    }

    /// Moves a queue's oldest value to its end, and returns it.
    pub(crate) fn rotate(&mut self, queue: usize) -> Option<Handle> {
        let oldest = self.oldest(queue)?;
        self.queues().move_to(queue, oldest.0)?;
        Some(oldest)
    }

    /// Sets all of a queue aside for removal, in one step.
    pub(crate) fn condemn(&mut self, queue: usize) {
        self.queues().splice(queue, Self::CONDEMNED);
        self.slab.is_sooner = true;
    }

    /// Nothing is due or condemned before this.
    pub(crate) fn earliest(&mut self) -> Tick {
        self.slab.is_sooner = false;
        match self.oldest(Self::CONDEMNED) {
            Some(_) => Tick::ORIGIN,
            None => self.slab.earliest(),
        }
    }

    /// Whether that may have moved sooner since it was last asked for.
    pub(crate) fn is_sooner(&self) -> bool {
        self.slab.is_sooner
    }

    /// A few values that are due, or else a condemned one, while there is any `budget` left. The
    /// caller must remove each, or update one that was due. An empty table gives its chunks back.
    pub(crate) fn take_work(&mut self, now: Tick, budget: &mut usize) -> Option<Handles> {
        if self.len == 0 && self.slab.earliest() == Tick::NEVER {
            self.slab.clear();
        }
        // Looking at a chunk costs about as much as a value, even if nothing is due.
        *budget = budget.checked_sub(1)?;
        let due = self.slab.take_due(now, |slot| slot.value.due());
        let work = due.or_else(|| self.oldest(Self::CONDEMNED).map(Handles::only))?;
        *budget = budget.saturating_sub(work.len());
        Some(work)
    }

    /// What it lacks for one more value, if more memory would help.
    #[cold]
    pub(crate) fn shortage(&self) -> Option<Shortage> {
        let shortage = (self.indexes.shortage(self.len)).or_else(|| self.slab.shortage());
        // A table that is broken might never stop asking.
        shortage.filter(|_| !self.is_broken())
    }

    /// Allocates what a table lacks, with no access to it.
    pub(crate) fn allocate(shortage: Shortage) -> Option<Supply<T, M, KEYS>> {
        let slot = |_| Slot {
            queue: Links::default(),
            chains: [const { Cell::new(Handle::END) }; KEYS],
            value: T::default(),
        };
        Some(match shortage {
            Shortage::Chunk(room) => Supply::Chunk(M::block(slot)?, Directory::with_room(room)?),
            Shortage::Page(room) => Supply::Page(new_page::<M>()?, Directory::with_room(room)?),
        })
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub(crate) fn supply(&mut self, supply: Supply<T, M, KEYS>) {
        if let (Supply::Chunk(..), Some(Shortage::Chunk(_)))
        | (Supply::Page(..), Some(Shortage::Page(_))) = (&supply, self.shortage())
        {
            self.grow(supply);
        }
    }

    fn grow(&mut self, supply: Supply<T, M, KEYS>) {
        match supply {
            Supply::Chunk(chunk, directory) => self.slab.grow(chunk, directory),
            Supply::Page(page, directory) => {
                let number = self.indexes.grow(page, directory);
                if let Some(buddy) = self.indexes.buddy(number) {
                    self.rehash(buddy);
                }
            }
        }
    }

    /// Allocates one page of what `count` values need, and returns whether any was lacking.
    pub(crate) fn reserve(&mut self, count: usize) -> Result<bool, Full> {
        let shortage = (self.indexes.shortage(count)).or_else(|| self.slab.shortage_for(count));
        if let Some(shortage) = shortage {
            self.grow(Self::allocate(shortage).ok_or(Full)?);
        }
        Ok(shortage.is_some())
    }

    /// Frees one page that was reserved in vain, and returns whether there was one.
    pub(crate) fn trim(&mut self) -> bool {
        self.shrink_indexes() || self.slab.trim().is_some()
    }
}
