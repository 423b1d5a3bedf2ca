// SPDX-License-Identifier: GPL-2.0

//! What `trace_pipe` printed under Linux 7.3 on the ConnectX-3 model, while `audit_lib.sh` staged a
//! dropped RTU (port 7001), a timeout REJ (7002), a good connection (7003), a server that accepts
//! after 70 s (7004) and a rejected REP (7005).

use std::time::Duration;

use audit::{Audit, Driver, Server};

use crate::trace::{findings, harms, report};

const TRACE: &[u8] = include_bytes!("card-7.3.trace");

const FOUND: [&str; 6] = [
    "1 192.0.2.2 7004: dropped an inbound DREQ",
    "1 192.0.2.2 7004: dropped an inbound REP",
    "1 192.0.2.2 7004: changed the wire id in mid-handshake, at a REQ",
    "2 192.0.2.1 7001: dropped an inbound DREQ",
    "2 192.0.2.1 7002: dropped an inbound timeout REJ",
    "2 192.0.2.1 7004: changed the wire id in mid-handshake, at a REP",
];

#[test]
fn the_faults_are_found_however_the_text_is_cut() {
    for size in [7, 4096, TRACE.len()] {
        let mut audit = Audit::new(Driver::TimesHandshakes, Duration::ZERO, None);
        for part in TRACE.chunks(size) {
            audit.read(part, Duration::ZERO, Server::CCode);
        }
        let report = report(audit);
        assert_eq!(findings(&report), FOUND);
        assert_eq!(harms(&report), [""; 0]);
        assert_eq!(report.json["lost_events"], 0);
    }
}
