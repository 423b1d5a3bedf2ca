// SPDX-License-Identifier: GPL-2.0

//! Joins the events of one MAD: a handler's call, its return, and the send that follows. All three
//! happen in one task, while other tasks' events come in between.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use protocol::Mad;

use crate::probes::{Call, DeviceKey, Event, Translated, Way};

/// How long a call waits for the rest of its events.
const PATIENCE: Duration = Duration::from_secs(10);

/// The common header, which no handler changes.
const HEADER_SIZE: usize = 24;

#[derive(Clone, Copy)]
pub enum Outcome {
    /// The handler's return was not seen.
    Unknown,
    Dropped,
    /// With what became of the MAD, if that was seen.
    Passed(Option<Translated>),
}

/// One MAD's way through a handler.
pub struct Passage {
    pub call: Box<Call>,
    pub outcome: Outcome,
}

impl Passage {
    /// The MAD as the handler passed it on.
    pub fn translated(&self) -> Option<[u8; Mad::SIZE]> {
        let Outcome::Passed(Some(Translated { head, .. })) = self.outcome else {
            return None;
        };
        let mut mad = self.call.mad;
        mad[..head.len()].copy_from_slice(&head);
        Some(mad)
    }

    /// The function that sent the MAD, or that it was passed on to.
    pub fn slave(&self) -> Option<i32> {
        match (self.call.way, self.outcome) {
            (Way::Out(slave), _) => Some(slave),
            (_, Outcome::Passed(translated)) => translated?.slave,
            _ => None,
        }
    }
}

pub enum Step {
    Mad(Passage),
    Reset(DeviceKey, i32),
    Cleared(DeviceKey),
}

impl Step {
    pub fn is_cut_short(&self) -> bool {
        matches!(self, Self::Mad(passage) if matches!(passage.outcome, Outcome::Unknown))
    }
}

struct Waiting {
    time: Duration,
    /// The task whose next events belong to this step, until there can be no more.
    task: Option<u32>,
    step: Step,
}

/// Steps in the order in which they began.
#[derive(Default)]
pub struct Steps {
    queue: VecDeque<Waiting>,
    /// How many have left the queue, which is also the number of its first.
    taken: usize,
    /// The number of each task's unfinished step. One that never finishes holds up the queue, which
    /// is then too long to search.
    under_way: HashMap<u32, usize>,
}

impl Steps {
    pub fn add(&mut self, task: u32, time: Duration, event: Event) {
        let (task, step) = match event {
            Event::Reset(device, slave) => (None, Step::Reset(device, slave)),
            Event::Cleared(device) => (None, Step::Cleared(device)),
            Event::Called(call) => {
                let number = self.taken + self.queue.len();
                if let Some(earlier) = self.under_way.insert(task, number) {
                    self.queue[earlier - self.taken].task = None;
                }
                let outcome = Outcome::Unknown;
                (Some(task), Step::Mad(Passage { call, outcome }))
            }
            event => return self.continue_task(task, event),
        };
        self.queue.push_back(Waiting { time, task, step });
    }

    fn continue_task(&mut self, task: u32, event: Event) {
        let Some(number) = self.under_way.get(&task) else {
            return;
        };
        let waiting = &mut self.queue[number - self.taken];
        if let Step::Mad(passage) = &mut waiting.step {
            if passage.continue_with(event) == Progress::Finished {
                waiting.task = None;
                self.under_way.remove(&task);
            }
        }
    }

    /// The oldest step and its time, if it is complete or has waited long enough by `now`.
    pub fn next(&mut self, now: Duration) -> Option<(Duration, Step)> {
        let oldest = self.queue.front()?;
        if let Some(task) = oldest.task {
            if now.saturating_sub(oldest.time) < PATIENCE {
                return None;
            }
            self.under_way.remove(&task);
        }
        self.taken += 1;
        (self.queue.pop_front()).map(|oldest| (oldest.time, oldest.step))
    }
}

#[derive(PartialEq)]
enum Progress {
    Finished,
    /// Only the send will show what became of the MAD.
    AwaitsSend,
}

impl Passage {
    fn continue_with(&mut self, event: Event) -> Progress {
        match event {
            Event::Dropped => self.outcome = Outcome::Dropped,
            Event::Passed(mut translated) => {
                if let (Some(translated), Way::InRoce) = (&mut translated, self.call.way) {
                    // The probe has read through a null pointer.
                    translated.slave = None;
                }
                self.outcome = Outcome::Passed(translated);
                if translated.is_none_or(|translated| translated.slave.is_none()) {
                    return Progress::AwaitsSend;
                }
            }
            Event::Sending(sent) if sent.head[..HEADER_SIZE] == self.call.mad[..HEADER_SIZE] => {
                self.outcome = Outcome::Passed(Some(sent));
            }
            _ => {}
        }
        Progress::Finished
    }
}
