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
#[derive(Default)]
pub(crate) struct Chains([Cell<Handle>; 2]);

impl Chains {
    #[expect(clippy::indexing_slicing, reason = "a bool is 0 or 1")]
    pub(super) fn of(&self, by: bool) -> &Cell<Handle> {
        &self.0[usize::from(by)]
    }

    /// Puts the value that has these at the start of a bucket's chain.
    pub(super) fn enter(&self, by: bool, bucket: Bucket<'_>, handle: Handle) {
        bucket.inspect(|it| self.of(by).set(it.replace(handle)));
    }
}

pub(super) type Bucket<'a> = Option<&'a Cell<Handle>>;
pub(super) type Page<M> = Owned<M, Chains, BUCKETS>;

/// What finds a value. Words that a key does not need are 0, and cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u32, pub u32, pub u32, pub u32);

/// A value's [`FIRST`] and [`SECOND`] keys, where it has them.
pub(crate) type Keys = [Option<Key>; 2];

/// The random secret of a table's hash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HashKey(pub(crate) [u64; 5]);

impl HashKey {
    /// Vector multiply-shift, which is strongly universal (Dietzfelbinger, 1996): whatever two keys
    /// an attacker picks without the secret, they share a bucket no more often than by chance.
    /// No hash leaves the table, and neither does the order of its buckets.
    fn hash(&self, key: Key) -> u32 {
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
    mask: u32,
    /// Fewer values than this can spare a page.
    pub(super) sparse_below: usize,
    hash_key: HashKey,
}

impl<M: Memory> Index<M> {
    pub(super) fn new(hash_key: HashKey, least_buckets: usize) -> Option<Self> {
        let least_pages = least_buckets.div_ceil(BUCKETS);
        let mut index = Self {
            pages: Directory::with_room(least_pages)?,
            least_pages,
            mask: 0,
            sparse_below: 0,
            hash_key,
        };
        for _ in 0..least_pages {
            index.pages.push(M::block(|_| Chains::default())?);
        }
        index.count_pages();
        Some(index)
    }

    /// It is in the key's own page or, if that is not there yet, in its buddy.
    #[inline(always)]
    pub(super) fn bucket(&self, by: bool, key: Option<Key>) -> Bucket<'_> {
        let hash = self.hash_key.hash(key?);
        let number = ((hash >> BUCKETS.ilog2()) & self.mask) as usize;
        let page = (self.pages.get(number)).or_else(|| self.buddy(number));
        Some(page?.items.get(hash as usize % BUCKETS)?.of(by))
    }

    pub(super) fn is_full(&self, len: usize) -> bool {
        len / BUCKETS >= self.pages.len()
    }

    /// What it lacks to hold more than `len` values.
    pub(super) fn shortage(&self, len: usize) -> Option<Shortage> {
        self.is_full(len)
            .then(|| Shortage::Page(next_room(&self.pages)))
    }

    fn count_pages(&mut self) {
        let pages = self.pages.len();
        self.mask = pages.next_power_of_two().wrapping_sub(1) as u32;
        let spare = if pages > self.least_pages { pages } else { 0 };
        self.sparse_below = spare.saturating_mul(BUCKETS / 8);
    }

    /// The page that has another's values until that is added. Its number lacks the top bit.
    pub(super) fn buddy(&self, number: usize) -> Option<&Page<M>> {
        self.pages.get(number ^ (1 << number.checked_ilog2()?))
    }

    /// Adds a page if it fits, and returns its number. The caller must rehash its buddy.
    pub(super) fn grow(&mut self, page: Page<M>, directory: M::Directory<Page<M>>) -> usize {
        let number = self.pages.len();
        if enlarge(&mut self.pages, directory) {
            self.pages.push(page);
            self.count_pages();
        }
        number
    }

    /// Takes the last page away. The caller must rehash it.
    pub(super) fn shrink(&mut self) -> Option<Page<M>> {
        let page = self.pages.pop();
        self.count_pages();
        page
    }
}
