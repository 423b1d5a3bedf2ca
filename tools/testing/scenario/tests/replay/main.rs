// SPDX-License-Identifier: GPL-2.0

//! Reads and replays captures that are built here.

mod files;
mod size;

use files::*;
use mad::{Field, Mad, Message};
use niffler::Format;
use scenario::capture::{self, Captured};
use scenario::replay::{core_stage, replay, Recording, Report};
use std::io::{Cursor, Write};
use std::process::{Command, Stdio};

const FORMATS: [Format; 3] = [Format::Gzip, Format::Lzma, Format::Zstd];

fn plain() -> Vec<u8> {
    pcap(ETHERNET, roce_v2, &conversation())
}

/// The MADs, and the warnings.
fn read(file: &[u8]) -> anyhow::Result<(Vec<Captured>, Vec<String>)> {
    let mut mads = Vec::new();
    let warnings = capture::read(file, &mut |captured| {
        mads.push(captured);
        Ok(())
    })?;
    Ok((mads, warnings))
}

fn mads(file: &[u8]) -> Vec<Captured> {
    read(file).unwrap().0
}

/// Each end's report, and the faults of them all with their frames.
fn replay_all(file: &[u8]) -> (Vec<Report>, Vec<(usize, String)>) {
    let recording = Recording::read(file, Cursor::new(Vec::new())).unwrap();
    let mut faults = Vec::new();
    let reports = recording.by_end().map(|(guest, mads)| {
        let on_fault = |frame, cause| faults.push((frame, cause));
        replay(guest, mads, &mut core_stage(), on_fault).unwrap()
    });
    (reports.collect(), faults)
}

/// What `scenario replay` prints, if it succeeds.
fn output(file: &[u8]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scenario"));
    command.args(["replay", "/dev/stdin"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(file).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_end_can_be_the_guest_on_each_link_layer() {
    let clean = || Report {
        multiplexed: 4,
        demuxed: 4,
        unopened: 1,
        faults: 0,
    };
    let links: [(u16, Wrap); 13] = [
        (INFINIBAND, infiniband),
        (ERF, |way, mad| erf(21, &[], &infiniband(way, mad))),
        (ERF, |way, mad| erf(21, &[], &routed(way, mad))),
        (ERF, |way, mad| erf(2, &[0; 2], &roce_v2(way, mad))),
        (ERF, |way, mad| erf(0x82, &[0; 10], &roce_v1(way, mad))),
        (ERF, |way, mad| erf(22, &[], &ipv4(way, mad))),
        (ETHERNET, roce_v1),
        (ETHERNET, roce_v2),
        (113, |way, mad| [vec![0; 2], roce_v2(way, mad)].concat()),
        (RAW_IP, ipv4),
        (RAW_IP, ipv6),
        (228, ipv4),
        (229, ipv6),
    ];
    for (row, (link, wrap)) in links.into_iter().enumerate() {
        let (reports, _) = replay_all(&pcap(link, wrap, &conversation()));
        assert_eq!(reports, [clean(), clean()], "row {row}");
    }
}

#[test]
fn a_compressed_file_reads_the_same() {
    for format in FORMATS {
        let capture = read(&compressed(format, &plain())).unwrap();
        assert_eq!(capture, (mads(&plain()), vec![]));
    }
}

#[test]
fn a_pcapng_reads_the_same_at_each_resolution_and_its_ipoib_is_skipped() {
    for (resolution, ticks) in [
        (6, 1_000_000),
        (9, 1_000_000_000),
        (0x8a, 1 << 10),
        (0xa0, 1 << 32),
    ] {
        let (found, warnings) = read(&pcapng(resolution, ticks, &conversation())).unwrap();
        assert_eq!(found, mads(&plain()), "{resolution:#x}");
        assert!(warnings[0].contains("1 frames of link type 242"));
    }
}

#[test]
fn what_precedes_a_cut_is_replayed_with_a_warning() {
    for whole in [plain(), pcapng(6, 1_000_000, &conversation())] {
        for lost in [1, 100, 340] {
            let text = output(&whole[..whole.len() - lost]);
            assert!(text.contains("warning: /dev/stdin: the file is cut short after frame 9"));
            assert!(text.contains("3 multiplexed, 4 demuxed"), "{text}");
        }
    }
}

#[test]
fn what_precedes_a_cut_in_a_compressed_file_is_read_too() {
    // Random payloads, so that there are many compressed blocks.
    let mut random = fastrand::Rng::with_seed(0);
    let noise = |time| {
        let mut mad = Mad::new(Message::SidrReq);
        random.fill(&mut mad.0[40..]);
        (time, true, mad)
    };
    let whole = pcap(ETHERNET, roce_v2, &(0..2000).map(noise).collect::<Vec<_>>());
    for format in FORMATS {
        let file = compressed(format, &whole);
        let (found, warnings) = read(&file[..file.len() * 3 / 4]).unwrap();
        assert!(found.len() > 1000 && mads(&whole).starts_with(&found));
        assert!(warnings[0].contains("cut short"), "{format:?}");
    }
}

#[test]
fn a_capture_of_one_direction_is_told_so() {
    let mut sent = conversation();
    sent.retain(|sent| sent.1);
    let text = output(&pcap(ETHERNET, roce_v2, &sent));
    assert!(text.contains("from 192.0.2.1 to 192.0.2.2, and none back"));
    assert_eq!(text.matches("SKIP only one direction").count(), 2, "{text}");

    // Requests that nobody answered can be replayed all the same.
    let text = output(&pcap(ETHERNET, roce_v2, &[sent[0]; 3]));
    assert!(
        text.contains("none back") && text.contains("3 multiplexed"),
        "{text}"
    );
    assert!(!output(&plain()).contains("warning"));
}

#[test]
fn a_mad_that_does_not_get_through_is_named_by_its_frame() {
    let mut sent = conversation();
    sent[6].2 = sent[6].2.with(Field::Method, 1);
    let (_, faults) = replay_all(&pcap(ETHERNET, roce_v2, &sent));
    let frames: Vec<_> = faults.iter().map(|fault| fault.0).collect();
    assert_eq!(frames, [8, 8]);
}

#[test]
fn a_resend_must_keep_its_wire_id_and_a_new_request_need_not() {
    let req = conversation()[1].2;
    let faults = |second| {
        let file = pcap(ETHERNET, roce_v2, &[(0, true, req), (1250, true, second)]);
        replay_all(&file).1
    };
    assert!(faults(req)[0].1.ends_with("its wire id changed"));
    assert_eq!(faults(req.with(Field::Qpn, 7)), []);
}

#[test]
fn a_guest_is_taken_to_hold_its_qps() {
    let [_, req, _, rep, _, dreq, ..] = conversation()[..] else {
        unreachable!()
    };
    // The REPs run out, and data takes the place of the RTU.
    let mut sent = vec![req];
    sent.extend((0..16).map(|resend| (2 + 4 * resend, false, rep.2)));
    sent.push(dreq);
    assert_eq!(replay_all(&pcap(ETHERNET, roce_v2, &sent)).1, []);
}

#[test]
fn a_guest_may_have_more_connections_than_the_least_quota() {
    let req = conversation()[1].2;
    let request = |id| (0, true, req.with(Field::Local, id).with(Field::Qpn, id));
    let sent: Vec<_> = (1..=66_000).map(request).collect();
    assert_eq!(replay_all(&pcap(RAW_IP, ipv4, &sent)).1.len(), 0);
}

#[test]
fn an_unusable_file_gets_its_cause() {
    let text = b"scenario of thirty-odd bytes, in text";
    let mut damaged = compressed(Format::Gzip, &plain());
    damaged[60] ^= 0xff;
    let snapped = pcap(
        ETHERNET,
        |way, mad| roce_v2(way, &mad[..100]),
        &conversation(),
    );
    for (file, cause) in [
        (vec![], "not a pcap"),
        (text.into(), "not a pcap"),
        (compressed(Format::Zstd, text), "not a pcap"),
        (b"BZh91AY&SY".into(), "plain or in gzip, xz or zstd"),
        (damaged, "the file is damaged"),
        (plain()[..100].into(), "no CM MAD; the file is cut short"),
        (
            pcap(IPOIB, ipv4, &conversation()),
            "no CM MAD; skipped 10 frames of link type 242",
        ),
        (snapped, "frame 2: the MAD is cut short"),
    ] {
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}
