// SPDX-License-Identifier: GPL-2.0

//! The `key=value` words on one side of a line's arrow.

use super::Parsed;
use crate::script::{node_guid, peer_guid, Value, LAST_FUNCTION};
use mad::{Field, Message};

/// A guest's ids and a peer's. The top bit sets them apart from any wire id.
const CONSTANTS: [(&str, u64); 6] = [
    ("A", 0xa1a2_a3a4),
    ("B", 0xb1b2_b3b4),
    ("C", 0xc1c2_c3c4),
    ("X", 0xd1d2_d3d4),
    ("Y", 0xe1e2_e3e4),
    ("Z", 0xf1f2_f3f4),
];
pub(super) const LAST_QPN: u32 = 0xff_ffff;
const WIRE_IDS: [char; 3] = ['P', 'Q', 'R'];
const IDS: [(&str, Field); 2] = [("local", Field::Local), ("remote", Field::Remote)];

/// Keys that take a plain number, with the fields that they set and their largest value.
const NUMBERS: [(&str, &[Field], u64); 12] = [
    ("timeout", &[Field::RemoteTimeout, Field::LocalTimeout], 31),
    ("retries", &[Field::Retries], 15),
    ("about", &[Field::About], 3),
    ("reason", &[Field::Reason], 0xffff),
    ("service", &[Field::Service], 31),
    ("qpn", &[Field::Qpn], LAST_QPN as u64),
    ("xrc_qpn", &[Field::XrcQpn], LAST_QPN as u64),
    ("transport", &[Field::Transport], 3),
    ("tid", &[Field::Tid], u64::MAX),
    ("method", &[Field::Method], 0xff),
    ("base_version", &[Field::BaseVersion], 0xff),
    ("class_version", &[Field::ClassVersion], 0xff),
];

/// Whatever is left once the caller has asked for every key that applies is a mistake.
pub(super) struct Keys<'a> {
    given: Vec<(&'a str, &'a str)>,
    asked: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub(super) fn new(words: &[&'a str]) -> Parsed<Self> {
        let split = |word: &&'a str| {
            word.split_once('=')
                .filter(|(key, value)| !key.is_empty() && !value.is_empty())
                .ok_or_else(|| format!("expected key=value without blanks, found {word:?}"))
        };
        Ok(Self {
            given: words.iter().map(split).collect::<Parsed<_>>()?,
            asked: Vec::new(),
        })
    }

    fn position(&self, key: &str) -> Option<usize> {
        (self.given.iter()).position(|given| given.0.eq_ignore_ascii_case(key))
    }

    fn take(&mut self, key: &'static str) -> Option<&'a str> {
        self.asked.push(key);
        self.position(key).map(|at| self.given.remove(at).1)
    }

    /// Takes the key if its value is `*`.
    pub(super) fn wildcard(&mut self, key: &'static str) -> bool {
        self.position(key).is_some_and(|at| self.given[at].1 == "*") && self.take(key).is_some()
    }

    fn ranged(&mut self, key: &'static str, least: u64, most: u64) -> Parsed<Option<u64>> {
        let read = |word| {
            number(word)
                .filter(|value| (least..=most).contains(value))
                .ok_or_else(|| format!("{key} is a number from {least} to {most}, not {word:?}"))
        };
        self.take(key).map(read).transpose()
    }

    pub(super) fn byte(&mut self, key: &'static str, least: u8, most: u8) -> Parsed<Option<u8>> {
        let value = self.ranged(key, least.into(), most.into())?;
        Ok(value.map(|value| value as u8))
    }

    pub(super) fn word(&mut self, key: &'static str, least: u32, most: u32) -> Parsed<Option<u32>> {
        let value = self.ranged(key, least.into(), most.into())?;
        Ok(value.map(|value| value as u32))
    }

    pub(super) fn function(&mut self, key: &'static str) -> Parsed<Option<u8>> {
        self.byte(key, 0, LAST_FUNCTION)
    }

    /// The fields of a MAD to send.
    pub(super) fn fields(&mut self, message: Message) -> Parsed<Vec<(Field, Value)>> {
        let mut fields = self.results(message)?;
        if fields.iter().any(|&(_, value)| value == Value::Any) {
            return Err("* may stand only in a result".into());
        }
        if let Some(word) = message
            .has(Field::Guid)
            .then(|| self.take("guid"))
            .flatten()
        {
            fields.push((Field::Guid, Value::Number(guid(word)?)));
        }
        for (key, targets, most) in NUMBERS {
            if !message.has(targets[0]) {
                continue;
            }
            if let Some(value) = self.ranged(key, 0, most)? {
                fields.extend(targets.iter().map(|&field| (field, Value::Number(value))));
            }
        }
        Ok(fields)
    }

    /// The fields that a handler may change.
    pub(super) fn results(&mut self, message: Message) -> Parsed<Vec<(Field, Value)>> {
        let mut fields = Vec::new();
        for (key, field) in IDS.into_iter().filter(|id| message.has(id.1)) {
            if let Some(word) = self.take(key) {
                fields.push((field, id(key, word)?));
            }
        }
        Ok(fields)
    }

    pub(super) fn finish(self, place: &str) -> Parsed<()> {
        let Some((key, _)) = self.given.first() else {
            return Ok(());
        };
        if (self.asked.iter()).any(|asked| asked.eq_ignore_ascii_case(key)) {
            return Err(format!("{key} is given twice"));
        }
        let asked = self.asked.join(", ");
        Err(format!("{place} has no key {key:?}; it takes {asked}"))
    }
}

/// Decimal, or hexadecimal after `0x`.
pub(super) fn number(word: &str) -> Option<u64> {
    match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => word.parse().ok(),
    }
}

fn id(key: &str, word: &str) -> Parsed<Value> {
    let name = word.to_ascii_uppercase();
    if let Some(&(_, value)) = CONSTANTS.iter().find(|constant| constant.0 == name) {
        return Ok(Value::Number(value));
    }
    match name.parse() {
        Ok('*') => Ok(Value::Any),
        Ok(letter) if WIRE_IDS.contains(&letter) => Ok(Value::Wire(letter)),
        _ => number(word)
            .filter(|&value| value <= u32::MAX.into())
            .map(Value::Number)
            .ok_or_else(|| {
                format!("{key} is A, B, C, X, Y, Z, P, Q, R or a 32-bit number, not {word:?}")
            }),
    }
}

fn guid(word: &str) -> Parsed<u64> {
    let indexed = |letters: [char; 2]| word.strip_prefix(letters)?.parse().ok();
    (indexed(['G', 'g']).map(peer_guid))
        .or_else(|| indexed(['N', 'n']).map(node_guid))
        .or_else(|| number(word))
        .ok_or_else(|| format!("guid is G1, G2..., N1, N2... or a 64-bit number, not {word:?}"))
}
