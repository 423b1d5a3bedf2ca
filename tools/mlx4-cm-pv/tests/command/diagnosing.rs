// SPDX-License-Identifier: GPL-2.0

//! Who, to whom and why: the peers and services of connections, `failures`, and their metrics.

use serde_json::json;

use crate::mock::{contains, Mock, CM_PV, ENTRIES, FAILURES, SETTINGS};

const NVME: &str = "peer=192.0.2.2 service=4420 opened_by=function port=1";
const NFS: &str = "peer=2001:db8::1 service=20049 opened_by=peer port=2";
const IPOIB: &str = "peer=fe80::2:c903:0:1 service=ipoib opened_by=peer port=1";

fn three_of_each() -> Mock {
    let mock = Mock::attached();
    mock.put(SETTINGS, "[function.'0000:03:00.1']\nname = 'web-1'");
    let ids = "sl_cm_id=0x0000000a pv_cm_id=0x0000000b state=established peer_cm_id=- expires=-";
    let entries = format!(
        "mlx4_0 function=1 {ids} {NVME} age=75\n\
         mlx4_0 function=2 {ids} {NFS} age=0\n\
         mlx4_0 function=1 {ids} {IPOIB} age=1"
    );
    mock.put(ENTRIES, &entries);
    let failures = format!(
        "mlx4_0 function=1 ago_ms=9000 cause=rejected by=peer reason=8 resends=0 {NVME}\n\
         mlx4_0 function=1 ago_ms=1500 cause=lost_pkey by=host reason=- resends=0 {IPOIB}\n\
         mlx4_0 function=2 ago_ms=125000 cause=no_answer_rep by=peer reason=- resends=15 {NFS}"
    );
    mock.put(FAILURES, &failures);
    mock
}

#[test]
fn failures_are_in_words_with_the_newest_last() {
    let expected = "\
AGO   DEVICE  FUNCTION   PORT  PEER              SERVICE      OPENED_BY  WHAT HAPPENED
125s  mlx4_0  2          2     2001:db8::1       20049 (nfs)  peer       no answer from the peer to a REP after 15 resends
9s    mlx4_0  1 (web-1)  1     192.0.2.2         4420 (nvme)  function   rejected by the peer: no listener
1s    mlx4_0  1 (web-1)  1     fe80::2:c903:0:1  ipoib        peer       lost: the P_Key did not match
";
    let mock = three_of_each();
    assert_eq!(mock.run("failures").success(), expected);
    assert_eq!(
        mock.run("failures --json --service nvme").json(),
        json!([{
            "ago_ms": 9000, "device": "mlx4_0", "function": 1, "name": "web-1", "port": 1,
            "peer": "192.0.2.2", "service": "4420", "service_name": "nvme", "opened_by": "function",
            "cause": "rejected", "by": "peer", "reason": 8, "resends": 0,
            "description": "rejected by the peer: no listener",
        }])
    );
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
            let services: Vec<_> = rows.flat_map(|it| it["service"].as_str()).collect();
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
