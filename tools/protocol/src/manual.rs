// SPDX-License-Identifier: GPL-2.0

//! Makes the tables of `Documentation/transitions.rst` from the rules, and checks that page.

use std::fmt::Write;
use std::{env, fs};

use crate::core::rules::{
    input::{Addressee::*, Input, Input::*, Refusal::*, Round::*},
    phase::{Ending, Phase},
    rule::Rule,
    transitions::rule,
};

const PAGE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../Documentation/transitions.rst"
);
const MARK: &str =
    ".. The rest is made from the rules, by the tests of tools/protocol with BLESS=1.\n";

/// Each message, with the inputs that it can be and the words that tell those apart.
const MESSAGES: [(&str, &[(Input, &str)]); 20] = [
    ("out new", &[(OutNew, "")]),
    ("out REQ", &[(OutReq, "")]),
    ("out MRA of REQ", &[(OutMraOfReq, "")]),
    (
        "out REP",
        &[(OutRep(Early), "early"), (OutRep(Late), "late")],
    ),
    (
        "out MRA of REP",
        &[
            (OutMraOfRep(KnownPeer), "known"),
            (OutMraOfRep(OtherPeer), "other"),
        ],
    ),
    (
        "out RTU",
        &[(OutRtu(KnownPeer), "known"), (OutRtu(OtherPeer), "other")],
    ),
    (
        "out REJ",
        &[
            (OutRej(StaleRep), "stale REP"),
            (OutRej(Stale), "stale"),
            (OutRej(Final), "final"),
        ],
    ),
    ("out DREQ", &[(OutDreq, "")]),
    ("out DREP", &[(OutDrep, "")]),
    ("out SIDR_REQ", &[(OutSidrReq, "")]),
    ("out LAP", &[(OutLap, "")]),
    ("in MRA of REQ", &[(InMraOfReq, "")]),
    ("in REP", &[(InRep(Early), "early"), (InRep(Late), "late")]),
    ("in MRA of REP", &[(InMraOfRep, "")]),
    ("in RTU", &[(InRtu, "")]),
    (
        "in REJ",
        &[
            (InRej(StaleRep), "stale REP"),
            (InRej(Stale), "stale"),
            (InRej(Final), "final"),
        ],
    ),
    ("in DREQ", &[(InDreq, "")]),
    ("in DREP", &[(InDrep, "")]),
    ("in SIDR_REP", &[(InSidrRep, "")]),
    ("in LAP", &[(InLap, "")]),
];

fn inputs() -> impl Iterator<Item = Input> {
    MESSAGES
        .iter()
        .flat_map(|(_, inputs)| inputs.iter().map(|&(input, _)| input))
}

/// The earlier phase from which this one differs least, if that is shorter than starting afresh.
fn model_of(phase: Phase) -> Option<Phase> {
    let differences = |model: Option<Phase>| {
        inputs()
            .filter(|&input| rule(phase, input) != rule_of(model, input))
            .count()
    };
    let earlier = Phase::ALL
        .into_iter()
        .take_while(|&earlier| earlier != phase);
    let kin = earlier.filter(|earlier| earlier.state() == phase.state());
    [None]
        .into_iter()
        .chain(kin.map(Some))
        .min_by_key(|&model| differences(model))?
}

fn rule_of(model: Option<Phase>, input: Input) -> Rule {
    model.map_or(Rule::Ignore, |model| rule(model, input))
}

/// The rules in which a phase differs from its model, each with the messages that it is for.
fn differences(phase: Phase, model: Option<Phase>) -> Vec<(Rule, Vec<String>)> {
    let mut rows: Vec<(Rule, Vec<String>)> = Vec::new();
    for (message, inputs) in MESSAGES {
        let differing = inputs
            .iter()
            .filter(|(input, _)| rule(phase, *input) != rule_of(model, *input));
        let mut rules = Vec::from_iter(differing.clone().map(|(input, _)| rule(phase, *input)));
        rules.dedup();
        for shared in rules {
            let alike = differing
                .clone()
                .filter(|(input, _)| rule(phase, *input) == shared);
            let words = Vec::from_iter(alike.map(|(_, words)| *words));
            let name = match words.len() == inputs.len() {
                true => message.to_string(),
                false => format!("{message} ({})", words.join("/")),
            };
            match rows.iter_mut().find(|(rule, _)| *rule == shared) {
                Some((_, names)) => names.push(name),
                None => rows.push((shared, vec![name])),
            }
        }
    }
    rows
}

fn tables() -> String {
    let mut text = String::new();
    for phase in Phase::ALL {
        let ending = match phase.ending() {
            Ending::Never => "no deadline",
            Ending::Free(_) => "then freed",
            Ending::Presume => "then presumed",
            Ending::PresumeIfQpHeld => "then presumed if its QP is held",
        };
        writeln!(text, "\n{phase:?} (``{}``, {ending})", phase.state().name()).unwrap();
        let model = model_of(phase);
        let differences = differences(phase, model);
        if let Some(model) = model {
            let but = if differences.is_empty() {
                ""
            } else {
                ", but for:"
            };
            writeln!(text, "   | As {model:?}{but}").unwrap();
        }
        for (rule, messages) in differences {
            let outcome = match rule {
                Rule::Ignore | Rule::Reopen => format!("*{rule:?}*"),
                Rule::Stay(effect) => format!("*{effect:?}*"),
                Rule::Go(next, effect) => format!("{next:?}, *{effect:?}*"),
            };
            writeln!(text, "   | {}: {outcome}", messages.join(", ")).unwrap();
        }
    }
    text
}

#[test]
fn the_manual_has_the_rules_as_they_are() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, written) = page.split_once(MARK).expect("the page has its mark");
    if env::var_os("BLESS").is_some() {
        return fs::write(PAGE, [introduction, MARK, &tables()].concat()).unwrap();
    }
    assert!(
        written == tables(),
        "the rules have changed; run this test with BLESS=1"
    );
}

/// The deadline is set by the effect, and whether there is one by the phase. The two must agree.
#[test]
fn each_rule_leaves_a_deadline_just_where_the_next_phase_has_one() {
    use crate::core::rules::rule::Effect::*;
    let lasts = |phase: Phase| phase.ending() == Ending::Never;
    for (phase, input) in Phase::ALL
        .into_iter()
        .flat_map(|phase| inputs().map(move |input| (phase, input)))
    {
        let (next, effect) = match rule(phase, input) {
            Rule::Ignore | Rule::Reopen => continue,
            Rule::Stay(effect) => (phase, effect),
            Rule::Go(next, effect) => (next, effect),
        };
        let has_no_deadline = match effect {
            Establish | Keep => true,
            AwaitRtu | AcknowledgeUnseenRep | Reject | AwaitDrep | Hold => false,
            NotePeer | Resend | Extend | Acknowledge | AwaitAnotherRep | Answered | Migrate => {
                lasts(phase)
            }
        };
        assert_eq!(has_no_deadline, lasts(next), "{input:?} in {phase:?}");
    }
}
