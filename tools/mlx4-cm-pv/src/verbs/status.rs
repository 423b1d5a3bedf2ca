// SPDX-License-Identifier: GPL-2.0

//! The `status` verb.

use std::cmp::Ordering;

use anyhow::Result;
use serde_json::{json, Value};

use crate::host::module_file::ModuleFile;
use crate::host::pci::{self, PciFunction};
use crate::host::{kmod, Host, MODULE, NOT_LOADED};
use crate::output::{or_dash, table, Output};
use crate::saved;
use crate::snapshot::{Counts, Device, Function, Module, Snapshot, Statistics, ELSEWHERE};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");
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
        json["notes"] = json!(notes);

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

/// What is amiss beyond any one device.
pub fn notes(snapshot: &Snapshot) -> Vec<String> {
    let mut notes: Vec<_> = snapshot.rivals.iter().map(|it| it.describe()).collect();
    if snapshot.is_upgrading {
        notes.push(saved::UNFINISHED.into());
    }
    if snapshot.may_miss_devices {
        notes.push(format!("a device may be out of sight; {ELSEWHERE}"));
    }
    notes.extend(snapshot.settings_error.clone());
    notes
}

/// Says if an upgrade would change anything.
pub fn compare_with_installed(host: &Host, running: &Module) -> Option<String> {
    let numbers = |version: &str| -> Vec<u64> {
        (version.split('.').map_while(|part| part.parse().ok())).collect()
    };
    let advice = "run 'mlx4-cm-pv upgrade' to change to it";
    let path = kmod::installed(host, MODULE).ok().flatten();
    let Some(file) = path.and_then(|path| ModuleFile::read(&path).ok()) else {
        return (running.version != OWN_VERSION)
            .then(|| format!("this command is {OWN_VERSION}; install that module, and {advice}"));
    };
    let version = file.field("version")?;
    let relation = match numbers(version).cmp(&numbers(&running.version)) {
        _ if file.is_running(host) => return None,
        Ordering::Greater => "newer than",
        Ordering::Equal => "another build than",
        Ordering::Less => "older than",
    };
    Some(format!(
        "the installed module, {version}, is {relation} the running one; {advice}"
    ))
}

/// One line on what serves a device.
pub fn summary(device: &Device) -> String {
    let name = &device.name;
    match (server(device), device.reason()) {
        (_, None) => format!("{name}: served by the module"),
        (Some("c-code"), Some(reason)) => format!("{name}: served by the C code: {reason}"),
        (Some("unknown"), Some(reason)) => format!("{name}: out of sight: {reason}"),
        (_, Some(reason)) => format!("{name}: not served: {reason}"),
    }
}

fn server(device: &Device) -> Option<&'static str> {
    match &*device.state {
        "attached" => Some("module"),
        "displaced" => Some("livepatch"),
        "other-namespace" => Some("unknown"),
        "virtual-function" | "no-sriov" => None,
        _ => Some("c-code"),
    }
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

pub fn json(snapshot: &Snapshot) -> Value {
    let module = snapshot.module.as_ref().map(|module| {
        json!({
            "version": module.version,
            "patch": module.patch.name(),
            "quota": module.quota,
            "min_hold": module.min_hold,
            "debug": module.debug,
        })
    });
    let devices: Value = snapshot.devices.iter().map(device_json).collect();
    json!({ "module": module, "devices": devices })
}

fn device_json(device: &Device) -> Value {
    json!({
        "name": device.name,
        "pci_address": device.pci_address,
        "state": device.state,
        "served_by": server(device),
        "reason": device.reason(),
        "requests": device.requests,
        "statistics": device.statistics.as_ref().map(statistics_json),
        "functions": device.functions.iter().map(function_json).collect::<Value>(),
    })
}

fn function_json(function: &Function) -> Value {
    json!({
        "function": function.number,
        "pci_address": function.pci_address,
        "name": function.name,
        "quota": function.quota,
        "statistics": statistics_json(&function.statistics),
    })
}

fn statistics_json(statistics: &Statistics) -> Value {
    json!({
        "entries": statistics.total,
        "peak": statistics.peak,
        "states": statistics.by_state,
        "counters": statistics.counters,
        "drops": statistics.drops,
        "rejects_sent": statistics.rejects_sent,
        "rejects_received": statistics.rejects_received,
        "timeouts": statistics.timeouts,
        "losses": statistics.losses,
        "setup": statistics.setup,
    })
}
