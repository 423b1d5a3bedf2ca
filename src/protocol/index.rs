// SPDX-License-Identifier: GPL-2.0

//! The buckets of a chained hash table; the links are in the values.
//!
//! It is split into shards that double one at a time, so that no call rehashes more than a small
//! part of it.

use super::{arena::Handle, memory::Memory};

const SHARDS: usize = 64;
const FIRST_SHARD_LEN: usize = 128;

/// A shard doubles when it has this many buckets or fewer. At seven for eight values, two indexes
/// that have just doubled take 14 bytes a value.
#[inline(always)]
fn too_few_buckets(values: usize) -> usize {
    values.wrapping_mul(7) / (8 * SHARDS)
}

/// What a value is looked up by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64, pub(super) u64);

#[derive(Clone, Copy, Default)]
pub(super) struct Hash(u32);

impl Hash {
    pub(super) fn shard(self) -> u8 {
        self.0 as u8 % SHARDS as u8
    }

    /// Past the end if `len` is 0.
    fn bucket(self, len: usize) -> usize {
        (self.0 as usize / SHARDS) & len.wrapping_sub(1)
    }
}

/// Guests and peers choose their keys, so the hash depends on a secret that none of them sees.
#[derive(Clone, Copy)]
pub(super) struct Hasher {
    secret: [u64; 3],
    /// Between 1 and 1 1/16, with 32 bits of fraction.
    slope: u64,
}

impl Hasher {
    pub(super) fn new(secret: [u64; 3]) -> Self {
        let mut hasher = Self { secret, slope: 0 };
        hasher.slope = (1 << 32) | u64::from(hasher.mix(Key(0, u64::MAX)).0 >> 4);
        hasher
    }

    #[inline(always)]
    pub(super) fn mix(&self, key: Key) -> Hash {
        fn fold(a: u64, b: u64) -> u64 {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        }
        let [first, second, third] = self.secret;
        Hash(fold(fold(key.0 ^ first, key.1 ^ second), third) as u32)
    }

    /// For 32-bit keys that come from a counter. Consecutive ones never collide, and where those
    /// a table's length apart fall is secret, so a guest cannot pick which of its ids to keep.
    #[inline(always)]
    pub(super) fn stretch(&self, key: Key) -> Hash {
        Hash((key.0.wrapping_mul(self.slope) >> 32) as u32)
    }
}

pub(super) type Buckets<M> = <M as Memory>::Slice<Handle>;

/// The head of the chain for `hash`, unless there are no buckets.
#[inline(always)]
pub(super) fn chain(buckets: &mut [Handle], hash: Hash) -> Option<&mut Handle> {
    buckets.get_mut(hash.bucket(buckets.len()))
}

/// Each shard is empty, or a power of two long. The hash spreads the values evenly over them.
pub(super) struct Index<M: Memory>(M::Block<Buckets<M>, SHARDS>);

impl<M: Memory> Index<M> {
    pub(super) fn new() -> Option<Self> {
        M::block(|_| Default::default()).map(Self)
    }

    #[inline(always)]
    pub(super) fn shard(&mut self, number: u8) -> &mut Buckets<M> {
        &mut self.0[usize::from(number) % SHARDS]
    }

    #[inline(always)]
    pub(super) fn head(&self, hash: Hash) -> Option<Handle> {
        let buckets = &self.0[usize::from(hash.shard()) % SHARDS];
        buckets.get(hash.bucket(buckets.len())).copied()
    }

    /// The head of a chain, if its shard is long enough for a table of more than `values`.
    #[inline(always)]
    pub(super) fn head_with_room(&mut self, hash: Hash, values: usize) -> Option<&mut Handle> {
        let buckets = self.shard(hash.shard());
        if buckets.len() <= too_few_buckets(values) {
            return None;
        }
        chain(buckets, hash)
    }

    /// The base-2 logarithm of a shard's length in a table of more than `values`.
    pub(super) fn order_for(values: usize) -> u8 {
        (too_few_buckets(values) + 1)
            .max(FIRST_SHARD_LEN)
            .next_power_of_two()
            .trailing_zeros() as u8
    }

    /// Releases the buckets of an empty table.
    pub(super) fn clear(&mut self) {
        self.0.fill_with(Default::default);
    }
}
