// SPDX-License-Identifier: GPL-2.0

//! A snapshot as JSON, for `status` and the verbs that end by showing it.

use serde_json::{json, Value};

use super::device::{Device, Function, Port};
use super::snapshot::Snapshot;
use super::statistics::Statistics;

pub fn of(snapshot: &Snapshot) -> Value {
    let module = snapshot.module.as_ref().map(|module| {
        json!({
            "version": module.version,
            "patch": module.state(),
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
        "served_by": device.served_by(),
        "reason": device.reason(),
        "qp_lookup": device.has_qp_lookup,
        "ports": device.ports.iter().map(port_json).collect::<Value>(),
        "requests": device.requests,
        "statistics": device.statistics.as_ref().map(statistics_json),
        "functions": device.functions.iter().map(function_json).collect::<Value>(),
    })
}

fn port_json(port: &Port) -> Value {
    json!({ "port": port.number, "state": port.state })
}

fn function_json(function: &Function) -> Value {
    json!({
        "function": function.id.number,
        "pci_address": function.id.pci_address,
        "name": function.id.name,
        "quota": function.quota,
        "vlans": function.vlans,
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
