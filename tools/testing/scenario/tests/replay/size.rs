// SPDX-License-Identifier: GPL-2.0

//! What large captures cost.

use crate::files::{ipv4, pcap, record, RAW_IP};
use mad::{Field, Mad, Message};
use scenario::replay::{core_stage, replay, Recording};
use std::io::{self, BufWriter, Cursor, Read, Seek, SeekFrom, Write};
use std::process::{Command, Output, Stdio};

const LIMIT: u32 = 2_000_000;

/// Writes a capture in which so many clients, in turn, look a service up and get their answer.
fn write_lookups(mut file: impl Write, mads: u32, clients: u32) -> io::Result<()> {
    let request = Mad::new(Message::SidrReq);
    let reply = Mad::new(Message::SidrRep);
    file.write_all(&pcap(RAW_IP, ipv4, &[]))?;
    for number in 0..mads {
        let lookup = number / 2;
        let (mut packet, client_at) = match number % 2 {
            0 => (ipv4(true, &request.with(Field::Local, lookup.into()).0), 12),
            _ => (ipv4(false, &reply.with(Field::Remote, lookup.into()).0), 16),
        };
        packet[client_at..][..4].copy_from_slice(&(lookup % clients).to_be_bytes());
        file.write_all(&record(lookup / 100, &packet))?;
    }
    file.flush()
}

/// Pipes such a capture into the command, which has 256 MB of address space.
fn replay_lookups(mads: u32, clients: u32, environment: &[(&str, &str)]) -> Output {
    let mut child = Command::new("sh")
        .args(["-c", r#"ulimit -v 250000 && exec "$0" replay /dev/stdin"#])
        .arg(env!("CARGO_BIN_EXE_scenario"))
        .envs(environment.iter().copied())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A refusal closes the pipe.
    let _ = write_lookups(BufWriter::new(child.stdin.take().unwrap()), mads, clients);
    child.wait_with_output().unwrap()
}

fn assert_refused(output: Output, cause: &str) {
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains(cause), "{error}");
    assert_eq!(output.status.code(), Some(2));
}

/// A store that counts the bytes that are read from it.
#[derive(Default)]
struct Metered {
    bytes: Cursor<Vec<u8>>,
    read: usize,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes
            .read(buffer)
            .inspect(|length| self.read += length)
    }
}

impl Write for Metered {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.bytes.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Metered {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(position)
    }
}

#[test]
fn each_mad_is_read_once_for_each_of_its_two_ends() {
    for clients in [1, 1000] {
        let mut file = Vec::new();
        write_lookups(&mut file, 4000, clients).unwrap();
        let mut store = Metered::default();
        let recording = Recording::read(&file[..], &mut store).unwrap();
        let mut passed = 0;
        for (guest, mads) in recording.by_end() {
            let report = replay(guest, mads, &mut core_stage(), |_, _| ()).unwrap();
            passed += report.multiplexed + report.demuxed;
        }
        assert_eq!(passed, 2 * 4000);
        assert_eq!(store.read, 2 * store.bytes.get_ref().len());
    }
}

#[test]
fn the_largest_capture_fits_in_256_mb() {
    let output = replay_lookups(LIMIT, 10_000, &[]);
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "");
    assert!(output.status.success());
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("\n1..10001\n"));
    assert!(text.contains("# 1000000 multiplexed, 1000000 demuxed"));
}

#[test]
fn an_endless_capture_is_refused_at_the_limit() {
    assert_refused(replay_lookups(u32::MAX, 1, &[]), "at most 2000000 CM MADs");
}

#[test]
fn only_a_large_capture_needs_a_temporary_directory() {
    let environment = [("TMPDIR", "/nonexistent")];
    assert!(replay_lookups(1000, 1, &environment).status.success());
    assert_refused(replay_lookups(LIMIT, 1, &environment), "set TMPDIR");
}
