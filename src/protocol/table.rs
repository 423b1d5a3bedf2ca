// SPDX-License-Identifier: GPL-2.0

//! An arena whose values can be found by two keys.

use core::mem;

use super::{
    arena::{Arena, Directory, Handle, Lack, Slot, Slots, CHUNK_BYTES},
    index::{Buckets, Hash, Hasher, Index, Key},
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
pub(super) trait Keyed {
    fn key(&self, by: By) -> Key;
}

pub(super) struct Node<T> {
    next: [Handle; 2],
    value: T,
}

/// How many values of type `T` fill a chunk.
pub(super) const fn per_chunk<T>() -> usize {
    CHUNK_BYTES / mem::size_of::<Slot<Node<T>>>()
}

/// A key with its hash, so that a miss and the insertion after it hash once.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    key: Key,
    hash: Hash,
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

pub(super) struct Table<T, M: Memory, const N: usize> {
    pub(super) arena: Arena<Node<T>, M, N>,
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
    pub(super) fn chunk(&self, number: usize) -> Option<impl Iterator<Item = &T>> {
        let slots = self.arena.slots(number)?.iter();
        Some(slots.filter_map(Slot::value).map(|node| &node.value))
    }

    #[inline(always)]
    pub(super) fn probe(&self, key: Key) -> Probe {
        let hash = self.hasher.hash(key);
        Probe { key, hash }
    }

    #[inline(always)]
    pub(super) fn find(&self, by: By, probe: Probe) -> Option<(Handle, &T)> {
        let shard = self.indexes[by as usize].shard(probe.hash.shard());
        let mut handle = shard.head(probe.hash);
        loop {
            let node = self.arena.get(handle)?;
            if node.value.key(by) == probe.key {
                return Some((handle, &node.value));
            }
            handle = node.next[by as usize];
        }
    }

    /// Adds a value whose two keys have just been missed, or changes nothing.
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        [first, second]: [Probe; 2],
        value: T,
        deadline: Deadline,
    ) -> Result<Handle, Need> {
        let next = [
            self.head_with_room(By::First, first.hash)?,
            self.head_with_room(By::Second, second.hash)?,
        ];
        let inserted = self.arena.insert(Node { next, value }, deadline);
        let handle = inserted.map_err(|lack| match lack {
            Lack::Chunk => Need::Chunk,
            Lack::Directory { len } => Need::Directory {
                order: len.trailing_zeros() as u8,
            },
        })?;
        self.link(By::First, first.hash, handle);
        self.link(By::Second, second.hash, handle);
        Ok(handle)
    }

    /// The head of a chain, provided that its shard can take another value.
    #[inline(always)]
    fn head_with_room(&self, by: By, hash: Hash) -> Result<Handle, Need> {
        let shard = self.indexes[by as usize].shard(hash.shard());
        match shard.wanted_len() {
            None => Ok(shard.head(hash)),
            Some(len) => Err(Need::Buckets {
                by,
                shard: hash.shard(),
                order: len.trailing_zeros() as u8,
            }),
        }
    }

    /// Puts `handle` at the head of a chain, and returns the former head.
    #[inline(always)]
    fn link(&mut self, by: By, hash: Hash, handle: Handle) -> Handle {
        let shard = self.indexes[by as usize].shard_mut(hash.shard());
        shard.count(1);
        shard.replace_head(hash, handle)
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, handle: Handle) -> Option<()> {
        let node = self.arena.get(handle)?;
        let [first, second] = node.next;
        let keys = (node.value.key(By::First), node.value.key(By::Second));
        self.unlink(By::First, keys.0, handle, first);
        self.unlink(By::Second, keys.1, handle, second);
        self.arena.remove(handle)
    }

    #[inline(always)]
    fn unlink(&mut self, by: By, key: Key, handle: Handle, next: Handle) {
        let hash = self.hasher.hash(key);
        let shard = self.indexes[by as usize].shard_mut(hash.shard());
        shard.count(-1);
        let mut previous = shard.head(hash);
        if previous == handle {
            shard.replace_head(hash, next);
            return;
        }
        while let Some(node) = self.arena.get_mut(previous) {
            previous = node.next[by as usize];
            if previous == handle {
                node.next[by as usize] = next;
                return;
            }
        }
    }

    /// Lets `change` alter one key of a value, to one that no other has, or changes nothing.
    #[cold]
    pub(super) fn rekey(
        &mut self,
        by: By,
        handle: Handle,
        change: impl FnOnce(&mut T),
    ) -> Result<(), Need>
    where
        T: Copy,
    {
        let Some(node) = self.arena.get(handle) else {
            return Ok(());
        };
        let (mut value, next) = (node.value, node.next[by as usize]);
        let old_key = value.key(by);
        change(&mut value);
        let hash = self.hasher.hash(value.key(by));
        self.head_with_room(by, hash)?;
        self.unlink(by, old_key, handle, next);
        let next = self.link(by, hash, handle);
        if let Some(node) = self.arena.get_mut(handle) {
            (node.value, node.next[by as usize]) = (value, next);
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
        let Some(old) = shard.grow(buckets) else {
            return;
        };
        for mut handle in old.iter().copied() {
            while let Some(node) = self.arena.get_mut(handle) {
                let head = shard.replace_head(self.hasher.hash(node.value.key(by)), handle);
                handle = mem::replace(&mut node.next[by as usize], head);
            }
        }
    }

    /// Releases what a sweep has left unused.
    pub(super) fn trim(&mut self) {
        self.indexes.iter_mut().for_each(Index::trim);
        self.arena.trim();
    }
}
