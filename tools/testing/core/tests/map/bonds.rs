// SPDX-License-Identifier: GPL-2.0

//! Telling a connection's own peer from a stranger, when a MAD comes by another function.

use crate::rig::{function, request, Rig, PEER};
use mad::{Field, Mad, Message};
use protocol::saved::Interim;
use protocol::{Legacy, Link, Verdict};
use std::net::Ipv4Addr;

const ID: u32 = 0xa;
const GUID: u64 = 9;
const PEERS_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const OTHER_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 3);

/// Plays the first messages of a connection that function 1 opens, and returns its wire id.
fn connect(rig: &mut Rig, messages: usize) -> u32 {
    let req =
        Mad::new(Message::Req).between("192.0.2.1:9".parse().unwrap(), (PEERS_ADDRESS, 1).into());
    let wire_id = rig.send_mad(1, req.ids(ID, 0)).unwrap();
    for &message in &[Message::Rep, Message::Rtu, Message::Dreq][..messages] {
        match message {
            Message::Rep => {
                _ = rig.receive_mad(Mad::new(message).ids(PEER, wire_id).with(Field::Guid, GUID))
            }
            _ => _ = rig.send(1, message, ID),
        }
    }
    wire_id
}

/// The same for one that the peer opens. With no messages there is only the REQ's record.
fn accept(rig: &mut Rig, messages: usize) -> u32 {
    rig.receive_mad(
        request(1, GUID, PEER).between((PEERS_ADDRESS, 9).into(), "192.0.2.1:1".parse().unwrap()),
    );
    let mut wire_id = 0;
    for &message in &[Message::Mra, Message::Rep, Message::Rtu][..messages] {
        match message {
            Message::Rtu => _ = rig.receive(message, wire_id),
            _ => {
                wire_id = rig
                    .send_mad(
                        1,
                        Mad::new(message)
                            .ids(ID, PEER)
                            .with(Field::Tid, PEER.into()),
                    )
                    .unwrap()
            }
        }
    }
    wire_id
}

/// Whether a MAD that is translated for function 1 may go to another.
fn is_delivered(mut rig: Rig, mut mad: Mad, source: Ipv4Addr) -> bool {
    assert_eq!(
        rig.device.demux(Link::Roce, &mut mad.0),
        Verdict::Pass(Some(function(1)))
    );
    let gid = source.to_ipv6_mapped().octets();
    (rig.device.map).is_from_peer(function(1), Some(gid), &protocol::Mad(mad.0))
}

#[test]
fn what_ib_cm_would_accept_is_delivered_if_it_is_from_the_peers_address() {
    type Opener = fn(&mut Rig, usize) -> u32;
    let [dreq, rej, rep, rtu, drep] = [
        Message::Dreq,
        Message::Rej,
        Message::Rep,
        Message::Rtu,
        Message::Drep,
    ]
    .map(Mad::new);
    let (refusal, timeout) = (rej.with(Field::About, 0), Mad::timeout_rej(GUID));
    let cases: [(Opener, usize, &[Mad]); 8] = [
        (connect, 0, &[refusal, rep, Mad::new(Message::Mra)]),
        (connect, 1, &[refusal, rej, timeout, rep]),
        (connect, 2, &[dreq, rej, timeout]),
        (connect, 3, &[dreq, drep, rej]),
        (accept, 0, &[timeout]),
        (accept, 1, &[timeout, rej]),
        (accept, 2, &[dreq, rej, timeout, rtu]),
        (accept, 3, &[dreq, rej, timeout]),
    ];
    for (open, messages, mads) in cases {
        for (mad, source) in mads
            .iter()
            .flat_map(|mad| [(mad, PEERS_ADDRESS), (mad, OTHER_ADDRESS)])
        {
            let mut rig = Rig::new();
            let mad = mad.ids(PEER, open(&mut rig, messages));
            let expected = source == PEERS_ADDRESS;
            assert_eq!(
                is_delivered(rig, mad, source),
                expected,
                "{mad:?} after {messages}"
            );
        }
    }
}

#[test]
fn another_cm_id_at_the_peers_address_is_a_stranger() {
    for mad in [
        Mad::new(Message::Dreq),
        Mad::new(Message::Rej),
        Mad::timeout_rej(GUID),
    ] {
        let mut rig = Rig::new();
        let mad = mad.ids(PEER + 1, connect(&mut rig, 2));
        assert!(!is_delivered(rig, mad, PEERS_ADDRESS), "{mad:?}");
    }
}

#[test]
fn a_peer_whose_id_the_map_has_not_seen_is_no_stranger() {
    let mut old = Rig::new();
    let wire_id = connect(&mut old, 0);
    for saved in [vec![], old.device.save()] {
        let mut rig = Rig::new();
        rig.inherit(function(1), ID, wire_id, Legacy::Established);
        rig.device.restore(&saved, Interim::Timed);
        let dreq = Mad::new(Message::Dreq).ids(PEER, wire_id);
        assert!(is_delivered(rig, dreq, PEERS_ADDRESS));
    }
}
