// SPDX-License-Identifier: GPL-2.0

//! Naming a function.

use crate::mock::{contains, feed, Ended, Mock, SETTINGS};

fn name(mock: &Mock, function: &str, name: &str) -> Ended {
    feed(mock.command("quota").args([function, "--name", name]), "")
}

#[test]
fn a_name_that_would_mislead_is_refused() {
    let mock = Mock::attached();
    mock.card("ibp5s0", "0000:05:00", "mlx5_core");
    name(&mock, "2", "web-1").success();
    name(&mock, "2", "web-1").success();
    let before = mock.get(SETTINGS);
    for (text, words) in [
        (" web-1 ", "0000:03:00.2 has the name \"web-1\" already"),
        ("web\u{200b}-1", "invisible character \\u{200b}"),
        ("web\u{a0}1", "invisible character \\u{a0}"),
        ("web\u{ad}1", "invisible character \\u{ad}"),
        ("web-1\u{fe0f}", "invisible character \\u{fe0f}"),
        ("\u{3164}", "invisible character \\u{3164}"),
        ("web\u{e0041}", "invisible character \\u{e0041}"),
        ("mlx4_0", "taken for a device's"),
        ("mlx4_7", "taken for a device's"),
        ("ibp5s0", "taken for a device's"),
    ] {
        name(&mock, "1", text).refusal(words);
    }
    assert_eq!(mock.get(SETTINGS), before);
    for text in ["Zoë's \"db\" 2", "cafe\u{301}", "सर्वर", "数据库"] {
        contains(&name(&mock, "1", text).success(), text);
    }
}

#[test]
fn such_names_in_the_file_are_pointed_out_and_stop_nothing() {
    let mock = Mock::attached();
    mock.put(
        SETTINGS,
        "function.'03:00.1'.name = 'a'\nfunction.'03:00.2'.name = 'a'",
    );
    contains(
        &mock.run("check").success(),
        "rename 0000:03:00.1: 0000:03:00.2 has the name",
    );
    mock.run("load").success();
    name(&mock, "2", "b").success();
    assert!(!mock.run("check").success().contains("warn"));
}

#[test]
fn a_function_is_named_without_the_module_or_the_driver() {
    for has_driver in [true, false] {
        let mock = Mock::bare();
        if !has_driver {
            mock.remove("sys/class/infiniband");
        }
        name(&mock, "1", "web-1").success();
        name(&mock, "03:00.2", "web-2").success();
        contains(
            &mock.run("quota web-2 500").stderr,
            "takes effect when the module serves",
        );
        let all = mock.run("quota --json").json();
        assert_eq!([&all[1]["name"], &all[2]["name"]], ["web-1", "web-2"]);
        assert_eq!(all[2]["setting"], 500);
        assert!(all[2]["quota"].is_null());
        mock.run("quota --temporary 1 5").refusal("is not loaded");
        name(&mock, "3", "web-3").refusal("choose from 0 to 2");
    }
}
