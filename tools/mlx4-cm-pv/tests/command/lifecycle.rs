// SPDX-License-Identifier: GPL-2.0

//! `load` and `unload`, with scripts in place of kmod's programs.

use std::{fs, thread};

use crate::mock::{contains, Mock, CM_PV, ENABLED, INSTALLED, MODULE};
use crate::module_file;

/// Brings back the files that `loadable` put aside.
pub const INSERT: &str = "mv module sys/module/mlx4_cm_pv";

fn log(message: &str) -> String {
    format!("echo '6,2,0,-;mlx4_cm_pv: {message}' >>dev/kmsg\n")
}

pub fn loadable() -> Mock {
    let mock = Mock::attached();
    fs::rename(mock.path(MODULE), mock.path("module")).unwrap();
    mock
}

#[test]
fn load_passes_parameters_and_reports_the_takeover() {
    let mock = loadable();
    let attached = log("mlx4_0: attached, took over 3 entries");
    let chatter = log("mlx4_0: function 1: made 0x0000000a -> 0x1234abcd (req_sent)");
    let taint = log("loading out-of-tree module taints kernel.");
    mock.program("modprobe", &(taint + &attached + &chatter + INSERT));
    assert_eq!(
        mock.run("load quota=5 debug=1").success(),
        "mlx4_0: attached, took over 3 entries\nmlx4_0: served by the module\n"
    );
    assert_eq!(mock.get("calls"), "modprobe mlx4_cm_pv quota=5 debug=1");
}

#[test]
fn load_from_a_file_brings_its_dependencies() {
    let mock = loadable();
    mock.program("modprobe", "");
    mock.program("insmod", INSERT);
    mock.run("load --module my.ko")
        .refusal("no module at my.ko");
    mock.put_bytes("my.ko", &module_file::ours(&[], 9));
    let status = mock.run("load --json --module my.ko").json();
    assert_eq!(status["devices"][0]["state"], "attached");
    contains(&mock.get("calls"), "--all mlx4_core ib_core\ninsmod /");
}

#[test]
fn load_twice_changes_nothing() {
    let mock = Mock::attached();
    contains(&mock.run("load").success(), "served by the module");
    mock.run("load quota=5").refusal("change its parameters in");
}

#[test]
fn load_does_not_pretend_to_replace_the_module_in_force() {
    let mock = Mock::attached();
    mock.put("passwd", "root:x:0:0");
    mock.put_bytes("new.ko", &module_file::ours(&[], 9));
    for file in ["passwd", "new.ko"] {
        let advice = format!("'mlx4-cm-pv upgrade --module {file}'");
        mock.run(&format!("load --module {file}")).refusal(&advice);
    }
    let same = mock.run(&format!("load --module {INSTALLED}"));
    contains(&same.stderr, "'mlx4-cm-pv upgrade --module");
    same.success();
}

#[test]
fn two_loads_at_once_insert_once() {
    let mock = loadable();
    mock.program("modprobe", &format!("sleep 1; {INSERT}"));
    thread::scope(|scope| {
        scope.spawn(|| mock.run("load").success());
        mock.run("load").success();
    });
    assert_eq!(mock.get("calls"), "modprobe mlx4_cm_pv");
}

#[test]
fn a_parameter_out_of_range_is_told_the_range() {
    let mock = loadable();
    mock.run("load quota=0").refusal("from 1 to 16777216");
    mock.run("load min_hold=1201").refusal("from 1 to 1200");
}

#[test]
fn load_leaves_nothing_behind_if_memory_is_short() {
    let mock = loadable();
    mock.put(&format!("{CM_PV}/state"), "out-of-memory");
    mock.program("modprobe", INSERT);
    mock.program("rmmod", &format!("rm -r {MODULE}"));
    mock.run("load").refusal("needs 8.0 MiB");
    assert!(!mock.path(MODULE).exists());
}

#[test]
fn a_take_over_that_ran_short_is_told_what_is_available_now() {
    let mock = loadable();
    mock.put(&format!("{CM_PV}/state"), "out-of-memory");
    let shrink = "echo 'MemAvailable: 2048 kB' >proc/meminfo";
    mock.program("modprobe", &format!("{INSERT}; {shrink}"));
    mock.program("rmmod", &format!("rm -r {MODULE}"));
    mock.run("load").refusal("and 2.0 MiB are available");
}

#[test]
fn a_hand_back_that_would_not_fit_is_refused_with_the_figure() {
    let mock = Mock::attached();
    mock.put("proc/meminfo", "MemAvailable: 4096 kB");
    for verb in ["unload", "upgrade"] {
        mock.run(verb)
            .refusal("needs 8.0 MiB of memory, and 4.0 MiB");
        assert_eq!(mock.get(ENABLED), "1");
    }
}

#[test]
fn load_enables_a_disabled_module_that_is_the_one_asked_for() {
    for arguments in [
        "load",
        "load min_hold=9",
        &format!("load --module {INSTALLED}"),
    ] {
        let mock = Mock::attached();
        mock.put(ENABLED, "0");
        mock.run(arguments).success();
        assert_eq!(mock.get(ENABLED), "1");
        let hold = mock.get(&format!("{MODULE}/parameters/min_hold"));
        assert_eq!(hold == "9", arguments.contains("min_hold"));
    }
}

#[test]
fn load_tries_again_once_a_conflict_is_over() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/state"), "conflict");
    mock.livepatch("fix", "mlx4_ib_send_to_wire");
    mock.put(ENABLED, "01");
    mock.run("load")
        .refusal("fix replaces mlx4_ib_send_to_wire");
    assert_eq!(mock.get(ENABLED), "01");
    mock.remove("sys/kernel/livepatch/fix");
    mock.run("load").refusal("could not take over");
    assert_eq!(mock.get(ENABLED), "1");
}

#[test]
fn load_fails_if_a_device_stays_with_the_c_code() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/state"), "out-of-memory");
    let ended = mock.run("load");
    ended.refusal("could not take over");
    contains(&ended.stdout, "memory ran out");
}

#[test]
fn a_refused_load_says_what_to_do() {
    for (script, words) in [
        ("echo Key was rejected by service >&2", "Secure Boot"),
        ("echo Module x not found in directory y >&2", "dkms status"),
        (&log("mlx4_ib is not the build"), "mlx4_ib is not the build"),
        ("echo Operation not permitted >&2", "locked down"),
        ("echo Device or resource busy >&2", "ftrace is disabled"),
        ("", "see dmesg"),
    ] {
        let mock = Mock::bare();
        mock.program("modprobe", &format!("{script}\nexit 1"));
        mock.run("load").refusal(words);
    }
    Mock::bare().run("load").refusal("install kmod");
}

#[test]
fn unload_disables_and_then_removes() {
    let mock = Mock::attached();
    mock.program("rmmod", &format!("cp {ENABLED} seen; rm -r {MODULE}"));
    contains(&mock.run("unload").success(), "the C code serves");
    assert_eq!(mock.get("seen"), "0");
    assert_eq!(mock.run("unload --json").json()["unloaded"], false);
    assert_eq!(mock.get("calls"), "rmmod mlx4_cm_pv");
}

#[test]
fn unload_fails_if_entries_were_lost() {
    let mock = Mock::attached();
    mock.put(&format!("{CM_PV}/lost"), "2");
    mock.program("rmmod", "");
    fs::remove_file(mock.path("dev/kmsg")).unwrap();
    mock.run("unload").refusal("entries were lost (2 entries)");
}

#[test]
fn unload_of_a_device_that_is_out_of_sight_needs_the_log() {
    let mock = Mock::attached();
    mock.put("proc/sys/net/core/somaxconn", "4096");
    mock.remove(CM_PV);
    let line = "mlx4_0: the C code could not take back 2 entries";
    mock.program("rmmod", &log(line));
    let ended = mock.run("unload");
    ended.refusal("entries were lost");
    contains(&ended.stdout, line);

    fs::remove_file(mock.path("dev/kmsg")).unwrap();
    mock.run("unload").refusal("cannot tell whether");
}

#[test]
fn unload_explains_a_module_in_use() {
    let mock = Mock::attached();
    mock.put(&format!("{MODULE}/refcnt"), "1");
    mock.run("unload").refusal("close its debugfs file");
}

#[test]
fn unload_tries_again_if_a_reader_gets_in_first() {
    let mock = Mock::attached();
    let refuse = "touch tried; echo 'rmmod: ERROR: Module mlx4_cm_pv is in use' >&2; exit 1";
    let script = format!("[ -e tried ] || {{ {refuse}; }}; rm -r {MODULE}");
    mock.program("rmmod", &script);
    contains(&mock.run("unload").success(), "the C code serves");
    assert_eq!(mock.get("calls"), "rmmod mlx4_cm_pv\nrmmod mlx4_cm_pv");
}

#[test]
fn a_module_that_is_larger_than_the_free_memory_is_not_read() {
    for (mock, verb) in [(Mock::bare(), "load"), (Mock::attached(), "upgrade")] {
        mock.put("proc/meminfo", "MemAvailable: 1024 kB");
        mock.put_bytes(INSTALLED, &vec![0; 2 << 20]);
        mock.run(verb)
            .refusal("needs 2.0 MiB of memory, and 1.0 MiB");
    }
}
