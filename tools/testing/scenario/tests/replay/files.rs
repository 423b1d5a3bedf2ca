// SPDX-License-Identifier: GPL-2.0

//! Builds packets and capture files.

use mad::{Field, Mad, Message};
use std::io::Write;
use wire::Datagram;

pub const ETHERNET: u16 = 1;
pub const RAW_IP: u16 = 101;
pub const ERF: u16 = 197;
pub const IPOIB: u16 = 242;
pub const INFINIBAND: u16 = 247;

/// A MAD with its time in seconds, and whether the client sent it.
pub type Sent = (u32, bool, Mad);
/// Puts a MAD in a packet, from the client or to it.
pub type Wrap = fn(bool, &[u8]) -> Vec<u8>;

/// The server's first RTU is of a connection from earlier.
pub fn conversation() -> Vec<Sent> {
    let (client, server) = (0x1111, 0x2222);
    let ask = |time, message| (time, true, Mad::filled(message, 0x5a).ids(client, server));
    let answer = |time, message| (time, false, Mad::filled(message, 0x5a).ids(server, client));
    vec![
        (1, false, Mad::new(Message::Rtu).ids(8, 9)),
        (2, true, ask(0, Message::Req).2.with(Field::Target, 0xfeed)),
        answer(7, Message::Mra),
        answer(80, Message::Rep),
        ask(80, Message::Rtu),
        ask(4000, Message::Dreq),
        answer(4000, Message::Drep),
        (4001, true, Mad::new(Message::SidrReq).ids(5, 0)),
        (4001, false, Mad::new(Message::SidrRep).ids(0, 5)),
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

pub fn infiniband(from_client: bool, mad: &[u8]) -> Vec<u8> {
    datagram(from_client, mad, None)
}

pub fn routed(from_client: bool, mad: &[u8]) -> Vec<u8> {
    datagram(from_client, mad, Some(&[0; 40]))
}

fn bth(mad: &[u8]) -> Vec<u8> {
    datagram(true, mad, None).split_off(8)
}

fn udp(mad: &[u8]) -> Vec<u8> {
    [&[0xc0, 0, 0x12, 0xb7, 1, 32, 0, 0], &bth(mad)[..]].concat()
}

pub fn ipv4(from_client: bool, mad: &[u8]) -> Vec<u8> {
    let (from, to) = if from_client { (1, 2) } else { (2, 1) };
    let header = [0x45, 0, 1, 52, 0, 0, 0, 0, 64, 17, 0, 0];
    [&header[..], &[192, 0, 2, from, 192, 0, 2, to], &udp(mad)].concat()
}

/// An IPv6 header, which is also the form of a GRH.
fn ipv6_header(from_client: bool, next: u8) -> Vec<u8> {
    let (from, to) = if from_client { (1, 2) } else { (2, 1) };
    [
        &[0x60, 0, 0, 0, 1, 32, next, 64][..],
        &[from; 16],
        &[to; 16],
    ]
    .concat()
}

pub fn ipv6(from_client: bool, mad: &[u8]) -> Vec<u8> {
    [ipv6_header(from_client, 17), udp(mad)].concat()
}

/// An Ethernet frame with a VLAN tag.
pub fn roce_v2(from_client: bool, mad: &[u8]) -> Vec<u8> {
    [
        &[0; 12][..],
        &[0x81, 0, 0, 5, 0x08, 0],
        &ipv4(from_client, mad),
    ]
    .concat()
}

pub fn roce_v1(from_client: bool, mad: &[u8]) -> Vec<u8> {
    [
        &[0; 12][..],
        &[0x89, 0x15],
        &ipv6_header(from_client, 0x1b),
        &bth(mad),
    ]
    .concat()
}

/// `between` is the extension headers and padding that the record's type calls for.
pub fn erf(kind: u8, between: &[u8], packet: &[u8]) -> Vec<u8> {
    [&[0; 8][..], &[kind, 4], &[0; 6], between, packet].concat()
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The first frame is a MAD of another class.
pub fn pcap(link: u16, wrap: Wrap, mads: &[Sent]) -> Vec<u8> {
    let mut file = words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, link.into()]);
    for (time, from_client, mad) in [&[(0, true, Mad([1; 256]))], mads].concat() {
        file.extend(record(time, &wrap(from_client, &mad.0)));
    }
    file
}

/// One more packet for a pcap.
pub fn record(time: u32, packet: &[u8]) -> Vec<u8> {
    let length = packet.len() as u32;
    [&words(&[time, 0, length, length]), packet].concat()
}

fn block(kind: u32, fields: &[u32], data: &[u8]) -> Vec<u8> {
    let mut body = [&words(fields), data].concat();
    body.resize(body.len().next_multiple_of(4), 0);
    let length = body.len() as u32 + 12;
    [words(&[kind, length]), body, words(&[length])].concat()
}

/// Interface 0 is IPoIB and has the first frame. Interface 1 is Ethernet, with this `if_tsresol`.
pub fn pcapng(resolution: u8, ticks_per_second: u64, mads: &[Sent]) -> Vec<u8> {
    let packet = |interface, ticks: u64, data: &[u8]| {
        let length = data.len() as u32;
        block(
            6,
            &[
                interface,
                (ticks >> 32) as u32,
                ticks as u32,
                length,
                length,
            ],
            data,
        )
    };
    let mut blocks = vec![
        block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]),
        block(1, &[IPOIB.into(), 0], &[]),
        block(
            1,
            &[ETHERNET.into(), 0, 0x0001_0009, resolution.into(), 0],
            &[],
        ),
        packet(0, 0, &[0; 64]),
    ];
    for &(time, from_client, mad) in mads {
        let ticks = u64::from(time) * ticks_per_second;
        blocks.push(packet(1, ticks, &roce_v2(from_client, &mad.0)));
    }
    blocks.concat()
}

pub fn compressed(format: niffler::Format, file: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let writer = niffler::get_writer(Box::new(&mut bytes), format, niffler::Level::One);
    writer.unwrap().write_all(file).unwrap();
    bytes
}
