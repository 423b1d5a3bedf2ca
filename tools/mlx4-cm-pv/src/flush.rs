// SPDX-License-Identifier: GPL-2.0

//! The `flush` verb.

use std::io;

use anyhow::{ensure, Context, Result};
use clap::ArgMatches;
use serde_json::json;

use crate::cli::required;
use crate::host::{self, Host};
use crate::snapshot::{function_directory, Function, Snapshot};
use crate::Output;

pub fn run(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    let device = required::<String>(args, "device");
    let number = *required::<u32>(args, "function");
    host.require_root("flush")?;
    host.require_loaded()?;
    let snapshot = Snapshot::take(host, Some(device))?;
    let function = snapshot.devices[0].function(number)?;
    if !args.get_flag("yes") {
        confirm(device, function)?;
    }

    // The guest carries on while the question waits, so count what the kernel really frees.
    let directory = function_directory(host, device, number);
    let flushed = || host::read_number(&directory.join("counters/flushed"));
    let before = flushed()?;
    host::write(&directory.join("flush"), "1")?;
    let freed = flushed()?.saturating_sub(before);
    output.report(
        &format!("{device}: function {number}: freed {}", entries(freed)),
        &json!({ "device": device, "function": number, "freed": freed }),
    )
}

fn entries(count: u64) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}

fn confirm(device: &str, function: &Function) -> Result<()> {
    let statistics = &function.statistics;
    let maybe_live: u64 = ["established", "presumed", "inherited"]
        .iter()
        .filter_map(|&state| statistics.by_state.get(state))
        .sum();
    let address = function.pci_address.as_ref();
    eprint!(
        "{device}: function {}{} holds {}, of which {maybe_live} may be live.\n\
         A live connection that loses its entry can no longer disconnect cleanly.\n\
         Free them all? [y/N] ",
        function.number,
        address.map_or(String::new(), |address| format!(" ({address})")),
        entries(statistics.total),
    );

    let mut answer = String::new();
    let length = io::stdin().read_line(&mut answer);
    if length.context("cannot read the answer")? == 0 {
        eprintln!();
    }
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was freed; answer y, or pass --yes"
    );
    Ok(())
}
