// SPDX-License-Identifier: GPL-2.0

//! What the applications saw in a run, and how two runs of one plan compare.

use crate::cm_id::interval;
use crate::events::{Millis, Node};
use crate::plan::{Plan, Side};

const SIDES: [Side; 2] = [Side::Client, Side::Server];

/// What ib_cm tells an application, other than that it has given up waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Connected,
    /// The other end rejected the handshake, or gave it up.
    Refused,
    /// Its own DREQ was answered.
    Disconnected,
    /// The other end has ended the connection.
    Told,
    Migrated,
    Resolved,
}

impl Seen {
    fn is_ending(self) -> bool {
        matches!(self, Self::Refused | Self::Disconnected | Self::Told)
    }
}

/// A reason why the core may serve an attempt worse. `testing.rst` explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exception {
    SidrWithoutGrh,
    /// An MRA from before a reset had slowed the client, so its timeout REJ came after the record
    /// of its last REQ had gone, and had no GRH.
    LateTimeoutRej,
    Flushed,
    /// During an upgrade the C code dropped or misdirected one of its MADs, or freed its entry.
    CCode,
    /// Its entry was freed at a deadline that was too soon, since the message that opened it,
    /// an MRA or the REJ of a stale REP had passed during an upgrade.
    TimingUnseen,
    /// Refused, and the function has as many cm_ids as its quota.
    OverQuota,
    /// Refused, though some of the function's entries belong to no cm_id any more.
    OverQuotaWithDeadEntries,
    Evicted,
    /// It met the ids or the QP number of another attempt, which went differently in the two runs.
    KnockOn,
    /// It learnt of the end in time, but from another message: both ends were ending it at once.
    OtherEnding,
    /// A server missed the REJ of a request that, in this run, the client had no cause to resend.
    NeverAsked,
    /// It died while it waited for the one resend that the core may cost.
    DiedWaiting,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Sight {
    seen: Vec<(Seen, Millis)>,
    /// The reused id and QP number that each of its cm_ids got.
    numbers: Vec<[Option<u32>; 2]>,
    /// When it was killed, or its machine crashed.
    deaths: Vec<Millis>,
}

#[derive(Clone, Debug, Default)]
struct Outcome {
    sights: [Sight; 2],
    exceptions: Vec<(Node, Exception)>,
    /// ib_cm took one of its MADs for another attempt's, or the other way round.
    is_mistaken: bool,
    met: Vec<usize>,
}

#[derive(Clone)]
pub struct Outcomes(Vec<Outcome>);

/// The first thing that an attempt saw without translation, and not in time through the core.
#[derive(Debug)]
pub struct Miss {
    pub attempt: usize,
    pub exception: Option<Exception>,
    pub account: String,
}

impl Outcomes {
    pub fn new(plan: &Plan) -> Self {
        Self(vec![Outcome::default(); plan.attempts.len()])
    }

    pub fn see(&mut self, attempt: usize, side: Side, seen: Seen, now: Millis) {
        self.0[attempt].sights[side as usize].seen.push((seen, now));
    }

    pub fn died(&mut self, attempt: usize, side: Side, now: Millis) {
        self.0[attempt].sights[side as usize].deaths.push(now);
    }

    pub fn took_numbers(&mut self, attempt: usize, side: Side, numbers: [Option<u32>; 2]) {
        self.0[attempt].sights[side as usize].numbers.push(numbers);
    }

    pub fn mistook(&mut self, attempt: usize, other: usize) {
        if attempt != other {
            self.0[attempt].is_mistaken = true;
            self.0[attempt].met.push(other);
        }
    }

    pub fn called_stale(&mut self, new: usize, old: usize) {
        if new != old {
            self.0[new].met.push(old);
            self.0[old].met.push(new);
        }
    }

    pub fn excuse(&mut self, attempt: usize, node: Node, exception: Exception) {
        self.0[attempt].exceptions.push((node, exception));
    }

    /// The attempts whose outcome is their own, and no accident of a reused id.
    pub fn judged(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.0.len()).filter(|&attempt| self.is_judged(attempt))
    }

    pub fn is_judged(&self, attempt: usize) -> bool {
        !self.0[attempt].is_mistaken
    }

    pub fn seen(&self, attempt: usize) -> impl Iterator<Item = Seen> + '_ {
        let sights = self.0[attempt].sights.iter();
        sights.flat_map(|sight| &sight.seen).map(|seen| seen.0)
    }
}

/// Holds the run through the core against the one with no translation.
pub fn misses(plan: &Plan, bare: &Outcomes, core: &Outcomes) -> Vec<Miss> {
    let miss = |attempt: usize, side: Side| {
        let resend = interval(&plan.attempts[attempt], Side::Client);
        let sights = [bare, core].map(|run| &run.0[attempt].sights[side as usize]);
        let [wanted, got] = sights.map(|sight| &sight.seen);
        let missed = wanted.iter().filter_map(|&(seen, time)| {
            let in_time = || {
                (got.iter())
                    .filter(move |got| got.1 <= time + resend)
                    .map(|got| got.0)
            };
            let died_waiting = |death: &Millis| (time + 1..=time + resend).contains(death);
            let harmless = if in_time().any(|got| got == seen) {
                return None;
            } else if seen.is_ending() && in_time().any(Seen::is_ending) {
                Some(Exception::OtherEnding)
            } else if seen == Seen::Refused && sights[1].numbers.len() < sights[0].numbers.len() {
                Some(Exception::NeverAsked)
            } else {
                (sights[1].deaths.iter().any(died_waiting)).then_some(Exception::DiedWaiting)
            };
            Some((seen, harmless))
        });
        // A harmless difference must not hide a later one that is not.
        let (seen, harmless) = missed.min_by_key(|(_, harmless)| harmless.is_some())?;
        Some(Miss {
            attempt,
            exception: harmless.or_else(|| exception(plan, [bare, core], attempt, side, seen)),
            account: format!("the {side:?} saw {wanted:?} with no translation, but {got:?}"),
        })
    };
    // An end that has no exception counts before one that has.
    let worst = |attempt| {
        let misses = SIDES.into_iter().filter_map(|side| miss(attempt, side));
        misses.min_by_key(|miss| miss.exception)
    };
    bare.judged().filter_map(worst).collect()
}

fn exception(
    plan: &Plan,
    runs: [&Outcomes; 2],
    attempt: usize,
    side: Side,
    missed: Seen,
) -> Option<Exception> {
    let [bare, core] = runs.map(|run| &run.0);
    let own_node = plan.attempts[attempt].conduct(side).node;
    // A DREQ must be answered whatever has become of the other end's entry.
    let applies = |node| node == own_node || missed != Seen::Disconnected;
    let direct = core[attempt]
        .exceptions
        .iter()
        .find(|(node, _)| applies(*node));

    let numbers = |run: &Outcome| run.sights.clone().map(|sight| sight.numbers);
    let differs = |&other: &usize| {
        bare[other].sights != core[other].sights
            || !core[other].exceptions.is_empty()
            || numbers(&bare[attempt]) != numbers(&core[attempt])
    };
    let knock_on = bare[attempt]
        .met
        .iter()
        .chain(&core[attempt].met)
        .any(differs);
    (direct.map(|direct| direct.1)).or(knock_on.then_some(Exception::KnockOn))
}
