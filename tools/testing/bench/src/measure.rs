// SPDX-License-Identifier: GPL-2.0

//! The runs that are measured, each on a device of its own.

use anyhow::Result;
use cm_bench::{HANDSHAKE, TEARDOWN};
use standin::{Device, Kind};

use crate::{
    kernel::{memory, wait_for_timers},
    traffic::{Cost, Traffic},
};

/// The whole life of some connections.
pub struct Life {
    pub connections: u32,
    pub handshake: Vec<Cost>,
    pub teardown: Vec<Cost>,
    /// Instructions of all the timer work that followed.
    pub timers: u64,
    /// Bytes held with all established, and once all had expired.
    pub established_bytes: i64,
    pub leftover_bytes: i64,
}

pub fn instructions(costs: &[Cost]) -> u64 {
    costs.iter().map(|cost| cost.instructions).sum()
}

impl Life {
    pub fn each(&self, total: u64) -> f64 {
        total as f64 / f64::from(self.connections)
    }

    pub fn handlers(&self) -> u64 {
        instructions(&self.handshake) + instructions(&self.teardown)
    }

    /// Instructions a connection.
    pub fn cost(&self) -> f64 {
        self.each(self.handlers() + self.timers)
    }

    pub fn bytes_each(&self) -> f64 {
        self.established_bytes as f64 / f64::from(self.connections)
    }

    pub fn costs(&self) -> impl Iterator<Item = &Cost> {
        self.handshake.iter().chain(&self.teardown)
    }

    pub fn longest_call(&self) -> u64 {
        self.costs().map(|cost| cost.longest).max().unwrap_or(0)
    }
}

/// Connects all, waits, disconnects all at once and waits again. `prepare` runs first.
pub fn life(connections: u32, prepare: impl FnOnce(&mut Traffic) -> Result<()>) -> Result<Life> {
    let device = Device::create(0, Kind::Master)?;
    let mut traffic = Traffic::new(&device, connections)?;
    // The first reading allocates inodes, and the first wait lets the probe's own work end.
    memory()?;
    wait_for_timers()?;
    let idle = wait_for_timers()?;
    let start = memory()?;
    prepare(&mut traffic)?;

    let handshake = traffic.run(&HANDSHAKE)?;
    let mut busy = wait_for_timers()?;
    let established_bytes = memory()? - start;
    let teardown = traffic.run(&TEARDOWN)?;
    busy += wait_for_timers()?;
    let leftover_bytes = memory()? - start;
    traffic.expect_freed()?;
    device.destroy()?;

    Ok(Life {
        connections,
        handshake,
        teardown,
        timers: busy.saturating_sub(2 * idle),
        established_bytes,
        leftover_bytes,
    })
}

/// Runs `action` with so many connections established.
pub fn while_established(connections: u32, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let device = Device::create(0, Kind::Master)?;
    let mut traffic = Traffic::new(&device, connections)?;
    traffic.run(&HANDSHAKE)?;
    action()?;
    traffic.run(&TEARDOWN)?;
    Ok(device.destroy()?)
}
