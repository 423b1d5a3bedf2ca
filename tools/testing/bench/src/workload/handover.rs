// SPDX-License-Identifier: GPL-2.0

//! What loading and unloading look like from outside: to a MAD, and to a task that wants the CPU.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use cm_bench::{connections, Connection, HANDSHAKE, TEARDOWN};
use mad::{Mad, Message};
use standin::Caller;

use super::LARGE;
use crate::{
    report::{grouped, Figure, Table, Target},
    side::Side,
    traffic::{call, check, Traffic},
};

/// Each figure includes up to one of these.
const INTERVAL: Duration = Duration::from_millis(1);

/// Repeats `step` until `done`, and returns the longest round in millions of instructions.
fn longest_round(done: &AtomicBool, mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    let (mut longest, mut last) = (Duration::ZERO, Instant::now());
    while !done.load(Relaxed) {
        thread::sleep(INTERVAL);
        step()?;
        let now = Instant::now();
        longest = longest.max(now - last);
        last = now;
    }
    Ok(longest.as_secs_f64() * 1e3)
}

/// The longest that `action` kept a MAD of `connection` waiting, and another task from the CPU.
fn watch(
    traffic: &Traffic,
    mut connection: Connection,
    action: impl FnOnce() -> Result<()>,
) -> Result<(f64, f64)> {
    let done = AtomicBool::new(false);
    let device = traffic.device.with_caller(Caller::Queue);
    let resend_rtu = || {
        let rtu = call(connection, Mad::new(Message::Rtu));
        check(&mut connection, Message::Rtu, &device.call(rtu)?)
    };
    thread::scope(|scope| {
        let sender = scope.spawn(|| longest_round(&done, resend_rtu));
        let sleeper = scope.spawn(|| longest_round(&done, || Ok(())));
        thread::sleep(2 * INTERVAL);
        let result = action();
        done.store(true, Relaxed);
        let [mads, cpu] = [sender, sleeper].map(|it| it.join().expect("a watcher panicked"));
        result?;
        Ok((mads?, cpu?))
    })
}

pub fn measure(side: &Side, size: u32) -> Result<Vec<Figure>> {
    if !side.is_module() {
        return Ok(Vec::new());
    }
    let mut all = connections(0..size);
    let mut traffic = Traffic::new(side, size)?;
    side.detach()?;
    // No wait follows, so the C code also holds a request record for each passive connection.
    traffic.run(&mut all, &HANDSHAKE)?;
    let attaching = watch(&traffic, all[0], || side.attach())?;
    let detaching = watch(&traffic, all[0], || side.detach())?;
    // A sample of them shows that both hand-overs did their job.
    let mut sample: Vec<_> = all.into_iter().step_by(101).collect();
    traffic.run(&mut sample, &TEARDOWN)?;

    // The pause grows in proportion.
    let pause = Target::AtMost(500.0 * f64::from(size.max(LARGE)) / f64::from(LARGE));
    let figures = [
        ("Attaching holds MADs", attaching.0, pause),
        ("Attaching keeps a CPU", attaching.1, Target::AtMost(50.0)),
        ("Detaching holds MADs", detaching.0, Target::None),
        ("Detaching keeps a CPU", detaching.1, Target::AtMost(50.0)),
    ];
    let figure = |(what, value, target)| {
        let label = format!("{what}, {}", grouped(size, 0));
        Figure::new(Table::Pauses, label, value, target)
    };
    Ok(figures.map(figure).into())
}
