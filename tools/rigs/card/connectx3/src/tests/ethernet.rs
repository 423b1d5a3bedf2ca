// SPDX-License-Identifier: GPL-2.0

//! Frames, VLANs and RoCE.

use super::driver::*;
use crate::{
    base::layout::{build, fill, Field},
    bus::functions::PF,
    device::{command, registers::hcr},
    network::{
        frame::{Frame, Header},
        packet::{mad::QKEY as QP1_QKEY, Local, Packet, Route, GRH_SIZE},
        steering::{self, entry},
    },
    queues::{
        cq::cqe,
        qp::{context, update, Transport},
        wqe::{control, opcode},
    },
};
use mad::{Mad, Message};
use wire::Link;

/// On functions 1 and 2, which have the MAC address and the GID with their number as its index.
const SENDER: u32 = 0x901;
const RECEIVER: u32 = 0x902;
const MACS: [u64; 3] = [0x0200_0000_0000, 0x0200_0000_0001, 0x0200_0000_0002];
const GIDS: [u128; 3] = [0xa0, 0xa1, 0xa2];
/// At index 1 of its table.
const HOST_VLAN: u16 = 100;
const ROOM: usize = 1024;

/// What the PF's driver puts in a context for `ip link set ... vf N vlan`.
const IN_HOST_VLAN: [(Field, u64); 6] = [
    (context::HAS_VLAN, 1),
    (context::VLAN_INDEX, 1),
    (context::HIDES_VLAN, 1),
    (context::SENDS_NO_TAGGED, 1),
    (context::TAKES_NO_UNTAGGED, 1),
    (context::TAKES_OWN_VLAN_ONLY, 1),
];

fn set_table(driver: &mut Driver, table: u64, bytes: &[u8]) {
    driver.write(PF, INBOX, &[0; PAGE as usize]);
    driver.write(PF, INBOX, bytes);
    let register = driver.command(&[
        (hcr::OPCODE, command::opcode::SET_PORT.into()),
        (hcr::VARIANT, 1),
        (hcr::MODIFIER, (table << 8) | 1),
        (hcr::INPUT, INBOX),
    ]);
    assert_eq!(hcr::STATUS.get(&register), 0);
}

fn ethernet() -> Driver {
    let mut driver = Driver::with_ports(&[Link::Ethernet]);
    set_table(&mut driver, 2, MACS.map(u64::to_be_bytes).as_flattened());
    set_table(
        &mut driver,
        3,
        [0, HOST_VLAN.into()].map(u32::to_be_bytes).as_flattened(),
    );
    set_table(&mut driver, 5, GIDS.map(u128::to_be_bytes).as_flattened());
    driver
}

fn frame(payload: &[u8]) -> Frame {
    let header = Header {
        destination: MACS[2],
        source: MACS[1],
        tag: None,
    };
    Frame {
        header,
        ether_type: 0x0800,
        payload: payload.into(),
    }
}

fn steer(driver: &mut Driver, qpn: u32) {
    let key = steering::ethernet_key(&driver.card.engine.ports[0], &frame(&[]).header);
    driver.write(PF, INBOX, &key.to_be_bytes());
    let hash = driver.command(&[
        (hcr::OPCODE, command::opcode::MGID_HASH.into()),
        (hcr::INPUT, INBOX),
    ]);
    let mut group: [u8; 64] = build(&[
        (entry::MEMBER_COUNT, 1),
        (Field::be32(entry::MEMBERS), qpn.into()),
    ]);
    entry::GID.set(&mut group, key);
    driver.run(
        command::opcode::WRITE_MCG,
        hcr::OUTPUT.get(&hash),
        PF,
        &group,
    );
}

fn interfaces(sender: Values, receiver: Values) -> Driver {
    let mut driver = ethernet();
    driver.create_qp(1, SENDER, Transport::Ethernet, sender);
    driver.create_qp(2, RECEIVER, Transport::Ethernet, receiver);
    steer(&mut driver, RECEIVER);
    driver
}

/// The frame that arrives, with the tag that its completion reports.
fn pass(driver: &mut Driver, settings: Values, frame: &Frame) -> Option<Frame> {
    driver.post_receive(RECEIVER, own(2, 0, ROOM));
    let settings = [&[(control::OPCODE, opcode::SEND.into())], settings].concat();
    driver.send_with(SENDER, &settings, &[&inline(&frame.to_bytes())]);
    assert_eq!(driver.syndromes(1), [0]);
    let completion = *driver.completions(2).first()?;
    let mut frame = Frame::parse(&driver.read_region(2, 0, cqe::LENGTH.get64(&completion)))?;
    assert_eq!(frame.header.tag, None, "the card takes the tag off");
    frame.header.tag = cqe::HAS_VLAN
        .is_set(&completion)
        .then(|| cqe::VLAN_TAG.get(&completion) as u16);
    Some(frame)
}

#[test]
fn a_request_of_several_blocks_wraps_round_its_queue() {
    let driver = &mut interfaces(&[], &[]);
    for round in 0..2 * QUEUE_ENTRIES as u8 {
        // Three blocks, of eight. Its bytes read as not yet written when the next lap meets them.
        let lap = (3 * (u32::from(round) + 1) / QUEUE_ENTRIES) as u8;
        let frame = frame(&[round | (!lap << 7); 2 * SEND_STRIDE as usize]);
        let next = u64::from(3 * (u32::from(round) + 1) % QUEUE_ENTRIES);
        driver.write(1, QUEUES + next * SEND_STRIDE, &[!lap << 7]);
        assert_eq!(pass(driver, &[], &frame), Some(frame));
    }
}

#[test]
fn a_frame_goes_only_where_it_is_steered() {
    let driver = &mut interfaces(&[], &[]);
    let mut stray = frame(b"stray");
    stray.header.destination = MACS[0];
    assert_eq!(pass(driver, &[], &stray), None);

    for (owner, arrives) in [(2, true), (1, false)] {
        let spreads = [
            (context::SPREADS, 1),
            (context::DEFAULT_QP, RECEIVER.into()),
        ];
        driver.create_qp(owner, 0x910 + owner as u32, Transport::Ethernet, &spreads);
        steer(driver, 0x910 + owner as u32);
        assert_eq!(pass(driver, &[], &frame(b"spread")).is_some(), arrives);
    }
}

#[test]
fn the_card_finishes_a_checksum() {
    // An IPv4 header, then UDP from port 1 to port 2 with 0x1000 as the pseudo-header's sum.
    let mut packet = [0; 28];
    (packet[0], packet[9]) = (0x45, 17);
    packet[20..].copy_from_slice(&[0, 1, 0, 2, 0, 8, 0x10, 0]);
    let driver = &mut interfaces(&[], &[]);
    let arrived = pass(driver, &[(control::CHECKSUM, 1)], &frame(&packet)).unwrap();
    assert_eq!(arrived.payload[26..], (!0x100bu16).to_be_bytes());
    for length in 0..packet.len() {
        let short = frame(&packet[..length]);
        assert_eq!(pass(driver, &[(control::CHECKSUM, 1)], &short), Some(short));
    }
}

#[test]
fn a_vlan_is_the_guests_own_unless_the_host_set_one() {
    const LOST: Option<Option<u16>> = None;

    let (free, bound): (Values, Values) = (&[], &IN_HOST_VLAN);
    for (sender, tag, receiver, seen) in [
        (free, Some(7), free, Some(Some(7))),
        (bound, None, free, Some(Some(HOST_VLAN))),
        (bound, None, bound, Some(None)),
        (free, Some(HOST_VLAN), bound, Some(None)),
        (bound, Some(7), free, LOST),
        (free, Some(7), bound, LOST),
        (free, None, bound, LOST),
    ] {
        let insert = [
            (control::INSERT_VLAN, tag.is_some().into()),
            (control::VLAN_TAG, tag.unwrap_or(0).into()),
        ];
        let arrived = pass(&mut interfaces(sender, receiver), &insert, &frame(b"data"));
        assert_eq!(arrived.map(|frame| frame.header.tag), seen, "{tag:?}");
    }
}

#[test]
fn an_update_changes_only_what_its_masks_name() {
    let driver = &mut interfaces(&[], &[]);
    let mut mailbox: [u8; update::SIZE] = build(&[(Field::be32(8), 0b11 << 4)]);
    fill(
        &mut mailbox[update::CONTEXT..],
        &[
            (context::HAS_VLAN, 1),
            (context::VLAN_INDEX, 1),
            (context::SENDS_NO_UNTAGGED, 1),
        ],
    );
    driver.run(command::opcode::UPDATE_QP, SENDER, PF, &mailbox);
    assert_eq!(
        pass(driver, &[], &frame(b"data")).unwrap().header.tag,
        Some(HOST_VLAN)
    );
}

#[test]
fn a_mad_reaches_qp1_with_its_vlan_and_its_sender_unless_a_rule_strikes() {
    let mut driver = ethernet();
    let hca = &driver.card.engine.hca;
    let (qp1, proxy) = (hca.internal_qpn(0, 1), hca.proxy_qp1(0, 2));
    driver.create_qp(PF, qp1, Transport::Raw, &[(context::QKEY, QP1_QKEY.into())]);
    driver.create_qp(2, proxy, Transport::Datagram, &[(context::MAC_INDEX, 2)]);
    driver
        .card
        .obey("fault drop REQ to 1; drop REQ to 2 skip 1")
        .unwrap();
    let packet = Packet {
        local: Local::Ethernet(Header {
            tag: Some(7),
            ..frame(&[]).header
        }),
        route: Some(Route {
            source: GIDS[1],
            destination: GIDS[2],
            ..Route::default()
        }),
        pkey: 0xffff,
        source_qp: 1,
        destination_qp: 1,
        qkey: QP1_QKEY,
        payload: Mad::new(Message::Req).0.into(),
        ..Packet::default()
    };
    let bytes = packet.to_bytes();
    driver.write_region(PF, 2048, &bytes);
    for _ in 0..2 {
        driver.post_receive(qp1, own(PF, 0, ROOM));
        driver.send(qp1, opcode::SEND, &[&pointer(own(PF, 2048, bytes.len()))]);
    }
    let mut completions = driver.completions(PF);
    completions.retain(|completion| !cqe::IS_SEND.is_set(completion));
    assert_eq!(completions.len(), 1);
    let fields = [cqe::HAS_VLAN, cqe::VLAN_TAG, cqe::SOURCE_MAC, cqe::HAS_GRH];
    assert_eq!(
        fields.map(|field| field.get64(&completions[0])),
        [1, 7, MACS[1], 1]
    );
    assert_eq!(driver.read_region(PF, GRH_SIZE as u64, 256), packet.payload);
}

#[test]
fn a_connection_needs_its_peers_address_and_vlan() {
    let cases: [(Values, usize); 3] = [
        (&[], 1),
        (&[(context::REMOTE_MAC, 9)], 0),
        (&IN_HOST_VLAN, 0),
    ];
    for (changes, arrivals) in cases {
        let mut driver = ethernet();
        let path = [
            (context::REMOTE_QP, RECEIVER.into()),
            (context::REMOTE_MAC, MACS[2]),
        ];
        driver.create_qp(1, SENDER, Transport::Reliable, &[&path, changes].concat());
        driver.create_qp(
            2,
            RECEIVER,
            Transport::Reliable,
            &[(context::REMOTE_QP, SENDER.into())],
        );
        driver.post_receive(RECEIVER, own(2, 0, ROOM));
        driver.send(SENDER, opcode::SEND, &[&inline(b"data")]);
        assert_eq!(driver.completions(2).len(), arrivals);
    }
}
