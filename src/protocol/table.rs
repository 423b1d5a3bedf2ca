// SPDX-License-Identifier: GPL-2.0

//! An arena whose values can be found by two keys.

use core::mem;

use super::{
    arena::{Arena, Directory, Due, Handle, Lack, Node, Slots},
    index::{chain, Buckets, Hash, Hasher, Index, Key},
    memory::{Grows, Memory},
    time::Deadline,
};

/// One of a table's two indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum By {
    First,
    Second,
}

/// A value of a table. No two values share a key, which keeps every chain short.
pub(super) trait Keyed: Copy {
    /// What a vacant slot holds at first.
    const BLANK: Self;

    /// The index, if any, whose keys come from a counter.
    const COUNTED: Option<By> = None;

    fn key(&self, by: By) -> Key;

    /// Whether it is in the second index at all. This must not change.
    #[inline(always)]
    fn has_second_key(&self) -> bool {
        true
    }
}

/// What a table lacks for one more value. Lengths are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Chunk,
    Directory { order: u8 },
    Buckets { by: By, shard: u8, order: u8 },
}

/// The memory that meets a [`Need`].
pub(super) enum Part<T, M: Memory> {
    Chunk(Slots<T, M>),
    Directory(Directory<T, M>),
    Buckets(By, u8, Buckets<M>),
}

impl<T: Keyed, M: Memory> Part<T, M> {
    pub(super) fn allocate(need: Need) -> Option<Self> {
        Some(match need {
            Need::Chunk => Self::Chunk(Arena::<T, M>::allocate_chunk(T::BLANK)?),
            Need::Directory { order } => Self::Directory(M::slice(1 << order)?),
            Need::Buckets { by, shard, order } => Self::Buckets(by, shard, M::slice(1 << order)?),
        })
    }
}

pub(super) struct Table<T, M: Memory> {
    pub(super) arena: Arena<T, M>,
    indexes: [Index<M>; 2],
    hasher: Hasher,
}

impl<T, M: Memory> Grows for Table<T, M> {
    type Part = Part<T, M>;
}

impl<T: Keyed, M: Memory> Table<T, M> {
    pub(super) fn new(hasher: Hasher) -> Option<Self> {
        Some(Self {
            arena: Arena::new(),
            indexes: [Index::new()?, Index::new()?],
            hasher,
        })
    }

    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&T> {
        let node = self.arena.node(handle)?;
        node.is_used().then_some(&node.value)
    }

    /// The caller must leave the value's keys as they are.
    #[inline(always)]
    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        let node = self.arena.node_mut(handle)?;
        node.is_used().then_some(&mut node.value)
    }

    /// As [`Self::get_mut`], for a link that is either none or to a live value.
    #[inline(always)]
    pub(super) fn linked_mut(&mut self, link: Handle) -> Option<&mut T> {
        self.arena.node_mut(link).map(|node| &mut node.value)
    }

    #[inline(always)]
    fn hash(hasher: &Hasher, by: By, key: Key) -> Hash {
        if T::COUNTED == Some(by) {
            hasher.stretch(key)
        } else {
            hasher.mix(key)
        }
    }

    #[inline(always)]
    fn hash_of(hasher: &Hasher, by: By, node: &Node<T>) -> Hash {
        match by {
            By::First => node.hash,
            By::Second => Self::hash(hasher, by, node.value.key(by)),
        }
    }

    #[inline(always)]
    fn head(&self, by: By, key: Key) -> Option<Handle> {
        self.indexes[by as usize].head(Self::hash(&self.hasher, by, key))
    }

    #[inline(always)]
    fn search(arena: &Arena<T, M>, by: By, key: Key, head: Handle) -> Option<(Handle, &T)> {
        let mut handle = head;
        loop {
            let node = arena.node(handle)?;
            if node.value.key(by) == key {
                return Some((handle, &node.value));
            }
            handle = node.next[by as usize];
        }
    }

    #[inline(always)]
    pub(super) fn look_up(&self, by: By, key: Key) -> Option<(Handle, &T)> {
        Self::search(&self.arena, by, key, self.head(by, key)?)
    }

    /// Lets `change` alter the value with this key, apart from its keys.
    #[inline(always)]
    pub(super) fn change<R>(
        &mut self,
        by: By,
        key: Key,
        change: impl FnOnce(Handle, &mut T, Due<'_>) -> Option<R>,
    ) -> Option<R> {
        let mut handle = self.head(by, key)?;
        loop {
            let (node, due) = self.arena.node_with_due(handle)?;
            if node.value.key(by) == key {
                return change(handle, &mut node.value, due);
            }
            handle = node.next[by as usize];
        }
    }

    /// Adds the value that `make` returns, if its `keys` are new and there is room as things
    /// stand. The value is made last, when least else is in hand.
    #[inline(always)]
    pub(super) fn insert_new(
        &mut self,
        keys: (Key, Option<Key>),
        make: impl FnOnce(Due<'_>) -> Option<T>,
    ) -> Option<Handle> {
        let [first, second] = &mut self.indexes;
        let (hash, first) =
            Self::head_for_new(&self.hasher, &self.arena, first, By::First, keys.0)?;
        let mut unlisted = Handle::NONE;
        let second = match keys.1 {
            Some(key) => Self::head_for_new(&self.hasher, &self.arena, second, By::Second, key)?.1,
            None => &mut unlisted,
        };
        let handle = self.arena.insert(
            #[inline(always)]
            |due| {
                let value = make(due)?;
                let next = [*first, *second];
                Some(Node { next, hash, value })
            },
        )?;
        (*first, *second) = (handle, handle);
        Some(handle)
    }

    #[inline(always)]
    fn head_for_new<'a>(
        hasher: &Hasher,
        arena: &Arena<T, M>,
        index: &'a mut Index<M>,
        by: By,
        key: Key,
    ) -> Option<(Hash, &'a mut Handle)> {
        let hash = Self::hash(hasher, by, key);
        let head = index.head_with_room(hash, arena.len())?;
        Self::search(arena, by, key, *head)
            .is_none()
            .then_some((hash, head))
    }

    /// Adds a value whose keys are new, or changes nothing.
    pub(super) fn insert(&mut self, value: T, deadline: Deadline) -> Result<Handle, Need> {
        self.head_with_room(By::First, &value)?;
        if value.has_second_key() {
            self.head_with_room(By::Second, &value)?;
        }
        self.arena.find_room().map_err(|lack| match lack {
            Lack::Chunk => Need::Chunk,
            Lack::Directory { len } => Need::Directory {
                order: len.trailing_zeros() as u8,
            },
        })?;
        let second = value.has_second_key().then(|| value.key(By::Second));
        let keys = (value.key(By::First), second);
        let handle = self.insert_new(keys, |_| Some(value)).unwrap_or_default();
        self.arena.schedule(handle, deadline);
        Ok(handle)
    }

    fn head_with_room(&mut self, by: By, value: &T) -> Result<&mut Handle, Need> {
        let (hash, len) = (
            Self::hash(&self.hasher, by, value.key(by)),
            self.arena.len(),
        );
        let head = self.indexes[by as usize].head_with_room(hash, len);
        head.ok_or_else(|| Need::Buckets {
            by,
            shard: hash.shard(),
            order: Index::<M>::order_for(len),
        })
    }

    /// The memory stays until a sweep finds the chunk empty, so that one value coming and going
    /// allocates nothing.
    #[inline(always)]
    pub(super) fn remove_if(&mut self, handle: Handle, test: impl FnOnce(&T) -> bool) -> Option<T> {
        let node = self.arena.remove_if(handle, test)?;
        self.unlink(By::First, handle, &node);
        if node.value.has_second_key() {
            self.unlink(By::Second, handle, &node);
        }
        Some(node.value)
    }

    #[inline(always)]
    fn unlink(&mut self, by: By, handle: Handle, node: &Node<T>) -> Option<()> {
        let hash = Self::hash_of(&self.hasher, by, node);
        let mut link = chain(self.indexes[by as usize].shard(hash.shard()), hash)?;
        while *link != handle {
            let previous = *link;
            link = &mut self.arena.node_mut(previous)?.next[by as usize];
        }
        *link = node.next[by as usize];
        Some(())
    }

    /// Lets `change` alter a value's second key, to one that no other has, or changes nothing.
    #[cold]
    pub(super) fn rekey(
        &mut self,
        handle: Handle,
        change: impl FnOnce(&mut T),
    ) -> Result<(), Need> {
        let Some(&old) = self.arena.node(handle) else {
            return Ok(());
        };
        let (by, mut value) = (By::Second, old.value);
        change(&mut value);
        self.head_with_room(by, &value)?;
        self.unlink(by, handle, &old);
        let next = mem::replace(self.head_with_room(by, &value)?, handle);
        if let Some(node) = self.arena.node_mut(handle) {
            (node.value, node.next[by as usize]) = (value, next);
        }
        Ok(())
    }

    pub(super) fn install(&mut self, part: Part<T, M>) {
        match part {
            Part::Chunk(slots) => self.arena.install_chunk(slots),
            Part::Directory(chunks) => self.arena.install_directory(chunks),
            Part::Buckets(By::First, shard, buckets) => self.rehash(By::First, shard, buckets),
            Part::Buckets(By::Second, shard, buckets) => self.rehash(By::Second, shard, buckets),
        }
    }

    #[inline(always)]
    fn rehash(&mut self, by: By, shard: u8, mut buckets: Buckets<M>) {
        let shard = self.indexes[by as usize].shard(shard);
        if buckets.len() <= shard.len() {
            return;
        }
        let (hasher, new) = (self.hasher, &mut *buckets);
        for mut handle in shard.iter().copied() {
            while let Some(node) = self.arena.node_mut(handle) {
                let hash = Self::hash_of(&hasher, by, node);
                let Some(head) = chain(new, hash) else { break };
                handle = mem::replace(&mut node.next[by as usize], mem::replace(head, handle));
            }
        }
        *shard = buckets;
    }

    /// Releases everything, if a sweep has left nothing.
    pub(super) fn trim(&mut self) {
        if self.arena.is_spent() {
            self.indexes.iter_mut().for_each(Index::clear);
            self.arena = Arena::new();
        }
    }
}
