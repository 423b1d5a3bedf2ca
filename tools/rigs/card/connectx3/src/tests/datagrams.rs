// SPDX-License-Identifier: GPL-2.0

//! Datagrams on the wire, to groups, and in tunnels.

use super::driver::*;
use crate::{
    base::layout::{build, fill, Field},
    bus::functions::PF,
    device::{command, registers::hcr},
    network::{packet::GRH_SIZE, port, steering::entry},
    queues::{
        cq::{cqe, Syndrome},
        qp::{context, Transport},
        wqe::opcode,
    },
    transport::datagram::address,
};
use mad::{Mad, Message};
use std::time::Duration;

/// On functions 1 and 2.
const SENDER: u32 = 0x901;
const RECEIVER: u32 = 0x902;
const ROOM: usize = 512;

fn pair() -> Driver {
    let mut driver = Driver::new();
    let forced_gid = [(context::GID_IS_FORCED, 1), (context::GID_INDEX, 1)];
    driver.create_qp(1, SENDER, Transport::Datagram, &forced_gid);
    driver.create_qp(2, RECEIVER, Transport::Datagram, &[]);
    driver.post_receive(RECEIVER, own(2, 0, ROOM));
    driver
}

fn to(qpn: u32, changes: Values) -> [u8; address::SIZE] {
    let mut address = build(&[
        (address::LID, port::LIDS[0].into()),
        (address::QP, qpn.into()),
        (address::QKEY, QKEY),
    ]);
    fill(&mut address, changes);
    address
}

#[test]
fn a_vf_cannot_choose_its_source_gid() {
    let mut driver = pair();
    driver.card.engine.ports[0].guids[1..3].copy_from_slice(&[0x11, 0x22]);
    let mut address = to(RECEIVER, &[(address::HAS_GRH, 1), (address::GID_INDEX, 0)]);
    address::GID.set(&mut address, driver.card.engine.ports[0].gid(2));
    driver.send(SENDER, opcode::SEND, &[&address, &inline(b"data")]);

    let completion = driver.completions(2)[0];
    let fields = [cqe::LENGTH, cqe::HAS_GRH, cqe::SOURCE_QP, cqe::SOURCE_LID];
    assert_eq!(
        fields.map(|field| field.get(&completion)),
        [44, 1, SENDER, 1]
    );
    assert_eq!(
        driver.read_region(2, 8, 16),
        driver.card.engine.ports[0].gid(1).to_be_bytes()
    );
    assert_eq!(driver.read_region(2, GRH_SIZE as u64, 4), b"data");
}

#[test]
fn a_misaddressed_datagram_is_lost_in_silence() {
    for mistake in [
        (address::QKEY, 1),
        (address::LID, 9),
        (address::QP, 0x999),
        (address::HAS_GRH, 1),
    ] {
        let mut driver = pair();
        driver.send(SENDER, opcode::SEND, &[&to(RECEIVER, &[mistake])]);
        assert_eq!(
            (driver.syndromes(1), driver.syndromes(2)),
            (vec![0], vec![])
        );
    }
}

#[test]
fn a_controlled_qkey_cannot_be_named() {
    const CONTROLLED: u64 = 0xffff_0008;

    let mut driver = pair();
    driver.create_qp(
        PF,
        0x903,
        Transport::Datagram,
        &[(context::QKEY, CONTROLLED)],
    );
    driver.post_receive(0x903, own(PF, 0, ROOM));
    driver.send(
        SENDER,
        opcode::SEND,
        &[&to(0x903, &[(address::QKEY, CONTROLLED)])],
    );
    assert_eq!(driver.syndromes(PF), [0; 0]);
}

#[test]
fn a_datagram_that_is_too_long_does_not_stop_its_receiver() {
    let mut driver = pair();
    driver.post_receive(RECEIVER, own(2, 0, ROOM));
    for length in [ROOM, ROOM - GRH_SIZE] {
        driver.send(
            SENDER,
            opcode::SEND,
            &[&to(RECEIVER, &[]), &pointer(own(1, 0, length))],
        );
    }
    assert_eq!(driver.syndromes(2), [Syndrome::LocalLength as u8, 0]);
}

#[test]
fn only_loopback_works_without_a_link() {
    let mut driver = pair();
    driver.card.engine.lower_link(0);
    for loopback in [0, 1] {
        driver.send(
            SENDER,
            opcode::SEND,
            &[&to(RECEIVER, &[(address::LOOPBACK, loopback)])],
        );
        assert_eq!(driver.completions(2).len(), loopback as usize);
    }
}

#[test]
fn a_group_reaches_its_members_along_a_chain_that_loops() {
    const GROUP: u128 = 0xff12 << 112;
    const CHAINED: u32 = 5000;

    let mut driver = pair();
    driver.post_receive(SENDER, own(1, 0, ROOM));
    driver.write(PF, INBOX, &GROUP.to_be_bytes());
    let hash = [
        (hcr::OPCODE, command::opcode::MGID_HASH.into()),
        (hcr::INPUT, INBOX),
    ];
    let bucket = hcr::OUTPUT.get(&driver.command(&hash));
    let mut group: [u8; 64] = build(&[(entry::NEXT, CHAINED.into())]);
    driver.run(command::opcode::WRITE_MCG, bucket, PF, &group);
    driver.run(command::opcode::WRITE_MCG, CHAINED, PF, &group);

    let multicast = [(address::LID, 0xc000), (address::HAS_GRH, 1)];
    let mut address = to(0xff_ffff, &multicast);
    address::GID.set(&mut address, GROUP);
    driver.send(SENDER, opcode::SEND, &[&address]);
    assert_eq!(
        (driver.syndromes(1), driver.syndromes(2)),
        (vec![0], vec![])
    );

    let blocks_loopback = 1 << 30;
    let members = [
        (entry::MEMBER_COUNT, 2),
        (
            Field::be32(entry::MEMBERS),
            u64::from(SENDER) | blocks_loopback,
        ),
        (Field::be32(entry::MEMBERS + 4), RECEIVER.into()),
    ];
    fill(&mut group, &members);
    entry::GID.set(&mut group, GROUP);
    driver.run(command::opcode::WRITE_MCG, CHAINED, PF, &group);
    driver.send(SENDER, opcode::SEND, &[&address]);
    assert_eq!(
        (driver.syndromes(1), driver.syndromes(2)),
        (vec![0], vec![0])
    );
}

/// How many copies of an RTU from function 1 reach the PF at once, and after a minute.
fn copies(rules: &str, in_tunnel: bool) -> [usize; 2] {
    let mut driver = Driver::new();
    let (proxy, qp1) = (
        driver.card.engine.hca.proxy_qp1(0, 1),
        driver.card.engine.hca.internal_qpn(0, 1),
    );
    driver.create_qp(1, proxy, Transport::Datagram, &[]);
    driver.create_qp(PF, qp1, Transport::Datagram, &[]);
    (0..2).for_each(|_| driver.post_receive(qp1, own(PF, 0, ROOM)));
    driver.card.obey(&format!("fault {rules}")).unwrap();

    let mut mad = Mad::new(Message::Rtu).0;
    mad[24..32].copy_from_slice(b"two ids.");
    let header = vec![0; if in_tunnel { 56 } else { 0 }];
    driver.write_region(1, 0, &mad);
    let address = to(1, &[(address::LOOPBACK, in_tunnel.into())]);
    driver.write_region(1, 1024, &header);
    let list = [own(1, 1024, header.len()), own(1, 0, mad::SIZE)].map(pointer);
    driver.send(proxy, opcode::SEND, &[&address, list.as_flattened()]);

    let at_once = driver.completions(PF).len();
    driver.pass(Duration::from_secs(60));
    let counts = [at_once, driver.completions(PF).len()];
    if counts != [0, 0] {
        let start = (GRH_SIZE + header.len()) as u64;
        assert_eq!(driver.read_region(PF, start, mad::SIZE as u64), mad);
    }
    counts
}

#[test]
fn faults_strike_where_they_are_aimed_and_change_no_byte() {
    for (place, in_tunnel) in [("at wire", false), ("at tunnel from 1", true)] {
        assert_eq!(copies(&format!("drop RTU {place}"), in_tunnel), [0, 0]);
        assert_eq!(copies(&format!("drop RTU {place}"), !in_tunnel), [1, 0]);
        assert_eq!(copies(&format!("drop REP {place}"), in_tunnel), [1, 0]);
        assert_eq!(copies(&format!("duplicate RTU {place}"), in_tunnel), [2, 0]);
        assert_eq!(copies(&format!("delay 59s RTU {place}"), in_tunnel), [0, 1]);
    }
    assert_eq!(copies("drop RTU at tunnel from 2", true), [1, 0]);
}

#[test]
fn a_datagram_crosses_to_the_other_port_while_both_have_a_cable() {
    let mut driver = Driver::with_ports(&[wire::Link::InfiniBand; 2]);
    driver.create_qp(1, SENDER, Transport::Datagram, &[]);
    driver.create_qp(2, RECEIVER, Transport::Datagram, &[(context::PORT, 1)]);
    (0..2).for_each(|_| driver.post_receive(RECEIVER, own(2, 0, ROOM)));
    let arrivals = |driver: &mut Driver, port: usize| {
        let address = to(RECEIVER, &[(address::LID, port::LIDS[port].into())]);
        driver.send(SENDER, opcode::SEND, &[&address]);
        driver.completions(2).len()
    };
    assert_eq!(arrivals(&mut driver, 0), 0);
    assert_eq!(arrivals(&mut driver, 1), 1);
    driver.card.obey("link down 2").unwrap();
    assert_eq!(arrivals(&mut driver, 1), 0);
    assert!(driver
        .card
        .obey("status")
        .unwrap()
        .starts_with("link: up, down\n"));
}

#[test]
fn a_stalled_tunnel_completes_nothing_until_it_runs_again() {
    let mut driver = Driver::new();
    let proxy = driver.card.engine.hca.proxy_qp1(0, 2);
    let tunnel = proxy + 1024;
    driver.create_qp(PF, tunnel, Transport::Datagram, &[]);
    driver.card.obey("tunnel stall 2").unwrap();
    driver.send(
        tunnel,
        opcode::SEND,
        &[&to(proxy, &[(address::LOOPBACK, 1)])],
    );
    driver.pass(Duration::from_secs(1));
    assert_eq!(driver.syndromes(PF), [0; 0]);
    driver.card.obey("tunnel run 2").unwrap();
    driver.pass(Duration::from_secs(1));
    assert_eq!(driver.syndromes(PF), [0]);
}
