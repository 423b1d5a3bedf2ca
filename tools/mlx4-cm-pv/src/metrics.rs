// SPDX-License-Identifier: GPL-2.0

//! The `metrics` verb: Prometheus's text format.
//!
//! Devices and functions have separate families, so that no sum counts anything twice.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use clap::ArgMatches;
use serde_json::{json, Value};

use crate::host::{Host, NOT_LOADED};
use crate::livepatch::Patch;
use crate::snapshot::{Device, Snapshot, Statistics};
use crate::{cli, Output};

type Labels<'a> = [(&'static str, &'a str)];

struct Family {
    help: &'static str,
    samples: Vec<Sample>,
}

struct Sample {
    labels: BTreeMap<&'static str, String>,
    value: u64,
}

#[derive(Default)]
struct Metrics(BTreeMap<String, Family>);

impl Metrics {
    fn collect(snapshot: &Snapshot) -> Self {
        let mut metrics = Self::default();
        let loaded = snapshot.module.is_some().into();
        metrics.add("loaded", "Whether the module is loaded.", &[], loaded);
        if let Some(module) = &snapshot.module {
            let version = [("version", &*module.version)];
            metrics.add("build_info", "The module's version.", &version, 1);
            let moving = matches!(module.patch, Patch::Enabling | Patch::Disabling);
            let help = "Whether a livepatch transition is under way.";
            metrics.add("transition", help, &[], moving.into());
            let help = "The least time for which a closed entry is kept.";
            metrics.add("min_hold_seconds", help, &[], module.min_hold);
        }
        for device in &snapshot.devices {
            metrics.add_device(device);
        }
        metrics
    }

    fn add_device(&mut self, device: &Device) {
        let name = ("device", &*device.name);
        let help = "Whether the module serves the device.";
        self.add(
            "device_attached",
            help,
            &[name],
            device.is_attached().into(),
        );
        let labels = [name, ("state", &device.state)];
        self.add("device_info", "The device's state.", &labels, 1);
        if let Some(requests) = device.requests {
            let help = "Request records held for inbound REQs.";
            self.add("device_requests", help, &[name], requests);
        }
        if let Some(statistics) = &device.statistics {
            self.add_statistics("device", &[name], statistics);
        }
        for function in &device.functions {
            let number = function.number.to_string();
            let owner = [name, ("function", &number)];
            if let Some(address) = &function.pci_address {
                let labels = [name, owner[1], ("pci_address", address)];
                self.add("function_info", "The function's PCI address.", &labels, 1);
            }
            let help = "The most entries that the function may hold.";
            self.add("function_quota", help, &owner, function.quota);
            self.add_statistics("function", &owner, &function.statistics);
        }
    }

    fn add_statistics(&mut self, scope: &str, owner: &Labels, statistics: &Statistics) {
        let help = "The most entries held at once since the attach.";
        let peak = format!("{scope}_peak_entries");
        self.add(&peak, help, owner, statistics.peak);

        let mut add = |name, help, label: (&'static str, &str), value: &u64| {
            let labels = [owner, &[label]].concat();
            self.add(&format!("{scope}_{name}"), help, &labels, *value);
        };
        for (state, count) in &statistics.by_state {
            add("entries", "Entries held.", ("state", state), count);
        }
        for (counter, count) in &statistics.counters {
            let passed = |direction| ("mads_total", "CM MADs passed.", ("direction", direction));
            let (name, help, label) = match counter.as_str() {
                "multiplexed" => passed("outbound"),
                "demuxed" => passed("inbound"),
                cause => ("freed_entries_total", "Entries freed.", ("cause", cause)),
            };
            add(name, help, label, count);
        }
        for (reason, count) in &statistics.drops {
            add("drops_total", "CM MADs dropped.", ("reason", reason), count);
        }
    }

    fn add(&mut self, name: &str, help: &'static str, labels: &Labels, value: u64) {
        let labels = labels.iter().map(|&(key, text)| (key, text.to_owned()));
        let family = self.0.entry(format!("mlx4_cm_pv_{name}"));
        let samples = Vec::new();
        let family = family.or_insert(Family { help, samples });
        family.samples.push(Sample {
            labels: labels.collect(),
            value,
        });
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, Family { help, samples }) in &self.0 {
            text += &format!("# HELP {name} {help}\n# TYPE {name} {}\n", kind(name));
            for Sample { labels, value } in samples {
                let labels: Vec<_> = labels.iter().map(|(key, text)| label(key, text)).collect();
                text += &match labels.join(",").as_str() {
                    "" => format!("{name} {value}\n"),
                    labels => format!("{name}{{{labels}}} {value}\n"),
                };
            }
        }
        text
    }

    fn json(&self) -> Value {
        let sample = |sample: &Sample| json!({ "labels": sample.labels, "value": sample.value });
        let family = |(name, family): (&String, &Family)| {
            let samples: Value = family.samples.iter().map(sample).collect();
            json!({ "name": name, "help": family.help, "type": kind(name), "samples": samples })
        };
        self.0.iter().map(family).collect()
    }
}

fn kind(name: &str) -> &'static str {
    if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    }
}

fn label(key: &str, text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("{key}=\"{}\"", text.replace('\n', r"\n"))
}

/// Replaces a file in one step, so that the collector never reads half of it.
fn replace(path: &Path, contents: &str) -> Result<()> {
    ensure!(
        fs::symlink_metadata(path).map_or(true, |old| old.is_file()),
        "{} is not a regular file; name one, or leave out --output",
        path.display()
    );
    // The collector reads only *.prom, so it passes this name over.
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}", std::process::id()));
    fs::write(&draft, contents)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn run(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    let snapshot = Snapshot::take(host, None)?;
    let metrics = Metrics::collect(&snapshot);
    let contents = if output.json {
        format!("{:#}\n", metrics.json())
    } else {
        metrics.text()
    };
    // A missing module is a result: failing would leave the collector with stale figures.
    if let Some(path) = args.get_one::<PathBuf>("output") {
        return replace(path, &contents);
    }
    if snapshot.module.is_none() {
        eprintln!("{}: {NOT_LOADED}", cli::NAME);
    }
    Ok(output.stream.write_all(contents.as_bytes())?)
}
