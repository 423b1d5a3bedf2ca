// SPDX-License-Identifier: GPL-2.0

//! The `flush` verb.

use std::io;

use anyhow::{ensure, Context, Result};
use serde_json::json;

use crate::host::{self, Host};
use crate::module::device::Function;
use crate::module::selection;
use crate::output::{entries, Output};

/// Free one function's entries, after saying how many and asking
///
/// A live connection that loses its entry still carries data, but can no longer disconnect cleanly.
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Flush {
    /// The device, if there are several
    device: Option<String>,

    /// The function's number (0 is the PF), name or PCI address
    function: String,

    /// Also forget its counters, peak and failures, before it goes to a new tenant
    #[arg(long)]
    forget: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Flush {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("flush")?;
        let snapshot = selection::served(host, self.device.as_deref())?;
        let chosen = selection::functions(&snapshot, &self.function)?;
        let (device, function) = selection::only(chosen, &self.function)?;
        let (device, number) = (&device.name, function.id.number);
        let clear = function.directory.join("clear");
        ensure!(
            !self.forget || clear.exists(),
            "the running module cannot forget a function's past; run 'mlx4-cm-pv upgrade'"
        );
        ensure!(
            !self.forget || !snapshot.is_upgrading,
            "an unfinished upgrade would bring the function's past back; run 'mlx4-cm-pv upgrade'"
        );
        if !self.yes {
            confirm(device, function)?;
        }

        // The guest carries on while the question waits, so count what the kernel really frees.
        let flushed = || host::read_number(&function.directory.join("counters/flushed"));
        let before = flushed()?;
        host::write(&function.directory.join("flush"), "1")?;
        let freed = flushed()?.saturating_sub(before);
        let mut text = format!("{device}: function {number}: freed {}", entries(freed));
        if self.forget {
            host::write(&clear, "1")?;
            text += ", and forgot its counters and failures";
        }
        let json = json!({ "device": device, "function": number, "freed": freed });
        output.report(&text, &json)
    }
}

fn confirm(device: &str, function: &Function) -> Result<()> {
    let statistics = &function.statistics;
    let maybe_live: u64 = ["established", "presumed", "inherited"]
        .iter()
        .filter_map(|&state| statistics.by_state.get(state))
        .sum();
    let address = function.id.pci_address.as_ref();
    eprint!(
        "{device}: function {}{} holds {}, of which {maybe_live} may be live.\n\
         A live connection that loses its entry can no longer disconnect cleanly.\n\
         Free them all? [y/N] ",
        function.id.number,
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
