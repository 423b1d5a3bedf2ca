// SPDX-License-Identifier: GPL-2.0

//! The `status` verb.

use anyhow::Result;

use crate::health::{loading, running};
use crate::host::pci::{self, PciFunction};
use crate::host::{Host, MODULE, NOT_LOADED};
use crate::module::device::{Device, Function};
use crate::module::json;
use crate::module::snapshot::{Module, Snapshot};
use crate::module::statistics::Statistics;
use crate::output::{or_dash, table, Output};

const HEADING: [&str; 8] = [
    "FUNCTION", "PCI", "ENTRIES", "PEAK", "QUOTA", "DROPS", "FAILURES", "NAME",
];

/// Show what serves each device, and each function's entries, quota, drops and failures
///
/// If mlx4_ib's own C code serves a device, it says why. It also tells of a port that is down, a
/// livepatch that conflicts, and the VLANs that the host sets. The row "all" also counts messages
/// from the wire that named no function.
#[derive(clap::Args)]
pub struct Status {
    /// Show only this device
    device: Option<String>,
}

impl Status {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let snapshot = Snapshot::take(host, self.device.as_deref())?;
        let mut notes = running::notes(host, &snapshot);
        let heading = match &snapshot.module {
            Some(module) => {
                notes.extend(loading::compare_with_installed(host, module));
                heading(module)
            }
            None if pci::is_guest(&PciFunction::all(host)) => {
                format!("{MODULE} is not loaded, and has no work in a guest")
            }
            None if snapshot.is_upgrading => format!("{MODULE} is not loaded"),
            None => NOT_LOADED.into(),
        };
        let mut json = json::of(&snapshot);
        json["notes"] = notes.as_slice().into();

        let mut lines = [vec![heading], notes].concat();
        if snapshot.devices.is_empty() && !snapshot.may_miss_devices {
            lines.push("There is no mlx4 InfiniBand or RoCE device.".into());
        }
        for device in &snapshot.devices {
            lines.extend([String::new(), device.summary()]);
            let details = functions(device).into_iter();
            let details = details.chain(device.functions.iter().filter_map(vlans));
            lines.extend(details.map(|line| format!("  {line}")));
        }
        output.report(&lines.join("\n"), &json)
    }
}

fn heading(module: &Module) -> String {
    format!(
        "{MODULE} {}: {}, quota={} min_hold={} debug={}",
        module.version,
        module.state(),
        module.quota,
        module.min_hold,
        u8::from(module.debug)
    )
}

fn functions(device: &Device) -> Vec<String> {
    let Some(statistics) = device.statistics.as_ref().filter(|_| device.is_attached()) else {
        return Vec::new();
    };
    let mut rows: Vec<_> = (device.functions.iter())
        .map(|function| row(Some(function), &function.statistics))
        .collect();
    rows.push(row(None, statistics));
    table(&HEADING, &rows)
}

fn row(function: Option<&Function>, statistics: &Statistics) -> [String; 8] {
    let id = function.map(|function| &function.id);
    let drops = statistics.drops.iter();
    [
        id.map_or("all".into(), |id| id.number.to_string()),
        or_dash(id.and_then(|id| id.pci_address.as_ref())),
        statistics.total.to_string(),
        statistics.peak.to_string(),
        or_dash(function.map(|function| function.quota)),
        tally(drops.map(|(reason, &count)| (reason.as_str(), count))),
        tally(statistics.failures()),
        or_dash(id.and_then(|id| id.name.as_ref())),
    ]
}

/// The counts that are not 0, or a dash if none is known.
fn tally<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let counts: Vec<_> = counts.collect();
    let words = counts.iter().filter(|(_, count)| *count != 0);
    let words: Vec<_> = words
        .map(|(kind, count)| format!("{kind}={count}"))
        .collect();
    match (counts.is_empty(), words.is_empty()) {
        (true, _) => "-".into(),
        (_, true) => "0".into(),
        _ => words.join(" "),
    }
}

/// A line for a function that the host has put in a VLAN.
fn vlans(function: &Function) -> Option<String> {
    let ports = (1..).zip(&function.vlans);
    let describe =
        |(port, vlan): (u32, &Option<u16>)| Some(format!("VLAN {} on port {port}", (*vlan)?));
    let vlans: Vec<_> = ports.filter_map(describe).collect();
    let function = function.id.describe();
    (!vlans.is_empty()).then(|| {
        format!(
            "The host puts function {function} in {}.",
            vlans.join(" and ")
        )
    })
}
