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

/// The work that passes MADs on, and the work that frees the C code's records and the module's.
const WORK_FUNCTIONS: [&str; 5] = [
    "mlx4_ib_tunnel_comp_worker [mlx4_ib]",
    "mlx4_ib_sqp_comp_worker [mlx4_ib]",
    "id_map_ent_timeout [mlx4_ib]",
    "rej_tmout_timeout [mlx4_ib]",
    "run_cleanup [mlx4_cm_pv]",
];

/// Makes `flag`, and counts the instructions of that work until it is removed.
pub fn count_workers(flag: &Path) -> Result<u64> {
    let is_worker = |function: &str| WORK_FUNCTIONS.contains(&function);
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
        let figure = |label, value, target| Figure::new(Table::Card, label, value, target);
        [
            figure(
                "The PF's whole work, timers included",
                whole / MADS_A_CONNECTION,
                Target::Percent(100.0),
            ),
            figure(
                "The handlers' part of it",
                map / MADS_A_CONNECTION,
                Target::None,
            ),
        ]
    });
    let mut report = Report::default();
    report.add(&c_code, module.into());
    Ok(report)
}
