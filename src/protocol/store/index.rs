// SPDX-License-Identifier: GPL-2.0

//! The buckets of a table's two hash indexes, and the hash.
//!
//! The buckets grow and shrink by linear hashing, a page at a time, so nothing ever rehashes more
//! than one page's chains.

use core::mem::replace;

use super::{
    memory::{doubled, enlarge, Memory, Owned, Shortage},
    slab::Handle,
};

/// The buckets of each index in one page.
pub(super) const BUCKETS: usize = 512;

/// Ends a chain. No slab has such a slot.
pub(super) const END: Handle = Handle(u32::MAX);

/// The start of a chain in each index.
pub(super) type Chains = [Handle; 2];
pub(super) type Page<M> = Owned<M, Chains, BUCKETS>;

/// Selects a value's first key, and its index.
pub(crate) const FIRST: bool = false;
/// Selects the second.
pub(crate) const SECOND: bool = true;

pub(super) fn pick([first, second]: &mut Chains, by: bool) -> &mut Handle {
    match by {
        FIRST => first,
        SECOND => second,
    }
}

/// What finds a value. Words that a key does not need are 0, and cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(
    pub(crate) u32,
    pub(crate) u32,
    pub(crate) u32,
    pub(crate) u32,
);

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

pub(crate) struct Index<M: Memory> {
    pages: M::Slice<Option<Page<M>>>,
    buckets: usize,
    /// Fewer values than this can spare a page.
    sparse_below: usize,
    /// The hash bits that would number the pages if there were a power of two of them.
    mask: usize,
    pub(super) hash_key: HashKey,
}

impl<M: Memory> Index<M> {
    pub(super) fn new(hash_key: HashKey) -> Self {
        Self {
            hash_key,
            pages: Default::default(),
            buckets: 0,
            sparse_below: 0,
            mask: 0,
        }
    }

    /// The page for a hash or, if that is not there yet, its buddy.
    #[inline(always)]
    fn page_of(&self, hash: u32) -> Option<(usize, &Page<M>)> {
        let page = |number| Some((number, self.pages.get::<usize>(number)?.as_ref()?));
        let number = (hash as usize / BUCKETS) & self.mask;
        page(number).or_else(|| page(number & (self.mask >> 1)))
    }

    #[inline(always)]
    pub(super) fn chains(&self, key: Key) -> Option<&Chains> {
        let hash = self.hash_key.hash(key);
        self.page_of(hash)?.1.items.get(hash as usize % BUCKETS)
    }

    #[inline(always)]
    pub(super) fn bucket(&mut self, key: Key, by: bool) -> Option<&mut Handle> {
        let hash = self.hash_key.hash(key);
        let (number, _) = self.page_of(hash)?;
        let page = self.pages.get_mut(number)?.as_mut()?;
        Some(pick(page.items.get_mut(hash as usize % BUCKETS)?, by))
    }

    /// Puts `handle` at the start of its chains, and what must follow it into `next`.
    #[inline(always)]
    pub(super) fn chain(&mut self, handle: Handle, keys: [Option<Key>; 2], next: &mut Chains) {
        if let Some(bucket) = keys[0].and_then(
            #[inline(always)]
            |key| self.bucket(key, FIRST),
        ) {
            next[0] = replace(bucket, handle);
        }
        if let Some(bucket) = keys[1].and_then(
            #[inline(always)]
            |key| self.bucket(key, SECOND),
        ) {
            next[1] = replace(bucket, handle);
        }
    }

    pub(super) fn is_full(&self, len: usize) -> bool {
        len >= self.buckets
    }

    /// What it lacks to hold more than `len` values.
    pub(super) fn shortage(&self, len: usize) -> Option<Shortage> {
        self.is_full(len)
            .then(|| match self.pages.get(self.buckets / BUCKETS) {
                Some(_) => Shortage::Page,
                None => Shortage::Pages(doubled(self.pages.len())),
            })
    }

    pub(super) fn add_directory(&mut self, pages: M::Slice<Option<Page<M>>>) {
        enlarge(&mut self.pages, pages);
    }

    fn resize(&mut self, buckets: usize) {
        self.buckets = buckets;
        self.sparse_below = if buckets > BUCKETS { buckets / 8 } else { 0 };
        self.mask = (buckets / BUCKETS).next_power_of_two().wrapping_sub(1);
    }

    /// The page that shares its hashes with the last one, but for one bit, and that last one.
    fn buddies(&mut self) -> Option<(&mut Page<M>, &mut Page<M>)> {
        let last = (self.buckets / BUCKETS).checked_sub(1)?;
        let (below, above) = self.pages.split_at_mut_checked(last)?;
        let buddy = below.get_mut(last & (self.mask >> 1))?;
        Some((buddy.as_mut()?, above.first_mut()?.as_mut()?))
    }

    /// Adds a page. `split` gets each pair of buckets that now share one's values, the old one
    /// first, and the hash bit that tells them apart.
    pub(super) fn grow(
        &mut self,
        page: Page<M>,
        mut split: impl FnMut(&mut Chains, &mut Chains, u32),
    ) {
        let Some(place) = self.pages.get_mut(self.buckets / BUCKETS) else {
            return;
        };
        *place = Some(page);
        self.resize(self.buckets.saturating_add(BUCKETS));
        let bit = (self.mask ^ (self.mask >> 1)).wrapping_mul(BUCKETS) as u32;
        if let Some((old, new)) = self.buddies() {
            for (old, new) in old.items.iter_mut().zip(&mut new.items) {
                split(old, new, bit);
            }
        }
    }

    /// Whether `len` values need an eighth of the buckets at most. The last page always stays.
    pub(super) fn is_sparse(&self, len: usize) -> bool {
        len < self.sparse_below
    }

    /// Releases a page. `merge` gets each bucket that stays, with the one that it takes over.
    pub(super) fn shrink(&mut self, mut merge: impl FnMut(&mut Chains, Chains)) {
        let Some((kept, released)) = self.buddies() else {
            return;
        };
        for (kept, &released) in kept.items.iter_mut().zip(&released.items) {
            merge(kept, released);
        }
        self.resize(self.buckets.saturating_sub(BUCKETS));
        if let Some(place) = self.pages.get_mut(self.buckets / BUCKETS) {
            *place = None;
        }
    }
}
