// SPDX-License-Identifier: GPL-2.0

//! Circular doubly linked lists like the kernel's `list_head`, with numbers in place of pointers.
//!
//! A list's head is a node too, so a node can leave its list without knowing which that is.

use core::cell::Cell;

use super::invariants::Invariants;

/// Nodes from here up are heads, with their list's number in the other bits.
pub(super) const FIRST_HEAD: u32 = 1 << 31;

/// The node that heads list `number`.
const fn head(number: usize) -> u32 {
    FIRST_HEAD | number as u32
}

#[derive(Default)]
pub(super) struct Links {
    next: Cell<u32>,
    previous: Cell<u32>,
}

impl Links {
    /// The links of a node that is in no list.
    pub(super) fn alone(node: u32) -> Self {
        Self {
            next: Cell::new(node),
            previous: Cell::new(node),
        }
    }

    /// The links of the head of an empty list.
    pub(super) fn empty(list: usize) -> Self {
        Self::alone(head(list))
    }
}

/// A way to find the links of a node that is not a head.
pub(super) trait Nodes<'a>: Fn(u32) -> Option<&'a Links> {}

impl<'a, F: Fn(u32) -> Option<&'a Links>> Nodes<'a> for F {}

/// A view of some lists that share their nodes.
pub(super) struct Lists<'a, N: Nodes<'a>> {
    pub(super) heads: &'a [Links],
    pub(super) nodes: N,
    pub(super) invariants: &'a Invariants,
}

impl<'a, N: Nodes<'a>> Lists<'a, N> {
    fn links(&self, node: u32) -> Option<&'a Links> {
        let links = match node.checked_sub(FIRST_HEAD) {
            Some(list) => self.heads.get(list as usize),
            None => (self.nodes)(node),
        };
        self.invariants.require(links, "a list leads to no node")
    }

    fn join(&self, previous: u32, next: u32) -> Option<()> {
        self.links(previous)?.next.set(next);
        self.links(next)?.previous.set(previous);
        Some(())
    }

    pub(super) fn first(&self, list: usize) -> Option<u32> {
        let first = self.links(head(list))?.next.get();
        (first < FIRST_HEAD).then_some(first)
    }

    /// Leaves a node in no list.
    pub(super) fn unlink(&self, node: u32) -> Option<()> {
        let links = self.links(node)?;
        self.bypass(node, links)?;
        links.previous.set(node);
        links.next.set(node);
        Some(())
    }

    /// Adds a node that is in no list to the end of `list`.
    pub(super) fn push(&self, list: usize, node: u32) -> Option<()> {
        self.append(list, node, self.links(node)?)
    }

    /// Moves a node to the end of `list`, from whichever list it is in.
    #[inline(always)]
    pub(super) fn move_to(&self, list: usize, node: u32) -> Option<()> {
        let links = self.links(node)?;
        self.bypass(node, links)?;
        self.append(list, node, links)
    }

    /// Joins a node's neighbours to each other.
    #[inline(always)]
    fn bypass(&self, node: u32, links: &Links) -> Option<()> {
        let previous = self.links(links.previous.get())?;
        let next = self.links(links.next.get())?;
        if previous.next.get() != node || next.previous.get() != node {
            self.invariants.note_broken("a node is not in its list");
            return None;
        }
        previous.next.set(links.next.get());
        next.previous.set(links.previous.get());
        Some(())
    }

    fn append(&self, list: usize, node: u32, links: &Links) -> Option<()> {
        let last = self.links(head(list))?.previous.replace(node);
        links.previous.set(last);
        links.next.set(head(list));
        self.links(last)?.next.set(node);
        Some(())
    }

    /// Moves all of list `from` to the end of list `to`.
    pub(super) fn splice(&self, from: usize, to: usize) -> Option<()> {
        let first = self.first(from)?;
        self.join(self.links(head(to))?.previous.get(), first)?;
        self.join(self.links(head(from))?.previous.get(), head(to))?;
        self.join(head(from), head(from))
    }
}
