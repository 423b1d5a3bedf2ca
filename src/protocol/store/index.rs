// SPDX-License-Identifier: GPL-2.0

//! The buckets of a table's two hash indexes, and the hash.
//!
//! The buckets grow and shrink by linear hashing, a page at a time, so nothing ever rehashes more
//! than one page's chains.

use core::cell::Cell;

use super::{
    memory::{enlarge, next_room, Directory, Memory, Owned, Shortage},
    slab::Handle,
};

/// The buckets of each index in one page.
const BUCKETS: usize = 512;

/// Selects a value's first key, and its index.
pub(crate) const FIRST: bool = false;
/// Selects the second.
pub(crate) const SECOND: bool = true;

/// Where a chain of each index goes on, from a bucket or from a value.
pub(super) struct Chains(Cell<Handle>, Cell<Handle>);

impl Chains {
    pub(super) fn ended() -> Self {
        Self(Cell::new(Handle::END), Cell::new(Handle::END))
    }

    pub(super) fn of(&self, by: bool) -> &Cell<Handle> {
        match by {
            FIRST => &self.0,
            SECOND => &self.1,
        }
    }
}

pub(super) type Page<M> = Owned<M, Chains, BUCKETS>;

pub(super) fn empty_page<M: Memory>() -> Option<Page<M>> {
    M::block(|_| Chains::ended())
}

/// What finds a value. Words that a key does not need are 0, and cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(
    pub(crate) u32,
    pub(crate) u32,
    pub(crate) u32,
    pub(crate) u32,
);

/// A value's [`FIRST`] and [`SECOND`] keys, where it has them.
pub(crate) type Keys = [Option<Key>; 2];

/// The random secret of a table's hash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HashKey(pub(crate) [u64; 5]);

impl HashKey {
    /// Vector multiply-shift, which is strongly universal (Dietzfelbinger, 1996): whatever two keys
    /// an attacker picks without the secret, they share a bucket no more often than by chance.
    /// No hash leaves the table, and neither does the order of its buckets.
    #[inline(always)]
    pub(super) fn hash(&self, key: Key) -> u32 {
        let [a, b, c, d, offset] = self.0;
        let terms = [(a, key.0), (b, key.1), (c, key.2), (d, key.3)];
        let sum = terms.iter().fold(offset, |sum, &(factor, word)| {
            sum.wrapping_add(factor.wrapping_mul(word.into()))
        });
        // An unlucky secret would bunch evenly spaced keys. This scatters the top half of the sum,
        // and as a permutation of it keeps the guarantee.
        (sum.swap_bytes() as u32)
            .wrapping_mul(0x9e37_79b1)
            .swap_bytes()
    }
}

pub(super) struct Index<M: Memory> {
    pages: M::Directory<Page<M>>,
    /// It never has fewer.
    least_pages: usize,
    /// The hash bits that would number the pages if there were a power of two of them.
    mask: usize,
    /// The highest of those bits, in which a page differs from its buddy.
    top_bit: usize,
    /// It is full with this many values.
    buckets: usize,
    /// Fewer values than this can spare a page.
    pub(super) sparse_below: usize,
    pub(super) hash_key: HashKey,
}

impl<M: Memory> Index<M> {
    pub(super) fn new(hash_key: HashKey, least_buckets: usize) -> Option<Self> {
        let least_pages = least_buckets.div_ceil(BUCKETS);
        let mut index = Self {
            pages: Directory::with_room(least_pages)?,
            least_pages,
            mask: 0,
            top_bit: 0,
            buckets: 0,
            sparse_below: 0,
            hash_key,
        };
        for _ in 0..least_pages {
            index.pages.push(empty_page::<M>()?);
        }
        index.count_pages();
        Some(index)
    }

    /// It is in the key's own page or, if that is not there yet, in its buddy.
    #[inline(always)]
    pub(super) fn bucket(&self, by: bool, key: Option<Key>) -> Option<&Cell<Handle>> {
        let hash = self.hash_key.hash(key?) as usize;
        let number = (hash / BUCKETS) & self.mask;
        let page = (self.pages.get(number)).or_else(|| self.pages.get(number ^ self.top_bit));
        Some(page?.items.get(hash % BUCKETS)?.of(by))
    }

    /// Puts `handle` at the start of its chains, and what must follow it into `next`.
    #[inline(always)]
    pub(super) fn chain(&self, [first, second]: Keys, handle: Handle, next: &Chains) {
        if let Some(bucket) = self.bucket(FIRST, first) {
            next.0.set(bucket.replace(handle));
        }
        if let Some(bucket) = self.bucket(SECOND, second) {
            next.1.set(bucket.replace(handle));
        }
    }

    pub(super) fn is_full(&self, len: usize) -> bool {
        len >= self.buckets
    }

    /// What it lacks to hold more than `len` values.
    pub(super) fn shortage(&self, len: usize) -> Option<Shortage> {
        self.is_full(len)
            .then(|| Shortage::Page(next_room(&self.pages)))
    }

    fn count_pages(&mut self) {
        let pages = self.pages.len();
        self.mask = pages.next_power_of_two().wrapping_sub(1);
        self.top_bit = pages.next_power_of_two() / 2;
        self.buckets = pages.saturating_mul(BUCKETS);
        self.sparse_below = if pages > self.least_pages {
            self.buckets / 8
        } else {
            0
        };
    }

    /// Each bucket of the last page, after its buddy, whose hashes differ in one bit.
    fn buddies(&self) -> impl Iterator<Item = (&Chains, &Chains)> {
        let pair = self.pages.split_last().and_then(|(last, others)| {
            let buddy = others.get(others.len() ^ self.top_bit)?;
            Some(buddy.items.iter().zip(&last.items))
        });
        pair.into_iter().flatten()
    }

    /// Adds a page. `split` gets each pair of buckets that now share one's values, the old one
    /// first, and the hash bit that tells them apart.
    pub(super) fn grow(
        &mut self,
        page: Page<M>,
        directory: M::Directory<Page<M>>,
        split: impl Fn(&Chains, &Chains, u32),
    ) {
        if enlarge(&mut self.pages, directory) {
            self.pages.push(page);
            self.count_pages();
            let bit = self.top_bit.wrapping_mul(BUCKETS) as u32;
            self.buddies().for_each(|(old, new)| split(old, new, bit));
        }
    }

    /// Releases a page. `merge` gets each bucket that stays, with the one that it takes over.
    pub(super) fn shrink(&mut self, merge: impl Fn(&Chains, &Chains)) {
        self.buddies().for_each(|(kept, gone)| merge(kept, gone));
        self.pages.pop();
        self.count_pages();
    }
}
