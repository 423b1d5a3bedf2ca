// SPDX-License-Identifier: GPL-2.0

//! Circular doubly linked lists of numbered nodes, like the kernel's `list_head`.
//!
//! A list's head is a node too, so a node can leave its list without knowing which that is.

use core::{
    cell::Cell,
    sync::atomic::{compiler_fence, Ordering},
};

/// Nodes from here up are heads, with their list's number in the low half.
pub(super) const FIRST_HEAD: u32 = 1 << 31;

/// The node that heads list `number`.
const fn head(number: usize) -> u32 {
    FIRST_HEAD | number as u32
}

#[derive(Clone, Default)]
pub(super) struct Links {
    next: Cell<u32>,
    previous: Cell<u32>,
}

impl Links {
    /// Those of a node that is in no list.
    pub(super) fn alone(node: u32) -> Self {
        let (previous, next) = (Cell::new(node), Cell::new(node));
        Self { previous, next }
    }

    /// Those of the head of an empty list.
    pub(super) fn empty(list: usize) -> Self {
        Self::alone(head(list))
    }

    /// Begins to put `node`, whose links these are, at the end of a list, and returns the node
    /// before it. [`Rings::set_next`] must tell that one. The steps are apart so that a caller with
    /// the node in hand need not find it again.
    pub(super) fn enter(&self, heads: &[Self], list: usize, node: u32) -> u32 {
        let last = heads.get(list).map_or(node, |it| it.previous.replace(node));
        self.previous.set(last);
        self.next.set(head(list));
        last
    }
}

/// The way to the links of a node that is not a head.
pub(super) trait Nodes<'a>: Fn(u32) -> Option<&'a Links> {}

impl<'a, F: Fn(u32) -> Option<&'a Links>> Nodes<'a> for F {}

/// A set of lists: their heads, and their other nodes.
pub(super) struct Rings<'a, N: Nodes<'a>>(pub(super) &'a [Links], pub(super) N);

impl<'a, N: Nodes<'a>> Rings<'a, N> {
    #[inline(always)]
    fn edit(&self, node: u32, change: impl FnOnce(&Links)) {
        if let Some(links) = self.1(node) {
            change(links);
        } else if let Some(links) = self.0.get(usize::from(node as u16)) {
            change(links);
            // It emits nothing, but keeps the compiler from merging the arms, which costs a jump.
            compiler_fence(Ordering::Release);
        }
    }

    #[inline(always)]
    pub(super) fn set_next(&self, node: u32, next: u32) {
        self.edit(node, |it| it.next.set(next));
    }

    #[inline(always)]
    fn join(&self, previous: u32, next: u32) {
        self.set_next(previous, next);
        self.edit(next, |it| it.previous.set(previous));
    }

    pub(super) fn first(&self, list: usize) -> Option<u32> {
        Some(self.0.get(list)?.next.get()).filter(|&node| node < FIRST_HEAD)
    }

    /// Joins the neighbours of a node that is about to be dropped, or pushed again.
    #[inline(always)]
    pub(super) fn bypass(&self, links: &Links) {
        self.join(links.previous.get(), links.next.get());
    }

    /// Leaves a node in no list.
    pub(super) fn unlink(&self, node: u32) {
        if let Some(links) = self.1(node) {
            self.join(links.previous.replace(node), links.next.replace(node));
        }
    }

    /// Moves a node to the end of `list`, from whichever list it is in.
    pub(super) fn move_to(&self, list: usize, node: u32) {
        if let Some(links) = self.1(node) {
            self.bypass(links);
            self.set_next(links.enter(self.0, list, node), node);
        }
    }

    /// Moves all of list `from` to the end of list `to`.
    pub(super) fn append(&self, from: usize, to: usize) {
        let heads = (self.0.get(from), self.0.get(to));
        if let (Some(first), (Some(source), Some(target))) = (self.first(from), heads) {
            self.join(target.previous.get(), first);
            self.join(source.previous.get(), head(to));
            self.join(head(from), head(from));
        }
    }
}
