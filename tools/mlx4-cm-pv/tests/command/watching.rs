// SPDX-License-Identifier: GPL-2.0

//! `status`, `connections`, `metrics` and `flush`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::{fs, thread};

use serde_json::json;

use crate::mock::{contains, feed, Mock, CM_PV, ENTRIES, FAILURES, MODULE, SETTINGS};

const LISTING: &str = "\
mlx4_0 function=1 sl_cm_id=0x0000000a pv_cm_id=0x1234abcd state=established peer_cm_id=0x00000007 expires=-
mlx4_0 function=2 sl_cm_id=0x0000000a pv_cm_id=0x1234abce state=req_sent peer_cm_id=- expires=107
mlx4_1 function=1 sl_cm_id=0x0000000b pv_cm_id=0x00000007 state=closing peer_cm_id=0x00000009 expires=3";

#[test]
fn status_has_a_row_for_each_function() {
    let expected = concat!(
        "mlx4_cm_pv ",
        env!("CARGO_PKG_VERSION"),
        ": enabled, quota=65536 min_hold=30 debug=0

mlx4_0: served by the module
  FUNCTION  PCI           ENTRIES  PEAK  QUOTA  DROPS                      FAILURES    NAME
  0         0000:03:00.0  0        0     65536  0                          0           -
  1         0000:03:00.1  3        9     65536  over_quota=7               timeouts=3  web-1
  2         0000:03:00.2  0        0     65536  0                          0           -
  all       -             3        9     -      over_quota=7 unknown_id=5  0           -
"
    );
    let mock = Mock::attached();
    mock.put(SETTINGS, "[function.'03:00.1']\nname = 'web-1'");
    mock.put(&format!("{CM_PV}/functions/1/timeouts/req"), "1");
    mock.put(&format!("{CM_PV}/functions/1/timeouts/rep"), "2");
    assert_eq!(mock.run("status").success(), expected);
}

#[test]
fn status_as_json() {
    let status = Mock::attached().run("status --json mlx4_0").json();
    assert_eq!(status["module"]["patch"], "enabled");
    let device = &status["devices"][0];
    assert_eq!(device["served_by"], "module");
    assert_eq!(device["statistics"]["drops"]["unknown_id"], 5);
    let function = &device["functions"][1];
    assert_eq!(function["pci_address"], "0000:03:00.1");
    assert_eq!(function["statistics"]["states"]["established"], 2);
}

#[test]
fn status_says_why_the_module_does_not_serve() {
    let mock = Mock::attached();
    mock.remove(&format!("{CM_PV}/functions"));
    for (state, words) in [
        ("detached", "by the C code: the module has handed it back"),
        ("conflict", "by the C code: a livepatch or disabled ftrace"),
        ("out-of-memory", "by the C code: memory ran out"),
        ("wrong-build", "by the C code: the module was built for"),
        ("virtual-function", "not served: this is a virtual function"),
        ("no-sriov", "not served: SR-IOV is off"),
    ] {
        mock.put(&format!("{CM_PV}/state"), state);
        contains(&mock.run("status").success(), words);
    }
}

#[test]
fn status_without_the_module_finds_renamed_devices_and_no_others() {
    let mock = Mock::bare();
    mock.card("ibp5s0", "0000:05:00", "mlx4_core");
    let status = mock.run("status").success();
    contains(&status, "mlx4_0: served by the C code: the module is not");
    contains(&status, "ibp5s0: served by the C code");
    assert!(!status.contains("mlx5_0"));
}

#[test]
fn status_points_out_an_older_module() {
    let mock = Mock::attached();
    mock.build_id(MODULE, 1);
    let words = "is another build than the running one; run 'mlx4-cm-pv upgrade'";
    contains(&mock.run("status").success(), words);
    mock.put(&format!("{MODULE}/version"), "0.0.10");
    contains(
        &mock.run("status").success(),
        "is newer than the running one",
    );
}

#[test]
fn a_damaged_counter_is_named() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/drops/malformed"), "many");
    mock.run("status").refusal("drops/malformed holds \"many\"");
}

#[test]
fn unknown_devices_and_functions_get_one_line() {
    let mock = Mock::attached();
    for verb in ["status mlx5_0", "connections -d ../x", "flush mlx4_9 1"] {
        mock.run(verb).refusal("choose from mlx4_0");
    }
    for verb in ["connections -f 3", "flush mlx4_0 3"] {
        mock.run(verb).refusal("choose from 0 to 2");
    }
}

#[test]
fn a_missing_module_or_debugfs_gets_one_line() {
    for verb in ["connections", "flush mlx4_0 1"] {
        Mock::bare().run(verb).refusal("run 'mlx4-cm-pv load'");
    }
    let mock = Mock::attached();
    mock.run("connections").refusal("mount -t debugfs");
}

#[test]
fn connections_filters() {
    let mock = Mock::attached();
    mock.put(ENTRIES, LISTING);
    for (filter, expected) in [
        ("", "0x1234abcd 0x1234abce 0x00000007"),
        ("--device mlx4_0", "0x1234abcd 0x1234abce"),
        ("--function 1", "0x1234abcd 0x00000007"),
        ("--state req_sent", "0x1234abce"),
        ("--id 0xa", "0x1234abcd 0x1234abce"),
        ("--id 7", "0x1234abcd 0x00000007"),
        ("-d mlx4_0 -f 1 -i 7", "0x1234abcd"),
        ("--state sidr", ""),
    ] {
        let table = mock.run(&format!("connections {filter}")).success();
        let rows = table.lines().skip(1);
        let ids: Vec<_> = rows.flat_map(|row| row.split_whitespace().nth(3)).collect();
        assert_eq!(ids.join(" "), expected, "{filter}");
        let list = mock.run(&format!("connections --json {filter}")).json();
        assert_eq!(list.as_array().unwrap().len(), ids.len(), "{filter}");
    }
    assert_eq!(
        mock.run("connections --json -f 2").json(),
        json!([{
            "device": "mlx4_0", "function": 2, "sl_cm_id": "0x0000000a", "pv_cm_id": "0x1234abce",
            "peer_cm_id": null, "state": "req_sent", "expires": 107, "peer": null, "service": null,
            "service_name": null, "opened_by": null, "port": null, "age": null, "qp": null, "name": null,
        }])
    );
}

#[test]
fn connections_refuses_a_line_that_it_cannot_read() {
    let mock = Mock::attached();
    mock.put(ENTRIES, "mlx4_0 function=1 sl_cm_id=zz");
    mock.run("connections").refusal("sl_cm_id=zz");
}

#[test]
fn connections_ends_quietly_when_its_reader_does() {
    let mock = Mock::attached();
    mock.put(ENTRIES, &[LISTING; 5000].join("\n"));
    let mut command = mock.command("connections");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}

#[test]
fn connections_has_let_go_of_the_module_before_it_prints() {
    let mock = Mock::attached();
    mock.put(ENTRIES, &[LISTING; 5000].join("\n"));
    let mut command = mock.command("connections");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines();
    rows.next();
    for open in fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap() {
        assert_ne!(
            open.unwrap().path().read_link().unwrap(),
            mock.path(ENTRIES)
        );
    }
    assert_eq!(rows.count(), 15000);
    assert!(child.wait().unwrap().success());
}

#[test]
fn connections_prints_nothing_if_a_detach_cuts_it_short() {
    let mock = Mock::attached();
    mock.put(FAILURES, "");
    let made = Command::new("mkfifo").arg(mock.path(ENTRIES)).status();
    assert!(made.unwrap().success());
    let ended = thread::scope(|scope| {
        scope.spawn(|| {
            let mut file = fs::File::create(mock.path(ENTRIES)).unwrap();
            writeln!(file, "{LISTING}").unwrap();
            mock.remove(&format!("{CM_PV}/functions"));
        });
        mock.run("connections --json")
    });
    ended.refusal("detached while the list was read");
    assert_eq!(ended.stdout, "");
}

#[test]
fn another_network_namespace_is_not_taken_for_a_host_without_a_card() {
    let mock = Mock::attached();
    mock.put("proc/sys/net/core/somaxconn", "4096");
    // The namespace has a copy of the device if RDMA is shared, and else nothing.
    for gone in [CM_PV, "sys/class/infiniband/mlx4_0"] {
        mock.remove(gone);
        let status = mock.run("status").success();
        contains(&status, "network namespace");
        assert!(!status.contains("There is no"), "{status}");
        contains(&mock.run("metrics").success(), "_attached_devices 0\n");
        for verb in ["connections", "check", "upgrade"] {
            mock.run(verb).refusal("network namespace");
        }
    }
}

#[test]
fn metrics_follow_no_link_that_lies_in_wait() {
    let mock = Mock::bare();
    mock.put("victim", "precious");
    let script = r#"ln -s victim cm.prom.$$ && exec "$0" --root . metrics -o cm.prom"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_mlx4-cm-pv")]);
    feed(shell.current_dir(mock.path("")), "").success();
    assert_eq!(mock.get("victim"), "precious");
    let mode = |file| mock.path(file).symlink_metadata().unwrap().permissions();
    assert_eq!(mode("cm.prom"), mode("victim"));
}

#[test]
fn metrics_carry_the_counters() {
    let mock = Mock::attached();
    let metrics = mock.run("metrics").success();
    for sample in [
        "loaded 1",
        "min_hold_seconds 30",
        r#"device_attached{device="mlx4_0"} 1"#,
        r#"device_requests{device="mlx4_0"} 4"#,
        r#"device_drops_total{device="mlx4_0",reason="unknown_id"} 5"#,
        r#"device_mads_total{device="mlx4_0",direction="inbound"} 13"#,
        r#"function_mads_total{device="mlx4_0",direction="outbound",function="1"} 21"#,
        r#"function_entries{device="mlx4_0",function="1",state="established"} 2"#,
        r#"function_peak_entries{device="mlx4_0",function="1"} 9"#,
        r#"function_freed_entries_total{cause="expired",device="mlx4_0",function="1"} 6"#,
        r#"function_live_entries{device="mlx4_0",function="1"} 0"#,
        r#"function_quota{device="mlx4_0",function="2"} 65536"#,
        r#"function_info{device="mlx4_0",function="2",pci_address="0000:03:00.2"} 1"#,
    ] {
        contains(&metrics, &format!("\nmlx4_cm_pv_{sample}\n"));
    }
    assert!(!metrics.contains(r#"state="total""#));
    let families = mock.run("metrics --json").json();
    let count = metrics.matches("# TYPE").count();
    assert_eq!(families.as_array().unwrap().len(), count);
}

#[test]
fn promtool_accepts_the_metrics() {
    let odd_name = Mock::bare();
    odd_name.card(r#"a"b\c"#, "0000:05:00", "mlx4_core");
    let named = Mock::attached();
    named.put(SETTINGS, r#"function."03:00.1".name = 'é"} 1 \n'"#);
    contains(&named.run("metrics").success(), r#"name="é\"} 1 \\n","#);
    for mock in [named, odd_name] {
        let metrics = mock.run("metrics").success();
        contains(&metrics, "mlx4_cm_pv_device_info{");
        feed(
            Command::new("promtool").args(["check", "metrics"]),
            &metrics,
        )
        .success();
    }
}

#[test]
fn metrics_replace_a_file_even_without_the_module() {
    let mock = Mock::bare();
    mock.put("textfile/cm.prom", "mlx4_cm_pv_loaded 1");
    let ended = mock.run("metrics --output textfile/cm.prom");
    assert_eq!(ended.stderr, "");
    assert_eq!(ended.success(), "");
    contains(&mock.get("textfile/cm.prom"), "\nmlx4_cm_pv_loaded 0");
    assert_eq!(mock.path("textfile").read_dir().unwrap().count(), 1);

    mock.run("metrics -o textfile")
        .refusal("not a regular file");
    mock.run("metrics -o no/cm.prom")
        .refusal("cannot write no/");
}

#[test]
fn flush_says_how_many_and_needs_a_yes() {
    let flush = format!("{CM_PV}/functions/1/flush");
    for (answer, code, written) in [("", 1, ""), ("\n", 1, ""), ("no\n", 1, ""), ("y\n", 0, "1")] {
        let mock = Mock::attached();
        let ended = feed(&mut mock.command("flush mlx4_0 1"), answer);
        contains(&ended.stderr, "(0000:03:00.1) holds 3 entries, of which 2");
        assert_eq!((ended.code, &*mock.get(&flush)), (code, written));
    }
    let mock = Mock::attached();
    assert_eq!(mock.run("flush -y --json mlx4_0 1").json()["function"], 1);
    assert_eq!(mock.get(&flush), "1");
    assert_eq!(mock.get(&format!("{CM_PV}/functions/2/flush")), "");
}

#[test]
fn a_function_starts_afresh_only_if_that_is_asked_for() {
    let mock = Mock::attached();
    let clear = format!("{CM_PV}/functions/1/clear");
    assert_eq!(mock.run("quota 1 --name web-1").stderr, "");
    contains(
        &mock.run("quota 1 --name web-2").stderr,
        "flush --forget 0000:03:00.1",
    );
    mock.run("flush --yes web-2").success();
    assert_eq!(mock.get(&clear), "");
    contains(
        &mock.run("flush --forget --yes web-2").success(),
        "forgot its counters and failures",
    );
    assert_eq!(mock.get(&clear), "1");
    assert_eq!(mock.run("quota 2 --name unused").stderr, "");
}

#[test]
fn counters_are_not_seen_to_fall_while_the_module_is_disabled() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/state"), "detached");
    assert!(!mock.run("metrics").success().contains("_total"));
}
