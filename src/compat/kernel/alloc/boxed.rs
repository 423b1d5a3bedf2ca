// SPDX-License-Identifier: GPL-2.0

//! `KBox`.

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
pub struct KBox<T>(Room<T>);

impl<T> KBox<T> {
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let room = Room::<T>::new(1, flags, false)?;
        // SAFETY: There is room for one.
        unsafe { room.start().write(value) };
        Ok(Self(room))
    }

    pub fn pin_init<E>(init: impl PinInit<T, E>, flags: Flags) -> Result<Pin<Self>>
    where
        Error: From<E>,
    {
        let room = Room::new(1, flags, false).map_err(Into::<Error>::into)?;
        // SAFETY: There is room for one, and the value stays there until it is dropped.
        unsafe {
            init.initialize(room.start())?;
            Ok(Pin::new_unchecked(Self(room)))
        }
    }
}

impl<T> Unpin for KBox<T> {}

impl<T> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type invariants.
        unsafe { &*self.0.start() }
    }
}

impl<T> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type invariants.
        unsafe { &mut *self.0.start() }
    }
}

impl<T> Drop for KBox<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and this is its last use.
        unsafe { self.0.start().drop_in_place() }
    }
}
