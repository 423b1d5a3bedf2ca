// SPDX-License-Identifier: GPL-2.0

//! `upgrade`, with scripts in place of kmod's programs.

use std::fs;

use protocol::saved::{Listed, Record, SIZE};
use protocol::{Figure, Function, Instant, State};

use crate::mock::{contains, Mock, CM_PV, ENTRIES, INSTALLED, MODULE, PATCH};
use crate::module_file::ours;

const SAVED: &str = "run/mlx4-cm-pv/saved";

fn records() -> Vec<u8> {
    let counter = |value| Record::counter(None, Figure::Peak, value).unwrap();
    (1..=1000).flat_map(|it| counter(it).encode()).collect()
}

/// What modprobe does: a module whose own saved state is empty.
fn insert() -> String {
    format!("cp -r old {MODULE}; echo 1 >{PATCH}/enabled; : >{CM_PV}/saved")
}

fn upgradable() -> Mock {
    let mock = Mock::attached();
    mock.put(&format!("{MODULE}/parameters/min_hold"), "45");
    mock.put_bytes(&format!("{CM_PV}/saved"), &records());
    mock.program("rmmod", &format!("mv {MODULE} old"));
    mock.program("modprobe", &insert());
    mock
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
    let calls = "rmmod mlx4_cm_pv\nmodprobe mlx4_cm_pv quota=65536 min_hold=45 debug=0";
    assert_eq!(mock.get("calls"), calls);
    assert!(restored(&mock) == records());
}

#[test]
fn an_unsuitable_module_is_refused_before_anything_changes() {
    let mock = upgradable();
    for (field, words) in [
        ("mlx4_ib_build_id=00", "another mlx4_ib"),
        ("version=0.1.0", "cannot take saved state"),
    ] {
        mock.put_bytes(INSTALLED, &ours(&[field], 9));
        mock.run("upgrade").refusal(words);
    }
    mock.run("upgrade --module proc/meminfo")
        .refusal("not a kernel module");
    assert_eq!(mock.get(&format!("{PATCH}/enabled")), "1");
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
fn a_kill_beside_either_of_kmods_programs_loses_nothing() {
    let (remove, kill) = (format!("rm -rf old; mv {MODULE} old"), "kill -9 $PPID");
    for (program, script) in [
        ("rmmod", kill.to_owned()),
        ("rmmod", format!("{kill}; sleep 1; {remove}")),
        ("modprobe", kill.to_owned()),
        ("modprobe", format!("{kill}; sleep 1; {}", insert())),
    ] {
        let mock = upgradable();
        let works = if program == "rmmod" {
            &remove
        } else {
            &insert()
        };
        mock.program("rmmod", &remove);
        let first_time = format!("[ -e killed ] || {{ : >killed; {script}; exit; }}");
        mock.program(program, &format!("{first_time}; {works}"));
        assert_eq!(mock.command("upgrade").status().unwrap().code(), None);
        mock.run("upgrade").success();
        assert!(restored(&mock) == records(), "{program}: {script}");
    }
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
        ("0.records", |it| it[999 * SIZE + 5] ^= 1, "record 1000 of"),
        (
            "0.records",
            |it| it.truncate(SIZE),
            "should have 1000 records",
        ),
        ("manifest.json", |it| it.truncate(20), "manifest.json"),
        (
            "manifest.json",
            |it| replace(it, "on\":1", "on\":2"),
            "version 2",
        ),
        (
            "manifest.json",
            |it| replace(it, "le\":0", "le\":\"../x\""),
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

#[test]
fn the_first_release_leaves_what_its_files_show() {
    let mock = upgradable();
    mock.make_first_release();
    mock.put(&format!("{CM_PV}/functions/2/quota"), "500");
    let ids = "sl_cm_id=0x0000000a pv_cm_id=0x0000000b";
    let entry = format!("mlx4_0 function=1 {ids} state=req_sent peer_cm_id=- expires=107");
    mock.put(ENTRIES, &entry);
    mock.run("upgrade").success();

    let listed = Listed {
        function: Function::new(1).unwrap(),
        sl_cm_id: 10,
        pv_cm_id: 11,
        peer_cm_id: None,
        state: State::ReqSent,
        expires: Some(107),
    };
    let figure = |name| *Figure::ALL.iter().find(|it| it.name() == name).unwrap();
    let restored = restored(&mock);
    for record in [
        Record::from_listing(&listed, Instant::from_nanos(0)),
        Record::quota(Function::new(2).unwrap(), 500),
        Record::counter(Function::new(1), figure("multiplexed"), 21),
        Record::counter(None, figure("multiplexed"), 0),
        Record::counter(None, figure("unknown_id"), 5),
        Record::counter(None, Figure::Peak, 9),
    ] {
        let bytes = record.unwrap().encode();
        assert!(restored.chunks(SIZE).any(|it| it == bytes), "{record:?}");
    }
}
