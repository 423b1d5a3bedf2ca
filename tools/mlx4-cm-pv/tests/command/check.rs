// SPDX-License-Identifier: GPL-2.0

//! `check`, and that `load` loads nothing that it refuses.

use std::fs;
use std::process::Command;

use crate::mock::{contains, Mock, CM_PV, INSTALLED, SETTINGS};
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
    for mock in [Mock::bare(), Mock::attached()] {
        let report = mock.run("check --json").json();
        let checks = report["checks"].as_array().unwrap();
        assert!(checks.iter().all(|it| it["result"] == "ok"), "{report:#}");
    }
    let mock = Mock::bare();
    signed(&mock, "DKMS key");
    contains(&mock.run("check").success(), "has a key of \"DKMS key\"");
}

#[test]
fn each_obstacle_is_named_and_nothing_is_loaded() {
    type Spoil = fn(&Mock);
    let obstacles: [(Spoil, &str); 14] = [
        (|it| it.remove("sys/kernel/livepatch"), "CONFIG_LIVEPATCH"),
        (|it| it.put("proc/sys/kernel/ftrace_enabled", "0"), "ftrace"),
        (
            |it| it.put("proc/cmdline", "module_blacklist=a,mlx4-cm-pv"),
            "module_blacklist",
        ),
        (make_guest, "this is a virtual function"),
        (|it| it.remove("lib"), "no module is installed"),
        (
            |it| it.put(INSTALLED, "root:x:0:0"),
            "is not a kernel module",
        ),
        (
            |it| it.put_bytes(INSTALLED, &ours(&["name=loop"], 9)),
            "is not mlx4_cm_pv",
        ),
        (
            |it| it.put_bytes(INSTALLED, &ours(&["vermagic=6.1 SMP"], 9)),
            "built for Linux 6.1;",
        ),
        (|it| it.build_id("sys/module/mlx4_ib", 2), "another mlx4_ib"),
        (|it| it.remove("sys/module/mlx4_ib"), "no mlx4_ib"),
        (
            |it| it.put("sys/module/module/parameters/sig_enforce", "Y"),
            "not signed",
        ),
        (|it| signed(it, "A stranger"), "no key of \"A stranger\""),
        (
            |it| it.livepatch("fix", "id_map_alloc"),
            "fix replaces id_map_alloc",
        ),
        (|it| it.put(SETTINGS, "quota = 0"), "mlx4-cm-pv.toml:1:"),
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
    mock.livepatch("harmless", "mlx4_ib_query_port");
    mock.run("check").success();
    mock.patch(0, 1);
    mock.run("check").refusal("the patch is disabling");
    mock.patch(1, 0);
    for state in ["detached", "out-of-memory", "wrong-build", "displaced"] {
        mock.put(&format!("{CM_PV}/state"), state);
        mock.run("check").refusal("mlx4_0: ");
    }
}

#[test]
fn a_rival_livepatch_is_reported_everywhere() {
    let mock = Mock::attached();
    mock.livepatch("rival", "mlx4_ib_demux_cm_handler");
    let words = "the livepatch rival replaces mlx4_ib_demux_cm_handler";
    mock.run("check").refusal(words);
    contains(&mock.run("status").success(), words);
    contains(
        &mock.run("metrics").success(),
        "_conflicting_livepatches 1\n",
    );
}
