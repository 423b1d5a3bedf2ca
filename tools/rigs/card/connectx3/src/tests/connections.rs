// SPDX-License-Identifier: GPL-2.0

//! Reliable connections between two VFs, and completion queues.

use super::driver::*;
use crate::{
    base::layout::build,
    bus::functions::PF,
    device::{command, mmio},
    network::port,
    queues::{
        cq::{cqe, Syndrome},
        eq::Kind,
        qp::{context, Transport},
        region::mpt,
        wqe::{opcode, Segment},
    },
    transport::reliable::remote,
};
use std::time::Duration;

/// On functions 1 and 2.
pub const CLIENT: u32 = 0x901;
pub const SERVER: u32 = 0x902;
pub const OK: u8 = 0;
/// An offset in a region at which five bytes cross from one page to the next.
const STRADDLING: u64 = PAGE - REGION_START % PAGE - 2;
const MOMENT: Duration = Duration::from_millis(20);

pub fn connected(changes: Values) -> Driver {
    let mut driver = Driver::new();
    for (owner, qpn, peer) in [(1, CLIENT, SERVER), (2, SERVER, CLIENT)] {
        let settings = [
            (context::REMOTE_QP, peer.into()),
            (context::REMOTE_LID, port::LIDS[0].into()),
            (context::REMOTE_READ, 1),
            (context::REMOTE_WRITE, 1),
            (context::RNR_RETRIES, 7),
        ];
        driver.create_qp(
            owner,
            qpn,
            Transport::Reliable,
            &[&settings, changes].concat(),
        );
    }
    driver
}

pub fn far(end: Segment) -> [u8; remote::SIZE] {
    build(&[
        (remote::ADDRESS, end.address),
        (remote::KEY, end.key.into()),
    ])
}

#[test]
fn a_send_is_gathered_and_scattered_on_every_lap() {
    let mut driver = connected(&[]);
    for round in 0..40 {
        driver.write_region(1, STRADDLING, &[round; 5]);
        driver.post_receive(SERVER, own(2, STRADDLING, 8));
        let list = [&inline(b"hi ")[..], &pointer(own(1, STRADDLING, 5))];
        driver.send(CLIENT, opcode::SEND_WITH_IMMEDIATE, &list);

        assert_eq!(
            driver.read_region(2, STRADDLING, 8),
            [&b"hi "[..], &[round; 5]].concat()
        );
        assert_eq!(driver.syndromes(1), [OK]);
        let fields = [cqe::QP, cqe::LENGTH, cqe::IMMEDIATE, cqe::WQE_INDEX];
        let completion = driver.completions(2)[0];
        assert_eq!(
            fields.map(|field| field.get(&completion)),
            [SERVER, 8, 0xfeed, round.into()]
        );
    }
    assert_eq!(driver.card.engine.deadline(), None, "an idle card sleeps");
}

#[test]
fn rdma_writes_and_reads_up_to_the_last_byte() {
    let mut driver = connected(&[]);
    let end = far(own(2, REGION_LENGTH - 4, 4));
    driver.send(CLIENT, opcode::WRITE, &[&end, &inline(b"last")]);
    driver.send(CLIENT, opcode::READ, &[&end, &pointer(own(1, 0, 4))]);
    assert_eq!(driver.syndromes(1), [OK, OK]);
    assert_eq!(driver.read_region(2, REGION_LENGTH - 4, 4), b"last");
    assert_eq!(driver.read_region(1, 0, 4), b"last");
    assert_eq!(driver.syndromes(2), [0; 0]);
}

#[test]
fn rdma_needs_the_key_the_domain_the_right_and_the_bounds() {
    let good = own(2, 0, 4);
    let at = |address| Segment { address, ..good };
    let stale = Segment {
        key: good.key + 1,
        ..good
    };
    let cases: [(Segment, Values); 7] = [
        (stale, &[]),
        (own(1, 0, 4), &[]),
        (at(REGION_START - 1), &[]),
        (at(REGION_START + REGION_LENGTH - 3), &[]),
        (at(u64::MAX), &[]),
        (good, &[(mpt::DOMAIN, 1)]),
        (good, &[(mpt::REMOTE_READ, 0), (mpt::REMOTE_WRITE, 0)]),
    ];
    for (target, changes) in cases {
        for operation in [opcode::WRITE, opcode::READ] {
            let mut driver = connected(&[]);
            driver.register(2, changes);
            driver.write_region(1, 0, b"mine");
            driver.send(CLIENT, operation, &[&far(target), &pointer(own(1, 0, 4))]);
            assert_eq!(
                driver.syndromes(1),
                [Syndrome::RemoteAccess as u8],
                "{target:x?}"
            );
            assert_eq!(driver.event_kinds(PF), [Kind::QpAccessError as u8]);
            assert_eq!(driver.read_region(1, 0, 4), b"mine");
            assert_eq!(
                driver.read(2, DATA, 2 * PAGE as usize),
                [0; 2 * PAGE as usize]
            );
        }
    }
}

#[test]
fn rdma_needs_the_queue_pairs_consent() {
    for (operation, right) in [
        (opcode::WRITE, context::REMOTE_WRITE),
        (opcode::READ, context::REMOTE_READ),
    ] {
        let mut driver = connected(&[(right, 0)]);
        driver.send(
            CLIENT,
            operation,
            &[&far(own(2, 0, 4)), &pointer(own(1, 0, 4))],
        );
        assert_eq!(driver.syndromes(1), [Syndrome::RemoteInvalidRequest as u8]);
    }
}

#[test]
fn another_functions_key_is_no_use_locally() {
    let mut driver = connected(&[]);
    driver.post_receive(SERVER, own(2, 0, 4));
    driver.send(CLIENT, opcode::SEND, &[&pointer(own(2, 8, 4))]);
    assert_eq!(driver.syndromes(1), [Syndrome::LocalProtection as u8]);
    assert_eq!(driver.syndromes(2), [0; 0]);
}

#[test]
fn a_bad_receive_fails_both_ends_and_flushes_the_rest() {
    use Syndrome::*;

    let cases = [
        (own(2, 0, 3), LocalLength, RemoteInvalidRequest),
        (own(1, 0, 4), LocalProtection, RemoteOperation),
    ];
    for (buffer, at_receiver, at_sender) in cases {
        let mut driver = connected(&[]);
        driver.post_receive(SERVER, buffer);
        driver.post_receive(SERVER, buffer);
        driver.write_send(CLIENT, opcode::SEND, &[&inline(b"four")]);
        driver.send(CLIENT, opcode::SEND, &[&inline(b"more")]);
        assert_eq!(driver.syndromes(1), [at_sender as u8, Flushed as u8]);
        assert_eq!(driver.syndromes(2), [at_receiver as u8, Flushed as u8]);

        driver.post_receive(SERVER, buffer);
        driver.pass(MOMENT);
        assert_eq!(driver.syndromes(2), [Flushed as u8]);
    }
}

#[test]
fn a_send_waits_for_a_receive_as_long_as_it_was_told_to() {
    let mut driver = connected(&[]);
    driver.send(CLIENT, opcode::SEND, &[&inline(b"wait")]);
    driver.pass(Duration::from_secs(3600));
    assert_eq!(driver.syndromes(1), [0; 0]);
    driver.post_receive(SERVER, own(2, 0, 4));
    driver.pass(MOMENT);
    assert_eq!(driver.syndromes(1), [OK]);

    // Twice 491.52 ms.
    let mut driver = connected(&[(context::RNR_RETRIES, 2), (context::RNR_TIMER, 31)]);
    driver.send(CLIENT, opcode::SEND, &[&inline(b"wait")]);
    driver.pass(Duration::from_millis(980));
    assert_eq!(driver.syndromes(1), [0; 0]);
    driver.pass(MOMENT);
    assert_eq!(driver.syndromes(1), [Syndrome::RnrRetriesExceeded as u8]);
}

#[test]
fn a_send_fails_when_the_peer_stays_away() {
    let losses: [fn(&mut Driver); 3] = [
        |driver| driver.run(command::opcode::TO_RST_QP, SERVER, PF, &[]),
        |driver| driver.card.engine.lower_link(0),
        |driver| {
            driver.doorbell(2, 0, &[0]);
            driver.card.reset_function(2);
        },
    ];
    for lose_peer in losses {
        // Twice 1.07 s.
        let mut driver = connected(&[(context::ACK_TIMEOUT, 18), (context::RETRIES, 1)]);
        driver.post_receive(SERVER, own(2, 0, 4));
        lose_peer(&mut driver);
        driver.send(CLIENT, opcode::SEND, &[&inline(b"gone")]);
        driver.pass(Duration::from_millis(2140));
        assert_eq!(driver.syndromes(1), [0; 0]);
        driver.pass(MOMENT);
        assert_eq!(driver.syndromes(1), [Syndrome::RetriesExceeded as u8]);
    }
}

#[test]
fn a_doorbell_counts_only_from_the_owners_page() {
    let mut driver = connected(&[]);
    driver.write_send(CLIENT, opcode::NOP, &[]);
    driver.ring(2, UAR_PAGE, CLIENT);
    driver.ring(1, UAR_PAGE + 1, CLIENT);
    assert_eq!(driver.syndromes(1), [0; 0]);
    driver.ring(1, UAR_PAGE, CLIENT);
    assert_eq!(driver.syndromes(1), [OK]);
}

#[test]
fn completions_go_to_no_other_functions_queue() {
    let mut driver = connected(&[(context::SEND_CQ, 2)]);
    driver.send(CLIENT, opcode::NOP, &[]);
    assert_eq!(driver.syndromes(2), [0; 0]);
}

#[test]
fn a_completion_queue_fires_once_for_each_arming() {
    const SOLICITED: u32 = 1 << 24;
    const ANY: u32 = 2 << 24;

    let mut driver = connected(&[]);
    let arm = |driver: &mut Driver, sequence: u32, kind: u32, consumed| {
        let doorbell = UAR_PAGE * PAGE + mmio::CQ_DOORBELL;
        driver.doorbell(1, doorbell, &[(sequence << 28) | kind | 1, consumed]);
        driver.events(1).len()
    };
    assert_eq!(arm(&mut driver, 1, ANY, 0), 0);
    (0..2).for_each(|_| driver.send(CLIENT, opcode::NOP, &[]));
    assert_eq!(driver.event_kinds(1), [Kind::Completion as u8]);
    assert_eq!(arm(&mut driver, 1, ANY, 0), 0, "already answered");
    assert_eq!(arm(&mut driver, 2, ANY, 1), 1, "one is unread");
    assert_eq!(arm(&mut driver, 3, SOLICITED, 1), 0);
    driver.send(CLIENT, opcode::NOP, &[]);
    assert_eq!(driver.events(1).len(), 0);
    let no_such_opcode = 0x1f;
    driver.send(CLIENT, no_such_opcode, &[]);
    assert_eq!(driver.events(1).len(), 1, "an error is solicited");
}

#[test]
fn a_full_completion_queue_is_reported_and_not_overwritten() {
    let mut driver = connected(&[]);
    (0..CQ_ENTRIES + 5).for_each(|_| driver.send(CLIENT, opcode::NOP, &[]));
    assert_eq!(driver.event_kinds(PF), [Kind::CqError as u8]);
    assert_eq!(driver.completions(1).len(), CQ_ENTRIES as usize);
}
