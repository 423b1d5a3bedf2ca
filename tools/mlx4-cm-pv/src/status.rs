// SPDX-License-Identifier: GPL-2.0

//! The `status` verb.

use anyhow::Result;
use clap::ArgMatches;
use serde_json::{json, Value};

use crate::host::{Host, NOT_LOADED};
use crate::snapshot::{Device, Function, Module, Snapshot, Statistics};
use crate::Output;

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    let only = args.get_one::<String>("device");
    let snapshot = Snapshot::take(host, only.map(String::as_str))?;
    output.report(&text(&snapshot), &json(&snapshot))
}

fn text(snapshot: &Snapshot) -> String {
    let mut lines = vec![snapshot.module.as_ref().map_or(NOT_LOADED.into(), heading)];
    if snapshot.devices.is_empty() {
        lines.push("There is no mlx4 InfiniBand or RoCE device.".into());
    }
    for device in &snapshot.devices {
        lines.extend([String::new(), summary(device)]);
        if let (true, Some(statistics)) = (device.is_attached(), &device.statistics) {
            lines.push(row([
                "FUNCTION", "PCI", "ENTRIES", "PEAK", "QUOTA", "DROPS",
            ]));
            for function in &device.functions {
                lines.push(statistics_row(
                    &function.number.to_string(),
                    function.pci_address.as_deref().unwrap_or("-"),
                    &function.quota.to_string(),
                    &function.statistics,
                ));
            }
            lines.push(statistics_row("all", "-", "-", statistics));
        }
    }
    lines.join("\n")
}

fn heading(module: &Module) -> String {
    let mut line = format!(
        "mlx4_cm_pv {}: patch {}, quota={} min_hold={} debug={}",
        module.version,
        module.patch.name(),
        module.quota,
        module.min_hold,
        u8::from(module.debug)
    );
    if module.version != OWN_VERSION {
        line += &format!("\nThis command is {OWN_VERSION}; unload and load to match the two.");
    }
    line
}

/// One line on what serves a device.
pub fn summary(device: &Device) -> String {
    let name = &device.name;
    match (server(device), device.reason()) {
        (_, None) => format!("{name}: served by the module"),
        (Some(_), Some(reason)) => format!("{name}: served by the C code: {reason}"),
        (None, Some(reason)) => format!("{name}: not served: {reason}"),
    }
}

fn server(device: &Device) -> Option<&'static str> {
    match &*device.state {
        "attached" => Some("module"),
        "virtual-function" | "no-sriov" => None,
        _ => Some("c-code"),
    }
}

fn row([function, pci, entries, peak, quota, drops]: [&str; 6]) -> String {
    format!("  {function:<8}  {pci:<12}  {entries:>8}  {peak:>8}  {quota:>8}  {drops}")
}

fn statistics_row(function: &str, pci: &str, quota: &str, statistics: &Statistics) -> String {
    let reasons: Vec<_> = (statistics.drops.iter())
        .filter(|(_, &count)| count != 0)
        .map(|(reason, count)| format!("{reason}={count}"))
        .collect();
    let drops = if reasons.is_empty() {
        "0".to_owned()
    } else {
        reasons.join(" ")
    };
    let (total, peak) = (statistics.total.to_string(), statistics.peak.to_string());
    row([function, pci, &total, &peak, quota, &drops])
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
    })
}
