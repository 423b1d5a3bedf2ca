// SPDX-License-Identifier: GPL-2.0

//! The link, the subnet administrator and the control requests.

use super::driver::*;
use crate::{
    base::layout::{build, Field},
    bus::functions::PF,
    network::{
        packet::{mad, Local, Packet, GRH_SIZE},
        port,
        sa::{self, alias, member, path},
    },
    queues::{
        eq::Kind,
        qp::{context, Transport},
    },
    Card, Options,
};
use std::time::{Duration, Instant};

type Record = [u8; ::mad::SIZE - sa::RECORD];

fn with_qp1() -> Driver {
    let mut driver = Driver::new();
    let qp1 = driver.card.engine.hca.internal_qpn(0, 1);
    driver.create_qp(
        PF,
        qp1,
        Transport::Raw,
        &[(context::QKEY, mad::QKEY.into())],
    );
    driver
}

/// The record that the SA answers with, or its status.
fn ask(
    driver: &mut Driver,
    request: (u32, u32),
    components: u64,
    record: Record,
) -> Result<Record, u32> {
    let header: [u8; sa::RECORD] = build(&[
        (mad::CLASS, sa::CLASS.into()),
        (mad::METHOD, request.0.into()),
        (mad::ATTRIBUTE, request.1.into()),
        (sa::COMPONENTS, components),
    ]);
    driver.post_receive(driver.card.engine.hca.internal_qpn(0, 1), own(PF, 0, 512));
    driver.card.engine.transmit(
        0,
        Packet {
            local: Local::between(port::LIDS[0], port::SM_LID),
            source_qp: 1,
            destination_qp: 1,
            payload: [&header[..], &record].concat(),
            ..Packet::default()
        },
    );
    if request.1 == sa::GUID_INFO_RECORD {
        assert!(driver.syndromes(PF).is_empty(), "it answered at once");
        driver.card.engine.hca.bus.now += sa::ALIAS_DELAY;
        driver.card.engine.run_timers();
    }
    assert_eq!(driver.syndromes(PF), [0]);
    let answer = driver.read_region(PF, GRH_SIZE as u64, ::mad::SIZE as u64);
    match mad::STATUS.get(&answer) {
        0 => Ok(answer[sa::RECORD..].try_into().unwrap()),
        status => Err(status),
    }
}

fn change_alias(driver: &mut Driver, method: u32, index: usize, guid: u64) -> u64 {
    let place = Field::be64(alias::GUIDS + 8 * index);
    let (request, components) = (
        (method, sa::GUID_INFO_RECORD),
        1 << (alias::FIRST_COMPONENT + index),
    );
    place.get64(&ask(driver, request, components, build(&[(place, guid)])).unwrap())
}

#[test]
fn aliases_are_distinct_and_announced() {
    let driver = &mut with_qp1();
    assert_eq!(change_alias(driver, mad::SET, 1, 0x77), 0x77);
    assert_eq!(driver.event_kinds(PF), [Kind::PortManagement as u8]);
    assert_eq!(change_alias(driver, mad::SET, 2, 0x77), 0);
    assert_eq!(change_alias(driver, mad::SET, 2, 0), alias::ASSIGNED + 2);
    assert_eq!(change_alias(driver, sa::DELETE, 1, 0x77), 0);
    assert_eq!(change_alias(driver, sa::DELETE, 0, 0), port::NODE_GUID + 1);
}

#[test]
fn a_path_leads_only_to_a_known_gid() {
    let driver = &mut with_qp1();
    let mut record = build(&[]);
    path::SOURCE.set(&mut record, driver.card.engine.ports[0].gid(0));
    path::DESTINATION.set(&mut record, (u128::from(port::SUBNET_PREFIX) << 64) | 0x77);
    let hop_limit = |driver: &mut Driver| {
        ask(driver, (mad::GET, sa::PATH_RECORD), 0, record).map(|found| path::HOP_LIMIT.get(&found))
    };
    assert_eq!(hop_limit(driver), Err(0x300));
    change_alias(driver, mad::SET, 1, 0x77);
    assert_eq!(hop_limit(driver), Ok(1));
    driver.card.obey("grh off").unwrap();
    assert_eq!(hop_limit(driver), Ok(0));
}

#[test]
fn groups_last_while_they_have_a_member_and_are_bounded() {
    let driver = &mut with_qp1();
    let mut change = |method, group: u16, join_state| {
        let mut record = build(&[(member::JOIN_STATE, join_state)]);
        member::GROUP.set(&mut record, (0xff12 << 112) | u128::from(group));
        member::PORT.set(&mut record, driver.card.engine.ports[0].gid(0));
        let answer = ask(driver, (method, sa::MEMBER_RECORD), 0, record)?;
        Ok([member::LID, member::JOIN_STATE].map(|field| field.get(&answer)))
    };
    for group in 0..member::MAX_GROUPS {
        assert_eq!(
            change(mad::SET, group, 1),
            Ok([0xc000 + u32::from(group), 1])
        );
    }
    assert_eq!(change(mad::SET, 9999, 1), Err(0x100u32));
    assert_eq!(change(mad::SET, 7, 4), Ok([0xc007, 5]));
    assert_eq!(change(sa::DELETE, 7, 5), Ok([0xc007, 0]));
    assert_eq!(change(sa::DELETE, 7, 1), Err(0x200));
    assert_eq!(change(mad::SET, 9999, 1), Ok([0xc007, 1]));
}

#[test]
fn the_link_trains_after_the_port_is_opened() {
    let (start, delay) = (Instant::now(), Duration::from_secs(5));
    let options = Options {
        link_delay: Some(delay),
        ..Options::default()
    };
    let mut card = Card::new(options, start);
    assert!(card
        .obey("link up")
        .unwrap_err()
        .to_string()
        .contains("load mlx4_ib"));
    card.engine.open_port(0);
    card.engine.run_timers();
    assert_eq!(
        (card.engine.ports[0].active, card.engine.deadline()),
        (false, Some(start + delay))
    );
    card.engine.hca.bus.now += delay;
    card.engine.run_timers();
    assert_eq!(
        (card.engine.ports[0].active, card.engine.deadline()),
        (true, None)
    );
}

#[test]
fn a_bad_request_changes_nothing() {
    let mut card = Driver::new().card;
    for request in [
        "",
        "link",
        "grh maybe",
        "fault",
        "fault drop RTU; drop NOTHING",
        "status now",
        "link up 0",
        "link down 2",
        "tunnel stall 3",
    ] {
        assert!(card.obey(request).is_err(), "{request}");
    }
    assert_eq!(card.obey("faults").unwrap(), "");
}
