// SPDX-License-Identifier: GPL-2.0

//! The `status` verb.

use anyhow::Result;

use crate::host::pci::{self, PciFunction};
use crate::host::{Host, MODULE, NOT_LOADED};
use crate::module::snapshot::{Counts, Device, Function, Module, Snapshot, Statistics};
use crate::module::summary::{compare_with_installed, json, notes, summary};
use crate::output::{or_dash, table, Output};

const HEADING: [&str; 8] = [
    "FUNCTION", "PCI", "ENTRIES", "PEAK", "QUOTA", "DROPS", "FAILURES", "NAME",
];

/// Show what serves each device, and each function's entries, quota, drops and failures
///
/// If mlx4_ib's own C code serves a device, it says why. The row "all" also counts messages from
/// the wire that named no function.
#[derive(clap::Args)]
pub struct Status {
    /// Show only this device
    device: Option<String>,
}

impl Status {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let snapshot = Snapshot::take(host, self.device.as_deref())?;
        let mut notes = notes(&snapshot);
        let heading = match &snapshot.module {
            Some(module) => {
                notes.extend(compare_with_installed(host, module));
                heading(module)
            }
            None if pci::is_guest(&PciFunction::all(host)) => {
                format!("{MODULE} is not loaded, and has no work in a guest")
            }
            None if snapshot.is_upgrading => format!("{MODULE} is not loaded"),
            None => NOT_LOADED.into(),
        };
        let mut json = json(&snapshot);
        json["notes"] = notes.clone().into();

        let mut lines = [vec![heading], notes].concat();
        if snapshot.devices.is_empty() && !snapshot.may_miss_devices {
            lines.push("There is no mlx4 InfiniBand or RoCE device.".into());
        }
        for device in &snapshot.devices {
            lines.extend([String::new(), summary(device)]);
            lines.extend(functions(device).iter().map(|line| format!("  {line}")));
        }
        output.report(&lines.join("\n"), &json)
    }
}

fn heading(module: &Module) -> String {
    format!(
        "{MODULE} {}: patch {}, quota={} min_hold={} debug={}",
        module.version,
        module.patch.name(),
        module.quota,
        module.min_hold,
        u8::from(module.debug)
    )
}

fn functions(device: &Device) -> Vec<String> {
    let (Some(_), Some(statistics)) = (device.attach, &device.statistics) else {
        return Vec::new();
    };
    let mut rows: Vec<_> = (device.functions.iter())
        .map(|function| row(Some(function), &function.statistics))
        .collect();
    rows.push(row(None, statistics));
    table(HEADING, &rows)
}

fn row(function: Option<&Function>, statistics: &Statistics) -> [String; 8] {
    let sum = |counts: &Counts| counts.values().fold(0, |sum, &it| it.saturating_add(sum));
    let failures = [
        ("rejects_sent", &statistics.rejects_sent),
        ("rejects_received", &statistics.rejects_received),
        ("timeouts", &statistics.timeouts),
        ("losses", &statistics.losses),
    ];
    let failures = failures.into_iter().filter(|it| !it.1.is_empty());
    [
        function.map_or("all".into(), |it| it.number.to_string()),
        or_dash(function.and_then(|it| it.pci_address.as_ref())),
        statistics.total.to_string(),
        statistics.peak.to_string(),
        or_dash(function.map(|it| it.quota)),
        tally(statistics.drops.iter().map(|(it, &count)| (&**it, count))),
        tally(failures.map(|(kind, counts)| (kind, sum(counts)))),
        or_dash(function.and_then(|it| it.name.as_ref())),
    ]
}

/// The counts that are not 0, or a dash if none is known.
fn tally<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let counts: Vec<_> = counts.collect();
    let words = counts.iter().filter(|(_, count)| *count != 0);
    let words: Vec<_> = words.map(|(it, count)| format!("{it}={count}")).collect();
    match (counts.is_empty(), words.is_empty()) {
        (true, _) => "-".into(),
        (_, true) => "0".into(),
        _ => words.join(" "),
    }
}
