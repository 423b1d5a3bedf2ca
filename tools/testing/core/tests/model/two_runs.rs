// SPDX-License-Identifier: GPL-2.0

//! Runs each plan twice over perfect links, with no translation and through the core. Whatever an
//! application sees in the first run it must see in the second, at most one resend later.

use crate::card::Card;
use crate::events::Faults;
use crate::outcomes::{misses, Exception, Seen};
use crate::plan::{Limits, Plan, Workload};
use crate::world::World;
use std::collections::BTreeMap;

/// Runs are small and many, so that one difference seldom leads to others.
const RUNS_PER_SEED: u64 = 100;
const ROUGH: Workload = Workload {
    attempts: 40,
    span: 120_000,
    rough: true,
    reboots: 2,
    upgrades: 1,
    upgrades_take_time: false,
    flushes: 0,
    limits: Limits::AMPLE,
};

/// An exception, and the most attempts in a million that it may affect.
type Allowance = (Exception, usize);

const ALWAYS_ALLOWED: [Allowance; 6] = [
    (Exception::SidrWithoutGrh, 16_000),
    (Exception::LateTimeoutRej, 50),
    (Exception::KnockOn, 100),
    (Exception::OtherEnding, 600),
    (Exception::NeverAsked, 400),
    (Exception::DiedWaiting, 1200),
];

fn compare(name: &str, workload: Workload, also_allowed: &[Allowance]) {
    use Seen::*;

    let allowed = [&ALWAYS_ALLOWED, also_allowed].concat();
    let mut unseen = vec![Connected, Refused, Disconnected, Told, Migrated, Resolved];
    let (mut judged, mut excepted, mut faults) = (0, BTreeMap::new(), Vec::new());

    for seed in 0..crate::seeds() * RUNS_PER_SEED {
        let plan = Plan::new(seed, workload);
        let bare = World::run(&plan, Faults::default(), None).around.outcomes;
        let core = World::run(&plan, Faults::default(), Some(Card::new(&plan)));
        for attempt in bare.judged() {
            judged += 1;
            unseen.retain(|&kind| bare.seen(attempt).all(|seen| seen != kind));
        }
        for miss in misses(&plan, &bare, &core.around.outcomes) {
            match (miss.exception).filter(|found| allowed.iter().any(|row| row.0 == *found)) {
                Some(exception) => *excepted.entry(exception).or_insert(0) += 1,
                None => {
                    let story = core.card.as_ref().unwrap().story.of(miss.attempt);
                    faults.push(format!("# {}; {:?}\n{story}", miss.account, miss.exception));
                }
            }
        }
    }

    println!("{name}: {judged} attempts, {excepted:?}");
    assert_eq!(unseen, [], "the plans never lead to these");
    faults.sort_by_key(String::len);
    let (count, shortest) = (faults.len(), faults[..faults.len().min(10)].join("\n"));
    assert!(
        count == 0,
        "{count} attempts were served worse. The shortest:\n{shortest}"
    );
    for (exception, most) in allowed {
        let rate = excepted.get(&exception).unwrap_or(&0) * 1_000_000 / judged;
        assert!(rate <= most, "{exception:?}: {rate} in a million");
    }
}

#[test]
fn reboots_kills_and_reused_ids() {
    compare("reboots", ROUGH, &[]);
}

#[test]
fn upgrades_under_traffic() {
    let workload = Workload {
        upgrades: 3,
        upgrades_take_time: true,
        ..ROUGH
    };
    compare(
        "upgrades",
        workload,
        &[(Exception::CCode, 23_000), (Exception::TimingUnseen, 2500)],
    );
}

#[test]
fn flushes() {
    let workload = Workload {
        flushes: 1,
        ..ROUGH
    };
    compare("flushes", workload, &[(Exception::Flushed, 38_000)]);
}

fn with_a_quota_of_8(qp_lookup: bool) -> Workload {
    let limits = Limits {
        quota: Some(8),
        qp_lookup,
        ..Limits::AMPLE
    };
    Workload { limits, ..ROUGH }
}

#[test]
fn a_small_quota() {
    let allowed = [(Exception::OverQuota, 2500), (Exception::Evicted, 700)];
    compare("a small quota", with_a_quota_of_8(true), &allowed);
}

#[test]
fn a_small_quota_with_no_qp_lookup() {
    let allowed = [
        (Exception::OverQuota, 2500),
        (Exception::OverQuotaWithDeadEntries, 500),
        (Exception::Evicted, 700),
    ];
    compare("no QP lookup", with_a_quota_of_8(false), &allowed);
}
