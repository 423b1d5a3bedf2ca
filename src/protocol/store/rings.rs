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

    /// Begins to move `node`, whose links these are, to the end of a list. [`Rings::finish`] must
    /// follow. It takes two steps so that a caller with the node in hand need not find it again.
    #[inline(always)]
    pub(super) fn start(&mut self, node: u32, heads: &mut [Self], list: usize) -> Option<Move> {
        let last = &mut heads
            .get_mut(list)
            .filter(|it| it.previous != node)?
            .previous;
        let (previous, next) = (replace(last, node), head(list));
        let old = replace(self, Self { previous, next });
        Some(Move {
            node,
            previous,
            old,
        })
    }
}

/// What a node's neighbours have yet to learn.
#[must_use]
pub(super) struct Move {
    node: u32,
    previous: u32,
    old: Links,
}

/// Nodes other than heads, each of which is in one of a set of lists at most.
pub(super) trait Nodes {
    fn links(&mut self, node: u32) -> Option<&mut Links>;
}

/// A set of lists: their nodes and their heads.
pub(super) struct Rings<'a, N>(pub(super) N, pub(super) &'a mut [Links]);

impl<N: Nodes> Rings<'_, N> {
    #[inline(always)]
    fn links(&mut self, node: u32) -> Option<&mut Links> {
        match node.checked_sub(FIRST_HEAD) {
            Some(list) => self.1.get_mut(list as usize),
            None => self.0.links(node),
        }
    }

    pub(super) fn first(&self, list: usize) -> Option<u32> {
        Some(self.1.get(list)?.next).filter(|&node| node < FIRST_HEAD)
    }

    pub(super) fn unlink(&mut self, node: u32) {
        if let Some(old) = self.0.links(node).map(|it| replace(it, Links::alone(node))) {
            self.close_gap(node, old);
        }
    }

    /// Moves `node` to the end of `list`, from whichever list it is in.
    pub(super) fn push(&mut self, list: usize, node: u32) {
        let started = self
            .0
            .links(node)
            .and_then(|it| it.start(node, self.1, list));
        self.finish(started);
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, started: Option<Move>) {
        if let Some(Move {
            node,
            previous,
            old,
        }) = started
        {
            self.close_gap(node, old);
            if let Some(links) = self.links(previous) {
                links.next = node;
            }
        }
    }

    /// Joins the former neighbours of a node that had the links `old`.
    #[inline(always)]
    pub(super) fn close_gap(&mut self, node: u32, old: Links) {
        if old.next != node {
            self.join(old.previous, old.next);
        }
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
        if let Some(links) = self.links(previous) {
            links.next = next;
        }
        if let Some(links) = self.links(next) {
            links.previous = previous;
        }
    }
}
