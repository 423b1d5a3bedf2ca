// SPDX-License-Identifier: GPL-2.0

//! Runs scenarios in a guest, against whatever serves the stand-in devices, on real timers.
//!
//! Each scenario gets a device of its own. Attaching, detaching and upgrading affect all devices, so
//! scenarios run side by side only if they do so at the same times.

mod loader;
mod stand_in;

use crate::play::{Failure, Player};
use crate::script::{Action, Change, Line, Scenario, Server};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{io, thread};

pub use loader::{server, Loader};
pub use stand_in::StandIn;

/// A failure mentions any longer delay, which may be its cause.
const NOTABLE_DELAY: Duration = Duration::from_millis(500);

/// Returns each scenario's result, and leaves the same code serving as it found.
///
/// `module` is the content of `mlx4_cm_pv.ko`, which `attach`, `detach` and `upgrade` need.
pub fn run(scenarios: &[&Scenario], module: Option<&[u8]>) -> io::Result<Vec<Option<Failure>>> {
    let loader = Loader { module };
    let usual = server();
    let mut results: Vec<_> = scenarios.iter().map(|_| None).collect();
    let mut groups: BTreeMap<Vec<_>, Vec<usize>> = BTreeMap::new();

    pin_program()?;
    for (index, scenario) in scenarios.iter().enumerate() {
        groups.entry(scenario.changes()).or_default().push(index);
    }
    // A rehearsal brings the command's files into memory, so that the clock does not leap later.
    if groups
        .keys()
        .flatten()
        .any(|step| step.1 == Change::Upgrade)
    {
        loader.switch_to(Server::Module)?;
        loader.make(Change::Upgrade)?;
    }
    for (changes, mut group) in groups {
        // A batch lasts as long as its longest scenario.
        group.sort_by_cached_key(|&index| scenarios[index].steps().last().map(|step| step.0));
        for batch in group.rchunks(standin::MAX_DEVICES as usize) {
            loader.switch_to(changes.first().map_or(usual, |first| first.1.before()))?;
            let lanes = (0..)
                .zip(batch)
                .map(|(device, &index)| Lane::new(device, scenarios[index]));
            let mut lanes = lanes.collect::<io::Result<Vec<_>>>()?;
            run_side_by_side(&mut lanes, &loader)?;
            for (lane, &index) in lanes.iter_mut().zip(batch) {
                results[index] = lane.failure.take();
            }
        }
    }
    loader.switch_to(usual)?;
    Ok(results)
}

/// A guest that skips idle time would leap ahead while it waits for a page of this program.
pub fn pin_program() -> io::Result<()> {
    // SAFETY: The call takes no pointer, and changes the content of no memory.
    match unsafe { libc::mlockall(libc::MCL_CURRENT) } {
        0 => Ok(()),
        _ => Err(io::Error::other(format!(
            "cannot lock memory: {}; --kernel needs root",
            io::Error::last_os_error()
        ))),
    }
}

fn run_side_by_side(lanes: &mut [Lane<'_>], loader: &Loader<'_>) -> io::Result<()> {
    let mut steps: Vec<(usize, Duration, usize, &Line)> = Vec::new();
    for (index, lane) in lanes.iter().enumerate() {
        // Each change is a phase, so that all lanes have reached it before any goes on.
        let mut phase = 0;
        for (time, line) in lane.scenario.steps() {
            let change = usize::from(matches!(line.action, Action::Change(_)));
            steps.push((phase + change, time, index, line));
            phase += 2 * change;
        }
    }
    steps.sort_by_key(|&(phase, time, ..)| (phase, time));

    let (start, mut changed) = (Instant::now(), None);
    for (phase, time, index, line) in steps {
        let lane = &mut lanes[index];
        if lane.failure.is_some() {
            continue;
        }
        thread::sleep(time.saturating_sub(start.elapsed()));
        if let Action::Change(change) = line.action {
            if changed.replace(phase) != Some(phase) {
                loader.make(change)?;
            }
        } else if let Some(mut cause) = lane.player.play(line, &mut lane.device)? {
            let delay = start.elapsed().saturating_sub(time);
            if delay > NOTABLE_DELAY {
                cause += &format!(" (the line ran {:.1} s late)", delay.as_secs_f64());
            }
            lane.failure = Some(Failure::new(time, line, cause));
        }
    }
    Ok(())
}

struct Lane<'a> {
    scenario: &'a Scenario,
    device: StandIn,
    player: Player,
    failure: Option<Failure>,
}

impl<'a> Lane<'a> {
    fn new(index: u32, scenario: &'a Scenario) -> io::Result<Self> {
        // No more than it needs, since each costs the module a tree in sysfs.
        let vfs = scenario.last_function().max(1);
        Ok(Self {
            scenario,
            device: StandIn::new(index, vfs, scenario.fresh)?,
            player: Player::default(),
            failure: None,
        })
    }
}
