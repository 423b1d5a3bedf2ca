// SPDX-License-Identifier: GPL-2.0

//! Wire ids are ones that the C code can take back, and that no peer still remembers.

use crate::rig::{function, Rig};
use protocol::{FreeReason, Legacy, State};
use std::collections::HashSet;

const LAST: u32 = 0x7fff_ffff;

fn next_ids(rig: &mut Rig, count: u32) -> Vec<u32> {
    (0..count)
        .map(|id| rig.open(1, id, State::ReqSent))
        .collect()
}

/// Leaves a map as it is once its ids have come round: it has just freed these.
fn free(rig: &mut Rig, wire_ids: &[u32]) {
    for &id in wire_ids {
        rig.inherit(function(2), id, id, Legacy::Established);
    }
    rig.device.map.purge(function(2), FreeReason::Reset);
    rig.wait(0);
}

#[test]
fn they_start_where_the_seed_says_within_the_range() {
    for (random, first) in [(77, 77), (0, 1), (1 << 31, 1), (u32::MAX, LAST)] {
        assert_eq!(next_ids(&mut Rig::starting_at(random), 1), [first]);
    }
}

#[test]
fn they_wrap_past_zero_and_ids_in_use() {
    let mut rig = Rig::starting_at(LAST - 1);
    rig.inherit(function(2), 1, 2, Legacy::Established);
    assert_eq!(next_ids(&mut rig, 4), [LAST - 1, LAST, 1, 3]);
}

#[test]
fn they_are_as_dense_as_a_counters_however_entries_come_and_go() {
    let first = (1 << 24) - 10_000;
    let mut rig = Rig::starting_at(first);
    for n in 0..20_000 {
        let state = [State::Closing, State::Established, State::ReqSent][n as usize % 3];
        assert_eq!(rig.open((n % 64) as u8, n, state), first + n);
        if n % 100 == 0 {
            rig.wait(10);
        }
    }
}

#[test]
fn a_freed_one_rests_for_1200_seconds() {
    for (first, freed) in [
        (100, 100),
        (100, 150),
        ((1 << 24) - 5, (1 << 24) + 5),
        (LAST - 5, 5),
    ] {
        let mut rig = Rig::starting_at(first);
        free(&mut rig, &[freed]);
        rig.wait(1199);
        assert!(!next_ids(&mut rig, 100).contains(&freed), "{freed:#x}");
    }
}

/// Long-lived connections end up all over the range.
#[test]
fn freed_ones_rest_wherever_they_lie() {
    let freed: Vec<u32> = (0..2048).map(|n| (n << 20) + 5).collect();
    let mut rig = Rig::starting_at((1 << 24) - 5);
    free(&mut rig, &freed);
    rig.wait(1199);
    let freed = HashSet::<u32>::from_iter(freed);
    let reused: Vec<_> = (next_ids(&mut rig, 1000).into_iter())
        .filter(|id| freed.contains(id))
        .collect();
    assert_eq!(reused, []);
}

/// The module that handed an inherited id out has lately freed those that follow it.
#[test]
fn they_do_not_go_on_from_an_inherited_one() {
    let mut rig = Rig::starting_at(100);
    free(&mut rig, &[5000]);
    assert!(next_ids(&mut rig, 1)[0] > 1 << 24);
}
