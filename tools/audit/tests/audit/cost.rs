// SPDX-License-Identifier: GPL-2.0

//! What an audit takes of the host's memory and disk.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use audit::{Audit, Capture, Driver, Server};
use mad::Message::ClassPortInfo;

use crate::trace::*;

fn traffic(mads: usize) -> String {
    let mut trace = Trace::default();
    trace.out(1, mad(ClassPortInfo, 0, 0), Some(0));
    trace.text.repeat(mads)
}

fn audit_into(path: &Path) -> Audit {
    let capture = Capture::create(path, SystemTime::UNIX_EPOCH).unwrap();
    Audit::new(Driver::Leaky, Duration::ZERO, Some(capture))
}

/// The writes that this thread has asked of the kernel.
fn writes() -> u64 {
    let figures = fs::read_to_string("/proc/thread-self/io").unwrap();
    let count = figures
        .lines()
        .find_map(|line| line.strip_prefix("syscw: "));
    count.unwrap().parse().unwrap()
}

#[test]
fn a_mad_that_is_never_sent_holds_up_no_others() {
    let one = traffic(1);
    let (call, _) = one.split_once('\n').unwrap();
    let call = call.replace("-52 ", "-53 ");
    let done = "other-53 [000] 0.000000: out_done: (f) status=0 slave=1 head={0x0,0x0,0x0,0x0}";
    let batch = traffic(100);
    let peak = |first: &str| {
        let mut audit = Audit::new(Driver::Leaky, Duration::ZERO, None);
        let memory = allocation_counter::measure(|| {
            audit.read(first.as_bytes(), Duration::ZERO, Server::CCode);
            for _ in 0..200 {
                audit.read(batch.as_bytes(), Duration::ZERO, Server::CCode);
            }
        });
        assert_eq!(report(audit).json["judged_mads"], 20_001);
        memory.bytes_max
    };
    assert!(peak(&format!("{call}\n{done}\n")) <= peak(&one) + 4096);
}

#[test]
fn a_full_disk_costs_only_the_capture() {
    let mut trace = Trace::default();
    trace.connect().reset(1);
    let mut audit = audit_into(Path::new("/dev/full"));
    audit.read(trace.text.as_bytes(), Duration::ZERO, Server::CCode);
    audit.read(traffic(1000).as_bytes(), Duration::ZERO, Server::CCode);
    let report = report(audit);
    assert_eq!(findings(&report).len(), 1);
    assert_eq!(report.json["mads"], 1003);
    let error = report.capture_error.unwrap();
    assert!(error.starts_with("cannot write /dev/full beyond message 0: No space"));
    assert!(report.text.contains(&error));
}

#[test]
fn a_capture_is_written_in_batches_and_is_whole_between_reads() {
    const HEADER: u64 = 24;
    const RECORD: u64 = 16 + 16 + 290;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut audit = audit_into(file.path());
    let before = writes();
    audit.read(traffic(1000).as_bytes(), Duration::ZERO, Server::CCode);
    assert!(writes() - before < 10);
    let length = file.as_file().metadata().unwrap().len();
    assert_eq!(length, HEADER + 1000 * RECORD);
    assert_eq!(report(audit).capture_error, None);
}
