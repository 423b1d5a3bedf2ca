// SPDX-License-Identifier: GPL-2.0

//! What the parser accepts, and what it says about the rest.

use scenario::parse::parse;

const SAMPLE: &str = "# caf\u{e9}\nscenario one\n0 out req vf=1 local=A -> pass local=P\n";

#[test]
fn a_mistake_gets_its_line_and_cause() {
    let mistakes = [
        ("1,5 in req -> drop", "expected a time in seconds"),
        ("-1 in req -> drop", "expected a time in seconds"),
        ("1+2 in req -> drop", "expected a time in seconds"),
        ("0.1234567891 in req -> drop", "expected a time in seconds"),
        ("1+2x0 in req -> drop", "would never run"),
        ("1+4000000000x4000000000 in req -> drop", "ends after"),
        ("1+0x4000000000 in req -> drop", "at most 1000000 steps"),
        ("1", "the time must be followed by"),
        ("1 up req -> drop", "found \"up\""),
        ("1 in -> drop", "expected a message"),
        ("1 in request -> drop", "found \"request\""),
        ("1 in 0x10000 -> drop", "expected a message"),
        ("1 in req", "the result is missing"),
        ("1 in req ->", "expected pass, drop or any"),
        ("1 in req -> drop vf=1", "nothing may follow 'drop'"),
        ("1 out req -> drop", "needs its sender"),
        ("1 out req vf = 1 -> drop", "key=value without blanks"),
        ("1 out req vf=127 -> drop", "vf is a number from 0 to 126"),
        ("1 out req vf=1 vf=2 -> drop", "vf is given twice"),
        ("1 out req vf=1 -> pass vf=1", "has no key \"vf\""),
        ("1 in req port=3 -> drop", "port is a number from 1 to 2"),
        ("1 in req timeout=32 -> drop", "from 0 to 31"),
        ("1 in req local=0x100000000 -> drop", "32-bit number"),
        ("1 in req local=* -> drop", "only in a result"),
        ("1 in req guid=H1 -> drop", "guid is G1"),
        (
            "1 in rtu reason=4 -> drop",
            "'in rtu' has no key \"reason\"",
        ),
        ("1 in sidr_rep local=A -> drop", "has no key \"local\""),
        ("1 in-roce rtu grh=1 -> drop", "has no key \"grh\""),
        ("1 in rep remote=Q -> drop", "Q is sent before any result"),
        ("1 reset", "reset needs vf=N"),
        ("1 create-qp qpn=1", "create-qp needs vf=N"),
        ("1 create-qp vf=1", "create-qp needs qpn=Q"),
        ("1 create-qp vf=1 qpn=0x1000000", "from 0 to 16777215"),
        ("1 create-qp vf=1 qpn=1 port=1", "it takes vf, qpn"),
        ("1 create-qp vf=1 qpn=1 -> pass", "expected key=value"),
        ("1 create_qp vf=1 qpn=1", "create-qp, destroy-qp"),
        ("1 destroy-qp vf=1", "destroy-qp needs qpn=Q"),
        ("1 destroy-qp vf=1 qpn=1", "does not hold QP 0x1"),
        ("1 quota entries=1", "quota needs vf=N"),
        ("1 quota vf=1", "quota needs entries=K"),
        ("1 quota vf=1 entries=0", "entries is a number from 1 to"),
        ("1 quota vf=1 entries=0x100000001", "entries is a number"),
        ("1+1x2 attach", "attach cannot repeat"),
        ("1 detach now", "nothing may follow 'detach'"),
        ("1 upgrade now", "nothing may follow 'upgrade'"),
        ("1 in dreq qpn=0x1000000 -> any", "from 0 to 16777215"),
        ("1 in rtu qpn=1 -> any", "has no key \"qpn\""),
        ("scenario one", "line 2 already has the name"),
        ("scenario two words", "name is one word"),
        ("scenario empty", "sends no message"),
    ];
    for (line, cause) in mistakes {
        let error = parse(format!("{SAMPLE}{line}\n").as_bytes()).expect_err(line);
        assert_eq!(error.line, 4, "{line}: {error}");
        assert!(error.cause.contains(cause), "{line}: {error}");
    }
}

#[test]
fn mistakes_of_order_are_found() {
    let line_of = |text: &str| parse(text.as_bytes()).expect_err(text).line;
    assert_eq!(line_of(""), 1);
    assert_eq!(line_of("\n0 in req -> drop"), 2);
    assert_eq!(line_of(&format!("{SAMPLE}2 attach\n1 attach")), 4);
    assert_eq!(line_of(&format!("{SAMPLE}1+2x2 upgrade\n2 detach")), 4);
    assert_eq!(line_of(&format!("{SAMPLE}1 upgrade\n2 attach")), 5);
    let used_earlier = "scenario s\n5 out req vf=1 -> pass local=P\n1 in rep remote=P -> drop";
    assert_eq!(line_of(used_earlier), 3);
}

#[test]
fn a_qp_has_one_owner_at_a_time() {
    let with = |lines: &str| parse(format!("{SAMPLE}1 create-qp vf=1 qpn=7\n{lines}").as_bytes());
    for (line, cause) in [
        ("2 create-qp vf=2 qpn=7", "function 1 still holds QP 0x7"),
        ("2 destroy-qp vf=2 qpn=7", "function 2 does not hold"),
        ("0 destroy-qp vf=1 qpn=7", "function 1 does not hold"),
        ("2+1x2 destroy-qp vf=1 qpn=7", "function 1 does not hold"),
    ] {
        let error = with(line).expect_err(line);
        assert_eq!(error.line, 5, "{line}: {error}");
        assert!(error.cause.contains(cause), "{line}: {error}");
    }
    let moved = with("3 create-qp vf=5 qpn=7\n2 destroy-qp vf=1 qpn=7").unwrap();
    assert_eq!(moved[0].last_function(), 5);
}

#[test]
fn input_past_a_limit_gets_a_short_refusal() {
    let huge = [
        ("x".repeat(10 << 20), "has over 200 bytes"),
        (
            format!("scenario {}", "x".repeat(201)),
            "has over 200 bytes",
        ),
        ("0 attach\n".repeat(1_000_001), "at most 1000000 lines"),
        (" ".repeat(64 << 20), "at most 64 MiB"),
    ];
    for (rest, cause) in huge {
        let error = parse(format!("{SAMPLE}{rest}").as_bytes()).unwrap_err();
        assert!(
            error.cause.len() < 100 && error.cause.contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn other_editors_files_read_the_same() {
    let utf16 = format!("\u{feff}{SAMPLE}");
    let forms: [Vec<u8>; 8] = [
        SAMPLE.replace('\n', "\r\n").into(),
        SAMPLE.replace('\n', "\r").into(),
        SAMPLE.replace(' ', "\t\u{a0}").into(),
        SAMPLE.replace(" -> ", "\u{2192}").into(),
        SAMPLE.chars().map(|latin1| latin1 as u8).collect(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        utf16.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        utf16.into(),
    ];
    let expected = parse(SAMPLE.as_bytes()).unwrap();
    for form in forms {
        assert_eq!(parse(&form).unwrap(), expected, "{form:?}");
    }
}

#[test]
fn lines_run_in_time_order_and_then_in_the_files() {
    let file = b"scenario s\n8.2 reset vf=1\n0+4.1x3 in req -> drop\n4.1 reset vf=2";
    let scenarios = parse(file).unwrap();
    let steps = scenarios[0].steps();
    let steps: Vec<_> = (steps.iter())
        .map(|(time, line)| (time.as_millis(), line.number))
        .collect();
    assert_eq!(steps, [(0, 3), (4100, 3), (4100, 4), (8200, 2), (8200, 3)]);
}
