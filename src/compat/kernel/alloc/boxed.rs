// SPDX-License-Identifier: GPL-2.0

//! `KBox` and `KVBox`.

use core::{
    ops::{Deref, DerefMut},
    pin::Pin,
};

use pin_init::PinInit;

use super::{AllocError, Flags, Room};
use crate::error::{Error, Result};

/// # Invariants
///
/// The room holds one valid `T`.
pub struct Box<T, const MAY_VMALLOC: bool>(Room<T>);

impl<T, const MAY_VMALLOC: bool> Box<T, MAY_VMALLOC> {
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let room = Room::<T>::new(1, flags, MAY_VMALLOC)?;
        // SAFETY: There is room for one.
        unsafe { room.start().write(value) };
        Ok(Self(room))
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, flags: Flags) -> Result<Pin<Self>>
    where
        Error: From<E>,
    {
        let room = Room::new(1, flags, MAY_VMALLOC).map_err(Into::<Error>::into)?;
        // SAFETY: There is room for one, and the value stays there until it is dropped.
        unsafe {
            init.initialize(room.start())?;
            Ok(Pin::new_unchecked(Self(room)))
        }
    }
}

impl<T, const MAY_VMALLOC: bool> Unpin for Box<T, MAY_VMALLOC> {}

impl<T, const MAY_VMALLOC: bool> Deref for Box<T, MAY_VMALLOC> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariants the value is valid, and borrowing `self` borrows it.
        unsafe { &*self.0.start() }
    }
}

impl<T, const MAY_VMALLOC: bool> DerefMut for Box<T, MAY_VMALLOC> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariants the value is valid, and borrowing `self` borrows it.
        unsafe { &mut *self.0.start() }
    }
}

impl<T, const MAY_VMALLOC: bool> Drop for Box<T, MAY_VMALLOC> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the value is valid, and this is its last use.
        unsafe { self.0.start().drop_in_place() }
    }
}
