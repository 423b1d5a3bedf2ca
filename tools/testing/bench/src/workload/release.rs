// SPDX-License-Identifier: GPL-2.0

//! How a large map lets go: of memory, and of entries on time, without keeping handlers waiting.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{ensure, Context, Result};
use cm_bench::{connections, Connection, FUNCTIONS, HANDSHAKE, TEARDOWN};
use fastrand::Rng;

use super::{sleep, LARGE, MIB, QUIET_SECONDS};
use crate::{
    report::{grouped, Figure, Table, Target},
    side::Side,
    system::memory,
    trace::work_items,
    traffic::Traffic,
};

const HOLD: Duration = Duration::from_secs(30);
const PROMISED_SLACK: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The C code has a timer for each entry, so more would only cost minutes and gigabytes.
const MOST_FOR_THE_C_CODE: u32 = 2_000_000;

/// Runs `action`. For the module, gives the worst that a handler could meet meanwhile: it waits
/// for the longest call or batch of the cleanup, and is then the longest call itself.
fn longest_handler(
    side: &Side,
    traffic: &mut Traffic,
    when: &str,
    action: impl FnOnce(&mut Traffic) -> Result<()>,
) -> Result<Option<Figure>> {
    if !side.is_module() {
        return action(traffic).map(|()| None);
    }
    let batches = work_items(|it| it.ends_with("[mlx4_cm_pv]"), || action(traffic))?;
    let batch = batches.into_iter().max().context("the cleanup never ran")?;
    let call = traffic.longest_call;
    eprintln!("  the longest call took {call} instructions, and the longest batch {batch}");
    Ok(Some(Figure::new(
        Table::Pauses,
        format!("A handler waits and runs, {when}"),
        (call + call.max(batch)) as f64 / 1e6,
        Target::AtMost(2.0),
    )))
}

pub fn sparse(side: &Side, size: u32) -> Result<Vec<Figure>> {
    let mut all = connections(0..size);
    let mut traffic = Traffic::new(side, size)?;
    let mut figures = Vec::new();
    let sparse_target = match size {
        LARGE.. => Target::Percent(100.0),
        _ => Target::None,
    };
    let when = format!("as {} come and go", grouped(size, 0));
    let longest = longest_handler(side, &mut traffic, &when, |traffic| {
        memory()?;
        sleep(QUIET_SECONDS)?;
        let start = memory()?;
        traffic.run(&mut all, &HANDSHAKE)?;
        sleep(QUIET_SECONDS)?;
        Rng::with_seed(1).shuffle(&mut all);

        for (left, which, target) in [
            (all.len() / 100, "a random 1%", sparse_target),
            (1, "one", Target::AtMost(MIB / 1024.0)),
        ] {
            traffic.run(&mut all[left..], &TEARDOWN)?;
            all.truncate(left);
            sleep(QUIET_SECONDS)?;
            let kib = (memory()? - start) / 1024.0;
            let label = format!("KiB with {which} of {} left", grouped(size, 0));
            figures.push(Figure::new(Table::Memory, label, kib, target));
        }
        traffic.run(&mut all, &TEARDOWN)
    })?;
    figures.extend(longest);
    Ok(figures)
}

/// The oldest and the newest connection end, and just before their hold does, a function that has
/// neither is reset.
pub fn hold(side: &Side, size: u32) -> Result<Vec<Figure>> {
    if !side.is_module() && size > MOST_FOR_THE_C_CODE {
        return Ok(Vec::new());
    }
    let mut all = connections(0..size);
    let mut traffic = Traffic::new(side, size)?;
    let mut held = Duration::ZERO;
    let when = format!("up to {} and a reset", grouped(size, 0));
    let longest = longest_handler(side, &mut traffic, &when, |traffic| {
        traffic.run(&mut all, &HANDSHAKE)?;
        sleep(QUIET_SECONDS)?;
        let mut ends = [all[0], all[all.len() - 1]];
        let is_unrelated = |function: &u32| ends.iter().all(|it| it.function() != *function);
        let unrelated = (1..=FUNCTIONS).find(is_unrelated).context("no function")?;

        traffic.run(&mut ends, &TEARDOWN)?;
        let start = Instant::now();
        thread::sleep(HOLD - 2 * POLL_INTERVAL);
        ensure!(count_held(side, traffic, &ends)? == 2, "a hold ended early");
        traffic.device.reset(unrelated as i32)?;
        while count_held(side, traffic, &ends)? > 0 {
            ensure!(start.elapsed() < 10 * HOLD, "a hold never ended");
            thread::sleep(POLL_INTERVAL);
        }
        held = start.elapsed();
        sleep(QUIET_SECONDS)
    })?;

    let label = format!("At {} entries, after a reset", grouped(size, 0));
    let target = Target::AtMost((HOLD + PROMISED_SLACK).as_secs_f64());
    let figure = Figure::new(Table::Holds, label, held.as_secs_f64(), target);
    Ok([figure].into_iter().chain(longest).collect())
}

fn count_held(side: &Side, traffic: &Traffic, ends: &[Connection]) -> Result<u64> {
    match side.is_module() {
        true => traffic.figure("entries/closing"),
        false => ends
            .iter()
            .map(|&it| traffic.is_mapped(it).map(u64::from))
            .sum(),
    }
}
