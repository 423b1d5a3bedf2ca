// SPDX-License-Identifier: GPL-2.0

//! `upgrade`, with scripts in place of kmod's programs.

use std::io::Write;
use std::process::Command;
use std::{fs, thread};

use protocol::saved::{Record, SIZE};
use protocol::Figure;

use crate::mock::{contains, Mock, CM_PV, ENABLED, INSTALLED, MODULE, PATCH, SETTINGS};
use crate::module_file::ours;

const SAVED: &str = "run/mlx4-cm-pv/saved";
const KILL: &str = "kill -9 $PPID";

fn records() -> Vec<u8> {
    let counter = |value| Record::counter(None, Figure::Peak, value).unwrap();
    (1..=1000)
        .flat_map(|value| counter(value).encode())
        .collect()
}

/// What rmmod does. The directory is kept, so that the next one has another inode.
fn remove() -> String {
    format!("mv {MODULE} removed.$$; rm -rf {PATCH}")
}

/// What modprobe does: a module that has its parameters, and no saved state.
fn insert() -> String {
    format!(
        r#"cp -r new {MODULE}; rm {CM_PV}/saved; : >{CM_PV}/saved
        for word; do case $word in
            quota=*) echo ${{word#*=}} >{MODULE}/quota_override ;;
            *=*) echo ${{word#*=}} >{MODULE}/parameters/${{word%=*}} ;;
        esac; done"#
    )
}

fn upgradable() -> Mock {
    let mock = Mock::attached();
    let copy = Command::new("cp")
        .arg("-r")
        .args([MODULE, "new"].map(|path| mock.path(path)))
        .status();
    assert!(copy.unwrap().success());
    mock.put(&format!("{MODULE}/parameters/min_hold"), "45");
    mock.put_bytes(&format!("{CM_PV}/saved"), &records());
    mock.program("rmmod", &remove());
    mock.program("modprobe", &insert());
    mock
}

/// The same with release 0.2.0 running, and then with this one.
fn from_either_release() -> [Mock; 2] {
    let old = upgradable();
    old.make_livepatch();
    [old, upgradable()]
}

/// Runs an upgrade in which `script` takes the place of one of kmod's programs, and kills bytes.
fn interrupt(mock: &Mock, program: &str, script: &str) {
    mock.program(program, script);
    assert_eq!(mock.command("upgrade").status().unwrap().code(), None);
    let works = if program == "rmmod" {
        remove()
    } else {
        insert()
    };
    mock.program(program, &works);
}

fn restored(mock: &Mock) -> Vec<u8> {
    assert!(!mock.path(SAVED).exists());
    fs::read(mock.path(&format!("{CM_PV}/saved"))).unwrap()
}

fn cut_short() -> Mock {
    let mock = upgradable();
    mock.program("modprobe", "echo Key was rejected >&2; exit 1");
    mock.run("upgrade").refusal("the C code serves");
    mock.program("modprobe", &insert());
    mock
}

#[test]
fn parameters_and_records_reach_the_new_module() {
    let mock = upgradable();
    contains(&mock.run("upgrade").success(), "served by the module");
    let calls = "rmmod mlx4_cm_pv\nmodprobe mlx4_cm_pv quota=default min_hold=45 debug=0";
    assert_eq!(mock.get("calls"), calls);
    assert!(restored(&mock) == records());
}

#[test]
fn an_unsuitable_module_is_refused_before_anything_changes() {
    let mock = upgradable();
    for (field, words) in [
        ("mlx4_ib_build_id=00", "another mlx4_ib"),
        ("livepatch=Y", "cannot take saved state"),
    ] {
        mock.put_bytes(INSTALLED, &ours(&[field], 9));
        mock.run("upgrade").refusal(words);
    }
    mock.run("upgrade --module proc/meminfo")
        .refusal("not a kernel module");
    assert_eq!(mock.get(ENABLED), "1");
    assert!(!mock.path(SAVED).exists());
    Mock::bare().run("upgrade").refusal("run 'mlx4-cm-pv load'");
}

#[test]
fn a_failed_load_is_completed_by_either_verb_even_after_a_rename() {
    for verb in ["upgrade", "load"] {
        let mock = cut_short();
        contains(&mock.run("status").success(), "cut short");
        let (old, new) = ("sys/class/infiniband/mlx4_0", "sys/class/infiniband/ibp3s0");
        mock.program("modprobe", &format!("{}; mv {old} {new}", insert()));
        mock.run(verb).success();
        contains(&mock.get("calls").split_off(60), "min_hold=45");
        fs::rename(mock.path(new), mock.path(old)).unwrap();
        assert!(restored(&mock) == records());
    }
}

#[test]
fn after_a_kill_beside_either_of_kmods_programs_either_verb_keeps_all() {
    for (program, script) in [
        ("rmmod", KILL.to_owned()),
        ("rmmod", format!("{KILL}; sleep 1; {}", remove())),
        ("modprobe", KILL.to_owned()),
        ("modprobe", format!("{KILL}; sleep 1; {}", insert())),
    ] {
        for verb in ["load", "upgrade"] {
            for mock in from_either_release() {
                interrupt(&mock, program, &script);
                mock.run(verb).success();
                // A module that is enabled again has kept the records, and is not given them twice.
                assert!(
                    restored(&mock) == records(),
                    "{verb} after {program}: {script}"
                );
                assert_eq!(mock.get(&format!("{MODULE}/parameters/min_hold")), "45");
                assert_eq!(mock.get(ENABLED), "1");
            }
        }
    }
}

#[test]
fn load_keeps_all_if_nothing_was_saved_after_the_hand_back() {
    let [old, current] = from_either_release();
    old.put(&format!("{PATCH}/enabled"), "0");
    old.run("load").success();
    contains(&old.get("calls"), "min_hold=45");
    assert!(restored(&old) == records());

    current.put(ENABLED, "0");
    current.run("load").success();
    assert!(!current.path("calls").exists());
}

#[test]
fn a_module_that_is_enabled_again_is_not_given_its_own_records() {
    let mock = upgradable();
    interrupt(&mock, "rmmod", KILL);
    mock.put_bytes(&format!("{CM_PV}/saved"), b"");
    mock.run("load").success();
    assert_eq!(restored(&mock), b"");
}

#[test]
fn a_verb_that_sets_a_quota_restores_the_saved_ones_first() {
    for verb in ["apply", "apply --new", "quota 1 500"] {
        let mock = upgradable();
        interrupt(&mock, "modprobe", &format!("{}; {KILL}", insert()));
        mock.run(verb).success();
        assert!(restored(&mock) == records(), "{verb}");
    }
}

#[test]
fn a_temporary_quota_is_not_undone_by_the_settings() {
    for quota in ["65536", "default"] {
        for mock in from_either_release() {
            mock.put(SETTINGS, "function.'03:00.1'.quota = 100");
            mock.set_quota(1, quota);
            mock.run("upgrade").success();
            assert_eq!(mock.run("apply --new").success(), "");
            assert_eq!(mock.quota(1), quota);
            assert_eq!(mock.get(&format!("{CM_PV}/functions/1/quota")), "65536");
        }
    }
}

#[test]
fn apply_still_knows_each_values_origin_after_an_upgrade() {
    let mock = upgradable();
    for arguments in [
        "quota 1 100",
        "quota --temporary 1 500",
        "quota 2 200",
        "upgrade",
    ] {
        mock.run(arguments).success();
    }
    mock.put(SETTINGS, "function.'03:00.1'.quota = 100");
    let said = mock.run("apply").success();
    assert_eq!(said, "mlx4_0: function 2: quota=default (was 200)\n");
}

#[test]
fn only_a_quota_that_was_chosen_reaches_the_new_module_as_a_number() {
    for (is_livepatch, shown, chosen, file, expected) in [
        (true, "65536", "", "", "default"),
        (true, "65536", "", "quota = 65536", "65536"),
        (true, "65536", "", "quota = 100", "65536"),
        (true, "5000", "", "", "5000"),
        (false, "131072", "default", "", "default"),
        (false, "131072", "default", "quota = 100", "default"),
        (false, "65536", "65536", "", "65536"),
    ] {
        let mock = upgradable();
        mock.put(&format!("{MODULE}/parameters/quota"), shown);
        mock.put(&format!("{MODULE}/quota_override"), chosen);
        mock.put(SETTINGS, file);
        if is_livepatch {
            mock.make_livepatch();
        }
        mock.run("upgrade").success();
        assert_eq!(mock.get(&format!("{MODULE}/quota_override")), expected);
    }
}

#[test]
fn run_never_holds_two_copies() {
    for mock in from_either_release() {
        interrupt(&mock, "rmmod", KILL);
        mock.put_bytes(&format!("{SAVED}/.tmpdraft"), &records());
        let source = mock.path(&format!("{CM_PV}/saved"));
        fs::remove_file(&source).unwrap();
        assert!(Command::new("mkfifo")
            .arg(&source)
            .status()
            .unwrap()
            .success());
        let held = thread::scope(|scope| {
            let module = scope.spawn(|| {
                let mut file = fs::File::create(&source).unwrap();
                let files = fs::read_dir(mock.path(SAVED)).unwrap().flatten();
                let held: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
                file.write_all(&records()).unwrap();
                held
            });
            mock.run("upgrade").success();
            module.join().unwrap()
        });
        assert!(held < 1000, "{held} bytes were held when the copy began");
        assert!(restored(&mock) == records());
    }
}

#[test]
fn records_wait_for_a_device_that_could_not_be_taken_over() {
    let mock = upgradable();
    let state = format!("{CM_PV}/state");
    mock.program(
        "modprobe",
        &format!("{}; echo out-of-memory >{state}", insert()),
    );
    mock.run("upgrade").refusal("could not take over");
    mock.run("load").refusal("could not take over");
    mock.put(&state, "attached");
    mock.run("load").success();
    assert!(restored(&mock) == records());
}

#[test]
fn the_livepatch_is_removed_only_after_its_transition() {
    let [mock, _] = from_either_release();
    contains(&mock.run("status").success(), "0.2.0: enabled");
    mock.put(&format!("{PATCH}/transition"), "1");
    mock.run("upgrade --timeout 0")
        .refusal("holds up the livepatch after 0 s");
    assert_eq!(mock.get(&format!("{PATCH}/enabled")), "0");
    assert!(!mock.path("calls").exists());
    mock.remove(PATCH);
    mock.run("upgrade").success();
    assert!(restored(&mock) == records());
}

#[test]
fn what_the_last_releases_command_saved_is_restored() {
    let mock = upgradable();
    mock.remove(MODULE);
    mock.put_bytes(&format!("{SAVED}/0.records"), &records());
    let manifest = r#"{"version":1,"instance":1,"parameters":{"quota":65536,"min_hold":45,"debug":false},
        "devices":{"0000:03:00.0":{"file":0,"count":1000}}}"#;
    mock.put(&format!("{SAVED}/manifest.json"), manifest);
    mock.run("upgrade").success();
    assert_eq!(mock.get("calls"), "modprobe mlx4_cm_pv min_hold=45 debug=0");
    assert!(restored(&mock) == records());
}

#[test]
fn counters_are_withheld_until_they_have_been_restored() {
    let mock = upgradable();
    let program = env!("CARGO_BIN_EXE_mlx4-cm-pv");
    mock.program(
        "modprobe",
        &format!("{}; '{program}' --root . metrics >seen", insert()),
    );
    mock.run("upgrade").success();
    contains(&mock.get("seen"), "_upgrade_unfinished 1");
    assert!(!mock.get("seen").contains("_total"));
    contains(&mock.run("metrics").success(), "_mads_total");
}

#[test]
fn damaged_saved_state_is_refused_whole() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage, &str); 5] = [
        (
            "0.records",
            |bytes| bytes[999 * SIZE + 5] ^= 1,
            "record 1000 of",
        ),
        (
            "0.records",
            |bytes| bytes.truncate(SIZE),
            "should have 1000 records",
        ),
        ("manifest.json", |bytes| bytes.truncate(20), "manifest.json"),
        (
            "manifest.json",
            |bytes| replace(bytes, "on\":1", "on\":2"),
            "version 2",
        ),
        (
            "manifest.json",
            |bytes| replace(bytes, "le\":0", "le\":\"../x\""),
            "invalid type",
        ),
    ];
    fn replace(bytes: &mut Vec<u8>, old: &str, new: &str) {
        *bytes = String::from_utf8_lossy(bytes).replace(old, new).into();
    }
    for (file, damage, words) in damages {
        let mock = cut_short();
        let file = format!("{SAVED}/{file}");
        let mut bytes = fs::read(mock.path(&file)).unwrap();
        damage(&mut bytes);
        mock.put_bytes(&file, &bytes);
        mock.run("upgrade").refusal(words);
        assert!(!mock.path(MODULE).exists());
        mock.run("unload").success();
        mock.run("load").success();
        assert_eq!(restored(&mock), b"");
    }
}
