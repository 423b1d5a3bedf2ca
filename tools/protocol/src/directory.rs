// SPDX-License-Identifier: GPL-2.0

//! The host's vector as a directory. The store's tests, which compile it alone, include this too.

use crate::Directory;

impl<T> Directory<T> for Vec<T> {
    fn with_room(room: usize) -> Option<Self> {
        Some(Self::with_capacity(room))
    }

    fn room(&self) -> usize {
        self.capacity()
    }

    fn push(&mut self, item: T) {
        assert!(
            self.len() < self.capacity(),
            "a directory was to grow by itself"
        );
        Self::push(self, item);
    }

    fn pop(&mut self) -> Option<T> {
        Self::pop(self)
    }

    fn append(&mut self, other: Self) {
        other
            .into_iter()
            .for_each(|item| Directory::push(self, item));
    }
}
