// SPDX-License-Identifier: GPL-2.0

//! Decides what becomes of a MAD.

use mad::Message;
use std::{fmt, time::Duration};

/// Where a MAD can come to harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Beyond the physical function: after multiplex and before demux.
    Wire,
    /// Between a function and the physical function: before multiplex and after demux.
    Tunnel,
}

/// One step of a MAD's way. An end that is no function of this card is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub place: Place,
    pub from: Option<u8>,
    pub to: Option<u8>,
}

impl Hop {
    /// The wire.
    pub fn wire(from: Option<u8>, to: Option<u8>) -> Self {
        let place = Place::Wire;
        Self { place, from, to }
    }

    /// A function's tunnel, outbound.
    pub fn tunnel_from(function: u8) -> Self {
        Self {
            place: Place::Tunnel,
            from: Some(function),
            to: None,
        }
    }

    /// A function's tunnel, inbound.
    pub fn tunnel_to(function: u8) -> Self {
        Self {
            place: Place::Tunnel,
            from: None,
            to: Some(function),
        }
    }
}

/// What to do with a MAD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    Drop,
    /// Pass it later, without asking again for this hop.
    Delay(Duration),
    /// Pass it twice.
    Duplicate,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub text: String,
    pub fate: Fate,
    pub messages: Vec<Message>,
    /// Here `None` matches every end.
    pub hop: Hop,
    pub skip: u64,
    pub count: u64,
    pub chance: f64,
    pub random: fastrand::Rng,
    pub matched: u64,
    pub hits: u64,
}

impl Rule {
    fn strikes(&mut self, hop: Hop, message: Message) -> bool {
        let end_matches = |wanted: Option<u8>, end| wanted.is_none() || wanted == end;

        if self.hop.place != hop.place
            || !end_matches(self.hop.from, hop.from)
            || !end_matches(self.hop.to, hop.to)
            || !self.messages.contains(&message)
        {
            return false;
        }
        self.matched += 1;
        let strikes =
            self.matched > self.skip && self.hits < self.count && self.random.f64() < self.chance;
        self.hits += u64::from(strikes);
        strikes
    }
}

/// A list of rules, parsed from [text](crate::SYNTAX). The default is empty.
///
/// It displays as one line a rule, such as `drop RTU count 1: 1 of 3`: the MADs that the rule
/// struck, and those that it matched.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub(crate) rules: Vec<Rule>,
}

impl Faults {
    /// The fate that the first rule to strike gives `mad`. All but CM messages pass.
    pub fn fate(&mut self, hop: Hop, mad: &[u8]) -> Fate {
        let Some(message) = Message::of(mad) else {
            return Fate::Pass;
        };
        self.rules
            .iter_mut()
            .find_map(|rule| rule.strikes(hop, message).then_some(rule.fate))
            .unwrap_or(Fate::Pass)
    }

    /// Adds `more` after the rules already here.
    pub fn append(&mut self, more: Self) {
        self.rules.extend(more.rules);
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rules
            .iter()
            .try_for_each(|rule| writeln!(f, "{}: {} of {}", rule.text, rule.hits, rule.matched))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn struck(rules: &str, hop: Hop, message: Message, mads: usize) -> Vec<usize> {
        let mut faults: Faults = rules.parse().unwrap();
        (0..mads)
            .filter(|_| faults.fate(hop, &mad::Mad::new(message).0) != Fate::Pass)
            .collect()
    }

    #[test]
    fn a_rule_picks_by_message_place_and_end() {
        let out = Hop::wire(Some(1), None);
        for (rule, hop, expected) in [
            ("drop REP", out, true),
            ("drop req,rep from 1", out, true),
            ("drop any", out, true),
            ("drop REQ", out, false),
            ("drop REP from 2", out, false),
            ("drop REP to 1", out, false),
            ("drop REP from 1 to 2", Hop::wire(Some(1), Some(2)), true),
            ("drop REP", Hop::tunnel_from(1), false),
            ("drop REP at tunnel", out, false),
            ("drop REP at tunnel", Hop::tunnel_to(3), true),
            ("drop REP at tunnel to 3", Hop::tunnel_to(3), true),
            ("drop REP at tunnel to 3", Hop::tunnel_from(3), false),
        ] {
            let hits = struck(rule, hop, Message::Rep, 1);
            assert_eq!(!hits.is_empty(), expected, "{rule} on {hop:?}");
        }
    }

    #[test]
    fn skip_and_count_bound_a_rule() {
        let hop = Hop::wire(None, None);
        let hits = struck("drop RTU skip 2 count 3", hop, Message::Rtu, 9);
        assert_eq!(hits, [2, 3, 4]);
    }

    #[test]
    fn chance_follows_its_seed() {
        let run = |rule| struck(rule, Hop::wire(None, None), Message::Req, 100_000);
        let hits = run("drop any chance 1% seed 7");
        assert!((900..1100).contains(&hits.len()), "{}", hits.len());
        assert_eq!(hits, run("drop any chance 1% seed 7"));
        assert_ne!(hits, run("drop any chance 1% seed 8"));
    }

    #[test]
    fn rules_without_a_seed_draw_independently() {
        let mut faults: Faults = "drop REQ chance 50%; drop REP chance 50%".parse().unwrap();
        let mut fate =
            |message: Message| faults.fate(Hop::wire(None, None), &mad::Mad::new(message).0);
        assert!((0..64).any(|_| fate(Message::Req) != fate(Message::Rep)));
    }

    #[test]
    fn the_first_rule_to_strike_decides() {
        let text = "delay 1.5s REQ count 1 # slow\nduplicate REQ count 1; drop REQ";
        let mut faults: Faults = text.parse().unwrap();
        let fates =
            [(); 3].map(|()| faults.fate(Hop::wire(None, None), &mad::Mad::new(Message::Req).0));
        let delay = Fate::Delay(Duration::from_millis(1500));
        assert_eq!(fates, [delay, Fate::Duplicate, Fate::Drop]);
        assert_eq!(
            faults.to_string(),
            "delay 1.5s REQ count 1: 1 of 3\nduplicate REQ count 1: 1 of 2\ndrop REQ: 1 of 1\n"
        );
    }

    #[test]
    fn other_classes_and_runts_pass() {
        let mut faults: Faults = "drop any".parse().unwrap();
        let mut mad = mad::Mad::new(Message::Req).0;
        assert_eq!(faults.fate(Hop::wire(None, None), &mad[..17]), Fate::Pass);
        mad[1] = 0x03;
        assert_eq!(faults.fate(Hop::wire(None, None), &mad), Fate::Pass);
    }
}
