// SPDX-License-Identifier: GPL-2.0

//! Turns output into counts. Whatever is not plainly a pass is a failure.

/// What the kernel prints when something is wrong, whether or not it then panics.
const SPLATS: [&str; 6] = [
    "BUG:",
    // Later in a line, it is advice on the CPU's mitigations.
    "] WARNING:",
    "Oops",
    "Call Trace:",
    "INFO: task",
    "Kernel panic",
];

#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub passed: usize,
    pub failures: Vec<String>,
}

impl Verdict {
    pub fn failure(text: impl Into<String>) -> Self {
        Self {
            passed: 0,
            failures: vec![text.into()],
        }
    }

    /// Judges a selftest by its top-level KTAP lines, and by how it ended if that was badly.
    pub fn of_ktap(output: &str, trouble: Option<String>) -> Self {
        let mut verdict = Self::default();
        let mut plans = Vec::new();
        for line in output.lines() {
            if let Some(plan) = line.strip_prefix("1..") {
                plans.push(plan.trim().parse::<usize>().ok());
            } else if line.starts_with("ok ") && !has_directive(line) {
                verdict.passed += 1;
            } else if line.starts_with("ok ") || line.starts_with("not ok ") {
                verdict.failures.push(line.into());
            }
        }
        let results = verdict.passed + verdict.failures.len();
        let bad_plan = match plans[..] {
            [Some(0)] => Some("it planned no test".into()),
            [Some(planned)] if planned == results => None,
            [Some(planned)] => Some(format!("it gave {results} results of {planned}")),
            _ => Some("it needs exactly one plan line".into()),
        };
        if verdict.failures.is_empty() || bad_plan.is_some() {
            verdict.failures.extend(trouble.or(bad_plan));
        }
        verdict
    }

    /// Judges the output of `cargo test`.
    pub fn of_cargo(output: &str, trouble: Option<String>) -> Self {
        let mut verdict = Self::default();
        for line in output.lines().filter(|line| line.starts_with("test ")) {
            match line.rsplit_once(" ... ") {
                Some((_, "ok")) => verdict.passed += 1,
                Some(_) => verdict.failures.push(line.into()),
                None => {}
            }
        }
        if verdict.failures.is_empty() {
            let none_ran = (verdict.passed == 0).then(|| "no test ran".into());
            verdict.failures.extend(trouble.or(none_ran));
        }
        verdict
    }
}

fn has_directive(line: &str) -> bool {
    line.split('#').skip(1).any(|comment| {
        let comment = comment.trim_start().to_ascii_uppercase();
        ["SKIP", "TODO", "XFAIL", "TIMEOUT", "ERROR"]
            .iter()
            .any(|directive| comment.starts_with(directive))
    })
}

/// The first line of a kernel log that reports a fault.
pub fn first_splat(log: &str) -> Option<&str> {
    log.lines()
        .find(|line| SPLATS.iter().any(|splat| line.contains(splat)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(verdict: Verdict) -> (usize, usize) {
        (verdict.passed, verdict.failures.len())
    }

    #[test]
    fn only_a_complete_run_of_plain_oks_passes() {
        for (output, expected) in [
            ("1..2\nok 1 a\n# not ok\n  not ok 1 nested\nok 2 b", (2, 0)),
            ("ok 1 a\n1..1", (1, 0)),
            ("1..2\nok 1 a\nnot ok 2 b", (1, 1)),
            ("1..2\nok 1 a\nok 2 b # skip no card", (1, 1)),
            ("1..2\nok 1 a", (1, 1)),
            ("1..1\nok 1 a\nok 2 b", (2, 1)),
            ("ok 1 a", (1, 1)),
            ("1..0 # SKIP", (0, 1)),
            ("1..0", (0, 1)),
            ("", (0, 1)),
        ] {
            assert_eq!(counts(Verdict::of_ktap(output, None)), expected, "{output}");
        }
    }

    #[test]
    fn a_bad_end_fails_a_test_whose_cases_passed() {
        let trouble = || Some("it hung".to_string());
        assert_eq!(counts(Verdict::of_ktap("1..1\nok 1 a", trouble())), (1, 1));
        assert_eq!(
            counts(Verdict::of_cargo("test a ... ok", trouble())),
            (1, 1)
        );
    }

    #[test]
    fn an_ignored_host_test_is_a_failure() {
        let output = "test a ... ok\ntest b ... ignored\ntest c ... FAILED\ntest result: FAILED.";
        assert_eq!(counts(Verdict::of_cargo(output, None)), (1, 2));
    }

    #[test]
    fn finds_a_lockdep_report() {
        let report = "[ 9.1] WARNING: possible circular locking dependency detected";
        assert_eq!(first_splat(&format!("[ 1.0] up\n{report}\n")), Some(report));
        assert_eq!(first_splat("[ 1.0] up\n"), None);
        assert_eq!(first_splat("[ 0.3] RETBleed: WARNING: see"), None);
    }
}
