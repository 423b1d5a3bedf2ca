// SPDX-License-Identifier: GPL-2.0

//! Joins the events of one MAD: a handler's call, its return, and the send that follows. All three
//! happen in one task, while other tasks' events come in between.

use std::collections::VecDeque;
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
pub struct Steps(VecDeque<Waiting>);

impl Steps {
    pub fn add(&mut self, task: u32, time: Duration, event: Event) {
        let (task, step) = match event {
            Event::Reset(device, slave) => (None, Step::Reset(device, slave)),
            Event::Cleared(device) => (None, Step::Cleared(device)),
            Event::Called(call) => {
                if let Some(earlier) = self.under_way(task) {
                    earlier.task = None;
                }
                let outcome = Outcome::Unknown;
                (Some(task), Step::Mad(Passage { call, outcome }))
            }
            event => {
                return self
                    .under_way(task)
                    .map_or((), |it| it.continue_with(event))
            }
        };
        self.0.push_back(Waiting { time, task, step });
    }

    fn under_way(&mut self, task: u32) -> Option<&mut Waiting> {
        self.0.iter_mut().rev().find(|it| it.task == Some(task))
    }

    /// The oldest step and its time, if it is complete or has waited long enough by `now`.
    pub fn next(&mut self, now: Duration) -> Option<(Duration, Step)> {
        let oldest = self.0.front()?;
        if oldest.task.is_some() && now.saturating_sub(oldest.time) < PATIENCE {
            return None;
        }
        self.0.pop_front().map(|it| (it.time, it.step))
    }
}

impl Waiting {
    fn continue_with(&mut self, event: Event) {
        let Step::Mad(Passage { call, outcome }) = &mut self.step else {
            return;
        };
        match event {
            Event::Dropped => (*outcome, self.task) = (Outcome::Dropped, None),
            Event::Passed(mut translated) => {
                if let (Some(translated), Way::InRoce) = (&mut translated, call.way) {
                    // The probe has read through a null pointer.
                    translated.slave = None;
                }
                *outcome = Outcome::Passed(translated);
            }
            Event::Sending(sent) if sent.head[..HEADER_SIZE] == call.mad[..HEADER_SIZE] => {
                (*outcome, self.task) = (Outcome::Passed(Some(sent)), None);
            }
            _ => self.task = None,
        }
    }
}
