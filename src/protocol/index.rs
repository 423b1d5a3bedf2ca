// SPDX-License-Identifier: GPL-2.0

//! The buckets of a chained hash table; the links are in the values.
//!
//! It is split into shards that double one at a time, so that no call rehashes more than a small
//! part of it.

use super::{arena::Handle, memory::Memory};

const SHARDS: usize = 128;
const FIRST_SHARD_LEN: usize = 64;

/// What a value is looked up by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64, pub(super) u64);

#[derive(Clone, Copy)]
pub(super) struct Hash(u64);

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
        hasher.slope = (1 << 32) | (hasher.mix(Key(0, u64::MAX)).0 >> 36);
        hasher
    }

    #[inline(always)]
    pub(super) fn mix(&self, key: Key) -> Hash {
        fn fold(a: u64, b: u64) -> u64 {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        }
        let [first, second, third] = self.secret;
        Hash(fold(fold(key.0 ^ first, key.1 ^ second), third))
    }

    /// For 32-bit keys that come from a counter. Consecutive ones never collide, and where those
    /// a table's length apart fall is secret, so a guest cannot pick which of its ids to keep.
    #[inline(always)]
    pub(super) fn stretch(&self, key: Key) -> Hash {
        Hash(key.0.wrapping_mul(self.slope) >> 32)
    }
}

pub(super) type Buckets<M> = <M as Memory>::Slice<Handle>;

/// The head of the chain for `hash`, unless there are no buckets.
#[inline(always)]
pub(super) fn chain(buckets: &mut [Handle], hash: Hash) -> Option<&mut Handle> {
    buckets.get_mut(hash.bucket(buckets.len()))
}

pub(super) struct Shard<M: Memory> {
    /// Empty, or a power of two long.
    buckets: Buckets<M>,
    values: usize,
}

impl<M: Memory> Shard<M> {
    #[inline(always)]
    pub(super) fn head(&self, hash: Hash) -> Option<Handle> {
        self.buckets.get(hash.bucket(self.buckets.len())).copied()
    }

    /// A place for one more value, or else the length that the shard must grow to.
    #[inline(always)]
    pub(super) fn vacancy(&mut self, hash: Hash) -> Result<Vacancy<'_>, usize> {
        let len = self.buckets.len();
        match self.buckets.get_mut(hash.bucket(len)) {
            Some(head) if self.values < len => Ok(Vacancy {
                head,
                values: &mut self.values,
            }),
            _ => Err(FIRST_SHARD_LEN.max(len.wrapping_mul(2))),
        }
    }

    /// The head of the chain that a value is about to leave.
    #[inline(always)]
    pub(super) fn take_one(&mut self, hash: Hash) -> Option<&mut Handle> {
        self.values = self.values.wrapping_sub(1);
        chain(&mut self.buckets, hash)
    }

    /// Switches to longer buckets, after `relink` has moved each chain into them.
    #[inline(always)]
    pub(super) fn grow(
        &mut self,
        mut buckets: Buckets<M>,
        mut relink: impl FnMut(Handle, &mut [Handle]),
    ) {
        if buckets.len() > self.buckets.len() {
            let new = &mut *buckets;
            for &head in self.buckets.iter().filter(|&&head| head != Handle::NONE) {
                relink(head, new);
            }
            self.buckets = buckets;
        }
    }
}

/// The head of a chain whose shard has room. Nothing changes unless it is filled.
pub(super) struct Vacancy<'a> {
    head: &'a mut Handle,
    values: &'a mut usize,
}

impl Vacancy<'_> {
    /// What the new value must link to.
    #[inline(always)]
    pub(super) fn next(&self) -> Handle {
        *self.head
    }

    #[inline(always)]
    pub(super) fn fill(self, handle: Handle) {
        *self.head = handle;
        *self.values = self.values.wrapping_add(1);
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

    /// Releases the buckets of the shards that have emptied.
    pub(super) fn trim(&mut self) {
        for shard in self.0.iter_mut() {
            if shard.values == 0 && !shard.buckets.is_empty() {
                shard.buckets = Default::default();
            }
        }
    }
}
