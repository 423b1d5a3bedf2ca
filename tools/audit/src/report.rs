// SPDX-License-Identifier: GPL-2.0

//! An audit's result, in words and as JSON.

use std::fs;
use std::path::Path;
use std::time::Duration;

use protocol::{Function, Message};
use serde_json::{json, Value};

use crate::findings::{Fault, Findings, Party};
use crate::legacy::Driver;

/// The names that the rest of the command uses.
pub trait Names {
    /// What the operator calls a function, fit to print.
    fn function(&self, device: &str, number: u8) -> Option<String>;

    /// The name of a well-known service, given the word for it in the module's `entries` file.
    fn service(&self, service: &str) -> Option<String>;
}

pub struct Report {
    pub text: String,
    pub json: Value,
}

pub struct Summary {
    pub(crate) driver: Driver,
    pub(crate) duration: Duration,
    pub(crate) mads: u64,
    pub(crate) judged_mads: u64,
    pub(crate) lost_events: u64,
    pub(crate) saw_module: bool,
    /// Each with its PCI address.
    pub(crate) devices: Vec<(Option<String>, Findings)>,
}

impl Summary {
    pub(crate) fn new(driver: Driver) -> Self {
        Self {
            driver,
            duration: Duration::ZERO,
            mads: 0,
            judged_mads: 0,
            lost_events: 0,
            saw_module: false,
            devices: Vec::new(),
        }
    }

    /// `class` is the directory in sysfs that lists the RDMA devices.
    pub fn report(&self, class: &Path, names: &dyn Names) -> Report {
        let seconds = self.duration.as_secs();
        let mut lines = vec![format!(
            "Saw {} in {seconds} s.",
            count(self.mads, "CM message")
        )];
        let mut findings = Vec::new();
        for (index, (address, found)) in self.devices.iter().enumerate() {
            let device = match address {
                Some(address) => device_at(class, address).unwrap_or_else(|| address.clone()),
                None => format!("card {}", index + 1),
            };
            for (function, rows) in &found.by_function {
                let function = function.map(Function::number);
                let name = function.and_then(|number| names.function(&device, number));
                lines.push(format!(
                    "\n{device}, {}: the C code",
                    label(function, &name)
                ));
                for ((fault, party), &times) in rows {
                    let (peer, service) = match party {
                        Party::Named { peer, service } => (known(peer), known(service)),
                        Party::Unnamed => (None, None),
                    };
                    let service_name = service.and_then(|it| names.service(it));
                    lines.push(format!(
                        "  {fault}: peer {}, service {}, {}",
                        peer.unwrap_or("-"),
                        with_name(service.unwrap_or("-"), &service_name),
                        count(times, "time")
                    ));
                    findings.push(json!({
                        "device": device, "function": function, "name": name,
                        "kind": fault.kind(), "message": fault.message(),
                        "description": fault.to_string(), "count": times,
                        "peer": peer, "service": service, "service_name": service_name,
                    }));
                }
            }
        }

        let (would_help, verdict) = self.verdict();
        let notes = self.notes();
        lines.push(String::new());
        lines.extend(notes.iter().cloned().chain([verdict.clone()]));
        Report {
            text: lines.join("\n") + "\n",
            json: json!({
                "seconds": seconds, "mads": self.mads, "judged_mads": self.judged_mads,
                "lost_events": self.lost_events, "module_loaded": self.saw_module,
                "unjudged_drops": self.sum(|it| it.unjudged_drops),
                "over_quota": self.sum(|it| it.over_quota),
                "findings": findings, "notes": notes,
                "module_would_help": would_help, "verdict": verdict,
            }),
        }
    }

    fn sum(&self, figure: impl Fn(&Findings) -> u64) -> u64 {
        self.devices.iter().map(|(_, found)| figure(found)).sum()
    }

    /// How often a function met a fault, over those pairs that are `wanted`.
    fn faults(&self, wanted: impl Fn(Option<Function>, Fault) -> bool) -> u64 {
        self.sum(|found| {
            let rows = found.by_function.iter().flat_map(|(&function, rows)| {
                rows.iter()
                    .map(move |(row, &times)| (function, row.0, times))
            });
            rows.filter(|row| wanted(row.0, row.1))
                .map(|row| row.2)
                .sum()
        })
    }

    /// What qualifies the verdict.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.lost_events > 0 {
            notes.push(format!(
                "Lost {}, and judged no connection across a gap. Raise --buffer.",
                count(self.lost_events, "trace event")
            ));
        }
        if let drops @ 1.. = self.sum(|it| it.unjudged_drops) {
            notes.push(format!(
                "Not judged: {} that the C code dropped, of connections that began before the \
                 audit or were long over.",
                count(drops, "message")
            ));
        }
        if let refused @ 1.. = self.sum(|it| it.over_quota) {
            notes.push(format!(
                "At its default quota the module would have refused {}. Load it with a higher one.",
                count(refused, "message")
            ));
        }
        if self.faults(is_lookup_at_pf) > 0 {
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
        if self.saw_module && self.judged_mads > 0 {
            notes.push("Nothing was judged while the module was loaded.".into());
        }
        notes
    }

    fn verdict(&self) -> (Option<bool>, String) {
        let faults = self.faults(|_, _| true);
        let (would_help, verdict) = match (faults, self.judged_mads) {
            (1.., _) if faults == self.faults(is_lookup_at_pf) => {
                (None, "The module would help only if those lookups were meant for the PF.")
            }
            (1.., _) => {
                let faults = count(faults, "fault");
                return (Some(true), format!("The module would help: it avoids the {faults} above."));
            }
            (0, 1..) => (Some(false), "The module would not have helped with what was judged: the C code made no fault."),
            (0, 0) if self.saw_module => (None, "The module is loaded, so the C code was not judged. See 'mlx4-cm-pv failures'."),
            (0, 0) => (None, "Cannot say whether the module would help. Run this on the PF's host while guests connect."),
        };
        (would_help, verdict.into())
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
        |path: &Path| fs::read_link(path.join("device")).is_ok_and(|it| it.ends_with(address));
    let device = devices.find(|device| is_at(&device.path()))?;
    Some(device.file_name().to_string_lossy().into())
}

fn known(word: &str) -> Option<&str> {
    (word != "-").then_some(word)
}

fn label(function: Option<u8>, name: &Option<String>) -> String {
    match function {
        Some(number) => with_name(&format!("function {number}"), name),
        None => "an unknown function".into(),
    }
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
