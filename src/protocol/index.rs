// SPDX-License-Identifier: GPL-2.0

//! The buckets of a chained hash table; the links are in the values.
//!
//! It is split into shards that double one at a time, so that no call rehashes more than a small
//! part of it.

use core::mem;

use super::{arena::Handle, memory::Memory};

const SHARDS: usize = 128;
const FIRST_SHARD_LEN: usize = 16;

/// What a value is looked up by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64, pub(super) u64);

#[derive(Clone, Copy)]
pub(super) struct Hash(u64);

impl Hash {
    pub(super) fn shard(self) -> u8 {
        (self.0 >> (u64::BITS - SHARDS.ilog2())) as u8
    }
}

/// Guests and peers choose their keys, so the hash depends on a secret that none of them sees.
#[derive(Clone, Copy)]
pub(super) struct Hasher(pub(super) [u64; 3]);

impl Hasher {
    #[inline(always)]
    pub(super) fn hash(&self, key: Key) -> Hash {
        fn fold(a: u64, b: u64) -> u64 {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        }
        let [first, second, third] = self.0;
        Hash(fold(fold(key.0 ^ first, key.1 ^ second), third))
    }
}

pub(super) type Buckets<M> = <M as Memory>::Slice<Handle>;

pub(super) struct Shard<M: Memory> {
    /// Empty, or a power of two long.
    buckets: Buckets<M>,
    values: usize,
}

impl<M: Memory> Shard<M> {
    #[inline(always)]
    pub(super) fn head(&self, hash: Hash) -> Handle {
        let mask = self.buckets.len().wrapping_sub(1);
        let bucket = self.buckets.get(hash.0 as usize & mask);
        bucket.copied().unwrap_or_default()
    }

    /// Makes `handle` the head of its chain, and returns the former one.
    #[inline(always)]
    pub(super) fn replace_head(&mut self, hash: Hash, handle: Handle) -> Handle {
        let mask = self.buckets.len().wrapping_sub(1);
        let bucket = self.buckets.get_mut(hash.0 as usize & mask);
        bucket.map_or(Handle::NONE, |head| mem::replace(head, handle))
    }

    #[inline(always)]
    pub(super) fn count(&mut self, change: isize) {
        self.values = self.values.wrapping_add_signed(change);
    }

    /// The length that it must grow to before it takes another value.
    #[inline(always)]
    pub(super) fn wanted_len(&self) -> Option<usize> {
        let len = self.buckets.len();
        (self.values >= len).then(|| FIRST_SHARD_LEN.max(2 * len))
    }

    /// Switches to longer buckets. The chains of those returned are the caller's to move.
    pub(super) fn grow(&mut self, buckets: Buckets<M>) -> Option<Buckets<M>> {
        (buckets.len() > self.buckets.len()).then(|| mem::replace(&mut self.buckets, buckets))
    }
}

pub(super) struct Index<M: Memory>(M::Block<Shard<M>, SHARDS>);

impl<M: Memory> Index<M> {
    pub(super) fn new() -> Option<Self> {
        M::block(|_| Shard {
            buckets: Default::default(),
            values: 0,
        })
        .map(Self)
    }

    #[inline(always)]
    pub(super) fn shard(&self, number: u8) -> &Shard<M> {
        &self.0[usize::from(number) % SHARDS]
    }

    #[inline(always)]
    pub(super) fn shard_mut(&mut self, number: u8) -> &mut Shard<M> {
        &mut self.0[usize::from(number) % SHARDS]
    }

    /// Releases the buckets of the shards that grew and have emptied since.
    pub(super) fn trim(&mut self) {
        for shard in self.0.iter_mut() {
            if shard.values == 0 && shard.buckets.len() > FIRST_SHARD_LEN {
                shard.buckets = Default::default();
            }
        }
    }
}
