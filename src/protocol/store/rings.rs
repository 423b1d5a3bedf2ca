// SPDX-License-Identifier: GPL-2.0

//! Circular doubly linked lists of numbered nodes, like the kernel's `list_head`.
//!
//! A list's head is a node too, so a node can leave its list without knowing which that is.

use core::mem::replace;

/// Nodes from here up are heads.
const FIRST_HEAD: u32 = 1 << 31;

/// The node that heads list `number`.
pub(super) const fn head(number: usize) -> u32 {
    FIRST_HEAD | number as u32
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

    /// Begins to put `node`, whose links these are, after the last node of a list, and returns the node
    /// before it. [`Rings::set_next`] must tell that one, and [`Rings::close_gap`] any former
    /// neighbours. The steps are apart so that a caller with the node in hand need not find it again.
    #[inline(always)]
    pub(super) fn enter(&mut self, node: u32, heads: &mut [Self], list: usize) -> u32 {
        let last = heads
            .get_mut(list)
            .map(|it| replace(&mut it.previous, node));
        let (previous, next) = (last.unwrap_or(node), head(list));
        *self = Self { previous, next };
        previous
    }
}

/// Nodes other than heads, each of which is in one of a set of lists at most.
pub(super) trait Nodes {
    fn links(&mut self, node: u32) -> Option<&mut Links>;
}

/// A set of lists: their nodes and their heads.
pub(super) struct Rings<'a, N>(pub(super) N, pub(super) &'a mut [Links]);

impl<N: Nodes> Rings<'_, N> {
    #[inline(always)]
    fn edit(&mut self, node: u32, change: impl FnOnce(&mut Links)) {
        if let Some(links) = self.0.links(node) {
            change(links);
        } else if let Some(links) = self.1.get_mut((node ^ FIRST_HEAD) as usize) {
            change(links);
        }
    }

    pub(super) fn first(&self, list: usize) -> Option<u32> {
        Some(self.1.get(list)?.next).filter(|&node| node < FIRST_HEAD)
    }

    pub(super) fn unlink(&mut self, node: u32) {
        if let Some(old) = self.0.links(node).map(|it| replace(it, Links::alone(node))) {
            self.close_gap(old);
        }
    }

    /// Moves `node` to the end of `list`, from whichever list it is in.
    pub(super) fn push(&mut self, list: usize, node: u32) {
        self.unlink(node);
        if let Some(last) = self.0.links(node).map(|it| it.enter(node, self.1, list)) {
            self.set_next(last, node);
        }
    }

    /// Joins the former neighbours of a node that had the links `old`.
    #[inline(always)]
    pub(super) fn close_gap(&mut self, old: Links) {
        self.join(old.previous, old.next);
    }

    #[inline(always)]
    pub(super) fn set_next(&mut self, node: u32, next: u32) {
        self.edit(node, |links| links.next = next);
    }

    /// Moves all of list `from` to the end of list `to`.
    pub(super) fn append(&mut self, from: usize, to: usize) {
        let Some(links) = self.1.get_mut(from).filter(|it| it.next != head(from)) else {
            return;
        };
        let moved = replace(links, Links::alone(head(from)));
        if let Some(&Links { previous, .. }) = self.1.get(to) {
            self.join(previous, moved.next);
            self.join(moved.previous, head(to));
        }
    }

    #[inline(always)]
    fn join(&mut self, previous: u32, next: u32) {
        self.set_next(previous, next);
        self.edit(next, |links| links.previous = previous);
    }
}
