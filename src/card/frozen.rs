// SPDX-License-Identifier: GPL-2.0

//! A map that was handed back, which the next take-over or the next module picks up from.

use kernel::prelude::*;

use super::host::IdMap;
use crate::{
    bindings,
    protocol::saved::{self, Record, SIZE},
};

/// Nothing changes the map, so an offset in its saved form keeps its meaning between reads.
pub(super) struct Frozen {
    map: KBox<IdMap>,
    /// The page in which the last read ended, and the offset at which that page starts.
    page: usize,
    page_offset: u64,
}

impl Frozen {
    pub(super) fn new(map: KBox<IdMap>) -> Self {
        Self {
            map,
            page: 0,
            page_offset: 0,
        }
    }

    /// Visits the records of a page, and says whether there is such a page.
    pub(super) fn visit_page(&self, page: usize, visit: &mut dyn FnMut(Record)) -> bool {
        bindings::yield_cpu();
        saved::visit_page(&self.map, page, visit)
    }

    /// Fills `out` with its encoded records from `offset` on, and returns how many bytes it gave.
    pub(super) fn read(&mut self, offset: u64, out: &mut [u8]) -> usize {
        if offset < self.page_offset {
            self.page = 0;
            self.page_offset = 0;
        }
        let mut filled = 0;
        loop {
            let mut start = self.page_offset;
            let is_page = self.visit_page(self.page, &mut |record| {
                let skip = offset.saturating_sub(start) as usize;
                let len = SIZE.saturating_sub(skip).min(out.len() - filled);
                start += SIZE as u64;
                if len != 0 {
                    out[filled..][..len].copy_from_slice(&record.encode()[skip..][..len]);
                    filled += len;
                }
            });
            if !is_page || filled == out.len() {
                return filled;
            }
            self.page += 1;
            self.page_offset = start;
        }
    }
}
