// SPDX-License-Identifier: GPL-2.0

//! Measures the C code and the module in one boot, in a guest whose clock counts instructions.
//! `Documentation/performance.rst` gives the method.

mod card;
mod report;
mod side;
mod system;
mod trace;
mod traffic;
mod workload;

use std::{fs, path::PathBuf};

use anyhow::{ensure, Context, Result};
use clap::{Args, Parser};

use crate::{
    report::{Figure, Report, Target},
    side::Side,
    workload::Workload,
};

/// How one build of the module may compare with another.
const BUILD_TARGET: Target = Target::Percent(110.0);

/// Counts what a connection costs in the C code and in the module
#[derive(Parser)]
enum Command {
    /// Run workloads on the stand-in device
    #[command(after_help = workload::HELP)]
    Run(Run),
    /// On the card's PF: count the instructions of mlx4_ib's MAD workers
    Workers {
        /// A file that is made once counting has begun; remove it to end
        flag: PathBuf,
    },
    /// Print the table for the card
    Card {
        /// The figures.tsv of a run with bulk:64000
        figures: PathBuf,
        /// The workers' instructions for a connection with the C code
        c_code: u32,
        /// The same with the module
        module: u32,
    },
}

#[derive(Args)]
struct Run {
    /// The mlx4_cm_pv.ko to measure
    module: PathBuf,
    #[arg(default_values = workload::ALL, hide_default_value = true)]
    workloads: Vec<Workload>,
    /// Compare its lives with those of another build, in place of the C code's
    #[arg(long, value_name = "MODULE")]
    against: Option<PathBuf>,
    /// Leave out the C code, and so the targets that depend on it
    #[arg(long, conflicts_with = "against")]
    alone: bool,
    /// Fail if a target is missed
    #[arg(long)]
    strict: bool,
    /// Also write kernel.rst and figures.tsv there
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
}

fn measure(side: &Side, name: &str, workloads: &[Workload]) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for workload in workloads {
        eprintln!("{name}: {workload}");
        let measured = workload.measure(side);
        figures.extend(measured.with_context(|| format!("{workload} failed"))?);
    }
    Ok(figures)
}

fn run(run: &Run) -> Result<()> {
    let module = Side::module(&run.module)?;
    let (baseline, name) = match &run.against {
        Some(other) => (Side::module(other)?, "Other build"),
        None => (Side::CCode, "C code"),
    };
    system::settle()?;
    // Whatever an earlier run left loaded.
    module.detach()?;
    let figures = match run.alone {
        true => Vec::new(),
        false => measure(&baseline, name, &run.workloads)?,
    };
    baseline.detach()?;
    let mut report = Report::default();
    report.add(&figures, measure(&module, "Module", &run.workloads)?);
    if run.against.is_some() {
        report.judge_lives_by(BUILD_TARGET);
    }

    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let tables = format!("On Linux {}:\n\n{}", release.trim(), report.tables(name));
    print!("\n{tables}");
    if let Some(folder) = &run.save {
        system::write(folder.join("kernel.rst"), &tables)?;
        system::write(folder.join("figures.tsv"), &report.to_saved())?;
    }
    ensure!(
        !run.strict || report.missed().is_empty(),
        "a target was missed"
    );
    Ok(())
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(arguments) => run(&arguments)?,
        Command::Workers { flag } => println!("{}", card::count_workers(&flag)?),
        Command::Card {
            figures,
            c_code,
            module,
        } => {
            let report = card::report([c_code.into(), module.into()], &figures)?;
            print!("{}", report.tables("C code"));
        }
    }
    Ok(())
}
