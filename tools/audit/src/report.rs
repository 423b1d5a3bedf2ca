// SPDX-License-Identifier: GPL-2.0

//! An audit's result, in words and as JSON.

use std::fs;
use std::path::Path;
use std::time::Duration;

use protocol::{Function, Message};
use serde_json::{json, Value};

use crate::findings::{Fault, Finding, Findings, Party, Tally};
use crate::legacy::Driver;

/// What the operator has set, and the names that the rest of the command uses.
pub trait Settings {
    /// What the operator calls a function, fit to print.
    fn function(&self, device: &str, number: u8) -> Option<String>;

    /// The name of a well-known service, given the word for it in the module's `entries` file.
    fn service(&self, service: &str) -> Option<String>;

    /// The quota that a function would have, unless that is the default.
    fn quota(&self, device: &str, number: u8) -> Option<u32>;

    /// The module's `min_hold`, unless that is the default.
    fn min_hold_secs(&self) -> Option<u32>;

    /// A sentence for each function that holds more than its quota in a loaded module.
    fn loaded_over_quota(&self) -> Vec<String>;
}

pub struct Report {
    pub text: String,
    pub json: Value,
    /// Why the capture is not complete.
    pub capture_error: Option<String>,
}

pub struct Summary {
    pub(crate) driver: Driver,
    pub(crate) duration: Duration,
    pub(crate) mads: u64,
    pub(crate) judged_mads: u64,
    pub(crate) lost_events: u64,
    pub(crate) module_was_loaded: bool,
    pub(crate) module_served: bool,
    pub(crate) capture_error: Option<String>,
    /// Each with its PCI address.
    pub(crate) devices: Vec<(Option<String>, Findings)>,
}

/// One device, as the report names it and its functions.
struct Device<'a> {
    name: String,
    settings: &'a dyn Settings,
}

impl Device<'_> {
    fn function_name(&self, function: Option<Function>) -> Option<String> {
        self.settings.function(&self.name, function?.number())
    }

    fn label(&self, function: Option<Function>) -> String {
        let word = function.map_or("an unknown function".into(), |function| {
            format!("function {}", function.number())
        });
        let name = self.function_name(function);
        format!("{}, {}", self.name, with_name(&word, &name))
    }

    /// Adds the findings against `code` to `lines`, and returns them as JSON.
    fn list(&self, code: &str, tally: &Tally<impl Finding>, lines: &mut Vec<String>) -> Vec<Value> {
        let mut objects = Vec::new();
        for (&function, rows) in &tally.0 {
            lines.push(format!("\n{}: {code}", self.label(function)));
            for ((finding, party), &times) in rows {
                let (peer, service) = match party {
                    Party::Named { peer, service } => (known(peer), known(service)),
                    Party::Unnamed => (None, None),
                };
                let service_name = service.and_then(|service| self.settings.service(service));
                lines.push(format!(
                    "  {finding}: peer {}, service {}, {}",
                    peer.unwrap_or("-"),
                    with_name(service.unwrap_or("-"), &service_name),
                    count(times, "time")
                ));
                objects.push(json!({
                    "device": self.name, "function": function.map(Function::number),
                    "name": self.function_name(function),
                    "kind": finding.kind(), "message": finding.message(),
                    "description": finding.to_string(), "count": times,
                    "peer": peer, "service": service, "service_name": service_name,
                }));
            }
        }
        objects
    }

    /// Adds a note for each function that held more than its quota may be, and returns how many
    /// connections were beyond a quota that the operator has set.
    fn check_quotas(&self, found: &Findings, notes: &mut Vec<String>) -> u64 {
        let least_default = protocol::default_quota(0);
        let mut excess = 0;
        for (&function, &peak) in &found.peaks {
            let held = || format!("{}, held {peak} connections", self.label(Some(function)));
            match self.settings.quota(&self.name, function.number()) {
                Some(quota) if peak > quota.into() => {
                    excess += peak - u64::from(quota);
                    notes.push(format!(
                        "{}, more than its quota of {quota}. Raise that before loading.",
                        held()
                    ));
                }
                None if peak > least_default.into() => notes.push(format!(
                    "{}, more than the least default quota of {least_default}. The default \
                     follows the card, and has room for each connection with a QP of its own.",
                    held()
                )),
                _ => {}
            }
        }
        excess
    }
}

impl Summary {
    pub(crate) fn new(driver: Driver) -> Self {
        Self {
            driver,
            duration: Duration::ZERO,
            mads: 0,
            judged_mads: 0,
            lost_events: 0,
            module_was_loaded: false,
            module_served: false,
            capture_error: None,
            devices: Vec::new(),
        }
    }

    /// `class` is the directory in sysfs that lists the RDMA devices.
    pub fn report(&self, class: &Path, settings: &dyn Settings) -> Report {
        let seconds = self.duration.as_secs();
        let mut lines = vec![format!(
            "Saw {} in {seconds} s.",
            count(self.mads, "CM message")
        )];
        let mut notes = self.notes();
        let mut faults = Vec::new();
        let mut harms = Vec::new();
        let mut over_quota = 0;
        for (index, (address, found)) in self.devices.iter().enumerate() {
            let name = match address {
                Some(address) => device_at(class, address).unwrap_or_else(|| address.clone()),
                None => format!("card {}", index + 1),
            };
            let device = Device { name, settings };
            faults.extend(device.list("the C code", &found.faults, &mut lines));
            harms.extend(device.list("the module", &found.harms, &mut lines));
            over_quota += device.check_quotas(found, &mut notes);
        }
        notes.extend(settings.loaded_over_quota());

        let (would_help, on_help) = self.verdict_on_help();
        let (would_harm, on_harm) = self.verdict_on_harm(over_quota);
        let verdict = format!("{on_help} {on_harm}");
        lines.push(String::new());
        lines.extend(notes.iter().cloned().chain([verdict.clone()]));
        Report {
            text: lines.join("\n") + "\n",
            json: json!({
                "seconds": seconds, "mads": self.mads, "judged_mads": self.judged_mads,
                "lost_events": self.lost_events, "module_loaded": self.module_was_loaded,
                "unjudged_drops": self.sum(|found| found.unjudged_drops),
                "unjudged_passes": self.sum(|found| found.unjudged_passes),
                "stragglers": self.sum(|found| found.stragglers),
                "over_quota": over_quota, "pcap_error": self.capture_error,
                "findings": faults, "module_findings": harms, "notes": notes,
                "module_would_help": would_help, "module_would_harm": would_harm,
                "verdict": verdict,
            }),
            capture_error: self.capture_error.clone(),
        }
    }

    fn sum(&self, figure: impl Fn(&Findings) -> u64) -> u64 {
        self.devices.iter().map(|(_, found)| figure(found)).sum()
    }

    fn lookups_at_pf(&self) -> u64 {
        self.sum(|found| found.faults.count(is_lookup_at_pf))
    }

    /// What qualifies the verdicts.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(error) = &self.capture_error {
            notes.push(format!("The capture is not complete: {error}."));
        }
        if self.lost_events > 0 {
            notes.push(format!(
                "Lost {}, and judged no connection across a gap. Raise --buffer.",
                count(self.lost_events, "trace event")
            ));
        }
        let unjudged = [
            ("dropped", self.sum(|found| found.unjudged_drops)),
            ("passed", self.sum(|found| found.unjudged_passes)),
        ];
        for (fate, mads) in unjudged.into_iter().filter(|&(_, mads)| mads > 0) {
            notes.push(format!(
                "Not judged: {} that the C code {fate}, of connections that began before the \
                 audit or were long over.",
                count(mads, "message")
            ));
        }
        if let rejs @ 1.. = self.sum(|found| found.doubtful_rejs) {
            notes.push(format!(
                "Of those, {} left with the guest's own id. The module would have dropped each, \
                 or translated it if its connection began before the audit.",
                count(rejs, "REJ")
            ));
        }
        if let stragglers @ 1.. = self.sum(|found| found.stragglers) {
            notes.push(format!(
                "The module would have freed the entry that {} used later, with no harm: the \
                 guest had been reset, or the connection closed.",
                count(stragglers, "message")
            ));
        }
        if self.lookups_at_pf() > 0 {
            notes.push(
                "A SIDR_REQ with no GRH counts for function 0. If it was meant for a VF, the \
                 module cannot deliver it either."
                    .into(),
            );
        }
        if self.driver == Driver::Unknown && self.judged_mads > 0 {
            notes.push(
                "mlx4_ib has no BTF, so leaks of unfinished handshakes are not judged.".into(),
            );
        }
        if self.module_served && self.judged_mads > 0 {
            notes.push("Nothing was judged while the module was enabled.".into());
        }
        if self.module_was_loaded && !self.module_served {
            notes.push("The module is loaded but disabled, so the C code was judged.".into());
        }
        notes
    }

    fn verdict_on_help(&self) -> (Option<bool>, String) {
        let faults = self.sum(|found| found.faults.count(|_, _| true));
        let (would_help, verdict) = match (faults, self.judged_mads) {
            (1.., _) if faults == self.lookups_at_pf() => {
                (None, "The module would help only if those lookups were meant for the PF.")
            }
            (1.., _) => {
                let faults = count(faults, "fault");
                return (Some(true), format!("The module would help: it avoids the {faults} above."));
            }
            (0, 1..) => (Some(false), "The module would not have helped with what was judged: the C code made no fault."),
            (0, 0) if self.module_served => (None, "The module is loaded, so the C code was not judged. See 'mlx4-cm-pv failures'."),
            (0, 0) => (None, "Cannot say whether the module would help. Run this on the PF's host while guests connect."),
        };
        (would_help, verdict.into())
    }

    fn verdict_on_harm(&self, over_quota: u64) -> (Option<bool>, String) {
        let harms = self.sum(|found| found.harms.count(|_, _| true));
        let unjudged = self.sum(|found| found.unjudged_drops + found.unjudged_passes);
        let (would_harm, verdict) = if harms > 0 {
            let mads = count(harms, "message");
            let verdict = format!(
                "It may not be safe here: it would have failed {mads} that the C code passed."
            );
            return (Some(true), verdict);
        } else if over_quota > 0 {
            (
                None,
                "It may not be safe here: the quota in the settings is too low.",
            )
        } else if self.judged_mads > unjudged {
            (
                Some(false),
                "It would have done no harm to what was judged.",
            )
        } else {
            (None, "Nothing shows whether it is safe here.")
        };
        (would_harm, verdict.into())
    }
}

fn is_lookup_at_pf(function: Option<Function>, fault: Fault) -> bool {
    function == Some(Function::PHYSICAL)
        && fault.message() == Some(Message::SidrReq.name())
        && !matches!(fault, Fault::WireIdChanged { .. })
}

/// The RDMA device of a PCI function.
fn device_at(class: &Path, address: &str) -> Option<String> {
    let mut devices = fs::read_dir(class).ok()?.flatten();
    let is_at =
        |path: &Path| fs::read_link(path.join("device")).is_ok_and(|link| link.ends_with(address));
    let device = devices.find(|device| is_at(&device.path()))?;
    Some(device.file_name().to_string_lossy().into())
}

fn known(word: &str) -> Option<&str> {
    (word != "-").then_some(word)
}

fn with_name(word: &str, name: &Option<String>) -> String {
    match name {
        Some(name) if name != word => format!("{word} ({name})"),
        _ => word.into(),
    }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
