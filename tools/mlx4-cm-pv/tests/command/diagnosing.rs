// SPDX-License-Identifier: GPL-2.0

//! Who, to whom and why: the peers and services of connections, `failures`, and their metrics.

use std::time::{Duration, SystemTime};

use serde_json::{json, Value};

use crate::mock::{contains, Mock, CM_PV, ENTRIES, FAILURES, SETTINGS};

const NVME: &str = "peer=192.0.2.2 service=4420 opened_by=function port=1";
const NFS: &str = "peer=2001:db8::1 service=20049 opened_by=peer port=2";
const IPOIB: &str = "peer=fe80::2:c903:0:1 service=ipoib opened_by=peer port=1";

fn three_of_each() -> Mock {
    let mock = Mock::attached();
    mock.put(SETTINGS, "[function.'0000:03:00.1']\nname = 'web-1'");
    let ids = "sl_cm_id=0x0000000a pv_cm_id=0x0000000b state=established peer_cm_id=- expires=-";
    let entries = format!(
        "mlx4_0 function=1 {ids} {NVME} age=75 qp=held\n\
         mlx4_0 function=2 {ids} {NFS} age=0 qp=gone\n\
         mlx4_0 function=1 {ids} {IPOIB} age=1 qp=reused"
    );
    mock.put(ENTRIES, &entries);
    let failures = format!(
        "mlx4_0 function=1 ago_ms=9000 cause=rejected by=peer reason=8 resends=0 {NVME} count=34 first_ago_ms=3609000\n\
         mlx4_0 function=1 ago_ms=1500 cause=lost_pkey by=host reason=- resends=0 {IPOIB} count=1 first_ago_ms=1500\n\
         mlx4_0 function=2 ago_ms=125000 cause=no_answer_rep by=peer reason=- resends=15 {NFS} count=1 first_ago_ms=125000"
    );
    mock.put(FAILURES, &failures);
    mock
}

#[test]
fn failures_are_in_words_with_the_newest_last() {
    let expected = "\
AGO   DEVICE  FUNCTION   PORT  PEER              SERVICE      OPENED_BY  COUNT  WHAT HAPPENED
125s  mlx4_0  2          2     2001:db8::1       20049 (nfs)  peer       1      no answer from the peer to a REP after 15 resends
9s    mlx4_0  1 (web-1)  1     192.0.2.2         4420 (nvme)  function   34     rejected by the peer: no listener
1s    mlx4_0  1 (web-1)  1     fe80::2:c903:0:1  ipoib        peer       1      lost: the P_Key did not match";
    let mock = three_of_each();
    let table = mock.run("failures").success();
    let times = table.find("FIRST").unwrap()..table.find("WHAT").unwrap();
    let without_times = |row: &str| [&row[..times.start], &row[times.end..]].concat();
    let rows: Vec<_> = table.lines().map(without_times).collect();
    assert_eq!(rows.join("\n"), expected);

    let before = SystemTime::now() - Duration::from_secs(1);
    let mut row = mock.run("failures --json --service nvme").json()[0].take();
    for (key, ago) in [("first", 3609), ("last", 9)] {
        let time = humantime::parse_rfc3339(row[key].take().as_str().unwrap()).unwrap();
        assert!((before..=SystemTime::now()).contains(&(time + Duration::from_secs(ago))));
    }
    assert_eq!(
        row,
        json!({
            "ago_ms": 9000, "device": "mlx4_0", "function": 1, "name": "web-1", "port": 1,
            "peer": "192.0.2.2", "service": "4420", "service_name": "nvme", "opened_by": "function",
            "cause": "rejected", "by": "peer", "reason": 8, "resends": 0, "vlan": null,
            "count": 34, "first": null, "last": null,
            "description": "rejected by the peer: no listener",
        })
    );
}

fn description(mock: &Mock, fields: &str) -> Value {
    mock.put(
        FAILURES,
        &format!("mlx4_0 function=1 ago_ms=1 resends=0 {fields}"),
    );
    mock.run("failures --json").json()[0]["description"].take()
}

#[test]
fn a_slow_server_is_not_said_to_have_failed() {
    assert_eq!(
        description(&Mock::attached(), "cause=waiting by=peer port=1"),
        "the peer asked for more time, and has not answered yet"
    );
}

#[test]
fn the_peer_is_not_blamed_for_this_hosts_cable() {
    let mock = Mock::attached();
    mock.port("mlx4_0", 2, "1: DOWN");
    let ours = "no answer to a DREQ after 0 resends; now this host's port 2 is down";
    for (fields, words) in [
        ("by=peer port=2", ours),
        ("by=peer port=-", ours),
        (
            "by=peer port=1",
            "no answer from the peer to a DREQ after 0 resends",
        ),
        (
            "by=function port=2",
            "no answer from the function to a DREQ after 0 resends",
        ),
    ] {
        assert_eq!(
            description(&mock, &format!("cause=no_answer_dreq {fields}")),
            words
        );
    }
}

#[test]
fn a_functions_vlan_is_shown_beside_what_it_may_explain() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/functions/1/vlans"), "- 100");
    assert_eq!(
        description(&mock, "cause=given_up by=function port=2"),
        "given up by the function; the host puts this function in VLAN 100"
    );
    assert_eq!(
        description(&mock, "cause=given_up by=function port=1"),
        "given up by the function"
    );
    contains(
        &mock.run("status").success(),
        "The host puts function 1 in VLAN 100 on port 2.",
    );
    let status = mock.run("status --json").json();
    assert_eq!(
        status["devices"][0]["functions"][1]["vlans"],
        json!([null, 100])
    );
}

#[test]
fn a_filter_says_how_many_rows_it_cannot_judge() {
    let mock = three_of_each();
    let unknown = "peer=- service=- opened_by=- port=-";
    for (file, fields) in [
        (ENTRIES, "sl_cm_id=0x1 pv_cm_id=0x2 state=inherited"),
        (FAILURES, "ago_ms=1 cause=no_answer_dreq"),
    ] {
        mock.put(
            file,
            &format!("{}\nmlx4_0 function=0 {fields} {unknown}", mock.get(file)),
        );
    }
    for (filter, words) in [
        ("--peer 192.0.2.9", "2 more rows cannot be judged"),
        ("--peer fe80::9", "3 more rows cannot be judged"),
        ("--service 7001", "1 more row cannot be judged"),
        (
            "--peer 192.0.2.9 --service nvme",
            "1 more row cannot be judged",
        ),
        ("--peer 192.0.2.9 --function 2", ""),
        ("", ""),
    ] {
        for verb in ["connections", "failures --json"] {
            let ended = mock.run(&format!("{verb} {filter}"));
            contains(&ended.stderr, words);
            assert_eq!(ended.stderr.is_empty(), words.is_empty(), "{verb} {filter}");
            ended.success();
        }
    }
}

#[test]
fn connections_shows_which_entries_have_lost_their_qp() {
    let mock = three_of_each();
    contains(&mock.run("connections").success(), " gone ");
    let list = mock.run("connections --lost-qp --json").json();
    let qps: Vec<_> = list
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["qp"])
        .collect();
    assert_eq!(qps, ["gone", "reused"]);
}

#[test]
fn a_connection_shows_its_peer_service_and_name() {
    let table = three_of_each().run("connections --service 4420").success();
    contains(
        &table,
        "  192.0.2.2  4420 (nvme)  function   1     75s  web-1\n",
    );
}

#[test]
fn both_lists_have_the_same_filters() {
    let mock = three_of_each();
    for (filter, expected) in [
        ("--peer 192.0.2.2", "4420"),
        ("--peer ::ffff:192.0.2.2", "4420"),
        ("--peer 2001:0DB8:0:0::1", "20049"),
        ("--peer fe80:0000:0000:0000:0002:c903:0000:0001", "ipoib"),
        ("--peer 192.0.2.22", ""),
        ("--service NFS", "20049"),
        ("--service ipoib", "ipoib"),
        ("--function web-1", "4420 ipoib"),
        ("--function 03:00.2", "20049"),
        ("-f 1 --service 20049", ""),
    ] {
        for verb in ["connections", "failures"] {
            let list = mock.run(&format!("{verb} --json {filter}")).json();
            let rows = list.as_array().unwrap().iter();
            let services: Vec<_> = rows.flat_map(|row| row["service"].as_str()).collect();
            assert_eq!(services.join(" "), expected, "{verb} {filter}");
        }
    }
    mock.run("failures -f web-2").refusal("no function web-2");
}

#[test]
fn metrics_count_failures_and_set_up_time() {
    let mock = Mock::attached();
    for (file, value) in [
        ("counters/established", "6"),
        ("counters/unknown_dreqs", "2"),
        ("rejects_received/no_listener", "3"),
        ("timeouts/mra", "4"),
        ("losses/ring_full", "5"),
        ("setup/10ms", "1"),
        ("setup/1s", "2"),
        ("setup/longer", "3"),
        ("setup/sum_ms", "400500"),
    ] {
        mock.put(&format!("{CM_PV}/{file}"), value);
    }
    let metrics = mock.run("metrics").success();
    for sample in [
        r#"established_total{device="mlx4_0"} 6"#,
        r#"unknown_dreqs_total{device="mlx4_0"} 2"#,
        r#"rejects_total{device="mlx4_0",direction="received",reason="no_listener"} 3"#,
        r#"timeouts_total{device="mlx4_0",stage="mra"} 4"#,
        r#"losses_total{cause="ring_full",device="mlx4_0"} 5"#,
        r#"setup_seconds_bucket{device="mlx4_0",le="0.1"} 1"#,
        r#"setup_seconds_bucket{device="mlx4_0",le="100"} 3"#,
        r#"setup_seconds_bucket{device="mlx4_0",le="+Inf"} 6"#,
        r#"setup_seconds_sum{device="mlx4_0"} 400.5"#,
        r#"setup_seconds_count{device="mlx4_0"} 6"#,
    ] {
        contains(&metrics, &format!("\nmlx4_cm_pv_device_{sample}\n"));
    }
    // No other counter may be mistaken for a cause of freeing.
    let freed = "\nmlx4_cm_pv_device_freed_entries_total{";
    assert_eq!(metrics.matches(freed).count(), 4);
}
