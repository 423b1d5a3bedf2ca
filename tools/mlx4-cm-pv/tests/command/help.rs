// SPDX-License-Identifier: GPL-2.0

//! The help, the manual page and the completion scripts.

use crate::mock::{contains, Mock};

const VERBS: [&str; 13] = [
    "status",
    "connections",
    "failures",
    "metrics",
    "audit",
    "check",
    "load",
    "upgrade",
    "unload",
    "quota",
    "apply",
    "flush",
    "completion",
];

#[test]
fn manual_page_and_completion_have_every_verb_and_option() {
    let mock = Mock::bare();
    let page = mock.run("manual").success().replace(r"\-", "-");
    let completion = mock.run("completion bash").success();
    let overview = mock.run("--help").success();
    for verb in VERBS {
        contains(&overview, &format!("\n  {verb} "));
        contains(&page, &format!(".SS {verb}\n"));
        contains(&completion, verb);
        let help = mock.run(&format!("{verb} --help")).success();
        let words = help.split([' ', '\n', ';', ',']);
        for option in words.filter(|word| word.starts_with("--")) {
            contains(&page, option);
            contains(&completion, option);
        }
    }
}

#[test]
fn version_is_the_projects() {
    let version = format!("mlx4-cm-pv {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(Mock::bare().run("--version").success(), version);
}

#[test]
fn mistakes_in_the_command_line_name_their_cause() {
    let mock = Mock::attached();
    for (arguments, cause) in [
        ("connections --state open", "established"),
        ("connections --id abcd", "0x1234abcd"),
        ("connections --id 0x100000000", "32-bit"),
        ("load qouta=5", "quota=N"),
        ("flush", "<FUNCTION>"),
        ("failures --peer web", "192.0.2.2"),
        ("failures --service nmve", "nvme"),
        ("unload --timeout soon", "--timeout"),
    ] {
        let ended = mock.run(arguments);
        assert_eq!(ended.code, 2, "{arguments}");
        contains(&ended.stderr, cause);
    }
}

#[test]
fn a_root_without_sysfs_is_not_taken_for_an_idle_host() {
    let mock = Mock::bare();
    mock.remove("sys");
    mock.run("status").refusal("is not sysfs");
}
