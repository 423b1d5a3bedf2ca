// SPDX-License-Identifier: GPL-2.0

//! Stands in for the kernel's `pin-init` crate: values that are built where they will stay.
//!
//! It does not check that a field which must stay pinned is marked `#[pin]`. The native build
//! checks that, on the same source.

#![no_std]

use core::{convert::Infallible, marker::PhantomData, mem, ptr};

pub use macros::pin_data;

/// Builds a `T` that may rely on its address.
///
/// # Safety
///
/// On success the slot must hold a valid `T`, and on failure nothing that needs dropping.
pub unsafe trait PinInit<T, E = Infallible>: Sized {
    /// # Safety
    ///
    /// `slot` must be valid for writes. The value must never move.
    unsafe fn initialize(self, slot: *mut T) -> Result<(), E>;
}

// SAFETY: It writes a whole `T`.
unsafe impl<T> PinInit<T> for T {
    unsafe fn initialize(self, slot: *mut T) -> Result<(), Infallible> {
        // SAFETY: The caller's slot is valid for writes.
        unsafe { slot.write(self) };
        Ok(())
    }
}

struct Closure<F, T, E>(F, PhantomData<fn(*mut T) -> E>);

// SAFETY: Whoever made it has promised this of the closure.
unsafe impl<F: FnOnce(*mut T) -> Result<(), E>, T, E> PinInit<T, E> for Closure<F, T, E> {
    unsafe fn initialize(self, slot: *mut T) -> Result<(), E> {
        (self.0)(slot)
    }
}

/// # Safety
///
/// `fill` must keep the promises of [`PinInit`].
pub unsafe fn pin_init_from_closure<T, E>(
    fill: impl FnOnce(*mut T) -> Result<(), E>,
) -> impl PinInit<T, E> {
    Closure(fill, PhantomData)
}

/// Drops a part that was built, if building the rest fails.
///
/// # Invariants
///
/// It owns the value that it points to.
#[doc(hidden)]
pub struct Built<T: ?Sized>(*mut T);

impl<T: ?Sized> Built<T> {
    /// # Safety
    ///
    /// `part` must point to a valid value, which nothing else will drop.
    pub unsafe fn new(part: *mut T) -> Self {
        Self(part)
    }
}

impl<T: ?Sized> Drop for Built<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariants the value is valid, and has no other owner.
        unsafe { self.0.drop_in_place() }
    }
}

pub fn pin_init_array_from_fn<I: PinInit<T, E>, const N: usize, T, E>(
    mut element: impl FnMut(usize) -> I,
) -> impl PinInit<[T; N], E> {
    let fill = move |slot: *mut [T; N]| {
        let first = slot.cast::<T>();
        for index in 0..N {
            let built = Built(ptr::slice_from_raw_parts_mut(first, index));
            // SAFETY: The element is within the slot, and is as pinned as the slot is.
            unsafe { element(index).initialize(first.add(index)) }?;
            mem::forget(built);
        }
        Ok(())
    };
    Closure(fill, PhantomData)
}

/// Builds a structure in place. A field is `name`, `name: value` or `name <- initializer`.
#[macro_export]
macro_rules! pin_init {
    ($type:ident { $($fields:tt)* }) => {
        $crate::pin_init!($type { $($fields)* } ? ::core::convert::Infallible)
    };
    ($type:ident { $($fields:tt)* } ? $error:ty) => {{
        let fill = move |slot: *mut $type| -> ::core::result::Result<(), $error> {
            $crate::pin_init!(@fill $type, slot, [], $($fields)*,);
            Ok(())
        };
        // SAFETY: `fill` builds every field, or fails and drops those that it had built.
        unsafe { $crate::pin_init_from_closure(fill) }
    }};

    (@fill $type:ident, $slot:ident, [$($done:ident)*], $(,)?) => {
        // Never run, but it compiles only if each field was named once.
        #[allow(unreachable_code, clippy::diverging_sub_expression)]
        let _ = || $type { $($done: ::core::unreachable!()),* };
    };
    (@fill $type:ident, $slot:ident, $done:tt, $field:ident, $($rest:tt)*) => {
        $crate::pin_init!(@fill $type, $slot, $done, $field: $field, $($rest)*)
    };
    (@fill $type:ident, $slot:ident, $done:tt, $field:ident: $value:expr, $($rest:tt)*) => {
        let value = $value;
        // SAFETY: The field is within the slot.
        unsafe { (&raw mut (*$slot).$field).write(value) };
        $crate::pin_init!(@next $type, $slot, $done, $field, $($rest)*)
    };
    (@fill $type:ident, $slot:ident, $done:tt, $field:ident <- $init:expr, $($rest:tt)*) => {
        let init = $init;
        // SAFETY: The field is within the slot, and is as pinned as the slot is.
        unsafe { $crate::PinInit::initialize(init, &raw mut (*$slot).$field) }?;
        $crate::pin_init!(@next $type, $slot, $done, $field, $($rest)*)
    };
    (@next $type:ident, $slot:ident, [$($done:ident)*], $field:ident, $($rest:tt)*) => {
        // SAFETY: The field has just been built, and has no other owner until all are.
        let built = unsafe { $crate::Built::new(&raw mut (*$slot).$field) };
        $crate::pin_init!(@fill $type, $slot, [$($done)* $field], $($rest)*);
        ::core::mem::forget(built);
    };
}
