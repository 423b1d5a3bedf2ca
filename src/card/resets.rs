// SPDX-License-Identifier: GPL-2.0

//! The resets of a card's functions that nobody has acted on yet.

use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};

use crate::protocol::Function;

/// A reset is reported in an interrupt, so it is only noted here.
pub(super) struct PendingResets {
    /// Whether any of `marks` may be set.
    any: Atomic<u32>,
    /// For each function 0, or one more than the C code's next wire id at its latest reset.
    marks: [Atomic<u32>; Function::COUNT],
}

/// The latest reset of a function.
#[derive(Clone, Copy)]
pub(super) struct Reset {
    c_code_next_id: u32,
}

impl Reset {
    /// Whether it has ended an entry in the C code's table. The C code counts its wire ids up, so
    /// those that it has given out since, up to `next_id`, belong to the function's new life.
    pub(super) fn has_ended(self, pv_cm_id: u32, next_id: u32) -> bool {
        pv_cm_id.wrapping_sub(self.c_code_next_id) >= next_id.wrapping_sub(self.c_code_next_id)
    }
}

impl PendingResets {
    pub(super) fn new() -> Self {
        Self {
            any: Atomic::new(0),
            marks: core::array::from_fn(|_| Atomic::new(0)),
        }
    }

    pub(super) fn note(&self, function: Function, c_code_next_id: u32) {
        if let Some(mark) = self.marks.get(usize::from(function.number())) {
            mark.store(c_code_next_id.saturating_add(1), Relaxed);
            self.any.store(1, Release);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.any.load(Relaxed) == 0
    }

    /// Takes each function's reset out, as the iterator reaches it.
    pub(super) fn take(&self) -> impl Iterator<Item = (Function, Reset)> + '_ {
        self.any.xchg(0, Full);
        Function::all()
            .zip(&self.marks)
            .filter_map(|(function, mark)| {
                let c_code_next_id = mark.xchg(0, Relaxed).checked_sub(1)?;
                Some((function, Reset { c_code_next_id }))
            })
    }
}
