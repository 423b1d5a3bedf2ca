// SPDX-License-Identifier: GPL-2.0

//! A map that the search can copy, which the real one is not.
//!
//! A copy is the list of what the map has been asked, and a digest of the state that this left. A
//! question that is new in that state is put to a real map, after the whole list.

use crate::card::Card;
use crate::events::{Millis, Node, Owner, Packet};
use crate::plan::{Plan, REUSED};
use scenario::play::Device;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::successors;
use std::rc::Rc;

/// The function whose end of the connection is behind the map.
pub const FUNCTION: u8 = 1;
/// A server makes a cm_id anew for each REQ that comes after the last one has gone.
const MOST_CM_IDS: u32 = 8;

#[derive(Clone, Copy, Hash)]
enum Question {
    Multiplex(Packet),
    Demux(Packet),
    Translates(Owner, u32),
}

/// The receiver, the local id and the remote id of a MAD that passed.
type Passed = Option<(Node, u32, u32)>;

struct Asked {
    time: Millis,
    question: Question,
    earlier: Option<Rc<Asked>>,
}

#[derive(Clone, Default)]
pub struct Map {
    latest: Option<Rc<Asked>>,
    pub digest: u64,
}

/// What real maps have answered so far.
pub struct Answers<'a> {
    plan: &'a Plan,
    /// By the digest of a state, a time and a question: the next state and the answer.
    known: HashMap<u64, (u64, Passed)>,
    /// The real map that was asked last, and its list. Often the next list only adds to that.
    recent: Option<(Rc<Asked>, Card)>,
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<'a> Answers<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            known: HashMap::new(),
            recent: None,
        }
    }
}

impl Map {
    pub fn multiplex(
        &mut self,
        answers: &mut Answers,
        now: Millis,
        sent: Packet,
    ) -> Option<Packet> {
        (self.ask(answers, now, Question::Multiplex(sent))).map(|passed| edited(sent, passed))
    }

    pub fn demux(&mut self, answers: &mut Answers, now: Millis, sent: Packet) -> Option<Packet> {
        (self.ask(answers, now, Question::Demux(sent))).map(|passed| edited(sent, passed))
    }

    pub fn translates(
        &mut self,
        answers: &mut Answers,
        now: Millis,
        owner: Owner,
        id: u32,
    ) -> bool {
        self.ask(answers, now, Question::Translates(owner, id))
            .is_some()
    }

    fn ask(&mut self, answers: &mut Answers, time: Millis, question: Question) -> Passed {
        let key = digest((self.digest, time, question));
        let earlier = self.latest.take();
        let asked = Rc::new(Asked {
            time,
            question,
            earlier,
        });
        let (next, passed) = *answers.known.entry(key).or_insert_with(|| {
            let (card, passed) = replay(&asked, answers.plan, answers.recent.take());
            let next = digest(card.state());
            answers.recent = Some((asked.clone(), card));
            (next, passed)
        });
        self.latest = Some(asked);
        self.digest = next;
        passed
    }

    /// What the map has seen, as a scenario.
    pub fn story(&self, plan: &Plan) -> String {
        let latest = self.latest.as_ref().expect("the REQ has passed");
        replay(latest, plan, None).0.story.of(0)
    }
}

/// A real map that has been asked the whole list, and its last answer.
fn replay(latest: &Rc<Asked>, plan: &Plan, recent: Option<(Rc<Asked>, Card)>) -> (Card, Passed) {
    let mut backwards = Vec::from_iter(successors(Some(latest), |asked| asked.earlier.as_ref()));
    let reusable = recent.and_then(|(last, card)| {
        backwards.truncate(
            backwards
                .iter()
                .position(|asked| Rc::ptr_eq(asked, &last))?,
        );
        Some(card)
    });
    let mut card = reusable.unwrap_or_else(|| new_card(plan));
    let mut passed = None;
    for asked in backwards.into_iter().rev() {
        passed = answer(&mut card, asked.time, asked.question);
    }
    (card, passed)
}

/// Nothing is promised to a cm_id that has gone, so its QP can be held from start to end.
fn new_card(plan: &Plan) -> Card {
    let mut card = Card::new(plan);
    for qpn in REUSED + 1..=REUSED + MOST_CM_IDS {
        card.host.create_qp(FUNCTION, qpn).unwrap();
    }
    card
}

fn answer(card: &mut Card, time: Millis, question: Question) -> Passed {
    let ids = |packet: Packet| (packet.to, packet.mad.local(), packet.mad.remote());
    card.advance(time);
    match question {
        Question::Multiplex(mut packet) => card.multiplex(&mut packet).ok().map(|()| ids(packet)),
        Question::Demux(mut packet) => card.demux(&mut packet).then(|| ids(packet)),
        Question::Translates(owner, wire_id) => {
            let passed = (Node::Function(owner.0), wire_id, owner.1);
            card.translates(owner, wire_id).then_some(passed)
        }
    }
}

fn edited(sent: Packet, (to, local, remote): (Node, u32, u32)) -> Packet {
    let mad = sent.mad.ids(local, remote);
    Packet { to, mad, ..sent }
}
