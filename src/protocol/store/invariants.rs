// SPDX-License-Identifier: GPL-2.0

//! How a table tells its owner that it has found itself inconsistent.

use core::cell::Cell;

/// Remembers the first invariant that was found broken, until the table's owner asks.
///
/// A bug must not panic the host. So the operation that meets one notes it here and gives up, and
/// the owner checks once, before it acts on what the table has told it.
#[derive(Default)]
pub(crate) struct Invariants {
    broken: Cell<Option<&'static str>>,
}

impl Invariants {
    /// Passes on a value that must be there. `what` says what it means if it is not.
    pub(super) fn require<T>(&self, value: Option<T>, what: &'static str) -> Option<T> {
        if value.is_none() {
            self.note_broken(what);
        }
        value
    }

    #[cold]
    pub(super) fn note_broken(&self, what: &'static str) {
        self.broken.set(self.broken.get().or(Some(what)));
    }

    /// Whether none has been found broken.
    pub(super) fn hold(&self) -> bool {
        self.broken.get().is_none()
    }

    pub(super) fn take_broken(&self) -> Option<&'static str> {
        self.broken.take()
    }
}
