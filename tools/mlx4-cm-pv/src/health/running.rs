// SPDX-License-Identifier: GPL-2.0

//! Health: the module serves each device that has work for it, and nothing stands in its way.

use super::finding::{Finding, Grade};
use super::prerequisites;
use crate::host::pci::PciFunction;
use crate::host::{Host, MODULE, NOT_LOADED};
use crate::module::device::{Device, Function, ELSEWHERE};
use crate::module::snapshot::Snapshot;
use crate::output::entries;

/// The check of the module as a whole.
pub const RUNNING: &str = "running";
/// The check of what serves a device.
const DEVICE: &str = "device";

/// The host is healthy if none of these has failed. The snapshot must be of all devices.
pub fn assess(host: &Host, snapshot: &Snapshot) -> Vec<Finding> {
    let cards = PciFunction::all(host);
    let mut findings = prerequisites::all(host);
    findings.push(module(snapshot, &cards));
    findings.extend(unfinished_upgrade(snapshot));
    if snapshot.module.is_some() {
        findings.extend(unseen_devices(snapshot, &cards));
        findings.extend(snapshot.devices.iter().map(service));
    }
    findings.extend(snapshot.devices.iter().flat_map(warnings));
    findings
}

/// What is amiss, for a verb that says by itself what serves each device.
pub fn notes(host: &Host, snapshot: &Snapshot) -> Vec<String> {
    let mut findings = prerequisites::all(host);
    findings.extend(unfinished_upgrade(snapshot));
    findings.extend(out_of_sight(snapshot));
    findings.extend(snapshot.devices.iter().flat_map(warnings));
    findings.retain(|finding| finding.grade != Grade::Ok);
    findings.into_iter().map(|finding| finding.detail).collect()
}

fn is_shared(card: &PciFunction) -> bool {
    !card.is_virtual && card.has_sriov_on()
}

fn module(snapshot: &Snapshot, cards: &[PciFunction]) -> Finding {
    let sees_hardware = !cards.is_empty() || !snapshot.devices.is_empty();
    let has_work =
        cards.iter().any(is_shared) || snapshot.devices.iter().any(|device| device.has_work);
    let grade_if_idle = match sees_hardware && !has_work {
        true => Grade::Warn,
        false => Grade::Fail,
    };
    match &snapshot.module {
        Some(module) if module.is_enabled => Grade::Ok.finding(RUNNING, "the module is enabled"),
        Some(_) => grade_if_idle.finding(
            RUNNING,
            "the module is disabled; run 'mlx4-cm-pv load' or 'mlx4-cm-pv unload'",
        ),
        None if grade_if_idle == Grade::Warn => {
            Grade::Warn.finding(RUNNING, format!("{MODULE} is not loaded, and has no work"))
        }
        None => Grade::Fail.finding(RUNNING, NOT_LOADED),
    }
}

fn unfinished_upgrade(snapshot: &Snapshot) -> Option<Finding> {
    let detail = "an upgrade is under way, or was cut short; 'mlx4-cm-pv upgrade' completes it";
    (snapshot.is_upgrading).then(|| Grade::Fail.finding("upgrade", detail))
}

fn out_of_sight(snapshot: &Snapshot) -> Option<Finding> {
    let detail = format!("a device may be out of sight; {ELSEWHERE}");
    (snapshot.may_miss_devices).then(|| Grade::Fail.finding(DEVICE, detail))
}

fn unseen_devices(snapshot: &Snapshot, cards: &[PciFunction]) -> Vec<Finding> {
    if let Some(finding) = out_of_sight(snapshot) {
        return vec![finding];
    }
    let mut findings = Vec::new();
    for PciFunction { address, .. } in cards.iter().filter(|card| is_shared(card)) {
        let is_of_card = |device: &Device| device.pci_address.as_ref() == Some(address);
        if !snapshot.devices.iter().any(is_of_card) {
            let detail = format!("{address} has SR-IOV on, but no RDMA device; load mlx4_ib");
            findings.push(Grade::Fail.finding(DEVICE, detail).about(address));
        }
    }
    if findings.is_empty() && snapshot.devices.is_empty() {
        findings.push(Grade::Warn.finding(DEVICE, "the module waits for an mlx4 device"));
    }
    findings
}

fn service(device: &Device) -> Finding {
    let grade = match (device.is_attached(), device.has_work) {
        (true, _) => Grade::Ok,
        (false, true) => Grade::Fail,
        (false, false) => Grade::Warn,
    };
    grade.finding(DEVICE, device.summary()).about(&device.name)
}

/// None of these is a failure. A card's second port, for one, often has no cable.
fn warnings(device: &Device) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |check, detail: &str| {
        let finding = Grade::Warn.finding(check, format!("{}: {detail}", device.name));
        findings.push(finding.about(&device.name));
    };
    for trouble in device.ports.iter().filter_map(|port| port.trouble()) {
        warn("port", &trouble);
    }
    if device.has_qp_lookup == Some(false) {
        warn(
            "qp_lookup",
            "mlx4_core's QP lookup is missing, so connections that end without a DREQ count \
             against their function's quota until it is reset or flushed",
        );
    }
    for excess in over_quota(device) {
        warn("quota", &excess);
    }
    findings
}

/// A sentence for each function that holds more than its quota. Inherited entries do not count
/// against that, but the connections that replace them will.
fn over_quota(device: &Device) -> Vec<String> {
    let describe = |function: &Function| {
        format!(
            "function {} holds {}, more than its quota of {}, so it could not connect them all \
             again; see 'mlx4-cm-pv quota'",
            function.id.describe(),
            entries(function.statistics.total),
            function.quota
        )
    };
    (device.functions.iter())
        .filter(|function| function.statistics.total > function.quota)
        .map(describe)
        .collect()
}
