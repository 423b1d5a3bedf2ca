// SPDX-License-Identifier: GPL-2.0

use super::*;
use std::time::Duration;

const PEER: usize = 0;
const VF1: usize = 1;
const VF2: usize = 2;
const REFUSED_ID: u32 = 0xbad;

/// Entry points that put the function in the top byte of its ids, and take it out again.
#[derive(Default)]
struct Mock {
    delivered: Vec<(usize, Vec<u8>)>,
    captured: Vec<Vec<u8>>,
    log: Vec<String>,
}

impl Outside for Mock {
    fn multiplex(&mut self, function: u8, mad: &mut Mad) -> io::Result<i32> {
        if id_at(mad, LOCAL_ID) == REFUSED_ID {
            return Ok(-libc::EINVAL);
        }
        mad[LOCAL_ID.start] = function;
        Ok(0)
    }

    fn demux(&mut self, mad: &mut Mad) -> io::Result<i32> {
        if id_at(mad, REMOTE_ID) == REFUSED_ID {
            return Ok(-libc::ENOENT);
        }
        mad[REMOTE_ID.start] = 0;
        Ok(0)
    }

    fn deliver(&mut self, port: usize, frame: &[u8]) -> io::Result<()> {
        self.delivered.push((port, frame.into()));
        Ok(())
    }

    fn capture(&mut self, frame: &[u8]) -> io::Result<()> {
        self.captured.push(frame.into());
        Ok(())
    }

    fn log(&mut self, line: fmt::Arguments<'_>) -> io::Result<()> {
        self.log.push(line.to_string());
        Ok(())
    }
}

fn mac(port: usize) -> Mac {
    [2, 0, 0, 0, 0, port as u8]
}

fn arp(destination: Mac, from: usize) -> Vec<u8> {
    [&destination[..], &mac(from), &[0x08, 0x06]].concat()
}

fn fabric(rules: &str) -> Fabric<Mock> {
    let ports = [("peer", None), ("vf1", Some(1)), ("vf2", Some(2))];
    let ports = ports.map(|(name, function)| Port::new(name, function));
    let mut fabric = Fabric::new(ports.into(), Mock::default());
    for port in [PEER, VF1, VF2] {
        let broadcast = arp([0xff; 6], port);
        fabric.receive(port, &broadcast, Instant::now()).unwrap();
    }
    fabric.outside = Mock::default();
    fabric.faults = rules.parse().unwrap();
    fabric
}

fn send(fabric: &mut Fabric<Mock>, from: usize, to: usize, message: Message, ids: [u32; 2]) {
    let mut mad = mad::Mad::new(message).0;
    mad[LOCAL_ID.start..REMOTE_ID.end].copy_from_slice(ids.map(u32::to_be_bytes).as_flattened());
    let frame = CmFrame::new(mac(to), mac(from), mad).to_bytes();
    fabric.receive(from, &frame, Instant::now()).unwrap();
}

fn ids(frame: &[u8]) -> [u32; 2] {
    let mad = CmFrame::parse(frame).unwrap().mad;
    [LOCAL_ID, REMOTE_ID].map(|field| id_at(&mad, field))
}

fn delivered(fabric: &Fabric<Mock>) -> Vec<(usize, [u32; 2])> {
    let frames = fabric.outside.delivered.iter();
    frames.map(|(port, frame)| (*port, ids(frame))).collect()
}

#[test]
fn other_frames_are_flooded_or_switched_untouched() {
    let mut fabric = fabric("drop any");
    let (broadcast, unicast) = (arp([0xff; 6], VF1), arp(mac(VF2), VF1));
    fabric.receive(VF1, &broadcast, Instant::now()).unwrap();
    fabric.receive(VF1, &unicast, Instant::now()).unwrap();
    let expected = [(PEER, broadcast.clone()), (VF2, broadcast), (VF2, unicast)];
    assert_eq!(fabric.outside.delivered, expected);
}

#[test]
fn between_functions_a_mad_passes_both_entry_points_and_the_capture_sees_the_wire() {
    let mut fabric = fabric("");
    send(&mut fabric, VF1, VF2, Message::Rep, [7, 0x0200_0009]);
    assert_eq!(ids(&fabric.outside.captured[0]), [0x0100_0007, 0x0200_0009]);
    assert_eq!(delivered(&fabric), [(VF2, [0x0100_0007, 9])]);
    let log = [
        "vf1  > vf2   REP       multiplex  0x00000007 -> 0x01000007",
        "vf1  > vf2   REP       demux      0x02000009 -> 0x00000009",
    ];
    assert_eq!(fabric.outside.log, log);
}

#[test]
fn a_refused_mad_goes_no_further() {
    let mut fabric = fabric("");
    send(&mut fabric, VF1, PEER, Message::Dreq, [REFUSED_ID, 1]);
    send(&mut fabric, PEER, VF1, Message::Dreq, [1, REFUSED_ID]);
    assert_eq!(fabric.outside.captured.len(), 1);
    assert_eq!(delivered(&fabric), []);
}

#[test]
fn a_faults_place_decides_who_sees_the_mad() {
    for (rule, expected) in [
        ("drop RTU at tunnel from 1", [0, 0, 0]),
        ("drop RTU", [1, 0, 0]),
        ("drop RTU at tunnel to 2", [2, 1, 0]),
        ("duplicate RTU at tunnel from 1", [4, 2, 2]),
        ("duplicate RTU", [3, 2, 2]),
        ("duplicate RTU at tunnel to 2", [2, 1, 2]),
    ] {
        let mut fabric = fabric(rule);
        send(&mut fabric, VF1, VF2, Message::Rtu, [1, 2]);
        let seen = fabric.outside;
        let calls = seen.log.len() - 1;
        let counts = [calls, seen.captured.len(), seen.delivered.len()];
        assert_eq!(counts, expected, "{rule}");
    }
}

#[test]
fn a_delayed_mad_goes_on_from_where_it_was_held() {
    let mut fabric = fabric("delay 70s REQ");
    send(&mut fabric, VF1, PEER, Message::Req, [7, 0]);
    let due = fabric.next_due().unwrap();
    fabric.release(due - Duration::from_secs(1)).unwrap();
    assert_eq!(delivered(&fabric), []);
    fabric.release(due).unwrap();
    assert_eq!(delivered(&fabric), [(PEER, [0x0100_0007, 0])]);
    assert_eq!(fabric.next_due(), None);
}

#[test]
fn an_alias_stands_for_one_connection_of_each_function() {
    let mut fabric = fabric("");
    fabric.alias_next_requests(0xa);
    send(&mut fabric, VF1, PEER, Message::Req, [7, 0]);
    send(&mut fabric, VF2, PEER, Message::Req, [8, 0]);
    send(&mut fabric, VF1, PEER, Message::Req, [9, 0]);
    send(&mut fabric, PEER, VF2, Message::Rep, [1, 0x0200_000a]);
    let expected = [
        (PEER, [0x0100_000a, 0]),
        (PEER, [0x0200_000a, 0]),
        (PEER, [0x0100_0009, 0]),
        (VF2, [1, 8]),
    ];
    assert_eq!(delivered(&fabric), expected);
}
