// SPDX-License-Identifier: GPL-2.0

//! Each kind of fault is found, with its function, peer and service.

use audit::Driver::{Leaky, TimesHandshakes};
use audit::Server;
use mad::{Field, Mad, Message::*};

use crate::trace::*;

fn timeout_rej() -> Mad {
    Mad::timeout_rej(PEER_GUID).ids(X, 0)
}

#[test]
fn a_late_reply_is_dropped_and_the_next_request_gets_another_id() {
    let mut trace = Trace::default();
    trace.out(1, request_out(Req), Some(P));
    trace.at(5).inbound(mad(Mra, X, P), Some(1));
    trace.at(70).inbound(mad(Rep, X, P), None);
    trace.at(72).out(1, request_out(Req), Some(P + 1));
    trace.at(74).inbound(mad(Rep, X, P), None);
    assert_eq!(
        trace.report(TimesHandshakes, Server::CCode).text,
        "Saw 5 CM messages in 74 s.

0000:01:00.0, function 1 (db): the C code
  dropped an inbound REP: peer 192.0.2.2, service 4420 (nvme), 2 times
  changed the wire id in mid-handshake, at a REQ: peer 192.0.2.2, service 4420 (nvme), 1 time

The module would help: it avoids the 3 faults above. It would have done no harm to what was judged.
"
    );
}

#[test]
fn a_connection_without_its_rtu_cannot_disconnect() {
    let mut trace = Trace::default();
    trace.inbound(request_in(Req), Some(2));
    trace.out(2, mad(Rep, A, X), Some(P));
    trace.at(3600).out(2, mad(Dreq, A, X), None);
    let found = trace.findings(TimesHandshakes);
    assert_eq!(found, ["2 2001:db8::9 20049: dropped an outbound DREQ"]);
}

#[test]
fn a_timeout_rej_is_dropped_on_either_link() {
    for is_roce in [false, true] {
        let mut trace = Trace::default();
        trace.is_roce = is_roce;
        trace.inbound(request_in(Req), Some(3));
        trace.at(45).inbound(timeout_rej(), None);
        let found = trace.findings(TimesHandshakes);
        assert_eq!(
            found,
            ["3 2001:db8::9 20049: dropped an inbound timeout REJ"]
        );
    }
}

#[test]
fn wire_id_0_catches_a_neighbours_timeout_rej() {
    let mut trace = Trace::default();
    trace.out(1, request_out(Req), Some(0));
    trace.inbound(request_in(Req), Some(3));
    trace.inbound(timeout_rej(), Some(1));
    let expected = "3 2001:db8::9 20049: misrouted a timeout REJ to function 1";
    assert_eq!(trace.findings(TimesHandshakes), [expected]);
}

#[test]
fn a_lookup_is_routed_by_its_private_data() {
    let mut trace = Trace::default();
    trace.inbound(request_in(SidrReq), Some(3));
    let expected = "2 2001:db8::9 20049: misrouted a SIDR_REQ to function 3";
    assert_eq!(trace.findings(TimesHandshakes), [expected]);
}

#[test]
fn roce_delivers_a_message_to_the_owners_neighbour() {
    let mut trace = Trace::default();
    trace.is_roce = true;
    trace.connect().inbound(mad(Dreq, X + 1, P), Some(2));
    let expected = "1 192.0.2.2 4420: misrouted a DREQ to function 2";
    assert_eq!(trace.findings(TimesHandshakes), [expected]);
}

#[test]
fn the_older_code_neither_translates_nor_frees_a_rejected_rep() {
    let rej = mad(Rej, A, X).with(Field::About, 1).with(Field::Reason, 28);
    let expected = [
        "1 192.0.2.2 4420: let a REJ leave untranslated",
        "1 192.0.2.2 4420: leaks the entry of a rejected handshake",
    ];
    // Both while the module would still hold the entry, and after.
    for end in [1, 500] {
        let mut trace = Trace::default();
        trace.get_reply().out(1, rej, Some(A)).at(end);
        assert_eq!(trace.findings(Leaky), expected);
    }
    let mut trace = Trace::default();
    trace.get_reply().out(1, rej, Some(P)).at(500);
    assert!(trace.findings(TimesHandshakes).is_empty());
}

#[test]
fn only_the_older_code_leaks_what_is_never_established() {
    for (message, what) in [
        (Req, "an unanswered handshake"),
        (SidrReq, "a SIDR request"),
    ] {
        let mut trace = Trace::default();
        trace.out(1, request_out(message), Some(P)).at(200);
        let expected = format!("1 192.0.2.2 4420: leaks the entry of {what}");
        assert_eq!(trace.findings(Leaky), [expected]);
        assert!(trace.findings(TimesHandshakes).is_empty());
        assert!(trace.findings(audit::Driver::Unknown).is_empty());
    }
}

#[test]
fn a_reset_leaves_that_functions_entries() {
    let mut trace = Trace::default();
    assert!(trace.connect().reset(2).findings(Leaky).is_empty());
    let expected = "1 192.0.2.2 4420: leaks an entry at a reset, unless the peer disconnects";
    assert_eq!(trace.reset(1).reset(1).findings(Leaky), [expected]);
}

#[test]
fn a_flood_neither_grows_the_report_nor_hides_a_neighbour() {
    let mut trace = Trace::default();
    for port in 1..=500 {
        let server = ([192, 0, 2, 2], port).into();
        let request = Mad::new(SidrReq).between(server, server);
        trace.out(
            3,
            request.with(Field::Local, port.into()),
            Some(port.into()),
        );
    }
    let report = trace.connect().reset(1).report(Leaky, Server::CCode);
    let found = findings(&report);
    assert_eq!(found.len(), 102);
    assert!(found[0].starts_with("1 192.0.2.2 4420"));
    assert_eq!(report.json["findings"][101]["count"], 400);
}
