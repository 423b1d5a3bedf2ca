// SPDX-License-Identifier: GPL-2.0

//! The PF's whole cost for a MAD on the ConnectX-3 model, and the map's share of it.

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{ensure, Context, Result};

use crate::{
    report::{saved_figure, Figure, Report, Table, Target},
    system::write,
    trace::work_items,
    workload::HANDLERS,
};

/// Two ends' lives, and the client's path query with its answer.
const MADS_A_CONNECTION: f64 = 12.0;

/// Makes `flag`, and counts the instructions of mlx4_ib's MAD workers until it is removed.
pub fn count_workers(flag: &Path) -> Result<u64> {
    let is_worker = |function: &str| function.ends_with("_comp_worker [mlx4_ib]");
    let runs = work_items(is_worker, || {
        write(flag, "")?;
        while flag.exists() {
            thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    })?;
    ensure!(!runs.is_empty(), "mlx4_ib has handled no MAD");
    Ok(runs.iter().sum())
}

/// `workers` has the instructions for a connection with the C code and with the module. `figures`
/// is what a run on the stand-in device saved.
pub fn report(workers: [f64; 2], figures: &Path) -> Result<Report> {
    let path = figures.display();
    let saved = fs::read_to_string(figures).with_context(|| format!("cannot read {path}"))?;
    let handlers = saved_figure(&saved, HANDLERS)
        .with_context(|| format!("{path} lacks bulk:64000 on the C code and the module"))?;
    let [c_code, module] = [0, 1].map(|side| {
        let (whole, map) = (workers[side], 2.0 * handlers[side]);
        [
            ("The PF's whole work", whole / MADS_A_CONNECTION),
            ("The map's part of it", map / MADS_A_CONNECTION),
            ("The map's part, in percent", 100.0 * map / whole),
        ]
        .map(|(label, value)| Figure::new(Table::Card, label, value, Target::None))
    });
    let mut report = Report::default();
    report.add(&c_code, module.into());
    Ok(report)
}
