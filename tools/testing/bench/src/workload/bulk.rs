// SPDX-License-Identifier: GPL-2.0

//! All connect, then all disconnect.

use anyhow::{ensure, Result};
use cm_bench::{connections, HANDSHAKE, TEARDOWN};

use super::{sleep, HANDLERS, LIFE_TARGET, MIB, QUIET_SECONDS};
use crate::{
    report::{grouped, Figure, Table, Target},
    side::Side,
    system::{memory, write},
    trace::background,
    traffic::Traffic,
};

/// No MAD here is dropped, so this adds no cost of writing a trace.
const TRACEPOINT: &str = "/sys/kernel/tracing/events/mlx4_cm_pv/mlx4_cm_pv_drop/enable";
/// The size at which a life is shown part by part.
const TYPICAL: u32 = 64_000;

/// The C code runs each of these as the plain one.
#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Plain,
    /// The C code makes the entries, and then all five MADs go through the module.
    Inherited,
    Traced,
}

/// An idle kernel's variation weighs too much on few lives, so a small size gets up to ten runs.
pub fn measure(side: &Side, size: u32, variant: Variant) -> Result<Vec<Figure>> {
    let runs = (0..(TYPICAL / size).clamp(1, 10)).map(|_| run(side, size, variant));
    runs.collect::<Result<_>>().map(Figure::means)
}

fn run(side: &Side, size: u32, variant: Variant) -> Result<Vec<Figure>> {
    let is_traced = side.is_module() && variant == Variant::Traced;
    let mut all = connections(0..size);
    let mut traffic = Traffic::new(side, size)?;
    // The first reading allocates inodes, and the first wait lets the probe's own work end.
    memory()?;
    background(|| sleep(QUIET_SECONDS))?;
    let idle = background(|| sleep(QUIET_SECONDS))?;
    let start = memory()?;

    if is_traced {
        write(TRACEPOINT, "1")?;
    } else if side.is_module() && variant == Variant::Inherited {
        side.detach()?;
        traffic.run(&mut all, &HANDSHAKE[..2])?;
        side.attach()?;
        traffic.costs.clear();
    }
    let mut phase = |messages| {
        let busy = background(|| {
            traffic.run(&mut all, messages)?;
            sleep(QUIET_SECONDS)
        })?;
        anyhow::Ok((busy, memory()? - start))
    };
    let (connecting, established_bytes) = phase(&HANDSHAKE[..])?;
    let (disconnecting, leftover_bytes) = phase(&TEARDOWN[..])?;
    if is_traced {
        write(TRACEPOINT, "0")?;
    }
    for connection in [all[0], all[all.len() - 1]] {
        let is_freed = !traffic.is_mapped(connection)?;
        ensure!(is_freed, "connection {} was never freed", connection.number);
    }

    let each = |total: u64| total as f64 / f64::from(size);
    let timers = each((connecting + disconnecting).saturating_sub(2 * idle));
    let life = each(traffic.instructions()) + timers;
    let count = grouped(size, 0);
    let (table, label, target) = match variant {
        Variant::Plain => (
            Table::Lives,
            "All connect, then all disconnect",
            LIFE_TARGET,
        ),
        Variant::Inherited => (Table::Lives, "On inherited ids", LIFE_TARGET),
        Variant::Traced => (
            Table::Traced,
            "With a tracepoint on",
            Target::Percent(100.0),
        ),
    };
    let label = format!("{label}, {count}");
    let mut figures = vec![Figure::new(table, label, life, target)];
    if variant != Variant::Plain {
        return Ok(figures);
    }

    figures.extend([
        Figure::new(
            Table::Memory,
            format!("Bytes for each of {count} established"),
            established_bytes / f64::from(size),
            Target::AtMost(160.0),
        ),
        Figure::new(
            Table::Memory,
            format!("KiB once all {count} have expired"),
            leftover_bytes / 1024.0,
            Target::AtMost(MIB / 1024.0),
        ),
    ]);
    if size == TYPICAL {
        figures.extend(messages(&traffic));
        let parts = [(HANDLERS, life - timers), ("Timer work", timers)];
        figures
            .extend(parts.map(|(it, value)| Figure::new(Table::Messages, it, value, Target::None)));
    }
    Ok(figures)
}

fn messages(traffic: &Traffic) -> impl Iterator<Item = Figure> + '_ {
    HANDSHAKE
        .into_iter()
        .chain(TEARDOWN)
        .flat_map(move |message| {
            [(false, "in"), (true, "out")].map(|(outbound, way)| {
                let cost = traffic.costs[&(message, outbound)];
                let label = format!("{} {way}", message.name());
                let each = cost.instructions as f64 / cost.calls as f64;
                Figure::new(Table::Messages, label, each, Target::None)
            })
        })
}
