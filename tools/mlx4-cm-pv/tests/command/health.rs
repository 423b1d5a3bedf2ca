// SPDX-License-Identifier: GPL-2.0

//! `check` and the shipped alerts agree: promtool runs the rules on what `metrics` prints.

use std::process::Command;

use serde_json::json;

use crate::mock::{feed, Mock, CM_PV, ENABLED, MODULE, SETTINGS};

/// Asserts that just these alerts fire once the host has stayed as it is for ten minutes.
fn assert_firing(mock: &Mock, alerts: &[&str]) {
    let metrics = mock.run("metrics").success();
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let series: Vec<_> = samples
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(series, value)| json!({ "series": series, "values": format!("{value}x10") }))
        .collect();
    let expected: Vec<_> = (alerts.iter())
        .map(|name| json!({ "labels": format!("{{alertname=\"Mlx4CmPv{name}\"}}"), "value": 1 }))
        .collect();
    let query = json!({
        "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})",
        "eval_time": "10m",
        "exp_samples": expected,
    });
    let cases = json!({
        "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring/alerts.yml")],
        "tests": [{ "input_series": series, "promql_expr_test": [query] }],
    });
    mock.put("cases.yml", &cases.to_string());
    let mut promtool = Command::new("promtool");
    feed(
        promtool.args(["test", "rules"]).arg(mock.path("cases.yml")),
        "",
    )
    .success();
}

fn assert_agreement(change: impl Fn(&Mock), alerts: &[&str]) {
    let mock = Mock::attached();
    change(&mock);
    assert_firing(&mock, alerts);
    let code = i32::from(!alerts.is_empty());
    assert_eq!(mock.run("check --health").code, code);
    if mock.path(MODULE).exists() {
        assert_eq!(mock.run("check").code, code);
    }
}

fn unload(mock: &Mock) {
    mock.remove(MODULE);
    mock.remove(CM_PV);
}

#[test]
fn a_served_host_is_healthy_even_with_a_port_down() {
    assert_agreement(|mock| mock.port("mlx4_0", 2, "1: DOWN"), &[]);
}

#[test]
fn a_module_that_is_not_loaded_is_missed() {
    assert_agreement(unload, &["NotLoaded"]);
}

#[test]
fn one_unserved_card_of_two_is_missed() {
    let second_card = |mock: &Mock| mock.card("mlx4_1", "0000:05:00", "mlx4_core");
    assert_agreement(second_card, &["DeviceNotServed"]);
    let without_its_device = |mock: &Mock| {
        second_card(mock);
        mock.remove("sys/class/infiniband/mlx4_1");
    };
    assert_agreement(without_its_device, &["DeviceNotServed"]);
}

#[test]
fn a_module_that_has_handed_back_is_missed() {
    let disable = |mock: &Mock| {
        mock.put(ENABLED, "0");
        mock.put(&format!("{CM_PV}/state"), "detached");
    };
    assert_agreement(disable, &["ServesNoDevice"]);
}

#[test]
fn with_sriov_off_there_is_nothing_to_miss() {
    let loaded = |mock: &Mock| {
        mock.turn_sriov_off();
        mock.put(&format!("{CM_PV}/state"), "no-sriov");
    };
    assert_agreement(loaded, &[]);
    let unloaded = |mock: &Mock| {
        mock.turn_sriov_off();
        unload(mock);
    };
    assert_agreement(unloaded, &[]);
}

#[test]
fn every_other_failed_check_needs_attention() {
    let troubles: [fn(&Mock); 3] = [
        |mock| mock.refuse_livepatch("fix", "mlx4_ib_send_to_wire"),
        |mock| mock.put("run/mlx4-cm-pv/saved/manifest.json", ""),
        |mock| mock.put(SETTINGS, "quota = 0"),
    ];
    for trouble in troubles {
        assert_agreement(trouble, &["NeedsAttention"]);
    }
}

#[test]
fn only_entries_that_cannot_be_given_up_bring_a_function_near_its_quota() {
    let mock = Mock::attached();
    mock.set_quota(1, "3");
    mock.put(&format!("{CM_PV}/functions/1/live"), "1");
    assert_firing(&mock, &[]);
    mock.put(&format!("{CM_PV}/functions/1/live"), "3");
    assert_firing(&mock, &["FunctionNearQuota"]);
}
