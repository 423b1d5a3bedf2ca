// SPDX-License-Identifier: GPL-2.0

//! Fast registration, and invalidation from either end.

use super::{
    connections::{connected, far, CLIENT, OK, SERVER},
    driver::*,
};
use crate::{
    base::layout::{build, fill},
    queues::{
        cq::{cqe, Syndrome},
        qp::context,
        region::{mpt, registration},
        wqe::{control, opcode, Segment},
    },
    transport::reliable::invalidation,
};

/// In function 2's memory.
const LIST: u64 = 40 * PAGE;
const PAGES: [u64; 2] = [43 * PAGE, 41 * PAGE];
const START: u64 = 0x5000_0ffe;

fn fresh_key() -> u32 {
    key(2) + 1
}

/// A connection, on which function 2's region is free and has room for two pages.
fn with_free_region(changes: Values) -> Driver {
    let mut driver = connected(&[(context::MAY_REGISTER, 1)]);
    let free = [
        (mpt::STATE, mpt::FREE),
        (mpt::FAST, 1),
        (mpt::TABLE_OFFSET, table_offset(50 * PAGE)),
        (mpt::TABLE_ENTRIES, 2),
        (mpt::PAGE_SHIFT, 0),
    ];
    driver.register(2, &[&free, changes].concat());
    driver.write(
        2,
        LIST,
        PAGES.map(|page| (page | 1).to_be_bytes()).as_flattened(),
    );
    driver
}

fn register(driver: &mut Driver, qpn: u32, changes: Values) {
    let mut request: [u8; registration::SIZE] = build(&[
        (registration::REMOTE_WRITE, 1),
        (registration::KEY, fresh_key().into()),
        (registration::PAGE_LIST, LIST),
        (registration::START, START),
        (registration::LENGTH, 4),
        (registration::PAGE_SHIFT, 12),
    ]);
    fill(&mut request, changes);
    driver.send(qpn, opcode::REGISTER, &[&request]);
}

fn invalidate(driver: &mut Driver, key: u32) {
    let request: [u8; invalidation::SIZE] = build(&[(invalidation::KEY, key.into())]);
    driver.send(SERVER, opcode::INVALIDATE, &[&request]);
}

fn write(driver: &mut Driver, key: u32, data: &[u8]) -> Vec<u8> {
    let target = Segment {
        key,
        address: START,
        length: data.len(),
    };
    driver.send(CLIENT, opcode::WRITE, &[&far(target), &inline(data)]);
    driver.syndromes(1)
}

#[test]
fn a_registration_opens_its_pages_until_either_end_invalidates_it() {
    for by_peer in [false, true] {
        let driver = &mut with_free_region(&[]);
        register(driver, SERVER, &[]);
        assert_eq!(driver.syndromes(2), [OK]);
        assert_eq!(write(driver, fresh_key(), b"fast"), [OK]);
        assert_eq!(driver.read(2, PAGES[0] + PAGE - 2, 2), b"fa");
        assert_eq!(driver.read(2, PAGES[1], 2), b"st");

        if by_peer {
            driver.post_receive(SERVER, own(2, 0, 0));
            let request = [
                (control::OPCODE, opcode::SEND_WITH_INVALIDATE.into()),
                (control::IMMEDIATE, fresh_key().into()),
            ];
            driver.send_with(CLIENT, &request, &[]);
            assert_eq!(driver.syndromes(1), [OK]);
            let completion = driver.completions(2)[0];
            assert_eq!(
                cqe::OPCODE.get64(&completion),
                cqe::RECEIVED_SEND_WITH_INVALIDATE
            );
            assert_eq!(cqe::IMMEDIATE.get(&completion), fresh_key());
        } else {
            invalidate(driver, fresh_key());
            assert_eq!(driver.syndromes(2), [OK]);
        }
        assert_eq!(
            write(driver, fresh_key(), b"late"),
            [Syndrome::RemoteAccess as u8]
        );
    }
}

#[test]
fn a_registration_grants_no_more_than_it_says() {
    let cases: [(Values, u32, &[u8]); 3] = [
        (&[], key(2), b"old"),
        (&[], fresh_key(), b"longer"),
        (&[(registration::REMOTE_WRITE, 0)], fresh_key(), b"no"),
    ];
    for (changes, key, data) in cases {
        let driver = &mut with_free_region(&[]);
        register(driver, SERVER, changes);
        assert_eq!(write(driver, key, data), [Syndrome::RemoteAccess as u8]);
    }
}

#[test]
fn only_a_free_region_of_ones_own_with_room_can_be_registered() {
    let cases: [(Values, Values); 6] = [
        (&[(mpt::FAST, 0)], &[]),
        (&[(mpt::STATE, 0), (mpt::PAGE_SHIFT, 12)], &[]),
        (&[(mpt::DOMAIN, 1)], &[]),
        (&[], &[(registration::LENGTH, PAGE + 3)]),
        (&[], &[(registration::LENGTH, u64::MAX)]),
        (&[], &[(registration::PAGE_SHIFT, 64)]),
    ];
    for (region, request) in cases {
        let driver = &mut with_free_region(region);
        register(driver, SERVER, request);
        assert_eq!(driver.syndromes(2), [Syndrome::Registration as u8]);
    }
    let driver = &mut with_free_region(&[]);
    register(driver, CLIENT, &[]);
    assert_eq!(driver.syndromes(1), [Syndrome::Registration as u8]);

    let driver = &mut connected(&[]);
    register(driver, SERVER, &[]);
    assert_eq!(driver.syndromes(2), [Syndrome::LocalOperation as u8]);
}

#[test]
fn a_stale_key_invalidates_nothing() {
    let driver = &mut with_free_region(&[]);
    register(driver, SERVER, &[]);
    invalidate(driver, key(2));
    assert_eq!(driver.syndromes(2), [OK, Syndrome::Registration as u8]);
}
