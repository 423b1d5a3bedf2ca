// SPDX-License-Identifier: GPL-2.0

//! Enums that are written as a table, so that all that is said of a variant is in one place.

/// Declares an enum with a row for each variant, and a method for each numbered column.
macro_rules! tabulate {
    (
        $(#[$meta:meta])*
        $vis:vis enum $enum:ident ($($number:tt $column:ident: $type:ty),*) {
            $($(#[$doc:meta])* $variant:ident $(= $value:literal)? => ($($cell:expr),*),)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $enum {
            $($(#[$doc])* $variant $(= $value)?,)*
        }

        impl $enum {
            /// Every variant, in order.
            $vis const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            const ROWS: &[($($type,)*)] = &[$(($($cell,)*)),*];

            /// Kernels are built without jump tables, so a `match` here would be a search.
            #[expect(clippy::indexing_slicing, reason = "each variant has a row")]
            const fn row(self) -> &'static ($($type,)*) {
                &Self::ROWS[(self as usize).wrapping_sub(Self::ALL[0] as usize)]
            }

            $(#[doc = concat!("Its ", stringify!($column), ".")]
            $vis const fn $column(self) -> $type {
                self.row().$number
            })*
        }
    };
}

pub(super) use tabulate;
