// SPDX-License-Identifier: GPL-2.0

//! What `scenario run` prints.

use std::io::Write;
use std::process::{Command, Stdio};

const HOLDS: &str = "0 out req vf=1 local=A -> pass local=P";
const FAILS: &str = "5 out rtu vf=1 local=A -> pass local=P";

/// The exit status and the output for a file with one scenario for each line.
fn run(lines: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scenario"));
    command.args(["run", "/dev/stdin"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    for (number, line) in (1..).zip(lines) {
        writeln!(input, "scenario s{number}\n{line}").unwrap();
    }
    drop(input);
    let output = child.wait_with_output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[test]
fn the_output_ends_with_each_failure_and_its_cause() {
    let (status, output) = run(&[FAILS, HOLDS, FAILS, HOLDS]);
    let end = format!(
        "ok 4 s4\n\
         # 2 of 4 failed\n\
         # test 1, s1:\n\
         #   /dev/stdin:2: {FAILS}\n\
         #   at 5 s: it was dropped with status -22\n\
         # test 3, s3:\n\
         #   /dev/stdin:6: {FAILS}\n\
         #   at 5 s: it was dropped with status -22\n"
    );
    assert_eq!(status, Some(1));
    assert!(output.ends_with(&end), "{output}");
    let results: Vec<_> = output
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    let expected = "KTAP version 1,1..4,not ok 1 s1,ok 2 s2,not ok 3 s3,ok 4 s4";
    assert_eq!(results.join(","), expected);
}

#[test]
fn nothing_follows_the_results_if_no_failure_is_buried() {
    assert!(run(&[HOLDS, HOLDS]).1.ends_with("\nok 2 s2\n"));
    assert!(run(&[FAILS]).1.ends_with("\nnot ok 1 s1\n"));
}
