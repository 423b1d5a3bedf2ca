// SPDX-License-Identifier: GPL-2.0

//! The C code is not blamed for what it did right, nor on a guess.

use audit::Driver::{Leaky, TimesHandshakes};
use audit::Server;
use mad::{Field, Mad, Message::*};

use crate::trace::*;

#[test]
fn ordinary_lives_have_no_finding() {
    let mut trace = Trace::default();
    trace.connect().at(1).disconnect();
    // The C code has freed the entry by now, and the id is used again.
    trace.at(32).out(1, request_out(Req), Some(P + 1));
    trace.inbound(mad(Rej, 0, P + 1).with(Field::Reason, 8), Some(1));
    trace.inbound(request_in(Req), Some(2));
    trace.out(2, mad(Rej, 0, X).with(Field::Reason, 8), Some(0));
    trace.at(2000).reset(1);
    for driver in [Leaky, TimesHandshakes] {
        let report = trace.report(driver, Server::CCode);
        assert_eq!(findings(&report), [""; 0]);
        assert_eq!(report.json["module_would_help"], false);
        assert_eq!(report.json["module_would_harm"], false);
    }
}

#[test]
fn a_handshake_that_may_yet_succeed_has_not_leaked() {
    let mut trace = Trace::default();
    trace.out(1, request_out(Req), Some(P)).at(50);
    assert!(trace.findings(Leaky).is_empty());
    // Data may have taken the place of the RTU.
    assert!(trace.get_reply().at(5000).findings(Leaky).is_empty());
}

#[test]
fn a_connection_from_before_the_audit_is_only_counted() {
    let mut trace = Trace::default();
    trace.out(2, mad(Rep, A, X), Some(P));
    trace.at(61).out(2, mad(Rep, A, X), Some(P + 1));
    trace.inbound(mad(Dreq, X, P), None);
    trace.inbound(Mad::timeout_rej(PEER_GUID).ids(X, 0), None);
    trace.out(1, mad(Dreq, A, X), None).reset(2);
    let report = trace.report(Leaky, Server::CCode);
    assert_eq!(findings(&report), [""; 0]);
    assert_eq!(report.json["unjudged_drops"], 3);
}

#[test]
fn nothing_is_judged_across_a_gap() {
    for gap_comes_last in [false, true] {
        let mut trace = Trace::default();
        let gap = "CPU:1 [LOST 6 EVENTS]\n";
        trace.connect();
        trace.text += if gap_comes_last { "" } else { gap };
        trace.reset(1);
        trace.text += if gap_comes_last { gap } else { "" };
        let report = trace.report(Leaky, Server::CCode);
        assert_eq!(findings(&report), [""; 0]);
        assert!(report.text.contains("Lost 6 trace events"));
    }
}

#[test]
fn a_missed_return_is_a_gap() {
    let mut trace = Trace::default();
    trace.connect().out(1, mad(Dreq, A, X), None);
    trace
        .text
        .truncate(trace.text.trim_end().rfind('\n').unwrap() + 1);
    let report = trace.at(20).reset(1).report(Leaky, Server::CCode);
    assert_eq!(findings(&report), [""; 0]);
    assert_eq!(report.json["lost_events"], 1);
}

#[test]
fn a_removed_device_has_no_entries_to_leak() {
    let mut trace = Trace::default();
    let found = trace.connect().remove_device().reset(1).findings(Leaky);
    assert_eq!(found, [""; 0]);
}

#[test]
fn the_modules_work_is_not_judged() {
    let mut trace = Trace::default();
    let report = trace.connect().reset(1).report(Leaky, Server::Module);
    assert_eq!(findings(&report), [""; 0]);
    assert!(report.json["module_would_help"].is_null());
}

#[test]
fn a_tasks_name_cannot_spoil_a_line() {
    let mut trace = Trace::default();
    trace.connect().reset(1);
    trace.text = trace.text.replace("kworker/u4:1", "a\n-1 [0]: (b c");
    let report = trace.report(Leaky, Server::CCode);
    assert_eq!(findings(&report).len(), 1);
    assert_eq!(report.json["lost_events"], 0);
}
