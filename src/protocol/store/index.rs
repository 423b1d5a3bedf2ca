// SPDX-License-Identifier: GPL-2.0

//! The buckets of a table's hash indexes, and the hash.
//!
//! The buckets grow and shrink by linear hashing, a page at a time, so nothing ever rehashes more
//! than one page's chains.

use core::cell::Cell;

use super::{
    memory::{enlarge, next_room, Directory, Memory, Owned, Shortage},
    slab::Handle,
};

/// The buckets in one page. Each index of the table has the same number of them.
const PAGE_BUCKETS: usize = 1024;

/// Leads to the next value of a hash chain, from a bucket or from a value.
pub(super) type Link = Cell<Handle>;

pub(super) type Page<M> = Owned<M, Link, PAGE_BUCKETS>;

pub(super) fn new_page<M: Memory>() -> Option<Page<M>> {
    M::block(|_| Cell::new(Handle::END))
}

/// What finds a value. Words that a key does not need are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u32, pub u32, pub u32, pub u32);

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

/// The buckets of `KEYS` indexes, which grow and shrink together.
pub(super) struct Indexes<M: Memory, const KEYS: usize> {
    pages: M::Directory<Page<M>>,
    /// It never has fewer.
    least_pages: usize,
    /// The bits that would number the pages if there were a power of two of them.
    page_mask: usize,
    hash_key: HashKey,
}

#[expect(clippy::arithmetic_side_effects, reason = "it divides by a constant")]
impl<M: Memory, const KEYS: usize> Indexes<M, KEYS> {
    /// The buckets that each index has in one page. A power of two spares a division.
    const BUCKETS: usize = PAGE_BUCKETS / KEYS.next_power_of_two();

    pub(super) fn new(hash_key: HashKey, least_buckets: usize) -> Option<Self> {
        let least_pages = least_buckets.div_ceil(Self::BUCKETS);
        let mut indexes = Self {
            pages: Directory::with_room(least_pages)?,
            least_pages,
            page_mask: 0,
            hash_key,
        };
        for _ in 0..least_pages {
            indexes.pages.push(new_page::<M>()?);
        }
        indexes.update_mask();
        Some(indexes)
    }

    fn update_mask(&mut self) {
        self.page_mask = self.pages.len().next_power_of_two().wrapping_sub(1);
    }

    /// A key's bucket, which is in the key's own page or, if that is not there yet, in its buddy.
    #[inline(always)]
    pub(super) fn bucket(&self, index: usize, key: Key) -> Option<&Link> {
        let hash = self.hash_key.hash(key) as usize;
        let number = (hash / Self::BUCKETS) & self.page_mask;
        let page = self.pages.get(number).or_else(|| self.buddy(number))?;
        let first = index.wrapping_mul(Self::BUCKETS);
        page.items.get(first.wrapping_add(hash % Self::BUCKETS))
    }

    /// Puts a value at the start of its key's chain, if it has a key. `own` is the link that leads
    /// on from it.
    #[inline(always)]
    pub(super) fn chain(&self, index: usize, key: Option<Key>, handle: Handle, own: &Link) {
        if let Some(bucket) = key.and_then(|key| self.bucket(index, key)) {
            own.set(bucket.replace(handle));
        }
    }

    /// The buckets of a page, for each index in turn.
    pub(super) fn buckets_of(page: &Page<M>) -> impl Iterator<Item = &[Link]> {
        page.items.chunks_exact(Self::BUCKETS).take(KEYS)
    }

    /// Whether `len` values use up the buckets.
    pub(super) fn is_full(&self, len: usize) -> bool {
        len / Self::BUCKETS >= self.pages.len()
    }

    /// What it lacks to hold more than `len` values.
    pub(super) fn shortage(&self, len: usize) -> Option<Shortage> {
        self.is_full(len)
            .then(|| Shortage::Page(next_room(&self.pages)))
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
            self.update_mask();
        }
        number
    }

    /// Takes the last page away if `len` values use less than an eighth of the buckets. The caller
    /// must rehash it.
    pub(super) fn shrink(&mut self, len: usize) -> Option<Page<M>> {
        let pages = self.pages.len();
        if pages <= self.least_pages || len >= pages.saturating_mul(Self::BUCKETS / 8) {
            return None;
        }
        let page = self.pages.pop();
        self.update_mask();
        page
    }
}
