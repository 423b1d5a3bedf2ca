// SPDX-License-Identifier: GPL-2.0

//! The settings file, `apply` and `quota`.

use std::fs;
use std::os::unix::fs::{chown, MetadataExt, PermissionsExt};

use rustix::fs::{getxattr, setxattr, XattrFlags};

use crate::lifecycle::{loadable, INSERT};
use crate::mock::{contains, Mock, CM_PV, MODULE, SETTINGS};

const SHIPPED: &str = include_str!("../../mlx4-cm-pv.toml");
const SAMPLE: &str = "version = 1\nmin_hold = 45\n[function.\"0000:03:00.2\"]\nquota = 200\n";
const SAMPLE_APPLIED: &str = "min_hold=45 (was 30)\nmlx4_0: function 2: quota=200 (was default)\n";

#[test]
fn the_file_is_applied_however_it_was_saved() {
    let utf16 = "\u{feff}".encode_utf16().chain(SAMPLE.encode_utf16());
    for bytes in [
        SAMPLE.into(),
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")).into(),
        SAMPLE.replace("0000:", "").trim().into(),
        utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    ] {
        let mock = Mock::attached();
        mock.put_bytes(SETTINGS, &bytes);
        let said = mock.run("apply").success();
        assert_eq!(said, SAMPLE_APPLIED);
        assert_eq!(mock.get(&format!("{MODULE}/parameters/min_hold")), "45");
        assert_eq!([mock.quota(1), mock.quota(2)], ["default", "200"]);
    }
}

#[test]
fn the_shipped_file_changes_nothing_and_its_examples_are_valid() {
    let mock = Mock::attached();
    mock.put(SETTINGS, SHIPPED);
    assert_eq!(mock.run("apply").success(), "");
    let examples = SHIPPED
        .lines()
        .filter(|line| !line.starts_with("# ") && *line != "#");
    let examples: Vec<_> = examples.map(|line| line.trim_start_matches('#')).collect();
    mock.put(SETTINGS, &examples.join("\n"));
    let expected = "quota=500000 (was default)\nmlx4_0: function 1: quota=20000 (was default)\n";
    assert_eq!(mock.run("apply").success(), expected);
}

#[test]
fn a_mistake_gets_its_line_and_cause_and_changes_nothing() {
    let mock = Mock::attached();
    for (last, cause) in [
        (&b"quota = 0"[..], "from 1 to 16777216"),
        (b"quota = 99999999999", "from 1 to 16777216"),
        (b"quota = '20k'", "from 1 to 16777216"),
        (b"qouta = 5", "unknown field `qouta`"),
        (b"name = web", "quoted"),
        ("quota =\u{a0}5".as_bytes(), "retype the character \\u{a0}"),
        (b"name = \"a\\u001b[2Jb\"", "control characters"),
        (b"name = '2'", "function's number"),
        (b"name = 'caf\xe9'", "save the file as UTF-8"),
        (b"[function.mlx4_0]", "not a PCI address"),
        (b"[function.'03:00.2']", "has a section already"),
    ] {
        let text = [SAMPLE.as_bytes(), b"[function.'03:00.1']\n", last].concat();
        mock.put_bytes(SETTINGS, &text);
        for verb in ["apply", "quota 1 5"] {
            mock.run(verb).refusal("etc/mlx4-cm-pv.toml:6: ");
            mock.run(verb).refusal(cause);
        }
        assert_eq!(fs::read(mock.path(SETTINGS)).unwrap(), text);
        assert_eq!([mock.quota(1), mock.quota(2)], ["default", "default"]);
    }
    contains(&mock.run("status").success(), "mlx4-cm-pv.toml:6: ");
    contains(&mock.run("metrics").success(), "_settings_valid 0\n");
    mock.put(SETTINGS, "version = 2\nnovelty = true");
    mock.run("apply")
        .refusal(":1: this command reads only version = 1");
    mock.put(SETTINGS, &"#".repeat(2 << 20));
    mock.run("apply").refusal("is over 1 MiB");
}

#[test]
fn a_section_for_no_function_is_pointed_out() {
    let mock = Mock::attached();
    mock.put(SETTINGS, "function.'30:00.1'.quota = 5");
    contains(
        &mock.run("apply").stderr,
        "no mlx4 function is at 0000:30:00.1",
    );
}

#[test]
fn udev_acts_once_on_each_device_and_not_after_load() {
    let mock = loadable();
    mock.put(SETTINGS, SAMPLE);
    mock.program("modprobe", INSERT);
    mock.run("load min_hold=9").success();
    assert_eq!(mock.get("calls"), "modprobe mlx4_cm_pv min_hold=9");
    assert_eq!(mock.quota(2), "200");
    assert_eq!(mock.run("apply --new").success(), "");

    mock.set_quota(2, "300");
    renew(&mock, &format!("{CM_PV}/functions"));
    assert_eq!(mock.run("apply --new").success(), "");

    mock.set_quota(2, "default");
    renew(&mock, "sys/class/infiniband/mlx4_0");
    let said = mock.run("apply --new").success();
    assert_eq!(said, "mlx4_0: function 2: quota=200 (was default)\n");
    assert_eq!(mock.run("apply --new").success(), "");
}

/// Gives a directory another inode, as when sysfs makes it again.
fn renew(mock: &Mock, directory: &str) {
    let (directory, old) = (
        mock.path(directory),
        tempfile::tempdir_in(mock.path("")).unwrap().keep(),
    );
    fs::rename(&directory, &old).unwrap();
    fs::create_dir(&directory).unwrap();
    for entry in fs::read_dir(old).unwrap().flatten() {
        fs::rename(entry.path(), directory.join(entry.file_name())).unwrap();
    }
}

#[test]
fn what_leaves_the_file_returns_to_its_default() {
    let mock = loadable();
    mock.put(SETTINGS, &format!("quota = 9000\n{SAMPLE}"));
    let take_parameters = format!("cd {MODULE}; echo 9000 | tee quota_override >parameters/quota; echo 45 >parameters/min_hold");
    mock.program("modprobe", &format!("{INSERT}; {take_parameters}"));
    mock.run("load").success();
    mock.run("quota 1 500").success();
    assert_eq!(mock.run("apply").success(), "");

    mock.put(SETTINGS, "version = 1");
    let expected = "\
quota=default (was 9000)
min_hold=30 (was 45)
mlx4_0: function 1: quota=default (was 500)
mlx4_0: function 2: quota=default (was 200)
";
    assert_eq!(mock.run("apply").success(), expected);
    assert_eq!([mock.quota(1), mock.quota(2)], ["default", "default"]);
    assert_eq!(mock.get(&format!("{MODULE}/quota_override")), "default");
}

#[test]
fn a_temporary_override_outlasts_apply_and_is_pointed_out() {
    let mock = Mock::attached();
    mock.put(SETTINGS, SAMPLE);
    mock.run("apply").success();
    mock.run("quota --temporary 2 65536").success();
    mock.set_quota(1, "70");
    for file in [SAMPLE, "min_hold = 45"] {
        mock.put(SETTINGS, file);
        let ended = mock.run("apply");
        contains(
            &ended.stderr,
            "function 1: quota=70 is a temporary override",
        );
        contains(
            &ended.stderr,
            "function 2: quota=65536 is a temporary override",
        );
        assert_eq!(ended.success(), "");
        assert_eq!([mock.quota(1), mock.quota(2)], ["70", "65536"]);
    }
}

#[test]
fn an_override_ends_when_it_is_set_to_what_the_file_says() {
    let mock = Mock::attached();
    mock.run("quota --temporary 2 500").success();
    mock.put(SETTINGS, "function.'03:00.2'.quota = 7");
    mock.run("quota --temporary 2 7").success();
    mock.put(SETTINGS, SAMPLE);
    contains(&mock.run("apply").success(), "quota=200 (was 7)");
}

#[test]
fn a_value_in_the_file_wins_over_a_write_to_sysfs() {
    let mock = Mock::attached();
    mock.put(SETTINGS, SAMPLE);
    mock.run("quota --temporary 2 500").success();
    mock.set_quota(2, "70");
    contains(&mock.run("apply").success(), "quota=200 (was 70)");
}

#[test]
fn quota_keeps_the_files_owner_mode_and_attributes() {
    let mock = Mock::attached();
    mock.put(SETTINGS, SAMPLE);
    let path = mock.path(SETTINGS);
    // A user namespace may have no other id, and a file system no attributes.
    _ = chown(&path, Some(1234), Some(5678));
    _ = setxattr(&path, "user.origin", b"ansible", XattrFlags::empty());
    fs::set_permissions(&path, PermissionsExt::from_mode(0o660)).unwrap();
    let access = || {
        let metadata = fs::metadata(&path).unwrap();
        let attribute = getxattr(&path, "user.origin", &mut [0; 16]);
        (metadata.uid(), metadata.gid(), metadata.mode(), attribute)
    };
    let before = access();
    mock.run("quota 1 500").success();
    assert_eq!(access(), before);
}

#[test]
fn quota_sets_the_module_and_the_file_and_keeps_its_comments() {
    let mock = Mock::attached();
    let shown = mock.run("quota 1 500 --name web-1").success();
    contains(
        &shown,
        "mlx4_0  1         0000:03:00.1  3        500    500      web-1\n",
    );
    let section = "[function.\"0000:03:00.1\"]\nquota = 500\nname = \"web-1\"";
    assert_eq!(mock.get(SETTINGS), format!("{SHIPPED}\n{section}"));

    mock.put(
        SETTINGS,
        "[function.'03:00.1']\nname = 'db'\nquota = 5 # ticket 7",
    );
    mock.run("quota db 600").success();
    mock.run("quota mlx4_0 2 700 --temporary").success();
    let expected = "[function.'03:00.1']\nname = 'db'\nquota = 600 # ticket 7";
    assert_eq!(mock.get(SETTINGS), expected);
    let all = mock.run("quota --json").json();
    assert_eq!([&all[1]["quota"], &all[2]["quota"]], [600, 700]);
    assert!(all[2]["setting"].is_null());

    for bad in ["0", "-1", "16777217", "lots"] {
        let ended = mock.run(&format!("quota 1 {bad}"));
        ended.refusal("from 1 to 16777216");
    }
}

#[test]
fn quota_adds_to_a_file_in_any_style() {
    for style in [
        "function.'03:00.1'.quota = 5",
        "function = { '03:00.1' = { quota = 5 } }",
    ] {
        let mock = Mock::attached();
        mock.put(SETTINGS, style);
        mock.run("quota 2 70000").success();
        let all = mock.run("quota --json").json();
        assert_eq!([&all[1]["setting"], &all[2]["setting"]], [5, 70000]);
    }
}

#[test]
fn a_function_that_is_not_on_the_bus_has_its_address_all_the_same() {
    let mock = Mock::attached();
    let pf = "sys/devices/0000:03:00.0";
    mock.turn_sriov_off();
    for (name, value) in [("numvfs", "2"), ("offset", "255"), ("stride", "10")] {
        mock.put(&format!("{pf}/sriov_{name}"), value);
    }
    mock.put(SETTINGS, &SAMPLE.replace("03:00.2", "04:01.1"));
    let ended = mock.run("apply");
    assert_eq!(ended.stderr, "");
    assert_eq!(ended.success(), SAMPLE_APPLIED);
}
