// SPDX-License-Identifier: GPL-2.0

//! What the core saw in a run, told as scenarios to explain a failure.

use crate::events::{Millis, Packet};
use crate::ib_cm::QpChange;
use crate::plan::{Fabric, Plan, Stage};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::saved::Interim;
use protocol::FreeReason;
use std::collections::BTreeSet;
use std::fmt::Write;

/// The keys that are left out when they have their default.
const KEYS: [(&str, Field); 8] = [
    ("about", Field::About),
    ("reason", Field::Reason),
    ("qpn", Field::Qpn),
    ("xrc_qpn", Field::XrcQpn),
    ("transport", Field::Transport),
    ("timeout", Field::LocalTimeout),
    ("retries", Field::Retries),
    ("tid", Field::Tid),
];

/// A MAD as it came, and as it went on if it passed.
pub enum Step {
    Out(Packet, Option<Mad>),
    In(Packet, Option<(u8, Mad)>),
    Qp(QpChange),
    Purge(FreeReason),
    Upgrade(Stage),
}

impl Step {
    /// The function's QP that it creates, destroys or names in a handshake.
    fn qpn(&self) -> Option<u32> {
        match *self {
            Self::Qp(QpChange::Created(qpn) | QpChange::Destroyed(qpn)) => Some(qpn),
            Self::Out(Packet { mad, .. }, _) if mad.message().has(Field::Guid) => {
                Some(mad.get(Field::Qpn).max(mad.get(Field::XrcQpn)) as u32)
            }
            _ => None,
        }
    }

    /// Its attempt, and the function's own id if the MAD shows that.
    fn subject(&self) -> Option<(usize, u32)> {
        match self {
            Self::Out(packet, _) => Some((packet.attempt, packet.mad.local())),
            Self::In(packet, went) => {
                Some((packet.attempt, went.map_or(0, |went| went.1.remote())))
            }
            Self::Qp(_) | Self::Purge(_) | Self::Upgrade(_) => None,
        }
    }
}

pub struct Story {
    seed: u64,
    fabric: Fabric,
    c_code: Interim,
    steps: Vec<(Millis, u8, Step)>,
}

impl Story {
    pub fn new(plan: &Plan) -> Self {
        Self {
            seed: plan.seed,
            fabric: plan.fabric,
            c_code: plan.c_code,
            steps: Vec::new(),
        }
    }

    pub fn add(&mut self, time: Millis, function: u8, step: Step) {
        self.steps.push((time, function, step));
    }

    /// A scenario for each of the attempt's functions, with the results that the core gave. It
    /// includes the other attempts that used the same id there.
    pub fn of(&self, attempt: usize) -> String {
        let own = |(_, function, step): &(_, u8, Step)| {
            let (subject, id) = step.subject()?;
            (subject == attempt).then_some((*function, id))
        };
        let ids: BTreeSet<(u8, u32)> = self.steps.iter().filter_map(own).collect();
        let mut text = String::new();

        for function in ids.iter().map(|id| id.0).collect::<BTreeSet<_>>() {
            let steps = || self.steps.iter().filter(|step| step.1 == function);
            let sharers: BTreeSet<usize> = (steps().filter_map(|step| step.2.subject()))
                .filter(|&(other, id)| {
                    other == attempt || (id != 0 && ids.contains(&(function, id)))
                })
                .map(|subject| subject.0)
                .collect();
            let is_shared =
                |step: &Step| step.subject().is_some_and(|own| sharers.contains(&own.0));
            let qpns: BTreeSet<_> = (steps().filter(|step| is_shared(&step.2)))
                .map(|step| step.2.qpn())
                .collect();
            let mut wire_ids = WireIds(Vec::new());
            let seed = self.seed;
            writeln!(
                text,
                "scenario seed-{seed}-attempt-{attempt}-function-{function}"
            )
            .unwrap();
            for (time, _, step) in steps() {
                let note = match step.subject() {
                    Some((other, _)) if !sharers.contains(&other) => continue,
                    Some((other, _)) if other != attempt => format!("  # attempt {other}"),
                    None if step.qpn().is_some() && !qpns.contains(&step.qpn()) => continue,
                    _ => String::new(),
                };
                let line = self.line(function, step, &mut wire_ids);
                writeln!(text, "{}.{:03} {line}{note}", time / 1000, time % 1000).unwrap();
            }
        }
        text
    }

    fn line(&self, function: u8, step: &Step, wire_ids: &mut WireIds) -> String {
        match step {
            Step::Upgrade(Stage::HandBack) => format!("detach  # {:?} C code", self.c_code),
            Step::Upgrade(Stage::TakeOver) => "attach".into(),
            Step::Upgrade(Stage::Restore) => "upgrade  # only restores the saved state".into(),
            Step::Qp(QpChange::Created(qpn)) => format!("create-qp vf={function} qpn={qpn}"),
            Step::Qp(QpChange::Destroyed(qpn)) => format!("destroy-qp vf={function} qpn={qpn}"),
            Step::Purge(reason) => format!("reset vf={function}  # {reason:?}"),
            Step::Out(packet, went) => {
                let sent = describe(packet, wire_ids);
                let result = match went {
                    None => "drop".into(),
                    Some(mad) if *mad == packet.mad => "pass".into(),
                    Some(mad) => format!("pass local={}", wire_ids.bind(mad.local())),
                };
                format!("out {sent} vf={function} -> {result}")
            }
            Step::In(packet, went) => {
                let mut line = describe(packet, wire_ids);
                if packet.mad.message() == Message::Req {
                    line += &format!(" to={function}");
                }
                line = match self.fabric {
                    Fabric::InfiniBand => format!("in {line} -> "),
                    Fabric::Routed => format!("in {line} grh={function} -> "),
                    Fabric::Roce => format!("in-roce {line} -> "),
                };
                let Some((chosen, mad)) = went else {
                    return line + "drop";
                };
                line += "pass";
                if self.fabric != Fabric::Roce {
                    line += &format!(" vf={chosen}");
                }
                if *mad != packet.mad {
                    line += &format!(" remote={}", mad.remote());
                }
                line
            }
        }
    }
}

/// Gives wire ids the letters that a scenario has for them, as far as those last.
struct WireIds(Vec<u32>);

impl WireIds {
    fn bind(&mut self, id: u32) -> String {
        if id != 0 && !self.0.contains(&id) {
            self.0.push(id);
        }
        self.name(id)
    }

    fn name(&self, id: u32) -> String {
        let named = self
            .0
            .iter()
            .zip(['P', 'Q', 'R'])
            .find(|named| *named.0 == id);
        named.map_or(id.to_string(), |named| named.1.into())
    }
}

fn describe(packet: &Packet, wire_ids: &WireIds) -> String {
    let (mad, message) = (&packet.mad, packet.mad.message());
    let mut words = vec![message.to_string()];
    for (key, id) in [("local", mad.local()), ("remote", mad.remote())] {
        words.extend((id != 0).then(|| format!("{key}={}", wire_ids.name(id))));
    }
    let is_handshake = matches!(message, Message::Req | Message::Mra | Message::Rep);
    for (key, field) in KEYS {
        let value = mad.get(field);
        if value != Mad::new(message).get(field) && (field != Field::Tid || is_handshake) {
            words.push(format!("{key}={value}"));
        }
    }
    if matches!(message, Message::Req | Message::Rep) || mad.get(Field::Reason) == REASON_TIMEOUT {
        words.push(format!("guid={:#x}", mad.get(Field::Guid)));
    }
    words.extend((packet.port == 2).then(|| "port=2".into()));
    words.join(" ")
}
