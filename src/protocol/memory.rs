// SPDX-License-Identifier: GPL-2.0

//! How the map gets memory without allocating under its lock.
//!
//! An operation that lacks room changes nothing and reports a [`Shortage`]. The caller unlocks,
//! allocates, locks again, hands over the [`Supply`] and repeats the operation.

use core::ops::DerefMut;

use super::{
    id_map::{Entries, IdMap},
    requests::RequestTable,
    table::{Need, Part},
};

/// A fallible allocator.
pub trait Memory {
    /// An owned array.
    type Block<T, const N: usize>: DerefMut<Target = [T; N]>;

    /// An owned slice. The default is empty, and holds no memory.
    type Slice<T>: DerefMut<Target = [T]> + Default;

    /// Allocates an array whose element `i` is `element(i)`.
    fn block<T, const N: usize>(element: impl FnMut(usize) -> T) -> Option<Self::Block<T, N>>;

    /// Allocates a slice of `len` default values.
    fn slice<T: Default>(len: usize) -> Option<Self::Slice<T>>;
}

/// Memory that an operation needs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    for_requests: bool,
    need: Need,
}

/// The memory that meets a [`Shortage`].
pub struct Supply<M: Memory>(Destination<M>);

enum Destination<M: Memory> {
    Entries(<Entries<M> as Grows>::Part),
    Requests(<RequestTable<M> as Grows>::Part),
}

/// Names the parts of a table, so that its parameters are spelled out once.
pub(super) trait Grows {
    type Part;
}

impl Shortage {
    pub(super) fn of_entries(need: Need) -> Self {
        Self {
            for_requests: false,
            need,
        }
    }

    pub(super) fn of_requests(need: Need) -> Self {
        Self {
            for_requests: true,
            need,
        }
    }

    /// Allocates it, with no access to the map.
    pub fn allocate<M: Memory>(self) -> Option<Supply<M>> {
        Some(Supply(if self.for_requests {
            Destination::Requests(Part::allocate(self.need)?)
        } else {
            Destination::Entries(Part::allocate(self.need)?)
        }))
    }
}

impl<M: Memory> IdMap<M> {
    /// Takes the memory in, or drops it if another caller met the shortage meanwhile.
    pub fn supply(&mut self, supply: Supply<M>) {
        match supply.0 {
            Destination::Entries(part) => self.entries.install(part),
            Destination::Requests(part) => self.requests.table.install(part),
        }
    }
}
