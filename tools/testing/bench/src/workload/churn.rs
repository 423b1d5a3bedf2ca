// SPDX-License-Identifier: GPL-2.0

//! A pool of connections in its steady state, with some replaced at random each second.

use anyhow::{ensure, Result};
use cm_bench::{connections, Connection, HANDSHAKE, TEARDOWN};
use fastrand::Rng;

use super::{sleep, LIFE_TARGET, QUIET_SECONDS};
use crate::{
    report::{grouped, Figure, Table},
    side::Side,
    trace::background,
    traffic::Traffic,
};

/// The measured time spans many batches of either side's timers, and enough lives to outweigh
/// what varies in an idle kernel.
const FEWEST_SECONDS: u32 = 120;
const FEWEST_LIVES: u32 = 6000;

struct Pool {
    live: Vec<Connection>,
    next_number: u32,
    random: Rng,
}

impl Pool {
    fn churn(&mut self, traffic: &mut Traffic, rate: u32, seconds: u32) -> Result<()> {
        for _ in 0..seconds {
            for at in 0..rate as usize {
                let other = self.random.usize(at..self.live.len());
                self.live.swap(at, other);
            }
            let picked = &mut self.live[..rate as usize];
            traffic.run(picked, &TEARDOWN)?;
            picked.copy_from_slice(&connections(self.next_number..self.next_number + rate));
            self.next_number += rate;
            traffic.run(picked, &HANDSHAKE)?;
            sleep(1)?;
        }
        Ok(())
    }
}

pub fn measure(side: &Side, size: u32, rate: u32) -> Result<Vec<Figure>> {
    let seconds = FEWEST_SECONDS.max(FEWEST_LIVES / rate);
    let mut pool = Pool {
        live: connections(0..size),
        next_number: size,
        random: Rng::with_seed(1),
    };
    let mut traffic = Traffic::new(side, size + rate * QUIET_SECONDS)?;
    background(|| sleep(QUIET_SECONDS))?;
    let idle = background(|| pool.churn(&mut traffic, 0, seconds))?;

    traffic.run(&mut pool.live, &HANDSHAKE)?;
    pool.churn(&mut traffic, rate, QUIET_SECONDS)?;
    traffic.costs.clear();
    let busy = background(|| pool.churn(&mut traffic, rate, seconds))?;

    // Work that is put off for ever would look cheap.
    let entries = match side.is_module() {
        true => traffic.figure("entries/total")?,
        false => traffic.device.c_entries()?,
    };
    let most = u64::from(size + rate * 40);
    ensure!(
        entries <= most,
        "{entries} entries are left of a pool of {size}"
    );

    let instructions = traffic.instructions() + busy.saturating_sub(idle);
    let life = instructions as f64 / f64::from(rate * seconds);
    let (size, rate) = (grouped(size, 0), grouped(rate, 0));
    let label = format!("A pool of {size}, {rate} replaced a second");
    Ok(vec![Figure::new(Table::Lives, label, life, LIFE_TARGET)])
}
