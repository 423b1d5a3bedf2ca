// SPDX-License-Identifier: GPL-2.0

//! Runs scenarios against the protocol core, with a simulated clock.

use crate::play::{Device, Failure, Player};
use crate::replay::Stage;
use crate::script::{Action, Change, Scenario, LAST_FUNCTION};
use mad::Mad;
use protocol::saved::Interim;
use protocol::{FreeReason, Function, Instant, Link, Seed, SimulatedDevice, Verdict};
use std::collections::HashSet;
use std::time::Duration;
use std::{array, io};

/// The interface id that a function's GID has at first.
pub fn port_guid(port: u8, function: u8) -> u64 {
    standin::default_guid(0, port, function.into())
}

/// The map's randomness, the same for the same `number`.
pub fn seed(number: u64) -> Seed {
    let mut random = fastrand::Rng::with_seed(number);
    Seed {
        hash_key: array::from_fn(|_| random.u64(..)),
        first_id: random.u32(..),
    }
}

/// The core, behind the entry points that the driver has.
pub struct Host {
    pub core: SimulatedDevice,
    guids: [[u64; Function::COUNT]; 2],
}

impl Host {
    pub fn new(seed_number: u64) -> Self {
        let guid = |port, function| match function {
            ..=LAST_FUNCTION => port_guid(port, function),
            _ => 0,
        };
        let mut core = SimulatedDevice::new(seed(seed_number)).expect("the heap does not fail");
        core.host.qps = Some(HashSet::new());
        Self {
            core,
            guids: [1, 2].map(|port| array::from_fn(|function| guid(port, function as u8))),
        }
    }

    /// Moves the clock on to `time`, and frees what is due by then.
    pub fn advance(&mut self, time: Duration) {
        // A capture's times can be anything, and the core's clock lasts a century.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let nanos = time.min(CENTURY).as_nanos() as u64;
        self.core.advance_to(Instant::from_nanos(nanos));
    }
}

impl Stage for Host {
    fn wait_until(&mut self, time: Duration) {
        self.advance(time);
    }

    fn assign(&mut self, port: u8, function: u8, guid: u64) -> io::Result<()> {
        let guids = &mut self.guids[usize::from(port == 2)];
        for known in guids.iter_mut().filter(|known| **known == guid) {
            *known = 0;
        }
        guids[usize::from(function)] = guid;
        Ok(())
    }
}

fn status(verdict: Verdict, outbound: bool) -> i32 {
    match verdict {
        Verdict::Pass(_) => 0,
        Verdict::Drop(reason) => reason.errno(outbound),
    }
}

fn numbered(function: u8) -> io::Result<Function> {
    Function::new(function.into()).ok_or(io::ErrorKind::InvalidInput.into())
}

impl Device for Host {
    fn multiplex(&mut self, port: u8, function: u8, mad: &mut Mad) -> io::Result<i32> {
        self.core.port = port;
        Ok(status(
            self.core.multiplex(function.into(), &mut mad.0),
            true,
        ))
    }

    fn demux(&mut self, port: u8, function: Option<&mut i32>, mad: &mut Mad) -> io::Result<i32> {
        let link = function.as_ref().map_or(Link::Roce, |_| Link::InfiniBand);
        self.core.port = port;
        self.core.host.guids = self.guids[usize::from(port == 2)];
        let verdict = self.core.demux(link, &mut mad.0);
        if let (Some(function), Verdict::Pass(Some(chosen))) = (function, verdict) {
            *function = chosen.number().into();
        }
        Ok(status(verdict, false))
    }

    fn reset(&mut self, function: u8) -> io::Result<()> {
        self.core.map.purge(numbered(function)?, FreeReason::Reset);
        Ok(())
    }

    fn create_qp(&mut self, function: u8, qpn: u32) -> io::Result<()> {
        if let Some(qps) = &mut self.core.host.qps {
            qps.insert((numbered(function)?, qpn));
        }
        Ok(())
    }

    fn destroy_qp(&mut self, function: u8, qpn: u32) -> io::Result<()> {
        if let Some(qps) = &mut self.core.host.qps {
            qps.remove(&(numbered(function)?, qpn));
        }
        Ok(())
    }

    fn set_quota(&mut self, function: u8, entries: u32) -> io::Result<()> {
        self.core.map.set_quota(numbered(function)?, Some(entries));
        Ok(())
    }

    fn port_guid(&self, port: u8, function: u8) -> u64 {
        port_guid(port, function)
    }
}

/// There is no C code here to attach to or to detach from.
pub fn can_run(scenario: &Scenario) -> bool {
    !scenario.hands_over()
}

/// The kind of C code that an upgrade passes through. Seeds take turns, from that of Linux 7.3.
pub fn c_code(seed_number: u64) -> Interim {
    match seed_number % 2 {
        0 => Interim::Timed,
        _ => Interim::Untimed,
    }
}

/// Returns the first line that does not hold.
pub fn run(scenario: &Scenario, seed_number: u64) -> Option<Failure> {
    run_with(scenario, seed_number, |_| {})
}

/// As [`run`], and calls `after_step` after each step that holds.
pub fn run_with(
    scenario: &Scenario,
    seed_number: u64,
    mut after_step: impl FnMut(&mut SimulatedDevice),
) -> Option<Failure> {
    let (mut host, mut player) = (Host::new(seed_number), Player::default());
    for (time, line) in scenario.steps() {
        host.advance(time);
        if line.action == Action::Change(Change::Upgrade) {
            host.core.upgrade_through(c_code(seed_number));
        }
        let played = player.play(line, &mut host);
        if let Some(cause) = played.unwrap_or_else(|error| Some(error.to_string())) {
            return Some(Failure::new(time, line, cause));
        }
        after_step(&mut host.core);
    }
    None
}
