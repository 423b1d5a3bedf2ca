// SPDX-License-Identifier: GPL-2.0

//! The folders of numbers that a device and each of its functions have.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use anyhow::Result;

use crate::host::{list, read_number};

/// A folder of numbers. It is listed, so a newer module's counters show up too.
pub type Counts = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Statistics {
    pub by_state: Counts,
    pub total: u64,
    pub peak: u64,
    pub counters: Counts,
    pub drops: Counts,
    pub rejects_sent: Counts,
    pub rejects_received: Counts,
    pub timeouts: Counts,
    pub losses: Counts,
    pub setup: Counts,
}

impl Statistics {
    pub fn read(directory: &Path) -> Result<Self> {
        let counts = |folder| read_counts(&directory.join(folder));
        let mut by_state = counts("entries")?;
        Ok(Self {
            total: by_state.remove("total").unwrap_or(0),
            peak: by_state.remove("peak").unwrap_or(0),
            by_state,
            counters: counts("counters")?,
            drops: counts("drops")?,
            rejects_sent: counts("rejects_sent")?,
            rejects_received: counts("rejects_received")?,
            timeouts: counts("timeouts")?,
            losses: counts("losses")?,
            setup: counts("setup")?,
        })
    }

    /// The sum of each kind of failure that is known.
    pub fn failures(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
        let kinds = [
            ("rejects_sent", &self.rejects_sent),
            ("rejects_received", &self.rejects_received),
            ("timeouts", &self.timeouts),
            ("losses", &self.losses),
        ];
        kinds.into_iter().filter_map(|(kind, counts)| {
            Some((kind, counts.values().copied().reduce(u64::saturating_add)?))
        })
    }

    /// Leaves out what would be seen to fall, and then to leap when it is restored.
    pub fn withhold_counters(&mut self) {
        *self = Self {
            by_state: mem::take(&mut self.by_state),
            total: self.total,
            peak: self.peak,
            ..Self::default()
        };
    }
}

fn read_counts(folder: &Path) -> Result<Counts> {
    let count = |name: String| read_number(&folder.join(&name)).map(|count| (name, count));
    list(folder)?.into_iter().map(count).collect()
}
