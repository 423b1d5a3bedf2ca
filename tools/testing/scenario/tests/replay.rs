// SPDX-License-Identifier: GPL-2.0

//! Replays captures that are built here.

use mad::{Field, Mad, Message};
use scenario::capture::{self, Captured};
use scenario::replay::{ends, replay, Report};
use wire::{Capture, Datagram, Link};

/// Each MAD with whether the client sent it. The server's RTU is of a connection from earlier.
fn conversation() -> Vec<(bool, Mad)> {
    let (client, server) = (0x1111, 0x2222);
    let ask = |message| (true, Mad::filled(message, 0x5a).ids(client, server));
    let answer = |message| (false, Mad::filled(message, 0xa5).ids(server, client));
    vec![
        (false, Mad::new(Message::Rtu).ids(8, 9)),
        (true, ask(Message::Req).1.with(Field::Target, 0xfeed)),
        answer(Message::Mra),
        answer(Message::Rep),
        ask(Message::Rtu),
        ask(Message::Dreq),
        answer(Message::Drep),
        (true, Mad::new(Message::SidrReq).ids(5, 0)),
        (false, Mad::new(Message::SidrRep).ids(0, 5)),
    ]
}

fn datagram(from_client: bool, payload: &[u8], grh: Option<&[u8; 40]>) -> Vec<u8> {
    Datagram {
        source_lid: if from_client { 1 } else { 2 },
        destination_lid: if from_client { 2 } else { 1 },
        destination_qp: 1,
        grh,
        payload,
        ..Datagram::default()
    }
    .packet()
}

/// An Ethernet frame with a VLAN tag, IPv4 and UDP.
fn roce_v2(from_client: bool, payload: &[u8]) -> Vec<u8> {
    let (from, to) = if from_client { (1, 2) } else { (2, 1) };
    let ethernet = [0x81, 0, 0, 5, 0x08, 0];
    let ip = [0x45, 0, 1, 52, 0, 0, 0, 0, 64, 17, 0, 0];
    let addresses = [192, 0, 2, from, 192, 0, 2, to];
    let udp = [0xc0, 0, 0x12, 0xb7, 1, 32, 0, 0];
    let bth = &datagram(from_client, payload, None)[8..];
    [&[0; 12], &ethernet[..], &ip, &addresses, &udp, bth].concat()
}

fn file(link: Link, packet: impl Fn(bool, &[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut capture = Capture::new(&mut bytes, link).unwrap();
    let of_another_class = [1; 256];
    capture.record(&packet(true, &of_another_class)).unwrap();
    for (from_client, mad) in conversation() {
        capture.record(&packet(from_client, &mad.0)).unwrap();
    }
    bytes
}

fn reports(mads: &[Captured]) -> Vec<Report> {
    ends(mads).iter().map(|&end| replay(mads, end)).collect()
}

#[test]
fn each_end_can_be_the_guest_on_each_link_layer() {
    let clean = || Report {
        multiplexed: 4,
        demuxed: 4,
        unopened: 1,
        faults: Vec::new(),
    };
    for file in [
        file(Link::InfiniBand, |way, mad| datagram(way, mad, None)),
        file(Link::InfiniBand, |way, mad| {
            datagram(way, mad, Some(&[0; 40]))
        }),
        file(Link::Ethernet, roce_v2),
    ] {
        let mads = capture::read(&file[..]).unwrap();
        assert_eq!(reports(&mads), [clean(), clean()]);
    }
}

#[test]
fn a_mad_that_does_not_get_through_is_named_by_its_frame() {
    let mut mads = capture::read(&file(Link::Ethernet, roce_v2)[..]).unwrap();
    mads[4].mad = mads[4].mad.with(Field::Method, 1);
    let reports = reports(&mads);
    let frames = reports.iter().flat_map(|report| &report.faults);
    assert_eq!(frames.map(|fault| fault.0).collect::<Vec<_>>(), [6, 6]);
}

#[test]
fn an_unusable_file_gets_its_cause() {
    let whole = file(Link::Ethernet, roce_v2);
    let mut other_link = whole.clone();
    other_link[20] = 105;
    let snapped = file(Link::Ethernet, |way, mad| roce_v2(way, &mad[..100]));
    for (file, cause) in [
        (&b""[..], "not a pcap"),
        (&b"scenario of thirty-odd bytes, in text"[..], "not a pcap"),
        (&whole[..whole.len() - 1], "cut short after frame 9"),
        (&other_link, "frame 1: link type 105"),
        (&snapped, "frame 2: the MAD is cut short"),
    ] {
        let error = capture::read(file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
