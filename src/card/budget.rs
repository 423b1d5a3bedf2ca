// SPDX-License-Identifier: GPL-2.0

//! The memory that a hand-over needs, and getting it before any MAD is held up.
//!
//! Reclaim can take minutes, and can wait for storage that needs one of the MADs that are held.
//! So a hand-over first works out what it needs and has that much reclaimed, while the handlers
//! still run. With them locked out, it only uses memory that is free.

use kernel::prelude::*;

use super::{
    host::{IdMap, KernelMemory},
    state::Card,
};
use crate::{
    bindings::{self, memory, Held, IbDevice, Table},
    protocol::{Memory, Owned, BYTES_PER_ITEM},
};

const MIB: u64 = 1 << 20;

/// What a hand-over leaves for everyone else. It also covers an empty map and the files in sysfs.
const MARGIN: u64 = 8 * MIB;

/// What a hand-back may use however little is available: each entry left is a connection lost.
const LEAST_ALLOWANCE: u64 = MIB;

/// With this much to spare, reclaim can be patient and still leave the OOM killer far away.
const PLENTY: u64 = 256 * MIB;

pub(crate) struct Budget {
    pub(super) entries: u64,
    pub(super) requests: u64,
    bytes: u64,
}

impl Budget {
    /// For a card that has no records.
    pub(crate) const NOTHING: Self = Self {
        entries: 0,
        requests: 0,
        bytes: 0,
    };

    pub(crate) fn to_take_over(held: &Held<'_>) -> Self {
        let [entries, requests] = Table::BOTH.map(|table| {
            let mut records = 0;
            _ = held.for_each(table, |_| {
                records += 1;
                Ok::<(), Error>(())
            });
            records
        });
        Self {
            entries,
            requests,
            bytes: (entries + requests) * BYTES_PER_ITEM as u64,
        }
    }

    /// Locks the card for one page at a time.
    pub(crate) fn to_hand_back(card: &Card) -> Result<Self> {
        let traits = bindings::legacy_traits();
        let entries = Spread::measure(card, |map, page, spread| {
            map.entry_page(page)?
                .for_each(|entry| spread.add(entry.pv_cm_id));
            Some(())
        })?;
        let requests = Spread::measure(card, |map, page, spread| {
            map.request_page(page)?.for_each(|(_, id)| spread.add(id));
            Some(())
        })?;
        Ok(Self {
            entries: entries.ids,
            requests: requests.ids,
            bytes: entries.ids * u64::from(traits.entry_size)
                + requests.ids * u64::from(traits.request_size)
                + (entries.nodes + requests.nodes) * u64::from(traits.xarray_node_size),
        })
    }

    /// What `MemAvailable` must be.
    pub(crate) fn bytes_with_margin(&self) -> u64 {
        self.bytes + MARGIN
    }

    /// Has all of it reclaimed, or logs the figures and fails.
    pub(crate) fn reclaim_all(&self, device: &IbDevice) -> Result {
        let needed = self.bytes_with_margin();
        let had = match memory::available() {
            available if available < needed => available,
            _ => self.make_room(),
        };
        if had >= needed {
            return Ok(());
        }
        pr_err!(
            "{}: taking over needs {} KiB of memory, and {} KiB are available\n",
            device.name().as_str(),
            needed.div_ceil(1024),
            had / 1024
        );
        Err(ENOMEM)
    }

    /// Has as much of it reclaimed as can be, and returns how many records that is enough for.
    /// It may use half of the margin, since what is available wavers after the command has checked.
    pub(super) fn reclaim_what_can_be(&self) -> u64 {
        let room = self
            .make_room()
            .saturating_sub(MARGIN / 2)
            .max(LEAST_ALLOWANCE);
        if room >= self.bytes {
            return u64::MAX;
        }
        room.saturating_mul(self.entries + self.requests) / self.bytes
    }

    fn make_room(&self) -> u64 {
        let needed = self.bytes_with_margin();
        let available = memory::available();
        memory::make_room(needed.min(available), available >= needed + PLENTY)
    }
}

/// What an xarray takes to hold a set of ids.
struct Footprint {
    ids: u64,
    nodes: u64,
}

/// How a set of ids lies in each of 1,024 equal ranges. The C code keeps its records in xarrays,
/// whose nodes cover 64 ids each, so scattered ids cost it several times what dense ones do.
struct Spread(Owned<KernelMemory, Range, 1024>);

struct Range {
    count: u32,
    lowest: u32,
    highest: u32,
}

impl Spread {
    const RANGE_BITS: u32 = 22;
    const NODE_BITS: usize = 6;

    /// `add_page` adds the ids of one page of the map, unless there is no such page.
    fn measure(
        card: &Card,
        add_page: impl Fn(&IdMap, usize, &mut Self) -> Option<()>,
    ) -> Result<Footprint> {
        let empty = |_| Range {
            count: 0,
            lowest: u32::MAX,
            highest: 0,
        };
        let mut spread = Self(KernelMemory::block(empty).ok_or(ENOMEM)?);
        let mut page = 0;
        while let Some(Some(())) =
            card.with_served(|served| add_page(&served.map, page, &mut spread))
        {
            page += 1;
            bindings::yield_cpu();
        }
        let ranges = || spread.0.items.iter().filter(|range| range.count != 0);
        Ok(Footprint {
            ids: ranges().map(|range| u64::from(range.count)).sum(),
            nodes: ranges().map(Self::most_nodes).sum(),
        })
    }

    fn add(&mut self, id: u32) {
        if let Some(range) = self.0.items.get_mut((id >> Self::RANGE_BITS) as usize) {
            range.count += 1;
            range.lowest = range.lowest.min(id);
            range.highest = range.highest.max(id);
        }
    }

    /// Each level of the tree has no more nodes than ids, nor than it takes to span them.
    fn most_nodes(range: &Range) -> u64 {
        let levels = (0..u32::BITS).step_by(Self::NODE_BITS).skip(1);
        let spanning = levels.map(|shift| (range.highest >> shift) - (range.lowest >> shift) + 1);
        spanning
            .map(|nodes| u64::from(nodes.min(range.count)))
            .sum()
    }
}
