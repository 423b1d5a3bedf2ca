// SPDX-License-Identifier: GPL-2.0

//! What one function's REQ costs while another, at its quota, evicts an entry for each of its own.

use anyhow::{ensure, Result};
use cm_bench::{connections, Connection, FUNCTIONS, HANDSHAKE, TEARDOWN};
use mad::Message;

use super::{sleep, QUIET_SECONDS};
use crate::{
    report::{grouped, Figure, Table, Target},
    side::Side,
    traffic::Traffic,
};

const EVICTOR: u32 = 1;
const NEIGHBOUR: u32 = 2;
const MOST_SAMPLES: usize = 1000;

/// Leaves out the dearest 1%: a timer interrupt or an index's growth would outweigh all the rest.
fn trimmed_mean(samples: impl Iterator<Item = u64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_unstable();
    samples.truncate(samples.len() - samples.len().div_ceil(100));
    samples.iter().sum::<u64>() as f64 / samples.len() as f64
}

pub fn measure(side: &Side, size: u32) -> Result<Vec<Figure>> {
    let mut all = connections(0..size);
    let mut traffic = Traffic::new(side, size)?;
    traffic.run(&mut all, &HANDSHAKE)?;
    sleep(QUIET_SECONDS)?;

    all.retain(|connection| connection.function() == EVICTOR);
    let samples = all.len().min(MOST_SAMPLES);
    // New active connections, by turns of the evictor and of its neighbour.
    let mut turns = (size.next_multiple_of(2 * FUNCTIONS)..).step_by(2 * FUNCTIONS as usize);
    let mut requests = |traffic: &mut Traffic| {
        let pair = |first| [EVICTOR, NEIGHBOUR].map(|it| Connection::new(first + it - 1));
        let mut new: Vec<_> = turns.by_ref().take(samples).flat_map(pair).collect();
        let costs = traffic.send(&mut new, Message::Req)?;
        let of = |turn| trimmed_mean(costs.iter().copied().skip(turn).step_by(2));
        anyhow::Ok((of(0), of(1)))
    };
    let (_, quiet) = requests(&mut traffic)?;

    traffic.run(&mut all[..samples], &TEARDOWN)?;
    if side.is_module() {
        let held = traffic.figure(&format!("functions/{EVICTOR}/entries/total"))?;
        traffic.set_quota(EVICTOR, held)?;
    }
    let (evicting, beside) = requests(&mut traffic)?;

    let label = format!("At {} entries", grouped(size, 0));
    let mut figures = vec![Figure::new(Table::Neighbour, label, quiet, Target::None)];
    // The C code has no quota.
    if side.is_module() {
        let evicted = traffic.figure("counters/evicted")?;
        ensure!(
            evicted == samples as u64,
            "{samples} REQs evicted {evicted}"
        );
        let target = Target::AtMost(1.5 * quiet);
        figures.extend([
            Figure::new(
                Table::Neighbour,
                "While another function evicts",
                beside,
                target,
            ),
            Figure::new(
                Table::Neighbour,
                "Of the function that evicts",
                evicting,
                Target::None,
            ),
        ]);
    }
    Ok(figures)
}
