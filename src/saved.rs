// SPDX-License-Identifier: GPL-2.0

//! The `saved` file, which carries a device's map from one load of the module to the next.

use kernel::prelude::*;

use crate::{
    device::Device,
    errno, glue,
    host::IdMap,
    protocol::{
        saved::{self, Interim, Record, SIZE},
        Function,
    },
    registry::Registry,
    served::Served,
};

/// A map that was handed back. Nothing changes it, so an offset in the file keeps its meaning.
pub(crate) struct Frozen {
    served: KBox<Served>,
    /// The page in which the last read ended, and the offset at which that page starts.
    page: usize,
    page_offset: u64,
}

impl Frozen {
    pub(crate) fn new(served: KBox<Served>) -> Self {
        Self {
            served,
            page: 0,
            page_offset: 0,
        }
    }

    pub(crate) fn copy_quotas(&self, map: &mut IdMap) {
        for function in Function::all() {
            map.set_quota(function, self.served.map.quota(function));
        }
    }

    fn read(&mut self, offset: u64, out: &mut [u8]) -> usize {
        if offset < self.page_offset {
            (self.page, self.page_offset) = (0, 0);
        }
        let mut filled = 0;
        while let Some(records) = saved::page(&self.served.map, self.page) {
            let mut start = self.page_offset;
            for record in records {
                let skip = offset.saturating_sub(start) as usize;
                start += SIZE as u64;
                if skip < SIZE {
                    let len = (SIZE - skip).min(out.len() - filled);
                    out[filled..][..len].copy_from_slice(&record.encode()[skip..][..len]);
                    filled += len;
                }
                if filled == out.len() {
                    return filled;
                }
            }
            (self.page, self.page_offset) = (self.page + 1, start);
            glue::yield_cpu();
        }
        filled
    }
}

/// Fills `out` from `offset` on, and returns how many bytes there were.
pub(crate) fn read(device: &Device, offset: u64, out: &mut [u8]) -> Result<usize> {
    let mut history = device.history.lock();
    Ok(history
        .frozen
        .as_mut()
        .ok_or(errno::NO_DATA)?
        .read(offset, out))
}

/// Merges whole records into the map, and returns how many bytes it took. As with any write, an
/// error is returned only if it comes first.
pub(crate) fn write(registry: &Registry, device: &Device, bytes: &[u8]) -> Result<usize> {
    let mut map = registry.find(device.ib_device()).ok_or(ENODEV)?;
    let interim = match glue::legacy_traits().times_handshakes {
        true => Interim::Timed,
        false => Interim::Untimed,
    };
    let mut merge = |bytes: &[u8]| {
        let record =
            Record::decode(bytes.first_chunk().ok_or(EINVAL)?).map_err(|_| errno::BAD_MESSAGE)?;
        let restored = saved::restore(&mut map, &record, interim);
        restored.map_err(|_| map.with_served(|_| ENOMEM).unwrap_or(ENODEV))
    };
    let mut taken = 0;
    for record in bytes.chunks(SIZE) {
        match merge(record) {
            Ok(()) => taken += SIZE,
            Err(error) if taken == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(taken)
}
