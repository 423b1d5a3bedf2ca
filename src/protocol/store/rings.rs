// SPDX-License-Identifier: GPL-2.0

//! Circular doubly linked lists of numbered nodes, like the kernel's `list_head`.
//!
//! A list's head is a node too, so a node can leave its list without knowing which that is.

/// Nodes from here up are heads.
const FIRST_HEAD: u32 = 1 << 31;

/// The node that heads list `number`.
pub(super) const fn head(number: usize) -> u32 {
    FIRST_HEAD | number as u32
}

/// The list that `node` heads, if it is a head.
pub(super) fn list_of(node: u32) -> Option<usize> {
    node.checked_sub(FIRST_HEAD).map(|number| number as usize)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    previous: u32,
    next: u32,
}

impl Links {
    /// Those of an empty list's head, or of a node that is in no list.
    pub(super) const fn alone(node: u32) -> Self {
        Self {
            previous: node,
            next: node,
        }
    }
}

/// A set of nodes, each of which is in one list at most.
pub(super) trait Rings {
    fn links(&mut self, node: u32) -> Option<&mut Links>;

    fn first(&mut self, list: usize) -> Option<u32> {
        Some(self.links(head(list))?.next).filter(|&node| node != head(list))
    }

    fn unlink(&mut self, node: u32) {
        self.relink(node, Links::alone(node));
    }

    /// Moves `node` to the end of `list`, from whichever list it is in.
    fn push(&mut self, list: usize, node: u32) {
        let next = head(list);
        let Some(links) = self.links(next).filter(|links| links.previous != node) else {
            return;
        };
        let previous = core::mem::replace(&mut links.previous, node);
        self.relink(node, Links { previous, next });
        if let Some(links) = self.links(previous) {
            links.next = node;
        }
    }

    /// Moves all of list `from` to the end of list `to`.
    fn append(&mut self, from: usize, to: usize) {
        let (from, to) = (head(from), head(to));
        let Some(links) = self.links(from).filter(|links| links.next != from) else {
            return;
        };
        let moved = core::mem::replace(links, Links::alone(from));
        if let Some(&mut Links { previous, .. }) = self.links(to) {
            self.join(previous, moved.next);
            self.join(moved.previous, to);
        }
    }

    /// Gives `node` other links, and closes the gap that it leaves.
    fn relink(&mut self, node: u32, new: Links) {
        let old = self.links(node).map(|links| core::mem::replace(links, new));
        if let Some(old) = old.filter(|old| old.next != node) {
            self.join(old.previous, old.next);
        }
    }

    fn join(&mut self, previous: u32, next: u32) {
        if let Some(links) = self.links(previous) {
            links.next = next;
        }
        if let Some(links) = self.links(next) {
            links.previous = previous;
        }
    }
}
