// SPDX-License-Identifier: GPL-2.0

//! `check`, and that `load` loads nothing that it refuses.

use std::fs;
use std::process::Command;

use crate::mock::{contains, Mock, CM_PV, ENABLED, INSTALLED, MODULE, SETTINGS};
use crate::module_file::{elf, ours, DRIVER_BUILD};

fn signed(mock: &Mock, signer: &str) {
    let module = [&ours(&[], 9)[..], b"~Module signature appended~\n"].concat();
    mock.put_bytes(INSTALLED, &module);
    mock.put("signer", signer);
    mock.put("sys/kernel/security/lockdown", "none [integrity]");
    let key = "0a1b I------ 1 perm 1f010000 0 0 asymmetri DKMS key: 12ab: X509.rsa 12ab []";
    mock.put("proc/keys", key);
}

fn make_guest(mock: &Mock) {
    mock.put("sys/devices/0000:03:00.0/device", "0x1004");
}

#[test]
fn a_suitable_host_passes_before_and_after_loading() {
    for (mock, warnings) in [(Mock::bare(), vec!["running"]), (Mock::attached(), vec![])] {
        let report = mock.run("check --json").json();
        let checks = report["checks"].as_array().unwrap().iter();
        let others = checks.filter(|check| check["result"] != "ok");
        let others: Vec<_> = others.map(|check| &check["check"]).collect();
        assert_eq!(others, warnings, "{report:#}");
    }
    let mock = Mock::bare();
    signed(&mock, "DKMS key");
    contains(&mock.run("check").success(), "has a key of \"DKMS key\"");
}

#[test]
fn each_obstacle_is_named_and_nothing_is_loaded() {
    type Spoil = fn(&Mock);
    let obstacles: [(Spoil, &str); 14] = [
        (
            |mock| fs::remove_file(mock.path("proc/sys/kernel/ftrace_enabled")).unwrap(),
            "CONFIG_FUNCTION_TRACER",
        ),
        (
            |mock| mock.put("proc/sys/kernel/ftrace_enabled", "0"),
            "ftrace is disabled",
        ),
        (
            |mock| mock.put("proc/cmdline", "module_blacklist=a,mlx4-cm-pv"),
            "module_blacklist",
        ),
        (make_guest, "this is a virtual function"),
        (|mock| mock.remove("lib"), "no module is installed"),
        (
            |mock| mock.put(INSTALLED, "root:x:0:0"),
            "is not a kernel module",
        ),
        (
            |mock| mock.put_bytes(INSTALLED, &ours(&["name=loop"], 9)),
            "is not mlx4_cm_pv",
        ),
        (
            |mock| mock.put_bytes(INSTALLED, &ours(&["vermagic=6.1 SMP"], 9)),
            "built for Linux 6.1;",
        ),
        (
            |mock| mock.build_id("sys/module/mlx4_ib", 2),
            "another mlx4_ib",
        ),
        (|mock| mock.remove("sys/module/mlx4_ib"), "no mlx4_ib"),
        (
            |mock| mock.put("sys/module/module/parameters/sig_enforce", "Y"),
            "not signed",
        ),
        (
            |mock| signed(mock, "A stranger"),
            "no key of \"A stranger\"",
        ),
        (
            |mock| mock.livepatch("fix", "mlx4_ib_send_to_slave"),
            "fix replaces mlx4_ib_send_to_slave",
        ),
        (|mock| mock.put(SETTINGS, "quota = 0"), "mlx4-cm-pv.toml:1:"),
    ];
    for (spoil, words) in obstacles {
        let mock = Mock::bare();
        mock.program("modprobe", "");
        spoil(&mock);
        mock.run("check").refusal(words);
        mock.run("load").refusal(words);
        assert!(!mock.path("calls").exists(), "{words}");
    }
}

#[test]
fn a_driver_that_is_not_loaded_yet_is_judged_by_its_file() {
    for (build, code) in [(DRIVER_BUILD, 0), (2, 1)] {
        let mock = Mock::bare();
        mock.remove("sys/module/mlx4_ib");
        mock.put_bytes("lib/mlx4_ib.ko", &elf("name=mlx4_ib", build));
        let packed = Command::new("xz").arg(mock.path("lib/mlx4_ib.ko")).status();
        assert!(packed.unwrap().success());
        let ended = mock.run("check");
        contains(&ended.stdout, "lib/mlx4_ib.ko.xz");
        assert_eq!(ended.code, code);
    }
}

#[test]
fn a_guest_is_not_advised_to_load() {
    let mock = Mock::bare();
    make_guest(&mock);
    let status = mock.run("status").success();
    contains(&status, "mlx4_0: not served: this is a virtual function");
    assert!(!status.contains("mlx4-cm-pv load"), "{status}");
}

#[test]
fn a_loaded_module_is_healthy_only_if_it_serves() {
    let mock = Mock::attached();
    fs::remove_file(mock.path(INSTALLED)).unwrap();
    mock.livepatch("harmless", "mlx4_ib_cm_paravirt_clean");
    mock.refuse_livepatch("unrelated", "tcp_sendmsg");
    mock.run("check").success();
    mock.put(ENABLED, "0");
    mock.run("check").refusal("the module is disabled");
    mock.put(ENABLED, "1");
    for state in ["detached", "out-of-memory", "wrong-build", "conflict"] {
        mock.put(&format!("{CM_PV}/state"), state);
        mock.run("check").refusal("mlx4_0: ");
    }
}

#[test]
fn a_conflict_with_a_livepatch_is_named_in_either_order() {
    let came_first = Mock::bare();
    came_first.livepatch("fix", "mlx4_ib_demux_cm_handler");
    let came_second = Mock::attached();
    for _ in 0..2 {
        came_second.refuse_livepatch("fix", "mlx4_ib_demux_cm_handler");
    }
    for (mock, words) in [
        (
            came_first,
            "the livepatch fix replaces mlx4_ib_demux_cm_handler",
        ),
        (
            came_second,
            "refused the livepatch fix, since the module hooks mlx4_ib_demux_cm_handler",
        ),
    ] {
        mock.run("check").refusal(words);
        contains(&mock.run("status").success(), words);
        contains(
            &mock.run("metrics").success(),
            "_conflicting_livepatches 1\n",
        );
    }
}

#[test]
fn a_refusal_of_a_livepatch_ends_with_the_load_that_caused_it() {
    let mock = Mock::attached();
    mock.refuse_livepatch("fix", "mlx4_ib_send_to_wire");
    mock.program("rmmod", "mv sys/module/mlx4_cm_pv module");
    mock.run("unload").success();
    mock.run("check").success();
    fs::rename(mock.path("module"), mock.path(MODULE)).unwrap();
    mock.put(ENABLED, "1");
    mock.log(&["mlx4_cm_pv: mlx4_0: attached, took over 0 entries"]);
    mock.run("check").success();
}

#[test]
fn status_names_disabled_ftrace() {
    let mock = Mock::bare();
    mock.put("proc/sys/kernel/ftrace_enabled", "0");
    contains(&mock.run("status").success(), "ftrace is disabled; run");

    let unreadable = mock.path("proc/sys/kernel/ftrace_enabled");
    fs::remove_file(&unreadable).unwrap();
    fs::create_dir(&unreadable).unwrap();
    contains(
        &mock.run("status").success(),
        "ftrace is disabled until the next boot",
    );
}

#[test]
fn what_may_refuse_or_lose_connections_is_pointed_out_and_is_no_failure() {
    type Cause = fn(&Mock);
    let causes: [(Cause, &str); 4] = [
        (
            |mock| mock.port("mlx4_0", 2, "1: DOWN"),
            "mlx4_0: port 2 is down",
        ),
        (
            |mock| mock.port("mlx4_0", 1, "2: INIT"),
            "mlx4_0: port 1 is waiting for a subnet manager",
        ),
        (
            |mock| mock.put(&format!("{CM_PV}/qp_lookup"), "0"),
            "QP lookup is missing",
        ),
        (
            |mock| mock.set_quota(1, "2"),
            "function 1 holds 3 entries, more than its quota of 2",
        ),
    ];
    for (cause, words) in causes {
        let mock = Mock::attached();
        mock.set_quota(1, "3");
        assert!(!mock.run("check").success().contains("warn"));
        cause(&mock);
        for verb in ["check", "status", "load"] {
            contains(&mock.run(verb).success(), words);
        }
    }
}
