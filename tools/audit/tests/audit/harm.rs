// SPDX-License-Identifier: GPL-2.0

//! What the module would have done worse is found, and it is not blamed on a guess.

use audit::Driver::{Leaky, TimesHandshakes};
use audit::Server;
use mad::{Field, Mad, Message::*};

use crate::trace::*;

/// A REQ whose resends are over at once, so that the module holds it only for `min_hold`.
fn hasty(req: Mad) -> Mad {
    req.with(Field::Retries, 0).with(Field::AckTimeout, 1)
}

fn assert_blameless(trace: &Trace) -> audit::Report {
    let report = trace.report(Leaky, Server::CCode);
    assert_eq!(harms(&report), [""; 0]);
    assert_ne!(report.json["module_would_harm"], true);
    report
}

#[test]
fn the_last_line_gives_both_verdicts() {
    let mut trace = Trace::default();
    trace.out(1, hasty(request_out(Req)), Some(P));
    trace.at(45).inbound(mad(Rep, X, P), Some(1));
    trace.out(1, mad(Rtu, A, X), Some(P));
    let report = trace.report(TimesHandshakes, Server::CCode);
    assert_eq!(
        report.text,
        "Saw 3 CM messages in 45 s.

0000:01:00.0, function 1 (db): the module
  would have freed an entry (timed out) that an inbound REP used later: \
peer 192.0.2.2, service 4420 (nvme), 1 time
  would have freed an entry (timed out) that an outbound RTU used later: \
peer 192.0.2.2, service 4420 (nvme), 1 time

The module would not have helped with what was judged: the C code made no fault. \
It may not be safe here: it would have failed 2 messages that the C code passed.
"
    );
    assert_eq!(report.json["module_would_harm"], true);
    assert_eq!(report.json["module_findings"][0]["kind"], "freed_early");

    trace.settings.min_hold_secs = Some(50);
    assert_blameless(&trace);
}

#[test]
fn a_malformed_mad_is_reported_either_way() {
    let malformed = |req: Mad| req.with(Field::ClassVersion, 1);
    let mut trace = Trace::default();
    trace.out(1, malformed(request_out(Req)), Some(P));
    trace.inbound(malformed(request_in(Req)), Some(3));
    // The C code does not pass these either.
    trace.out(2, mad(Unknown(0x77), A, X), None);
    trace.inbound(mad(Unknown(0x77), X, P + 1), None);
    let expected = [
        "1 null null: would have dropped an outbound MAD (malformed)",
        "3 null null: would have dropped an inbound MAD (malformed)",
    ];
    assert_eq!(trace.harms(TimesHandshakes), expected);
}

#[test]
fn a_req_for_no_guid_is_reported() {
    let mut trace = Trace::default();
    trace.inbound(request_in(Req).with(Field::Target, 0), Some(3));
    let expected = "3 2001:db8::9 20049: would have dropped an inbound REQ (unknown gid)";
    assert_eq!(trace.harms(TimesHandshakes), [expected]);
}

#[test]
fn a_req_whose_receiver_was_not_seen_is_not_judged() {
    let mut trace = Trace::default();
    trace.inbound(request_in(Req), Some(3));
    trace
        .text
        .truncate(trace.text.trim_end().rfind('\n').unwrap() + 1);
    assert_eq!(assert_blameless(&trace).json["unjudged_passes"], 1);
}

#[test]
fn a_message_of_the_wrong_kind_for_its_entry_is_reported() {
    let mut trace = Trace::default();
    trace.connect().inbound(mad(SidrRep, 0, P), Some(1));
    let expected = "1 192.0.2.2 4420: would have dropped an inbound SIDR_REP (unknown id)";
    assert_eq!(trace.harms(TimesHandshakes), [expected]);
}

#[test]
fn a_rej_with_a_neighbours_wire_id_is_reported() {
    let mut trace = Trace::default();
    trace.connect().out(2, mad(Rej, P, X), Some(P));
    let expected = "2 null null: would have dropped an outbound REJ (unknown id)";
    assert_eq!(trace.harms(TimesHandshakes), [expected]);
}

#[test]
fn an_untranslated_timeout_rej_is_blamed_only_if_its_connection_was_seen() {
    let rej = Mad::timeout_rej(1).ids(A, 0);
    let mut trace = Trace::default();
    let report = assert_blameless(trace.out(1, rej, Some(A)));
    assert!(report.text.contains("1 REJ left with the guest's own id"));

    trace.out(1, request_out(Req), Some(P));
    trace.at(500).out(1, rej, Some(A));
    let expected = "1 192.0.2.2 4420: would have dropped an outbound timeout REJ (unknown id)";
    assert_eq!(trace.harms(TimesHandshakes), [expected]);
}

#[test]
fn a_strangers_roce_message_to_the_owners_neighbour_is_reported() {
    let mut trace = Trace::default();
    trace.is_roce = true;
    trace.connect().inbound(mad(Dreq, X + 1, P), Some(2));
    let expected = "1 192.0.2.2 4420: would have dropped an inbound DREQ (misaddressed)";
    assert_eq!(trace.harms(TimesHandshakes), [expected]);
}

#[test]
fn the_peers_message_to_a_bonds_other_function_is_no_finding() {
    let mut trace = Trace::default();
    trace.is_roce = true;
    let report = assert_blameless(trace.connect().inbound(mad(Dreq, X, P), Some(2)));
    assert_eq!(findings(&report), [""; 0]);
}

#[test]
fn a_lookup_that_names_its_vf_would_stay_with_the_pf() {
    let mut lookup = request_in(SidrReq);
    lookup.0[104..112].fill(7);
    let mut trace = Trace::default();
    trace.lacks_grh = true;
    let report = trace.inbound(lookup, Some(3)).report(Leaky, Server::CCode);
    let expected = "3 2001:db8::9 20049: would have sent a SIDR_REQ to function 0";
    assert_eq!(harms(&report), [expected]);
    assert_eq!(findings(&report), [""; 0]);
}

#[test]
fn a_timeout_rej_that_outlives_the_modules_record_would_go_elsewhere() {
    let rej = Mad::timeout_rej(PEER_GUID).ids(X, 0);
    let report = |receiver| {
        let mut trace = Trace::default();
        trace.settings.min_hold_secs = Some(1);
        trace.inbound(hasty(request_in(Req)), Some(3));
        trace.at(25).inbound(rej, receiver);
        trace.report(TimesHandshakes, Server::CCode)
    };
    let expected = "3 2001:db8::9 20049: would have sent a timeout REJ to function 2";
    assert_eq!(harms(&report(Some(3))), [expected]);
    // Nor would it have done better than a drop.
    assert_eq!(findings(&report(None)), [""; 0]);
}

#[test]
fn a_late_resend_needs_its_entry_and_a_new_request_does_not() {
    let late = |req| {
        let mut trace = Trace::default();
        trace.out(1, request_out(Req), Some(P));
        trace.at(500).out(1, req, Some(P));
        trace.inbound(mad(Rep, X, P), Some(1)).harms(Leaky)
    };
    let expected =
        "1 192.0.2.2 4420: would have freed an entry (timed out) that an outbound REQ used later";
    assert_eq!(late(request_out(Req)), [expected]);
    assert_eq!(late(request_out(Req).with(Field::Qpn, 7)), [""; 0]);
}

#[test]
fn a_server_that_accepts_after_its_mra_has_run_out_is_reported() {
    let mut trace = Trace::default();
    trace.inbound(request_in(Req), Some(2));
    trace.out(2, mad(Mra, A, X), Some(P));
    trace.at(3000).out(2, mad(Rep, A, X), Some(P));
    let expected =
        "2 2001:db8::9 20049: would have freed an entry (timed out) that an outbound REP used later";
    assert_eq!(trace.harms(Leaky), [expected]);
}

#[test]
fn after_a_reset_only_the_functions_own_use_of_an_entry_counts() {
    let mut trace = Trace::default();
    trace.connect().reset(1).at(5);
    trace.inbound(mad(Dreq, X, P), Some(1));
    trace.out(1, mad(Drep, A, X), Some(P));
    assert_eq!(assert_blameless(&trace).json["stragglers"], 2);

    trace.out(1, mad(Dreq, A, X), Some(P));
    let expected =
        "1 192.0.2.2 4420: would have freed an entry (reset) that an outbound DREQ used later";
    assert_eq!(trace.harms(Leaky), [expected]);
}

#[test]
fn a_dreq_that_is_resent_for_long_is_answered_all_the_same() {
    let mut trace = Trace::default();
    trace.connect();
    for seconds in [0, 20, 40, 60] {
        trace.at(seconds).inbound(mad(Dreq, X, P), Some(1));
        trace.out(1, mad(Drep, A, X), Some(P));
    }
    assert_eq!(assert_blameless(&trace).json["stragglers"], 4);
}

#[test]
fn connections_from_before_the_audit_show_nothing() {
    let mut trace = Trace::default();
    trace.disconnect();
    trace.out(2, mad(Rep, A, X), Some(P + 1));
    trace.inbound(mad(Rtu, X, P + 1), Some(2));
    trace.at(5000).out(2, mad(Dreq, A, X), Some(P + 1));
    trace.out(3, Mad::timeout_rej(1).ids(A, 0), Some(P + 2));
    let report = assert_blameless(&trace);
    assert_eq!(report.json["unjudged_passes"], 6);
    assert!(report.json["module_would_harm"].is_null());
}

#[test]
fn a_resend_that_crossed_an_unseen_rep_is_not_a_beginning() {
    let mut trace = Trace::default();
    trace.out(1, request_out(Req), Some(P));
    trace.out(1, mad(Rtu, A, X), Some(P));
    let report = assert_blameless(trace.at(5000).disconnect());
    assert_eq!(findings(&report), [""; 0]);
}

#[test]
fn a_handshake_whose_reps_ran_out_may_still_have_its_qp() {
    let mut trace = Trace::default();
    trace.inbound(request_in(Req), Some(2));
    for resend in 0..16 {
        let rep = mad(Rep, A, X).with(Field::Qpn, 0x101);
        trace.at(4 * resend).out(2, rep, Some(P));
    }
    let report = assert_blameless(trace.at(5000).out(2, mad(Dreq, A, X), Some(P)));
    assert_eq!(findings(&report), [""; 0]);
}

#[test]
fn an_entry_is_not_missed_across_a_gap() {
    let mut trace = Trace::default();
    trace.out(1, request_out(Req), Some(P));
    trace.text += "CPU:1 [LOST 6 EVENTS]\n";
    assert_blameless(trace.at(5000).disconnect());
}

fn connect_many(count: u32) -> Trace {
    let mut trace = Trace::default();
    for id in 1..=count {
        let req = request_out(Req).with(Field::Local, id.into());
        trace.out(1, req, Some(id));
    }
    trace
}

#[test]
fn a_function_that_holds_more_than_its_quota_is_named() {
    let mut trace = connect_many(5);
    trace.settings.quota = Some(5);
    assert_eq!(assert_blameless(&trace).json["module_would_harm"], false);

    trace.settings.quota = Some(3);
    let report = assert_blameless(&trace);
    let note = "function 1 (db), held 5 connections, more than its quota of 3.";
    assert!(report.text.contains(note), "{}", report.text);
    assert_eq!(report.json["over_quota"], 2);
    assert!(report.json["module_would_harm"].is_null());
}

#[test]
fn the_default_quota_is_not_guessed() {
    let report = assert_blameless(&connect_many(66_000));
    assert!(report.text.contains("held 66000 connections"));
    assert_eq!(report.json["over_quota"], 0);
    assert_eq!(report.json["module_would_harm"], false);
}
