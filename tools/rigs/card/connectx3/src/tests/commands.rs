// SPDX-License-Identifier: GPL-2.0

//! The command register, event queues, and the channel to the VFs.

use super::driver::*;
use crate::{
    base::{command::Status, layout::build},
    bus::functions::PF,
    device::{
        comm,
        command::opcode,
        mmio::{self, Bar},
        registers::{self, hcr},
    },
    queues::{
        eq::{Event, Kind},
        qp::{context, State, Transport},
    },
};
use std::{
    io::Read,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

const TOGGLE: u32 = 1 << 31;

fn nop_with_event(driver: &mut Driver, token: u64) {
    let nop = opcode::NOP.into();
    driver.command(&[(hcr::OPCODE, nop), (hcr::EVENT, 1), (hcr::TOKEN, token)]);
}

#[test]
fn an_unknown_command_fails_and_is_counted() {
    let mut driver = Driver::new();
    assert_eq!(driver.attempt(0x777, 0, PF, &[]), Status::BadOpcode as u32);
    let status = driver.card.obey("status").unwrap();
    assert!(status.ends_with("unknown commands: 1\n"), "{status}");
}

#[test]
fn a_vf_has_no_command_register() {
    let mut driver = Driver::new();
    let register: [u8; 28] = build(&[(hcr::OPCODE, 0x777), (hcr::GO, 1)]);
    (driver.card).write_bar(1, Bar::Registers, registers::HCR, &register);
    assert_eq!(driver.card.unknown_commands, 0);
}

#[test]
fn an_event_queue_interrupts_once_for_each_arming() {
    let mut driver = Driver::new();
    let (eventfd, mut guest) = UnixStream::pair().unwrap();
    guest.set_nonblocking(true).unwrap();
    driver.card.engine.hca.bus.functions[PF].vectors[0] = Some(OwnedFd::from(eventfd).into());
    let mut interrupts = || guest.read(&mut [0; 64]).unwrap_or(0) / 8;

    nop_with_event(&mut driver, 1);
    nop_with_event(&mut driver, 2);
    assert_eq!(interrupts(), 1);
    // The link's two events came first, so this leaves one unread.
    driver.doorbell(PF, PAGE + mmio::EQ_DOORBELLS, &[(1 << 31) | 3]);
    assert_eq!(interrupts(), 1);
    driver.events(PF);
    assert_eq!(interrupts(), 0);
}

#[test]
fn events_wait_for_room_and_keep_their_order() {
    let mut driver = Driver::new();
    (0..300).for_each(|token| nop_with_event(&mut driver, token));
    let events: Vec<_> = (0..3).flat_map(|_| driver.events(PF)).collect();
    let tokens = events
        .iter()
        .map(|event| u16::from_be_bytes([event[6], event[7]]));
    assert!(tokens.eq(0..300));
}

#[test]
fn a_request_is_announced_whether_it_or_the_arming_comes_first() {
    let mut driver = Driver::new();
    let announced = |driver: &mut Driver| -> Vec<_> {
        let events = driver.events(PF);
        events.iter().map(|event| (event[1], event[11])).collect()
    };
    driver.doorbell(2, 0, &[TOGGLE]);
    assert_eq!(announced(&mut driver), []);
    driver.run(opcode::ARM_COMM_CHANNEL, 0, PF, &[]);
    assert_eq!(announced(&mut driver), [(Kind::CommChannel as u8, 0b100)]);

    let reply = registers::COMM_PAGE + comm::pair(2) + 4;
    (driver.card).write_bar(PF, Bar::Registers, reply, &TOGGLE.to_be_bytes());
    driver.run(opcode::ARM_COMM_CHANNEL, 0, PF, &[]);
    assert_eq!(announced(&mut driver), []);
    driver.doorbell(1, 0, &[TOGGLE]);
    assert_eq!(announced(&mut driver), [(Kind::CommChannel as u8, 0b010)]);
}

#[test]
fn a_vf_reaches_only_its_own_pair_of_dwords() {
    let mut driver = Driver::new();
    driver.doorbell(1, 0, &[1, 2, 3, 4]);
    let mut seen = [0xff; 16];
    driver.card.read_bar(2, Bar::Uar, 0, &mut seen);
    assert_eq!(seen, [0; 16]);
    driver.card.read_bar(1, Bar::Uar, 0, &mut seen);
    assert_eq!(seen, [0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn a_vf_that_is_reset_has_no_memory_until_the_pf_has_cleaned_up() {
    let mut driver = Driver::new();
    let copy_from_vf = |driver: &mut Driver| driver.attempt(opcode::ACCESS_MEM, 256, 1, &[]);
    driver.card.reset_function(1);
    assert_eq!(driver.event_kinds(PF), [0; 0], "it was never used");

    driver.doorbell(1, 0, &[0]);
    driver.card.reset_function(1);
    let events = driver.events(PF);
    assert_eq!(events[0][1], Kind::FunctionReset as u8);
    assert_eq!(Event::SUBJECT.get(&events[0]), 1);
    assert_eq!(copy_from_vf(&mut driver), Status::BadParameter as u32);

    driver.run(opcode::INFORM_FLR_DONE, 1, PF, &[]);
    driver.write(1, INBOX, b"vhcr");
    assert_eq!(copy_from_vf(&mut driver), 0);
    assert_eq!(driver.read(PF, OUTBOX, 4), b"vhcr");
}

#[test]
fn a_transition_changes_only_what_it_names() {
    const QKEY_IS_GIVEN: u64 = 1 << 5;

    let mut driver = Driver::new();
    driver.create_qp(1, 0x900, Transport::Datagram, &[(context::PKEY_INDEX, 3)]);
    let change: [u8; context::SIZE] =
        build(&[(context::OPTIONAL, QKEY_IS_GIVEN), (context::QKEY, 9)]);
    let wrong_state = driver.attempt(opcode::INIT2RTR_QP, 0x900, 1, &change);
    assert_eq!(wrong_state, Status::BadQpState as u32);
    driver.run(opcode::RTS2RTS_QP, 0x900, 1, &change);

    driver.run(opcode::QUERY_QP, 0x900, 1, &[]);
    let report = driver.read(PF, OUTBOX, context::SIZE);
    let fields = [context::STATE, context::QKEY, context::PKEY_INDEX];
    assert_eq!(
        fields.map(|field| field.get(&report)),
        [State::ReadyToSend as u32, 9, 3]
    );
}

#[test]
fn only_the_pf_may_write_its_own_headers() {
    let raw: [u8; context::SIZE] = build(&[(context::TRANSPORT, Transport::Raw as u64)]);
    let mut driver = Driver::new();
    let statuses = [PF, 1].map(|owner| driver.attempt(opcode::RST2INIT_QP, 0x900, owner, &raw));
    assert_eq!(statuses, [0, Status::BadParameter as u32]);
}
