// SPDX-License-Identifier: GPL-2.0

//! A snapshot in words and as JSON, for `status` and the verbs that end by showing it.

use std::cmp::Ordering;

use serde_json::{json, Value};

use super::snapshot::{Device, Function, Module, Snapshot, Statistics, ELSEWHERE};
use crate::host::module_file::ModuleFile;
use crate::host::{kmod, Host, MODULE};

pub const UNFINISHED: &str =
    "an upgrade is under way, or was cut short; 'mlx4-cm-pv upgrade' completes it";

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// What is amiss beyond any one device.
pub fn notes(snapshot: &Snapshot) -> Vec<String> {
    let mut notes: Vec<_> = snapshot.rivals.iter().map(|it| it.describe()).collect();
    if snapshot.is_upgrading {
        notes.push(UNFINISHED.into());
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
