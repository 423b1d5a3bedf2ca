// SPDX-License-Identifier: GPL-2.0

//! Guests that do anything at all.

use super::driver::*;
use crate::{
    bus::functions::PF,
    device::{
        command::opcode,
        mmio::{self, Bar},
        registers::hcr,
    },
    network::port,
    queues::{
        qp::{context, Transport},
        wqe,
    },
};
use fastrand::Rng;
use std::time::Duration;
use wire::Link;

const SEEDS: u64 = 300;
const STEPS: usize = 200;
const QPS: [u32; 6] = [0x900, 0x901, 0x902, 0x903, 0x904, 0x905];

/// Mostly small, a limit, or something that the card knows, since the rest is refused early.
fn number(random: &mut Rng) -> u64 {
    match random.u8(..7) {
        0 => random.u64(..),
        1 => u64::MAX - random.u64(..4096),
        2 => random.u64(..MEMORY_SIZE),
        3 => QPS[random.usize(..QPS.len())].into(),
        4 => key(random.usize(..FUNCTIONS)).into(),
        5 => REGION_START + random.u64(..REGION_LENGTH),
        _ => random.u64(..40),
    }
}

fn bytes(random: &mut Rng, length: usize) -> Vec<u8> {
    let dword = |_| match random.bool() {
        true => (number(random) as u32).to_be_bytes(),
        false => [0; 4],
    };
    (0..length / 4).flat_map(dword).collect()
}

/// Function 1 with a connection to itself and a queue pair for datagrams and for frames, and the PF
/// with a raw one on each port.
fn busy_card() -> Driver {
    let mut driver = Driver::with_ports(&[Link::InfiniBand, Link::Ethernet]);
    for (qpn, peer) in [(QPS[0], QPS[1]), (QPS[1], QPS[0])] {
        let settings = [
            (context::REMOTE_QP, peer.into()),
            (context::REMOTE_LID, port::LIDS[0].into()),
            (context::MAY_REGISTER, 1),
            (context::REMOTE_READ, 1),
            (context::REMOTE_WRITE, 1),
        ];
        driver.create_qp(1, qpn, Transport::Reliable, &settings);
    }
    driver.create_qp(1, QPS[2], Transport::Datagram, &[]);
    driver.create_qp(1, QPS[3], Transport::Ethernet, &[(context::PORT, 1)]);
    driver.create_qp(PF, QPS[4], Transport::Raw, &[]);
    driver.create_qp(PF, QPS[5], Transport::Raw, &[(context::PORT, 1)]);
    driver
}

fn act(driver: &mut Driver, random: &mut Rng, function: usize, qps: &[u32]) {
    use wqe::opcode::*;

    let qpn = qps[random.usize(..qps.len())];
    let segment = |random: &mut Rng| {
        own(
            random.usize(..FUNCTIONS),
            random.u64(..9000),
            random.usize(..600),
        )
    };
    match random.u8(..7) {
        0 => driver.write(
            function,
            random.u64(..MEMORY_SIZE - 64) & !3,
            &bytes(random, 64),
        ),
        1 => {
            let page = [0, 1, UAR_PAGE][random.usize(..3)] * PAGE;
            let places = [
                0,
                mmio::SEND_DOORBELL,
                mmio::CQ_DOORBELL,
                mmio::EQ_DOORBELLS,
                number(random),
            ];
            let offset = page.wrapping_add(places[random.usize(..places.len())]);
            let bar = [Bar::Uar, Bar::Registers][random.usize(..2)];
            (driver.card).write_bar(function, bar, offset, &bytes(random, 8));
            driver.card.read_bar(function, bar, offset, &mut [0; 8]);
        }
        2 => driver.post_receive(qpn, segment(random)),
        3 => driver.pass(Duration::from_millis(random.u64(..100))),
        kind => {
            let opcodes = [SEND, WRITE, WRITE_WITH_IMMEDIATE, READ, random.u32(..32)];
            let body = match kind {
                4 => pointer(segment(random)).into(),
                _ => bytes(random, 112),
            };
            driver.send(qpn, opcodes[random.usize(..opcodes.len())], &[&body]);
        }
    }
}

#[test]
fn a_vf_changes_no_other_functions_memory() {
    // Its errors are reported on the PF's event queue, so that is taken away first.
    for seed in 0..SEEDS {
        let (mut driver, mut random) = (busy_card(), Rng::with_seed(seed));
        driver.run(opcode::HW2SW_EQ, EQN, PF, &[]);
        let others =
            |driver: &Driver| [PF, 2].map(|other| driver.read(other, 0, MEMORY_SIZE as usize));
        let before = others(&driver);
        for _ in 0..STEPS {
            act(&mut driver, &mut random, 1, &QPS[..4]);
        }
        assert!(others(&driver) == before, "seed {seed}");
    }
}

#[test]
fn no_command_crashes_the_card() {
    let mut succeeded = 0;
    for seed in 0..SEEDS {
        let (mut driver, mut random) = (busy_card(), Rng::with_seed(seed));
        for _ in 0..STEPS {
            driver.write(PF, INBOX, &bytes(&mut random, 512));
            let opcode = [
                random.u64(..0x62),
                random.u64(..0x40),
                random.u64(0xff0..0x1000),
            ];
            let input = [INBOX | random.u64(..4), INBOX, number(&mut random)];
            let register = driver.command(&[
                (hcr::OPCODE, opcode[random.usize(..3)]),
                (hcr::VARIANT, random.u64(..3)),
                (hcr::EVENT, random.u64(..2)),
                (hcr::MODIFIER, number(&mut random)),
                (hcr::INPUT, input[random.usize(..3)]),
                (hcr::OUTPUT, number(&mut random)),
            ]);
            assert!(!hcr::GO.is_set(&register), "seed {seed}");
            succeeded += usize::from(!hcr::STATUS.is_set(&register));
            let function = random.usize(..2);
            act(&mut driver, &mut random, function, &QPS);
        }
    }
    assert!(succeeded > SEEDS as usize * STEPS / 5, "{succeeded}");
}
