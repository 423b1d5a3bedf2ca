// SPDX-License-Identifier: GPL-2.0

//! The table, which keeps a slab, two indexes and its queues in step.

use core::mem::replace;

use super::{
    index::{pick, Chains, HashKey, Index, Key, Page, END, FIRST, SECOND},
    memory::{Block, Full, Memory, Owned, Shortage},
    rings::{head, Links, Nodes, Rings},
    slab::{Chunk, Chunks, Handle, Handles, Head, Slab, SLOTS},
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

/// A way to name a value: by its [`Handle`], or [`By`] a key.
pub(crate) trait Which: Copy {
    /// The first value to look at.
    fn first(self, index: &Index<impl Memory>) -> Option<Handle>;

    /// The next one, unless this is it.
    fn instead_of(self, value: &impl Value, next: Chains) -> Option<Handle>;
}

impl Which for Handle {
    fn first(self, _: &Index<impl Memory>) -> Option<Handle> {
        Some(self)
    }

    fn instead_of(self, _: &impl Value, _: Chains) -> Option<Handle> {
        None
    }
}

/// A value whose [`FIRST`] or [`SECOND`] key is this one.
#[derive(Clone, Copy)]
pub(crate) struct By<const INDEX: bool>(pub(crate) Key);

impl<const INDEX: bool> Which for By<INDEX> {
    #[inline(always)]
    fn first(self, index: &Index<impl Memory>) -> Option<Handle> {
        Some(*pick(&mut { *index.chains(self.0)? }, INDEX))
    }

    #[inline(always)]
    fn instead_of(self, value: &impl Value, mut next: Chains) -> Option<Handle> {
        (value.key(INDEX) != Some(self.0)).then_some(*pick(&mut next, INDEX))
    }
}

#[repr(C)]
struct Slot<T> {
    queue: Links,
    next: Chains,
    value: T,
}

impl<T, M: Memory> Nodes for Chunks<'_, Slot<T>, M> {
    #[inline(always)]
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        Some(&mut self.slot(Handle(node))?.queue)
    }
}

/// The memory that meets a [`Shortage`].
pub(crate) struct Supply<T, M: Memory>(Part<T, M>);

enum Part<T, M: Memory> {
    Chunk(Chunk<Slot<T>, M>),
    Chunks(M::Slice<Option<Chunk<Slot<T>, M>>>),
    Page(Page<M>),
    Pages(M::Slice<Option<Page<M>>>),
}

/// See the [module](super). Its owner's queues are numbered from 1 to `QUEUES - 1`.
pub(crate) struct Table<T, M: Memory, const QUEUES: usize> {
    slab: Slab<Slot<T>, M>,
    index: Index<M>,
    len: usize,
    queues: Owned<M, Links, QUEUES>,
}

impl<T: Value, M: Memory, const QUEUES: usize> Table<T, M, QUEUES> {
    /// An empty table, or `None` for lack of memory.
    pub(crate) fn new(hash_key: HashKey) -> Option<Self> {
        const {
            assert!(
                size_of::<Block<Slot<T>, SLOTS, Head>>() <= 4096,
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

    #[inline(always)]
    pub(crate) fn find(&self, which: impl Which) -> Option<(Handle, &T)> {
        let mut handle = which.first(&self.index)?;
        loop {
            let slot = self.slab.get(handle)?;
            match which.instead_of(&slot.value, slot.next) {
                Some(next) => handle = next,
                None => return Some((handle, &slot.value)),
            }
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

    /// Has `fill` overwrite a vacant slot's value and name a queue, and adds it at the end of that.
    /// On an error nothing has changed, and `fill` has not run.
    #[inline(always)]
    pub(crate) fn insert(&mut self, fill: impl FnOnce(&mut T) -> usize) -> Result<Handle, Full> {
        if self.index.is_full(self.len) {
            return Err(Full);
        }
        let (handle, slot, head) = self.slab.take().ok_or(Full)?;
        self.len = self.len.wrapping_add(1);
        let queue = fill(&mut slot.value);
        let (keys, due) = (slot.value.keys(), slot.value.due());
        let is_sooner = head.set_due(handle, due);
        let last = slot.queue.enter(handle.0, &mut self.queues.items, queue);
        self.index.chain(handle, keys, &mut slot.next);
        if head.is_full() {
            self.slab.file(handle);
        }
        if is_sooner {
            self.slab.schedule(handle, due);
        }
        self.rings().set_next(last, handle.0);
        Ok(handle)
    }

    /// Lets `change` alter anything but a value's keys. It may name a queue to move it to the end of.
    pub(crate) fn update(&mut self, handle: Handle, change: impl FnOnce(&mut T) -> Option<usize>) {
        self.try_update(handle, |value| Some(((), change(value))));
    }

    /// The same for a `change` with a result, which may leave the value alone and return `None`.
    #[inline(always)]
    pub(crate) fn try_update<R>(
        &mut self,
        which: impl Which,
        change: impl FnOnce(&mut T) -> Option<(R, Option<usize>)>,
    ) -> Option<R> {
        let mut handle = which.first(&self.index)?;
        let (slot, head) = loop {
            let (slot, head) = self.slab.with_head(handle)?;
            match which.instead_of(&slot.value, slot.next) {
                Some(next) => handle = next,
                None => break (slot, head),
            }
        };
        let ((result, queue), due) = (change(&mut slot.value)?, slot.value.due());
        let is_sooner = head.set_due(handle, due);
        if let Some(queue) = queue {
            let old = slot.queue;
            match slot.queue.enter(handle.0, &mut self.queues.items, queue) {
                last if last == handle.0 => slot.queue = old,
                last => {
                    let mut rings = self.rings();
                    rings.close_gap(old);
                    rings.set_next(last, handle.0);
                }
            }
        }
        if is_sooner {
            self.slab.schedule(handle, due);
        }
        Some(result)
    }

    /// Drops a value if `should_go` says so, and returns whether it did.
    #[inline(always)]
    pub(crate) fn remove_if(&mut self, handle: Handle, should_go: impl FnOnce(&T) -> bool) -> bool {
        let Some((slot, head)) = self.slab.with_head(handle) else {
            return false;
        };
        let keys = slot.value.keys();
        if !should_go(&slot.value) {
            return false;
        }
        let (next, links) = (slot.next, slot.queue);
        if head.give_back(handle) {
            self.slab.file(handle);
        }
        self.rings().close_gap(links);
        self.unchain(handle, keys, next);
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
            self.index
                .chain(handle, new, &mut self.slab.get_mut(handle)?.next);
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

    fn rings(&mut self) -> Rings<'_, Chunks<'_, Slot<T>, M>> {
        Rings(self.slab.chunks(), &mut self.queues.items)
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
    #[inline(never)]
    pub(crate) fn allocate(shortage: Shortage) -> Option<Supply<T, M>> {
        Some(Supply(match shortage {
            Shortage::Chunk => Part::Chunk(M::block(|_| Slot {
                next: [END; 2],
                queue: Links::default(),
                value: T::BLANK,
            })?),
            Shortage::Chunks(len) => Part::Chunks(M::slice(len)?),
            Shortage::Page => Part::Page(M::block(|_| [END; 2])?),
            Shortage::Pages(len) => Part::Pages(M::slice(len)?),
        }))
    }

    /// Takes memory in, or drops it if another caller has met the shortage meanwhile.
    pub(crate) fn supply(&mut self, supply: Supply<T, M>) {
        match supply.0 {
            Part::Chunk(chunk) => self.slab.add_chunk(chunk),
            Part::Chunks(chunks) => self.slab.add_directory(chunks),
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
