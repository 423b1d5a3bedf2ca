// SPDX-License-Identifier: GPL-2.0

//! The `metrics` verb.
//!
//! Devices and functions have separate families, so that no sum counts anything twice.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{ensure, Result};

use crate::health::finding::Finding;
use crate::health::prerequisites::LIVEPATCHES;
use crate::health::running;
use crate::host::{self, Host, NOT_LOADED};
use crate::module::device::Device;
use crate::module::snapshot::Snapshot;
use crate::module::statistics::{Counts, Statistics};
use crate::output::prometheus::{Families, Labels};
use crate::output::{warn, Output};

/// The files of `setup`, and their upper bounds in seconds.
const BUCKETS: [(&str, &str); 6] = [
    ("10ms", "0.01"),
    ("100ms", "0.1"),
    ("1s", "1"),
    ("10s", "10"),
    ("100s", "100"),
    ("longer", "+Inf"),
];

/// Print Prometheus text for node_exporter's textfile collector
///
/// Without the module it still succeeds, and reports mlx4_cm_pv_loaded 0. Only root can
/// have mlx4_cm_pv_function_live_entries, or learn of a livepatch that the kernel refused.
#[derive(clap::Args)]
pub struct Metrics {
    /// Replace this file atomically instead
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Metrics {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let snapshot = Snapshot::take(host, None)?;
        let families = collect(&snapshot, &running::assess(host, &snapshot));
        let contents = if output.json {
            format!("{:#}\n", families.json())
        } else {
            families.text()
        };
        // A missing module is a result: failing would leave the collector with stale figures.
        if let Some(path) = &self.output {
            ensure!(
                fs::symlink_metadata(path).map_or(true, |old| old.is_file()),
                "{} is not a regular file; name one, or leave out --output",
                path.display()
            );
            return host::replace(path, 0o666, |file| Ok(file.write_all(contents.as_bytes())?));
        }
        if snapshot.module.is_none() {
            warn(NOT_LOADED);
        }
        Ok(output.stream.write_all(contents.as_bytes())?)
    }
}

fn collect(snapshot: &Snapshot, health: &[Finding]) -> Families {
    let mut families = Families::default();
    let failed: Vec<_> = health
        .iter()
        .filter(|finding| finding.has_failed())
        .collect();
    let conflicts = failed.iter().filter(|finding| finding.check == LIVEPATCHES);
    for (name, help, value) in [
        (
            "loaded",
            "Whether the module is loaded.",
            snapshot.module.is_some().into(),
        ),
        (
            "healthy",
            "Whether 'mlx4-cm-pv check --health' passes.",
            failed.is_empty().into(),
        ),
        (
            "attached_devices",
            "Devices that the module is seen to serve.",
            snapshot.attached().count() as u64,
        ),
        (
            "conflicting_livepatches",
            "Livepatches of a function that the module hooks, in force or refused.",
            conflicts.count() as u64,
        ),
        (
            "upgrade_unfinished",
            "Whether an upgrade is under way or was cut short.",
            snapshot.is_upgrading.into(),
        ),
        (
            "settings_valid",
            "Whether the settings file can be read.",
            snapshot.settings_error.is_none().into(),
        ),
    ] {
        families.add(name, help, &[], value);
    }
    let checks = failed
        .iter()
        .map(|finding| (finding.check, finding.device.as_deref()));
    for (check, device) in BTreeSet::from_iter(checks) {
        let mut labels = vec![("check", check)];
        labels.extend(device.map(|name| ("device", name)));
        families.add("check_failed", "A check of health that fails.", &labels, 1);
    }
    if let Some(module) = &snapshot.module {
        let version = [("version", &*module.version)];
        families.add("build_info", "The module's version.", &version, 1);
        let help = "The least time for which a closed entry is kept.";
        families.add("min_hold_seconds", help, &[], module.min_hold);
    }
    for device in &snapshot.devices {
        add_device(&mut families, device);
    }
    families
}

fn add_device(families: &mut Families, device: &Device) {
    let name = ("device", &*device.name);
    let help = "Whether the module serves the device.";
    families.add(
        "device_attached",
        help,
        &[name],
        device.is_attached().into(),
    );
    let labels = [name, ("state", &device.state)];
    families.add("device_info", "The device's state.", &labels, 1);
    if let Some(requests) = device.requests {
        let help = "Request records held for inbound REQs.";
        families.add("device_requests", help, &[name], requests);
    }
    if let Some(statistics) = &device.statistics {
        add_statistics(families, "device", &[name], statistics);
    }
    for function in &device.functions {
        let number = function.id.number.to_string();
        let owner = [name, ("function", &number)];
        let mut labels = owner.to_vec();
        labels.extend((function.id.pci_address.as_deref()).map(|address| ("pci_address", address)));
        labels.extend(function.id.name.as_deref().map(|name| ("name", name)));
        let help = "The function's PCI address and name.";
        families.add("function_info", help, &labels, 1);
        if let Some(live) = function.live_entries() {
            let help = "Entries that count against the quota and cannot be given up.";
            families.add("function_live_entries", help, &owner, live);
        }
        let help = "The most entries that the function may hold.";
        families.add("function_quota", help, &owner, function.quota);
        add_statistics(families, "function", &owner, &function.statistics);
    }
}

fn add_statistics(families: &mut Families, scope: &str, owner: &Labels, statistics: &Statistics) {
    let mut add = |name, help, labels: &Labels, value| {
        families.add(
            &format!("{scope}_{name}"),
            help,
            &[owner, labels].concat(),
            value,
        );
    };
    let help = "The most entries held at once since the attach.";
    add("peak_entries", help, &[], statistics.peak);

    for (counter, &count) in &statistics.counters {
        let (name, help, label) = meaning(counter);
        add(name, help, label.as_slice(), count);
    }
    let mut add_each = |name, help, fixed: &Labels, key, counts: &Counts| {
        for (value, &count) in counts {
            add(
                name,
                help,
                &[fixed, &[(key, value.as_str())]].concat(),
                count,
            );
        }
    };
    add_each(
        "entries",
        "Entries held.",
        &[],
        "state",
        &statistics.by_state,
    );
    let help = "CM MADs dropped.";
    add_each("drops_total", help, &[], "reason", &statistics.drops);
    let help = "Messages that were never answered.";
    add_each("timeouts_total", help, &[], "stage", &statistics.timeouts);
    let help = "CM MADs passed, and then lost in the driver.";
    add_each("losses_total", help, &[], "cause", &statistics.losses);
    for (direction, rejects) in [
        ("sent", &statistics.rejects_sent),
        ("received", &statistics.rejects_received),
    ] {
        let (help, direction) = ("Handshakes rejected.", [("direction", direction)]);
        add_each("rejects_total", help, &direction, "reason", rejects);
    }

    if let Some(&sum_ms) = statistics.setup.get("sum_ms") {
        let count = |file| statistics.setup.get(file).copied().unwrap_or(0);
        let buckets = BUCKETS.map(|(file, bound)| (bound, count(file)));
        let (name, help) = (format!("{scope}_setup_seconds"), "Time from REQ to RTU.");
        families.add_histogram(&name, help, owner, &buckets, sum_ms as f64 / 1000.0);
    }
}

/// The family of a file of `counters`, its help, and the file's label in it.
fn meaning(counter: &str) -> (&'static str, &'static str, Option<(&'static str, &str)>) {
    let passed = |way| ("mads_total", "CM MADs passed.", Some(("direction", way)));
    match counter {
        "multiplexed" => passed("outbound"),
        "demuxed" => passed("inbound"),
        "established" => ("established_total", "Connections established.", None),
        "resends" => ("resends_total", "Messages that were sent again.", None),
        "unknown_dreqs" => (
            "unknown_dreqs_total",
            "DREQs passed on with no entry.",
            None,
        ),
        cause => (
            "freed_entries_total",
            "Entries freed.",
            Some(("cause", cause)),
        ),
    }
}
