// SPDX-License-Identifier: GPL-2.0

//! An arena whose values can be found by two keys.

use core::mem;

use super::{
    arena::{Arena, Directory, Due, Handle, Lack, Slot, Slots, CHUNK_BYTES},
    index::{chain, Buckets, Hash, Hasher, Index, Key, Vacancy},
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
    /// The index, if any, whose keys come from a counter.
    const COUNTED: Option<By> = None;

    fn key(&self, by: By) -> Key;
}

#[derive(Clone, Copy)]
pub(super) struct Node<T> {
    next: [Handle; 2],
    value: T,
}

/// How many values of type `T` fill a chunk.
pub(super) const fn per_chunk<T>() -> usize {
    CHUNK_BYTES / mem::size_of::<Slot<Node<T>>>()
}

/// What a table lacks for one more value. Lengths are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Chunk,
    Directory { order: u8 },
    Buckets { by: By, shard: u8, order: u8 },
}

/// The memory that meets a [`Need`].
pub(super) enum Part<T, M: Memory, const N: usize> {
    Chunk(Slots<Node<T>, M, N>),
    Directory(Directory<Node<T>, M, N>),
    Buckets(By, u8, Buckets<M>),
}

impl<T, M: Memory, const N: usize> Part<T, M, N> {
    pub(super) fn allocate(need: Need) -> Option<Self> {
        Some(match need {
            Need::Chunk => Self::Chunk(Arena::<Node<T>, M, N>::allocate_chunk()?),
            Need::Directory { order } => Self::Directory(M::slice(1 << order)?),
            Need::Buckets { by, shard, order } => Self::Buckets(by, shard, M::slice(1 << order)?),
        })
    }
}

type Nodes<T, M, const N: usize> = Arena<Node<T>, M, N>;

pub(super) struct Table<T, M: Memory, const N: usize> {
    pub(super) arena: Nodes<T, M, N>,
    indexes: [Index<M>; 2],
    hasher: Hasher,
}

impl<T, M: Memory, const N: usize> Grows for Table<T, M, N> {
    type Part = Part<T, M, N>;
}

impl<T: Keyed, M: Memory, const N: usize> Table<T, M, N> {
    pub(super) fn new(hasher: Hasher) -> Option<Self> {
        Some(Self {
            arena: Arena::new(),
            indexes: [Index::new()?, Index::new()?],
            hasher,
        })
    }

    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&T> {
        self.arena.get(handle).map(|node| &node.value)
    }

    /// The caller must leave the value's keys as they are.
    #[inline(always)]
    pub(super) fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        self.arena.get_mut(handle).map(|node| &mut node.value)
    }

    /// The values of one chunk, or `None` past the last.
    #[inline(always)]
    pub(super) fn chunk(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        let slots = self.arena.slots(number)?.iter();
        Some(slots.filter_map(Slot::value).map(|node| &node.value))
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
    fn head(&self, by: By, key: Key) -> Option<Handle> {
        let hash = Self::hash(&self.hasher, by, key);
        self.indexes[by as usize].shard(hash.shard()).head(hash)
    }

    #[inline(always)]
    fn search(arena: &Nodes<T, M, N>, by: By, key: Key, head: Handle) -> Option<(Handle, &T)> {
        let mut handle = head;
        loop {
            let node = arena.get(handle)?;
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
            let (node, due) = self.arena.get_with_due(handle)?;
            if node.value.key(by) == key {
                return change(handle, &mut node.value, due);
            }
            handle = node.next[by as usize];
        }
    }

    /// Adds a value, if both of its keys are new, there is room as things stand, and no sweep must
    /// start sooner for `deadline`.
    #[inline(always)]
    pub(super) fn insert_new(&mut self, value: T, deadline: Deadline) -> Option<Handle> {
        let [first, second] = &mut self.indexes;
        let first = Self::vacancy(&self.hasher, first, By::First, &value).ok()?;
        if Self::search(&self.arena, By::First, value.key(By::First), first.next()).is_some() {
            return None;
        }
        let second = Self::vacancy(&self.hasher, second, By::Second, &value).ok()?;
        if Self::search(
            &self.arena,
            By::Second,
            value.key(By::Second),
            second.next(),
        )
        .is_some()
        {
            return None;
        }
        let next = [first.next(), second.next()];
        let handle = self.arena.insert(Node { next, value }, deadline)?;
        first.fill(handle);
        second.fill(handle);
        Some(handle)
    }

    /// Adds a value whose keys are new, or changes nothing.
    pub(super) fn insert(&mut self, value: T, deadline: Deadline) -> Result<Handle, Need> {
        for (index, by) in self.indexes.iter_mut().zip([By::First, By::Second]) {
            Self::vacancy(&self.hasher, index, by, &value)?;
        }
        self.arena.find_room().map_err(|lack| match lack {
            Lack::Chunk => Need::Chunk,
            Lack::Directory { len } => Need::Directory {
                order: len.trailing_zeros() as u8,
            },
        })?;
        let handle = self.insert_new(value, Deadline::NEVER).unwrap_or_default();
        self.arena.schedule(handle, deadline);
        Ok(handle)
    }

    #[inline(always)]
    fn vacancy<'a>(
        hasher: &Hasher,
        index: &'a mut Index<M>,
        by: By,
        value: &T,
    ) -> Result<Vacancy<'a>, Need> {
        let hash = Self::hash(hasher, by, value.key(by));
        let shard = hash.shard();
        let vacancy = index.shard_mut(shard).vacancy(hash);
        vacancy.map_err(|len| Need::Buckets {
            by,
            shard,
            order: len.trailing_zeros() as u8,
        })
    }

    /// The memory stays until a sweep finds the chunk empty, so that one value coming and going
    /// allocates nothing.
    #[inline(always)]
    pub(super) fn remove_if(&mut self, handle: Handle, test: impl FnOnce(&T) -> bool) -> Option<T> {
        let Node { next, value } = self.arena.remove_if(handle, |node| test(&node.value))?;
        self.unlink(By::First, value.key(By::First), handle, next[0]);
        self.unlink(By::Second, value.key(By::Second), handle, next[1]);
        Some(value)
    }

    #[inline(always)]
    fn unlink(&mut self, by: By, key: Key, handle: Handle, next: Handle) -> Option<()> {
        let hash = Self::hash(&self.hasher, by, key);
        let shard = self.indexes[by as usize].shard_mut(hash.shard());
        let mut link = shard.take_one(hash)?;
        while *link != handle {
            let previous = *link;
            link = &mut self.arena.get_mut(previous)?.next[by as usize];
        }
        *link = next;
        Some(())
    }

    /// Lets `change` alter one key of a value, to one that no other has, or changes nothing.
    #[cold]
    pub(super) fn rekey(
        &mut self,
        by: By,
        handle: Handle,
        change: impl FnOnce(&mut T),
    ) -> Result<(), Need> {
        let Some(node) = self.arena.get(handle) else {
            return Ok(());
        };
        let (mut value, old_key, next) = (node.value, node.value.key(by), node.next[by as usize]);
        change(&mut value);
        Self::vacancy(&self.hasher, &mut self.indexes[by as usize], by, &value)?;
        self.unlink(by, old_key, handle, next);
        let vacancy = Self::vacancy(&self.hasher, &mut self.indexes[by as usize], by, &value)?;
        if let Some(node) = self.arena.get_mut(handle) {
            (node.value, node.next[by as usize]) = (value, vacancy.next());
            vacancy.fill(handle);
        }
        Ok(())
    }

    pub(super) fn install(&mut self, part: Part<T, M, N>) {
        match part {
            Part::Chunk(slots) => self.arena.install_chunk(slots),
            Part::Directory(chunks) => self.arena.install_directory(chunks),
            Part::Buckets(By::First, shard, buckets) => self.rehash(By::First, shard, buckets),
            Part::Buckets(By::Second, shard, buckets) => self.rehash(By::Second, shard, buckets),
        }
    }

    #[inline(always)]
    fn rehash(&mut self, by: By, shard: u8, buckets: Buckets<M>) {
        let shard = self.indexes[by as usize].shard_mut(shard);
        let hasher = self.hasher;
        shard.grow(
            buckets,
            #[inline(always)]
            |mut handle, buckets| {
                while let Some(node) = self.arena.get_mut(handle) {
                    let hash = Self::hash(&hasher, by, node.value.key(by));
                    let Some(head) = chain(buckets, hash) else {
                        break;
                    };
                    handle = mem::replace(&mut node.next[by as usize], mem::replace(head, handle));
                }
            },
        );
    }

    /// Releases what a sweep has left unused.
    pub(super) fn trim(&mut self) {
        self.indexes.iter_mut().for_each(Index::trim);
        self.arena.trim();
    }
}
