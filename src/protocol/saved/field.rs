// SPDX-License-Identifier: GPL-2.0

//! How values become bytes in saved state.
//!
//! Integers are little-endian. A structure is its fields in the order given, and a variant is its
//! tag and its fields.

pub(super) type Output<'a> = core::slice::IterMut<'a, u8>;

pub(super) trait Field: Sized {
    fn put(&self, out: &mut Output<'_>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl<const N: usize> Field for [u8; N] {
    fn put(&self, out: &mut Output<'_>) {
        self.iter()
            .zip(out)
            .for_each(|(&byte, place)| *place = byte);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (bytes, rest) = input.split_first_chunk()?;
        *input = rest;
        Some(*bytes)
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Output<'_>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match bool::take(input)? {
            true => T::take(input).map(Some),
            false => Some(None),
        }
    }
}

/// Types that are written as another, with a conversion each way.
macro_rules! converted {
    ($($type:ty: $other:ty = $to:expr, $from:expr;)*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                let to: fn(Self) -> $other = $to;
                to(*self).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                <$other>::take(input).and_then($from)
            }
        }
    )*};
}

macro_rules! structs {
    ($($type:ty { $($field:ident),* })*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Field::take(input)?),* })
            }
        }
    )*};
}

macro_rules! enums {
    ($($type:ty { $($tag:literal $variant:ident $(($only:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Output<'_>) {
                match self {$(
                    Self::$variant $(($only))? $({ $($field),* })? => {
                        u8::put(&$tag, out);
                        $($only.put(out);)?
                        $($($field.put(out);)*)?
                    }
                )*}
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => {
                        $(let $only = Field::take(input)?;)?
                        $($(let $field = Field::take(input)?;)*)?
                        Some(Self::$variant $(($only))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

pub(super) use {converted, enums, structs};

converted! {
    u8: [u8; 1] = u8::to_le_bytes, |bytes| Some(Self::from_le_bytes(bytes));
    u16: [u8; 2] = u16::to_le_bytes, |bytes| Some(Self::from_le_bytes(bytes));
    u32: [u8; 4] = u32::to_le_bytes, |bytes| Some(Self::from_le_bytes(bytes));
    u64: [u8; 8] = u64::to_le_bytes, |bytes| Some(Self::from_le_bytes(bytes));
    bool: u8 = u8::from, |byte| (byte <= 1).then_some(byte == 1);
}
