// SPDX-License-Identifier: GPL-2.0

//! Reads fault rules.

use crate::{fault::Rule, Fate, Faults, Hop, Place};
use mad::Message;
use std::{error::Error, fmt, str::FromStr, time::Duration};

/// The rules' syntax, for a program's help.
pub const SYNTAX: &str = "\
A fault rule is an action, the messages that it applies to, and any options:

  drop MESSAGES | duplicate MESSAGES | delay TIME MESSAGES

  MESSAGES         'any', or CM messages with commas between, such as REQ,REP
  TIME             such as 250ms or 70s
  at wire|tunnel   the wire (the default), or between a function and the PF
  from N, to N     only MADs that function N sends, or is to receive
  skip N           spare the first N that match
  count N          stop after N were struck
  chance P%        strike at random, repeatably; 'seed N' picks the sequence

Semicolons or lines separate rules. The first rule to strike decides.";

const LONGEST_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A rule that makes no sense, and why.
#[derive(Debug, PartialEq, Eq)]
pub struct ParseError {
    rule: String,
    cause: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fault rule '{}': {}", self.rule, self.cause)
    }
}

impl Error for ParseError {}

impl FromStr for Faults {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let rules = text
            .lines()
            .map(|line| line.split_once('#').map_or(line, |(rules, _)| rules))
            .flat_map(|line| line.split(';'))
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(|text| {
                rule(text).map_err(|cause| ParseError {
                    rule: text.into(),
                    cause,
                })
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { rules })
    }
}

fn rule(text: &str) -> Result<Rule, String> {
    let mut words = text.split_whitespace();
    let fate = match words.next().unwrap_or_default() {
        "drop" => Fate::Drop,
        "duplicate" => Fate::Duplicate,
        "delay" => Fate::Delay(time(words.next().ok_or("the time is missing")?)?),
        other => return Err(format!("'{other}' is not drop, delay or duplicate")),
    };
    let mut rule = Rule {
        text: text.into(),
        fate,
        messages: messages(words.next().ok_or("name the messages, or say 'any'")?)?,
        hop: Hop::wire(None, None),
        skip: 0,
        count: u64::MAX,
        chance: 1.0,
        random: fastrand::Rng::with_seed(default_seed(text)),
        matched: 0,
        hits: 0,
    };

    let mut given = Vec::new();
    while let Some(option) = words.next() {
        if given.contains(&option) {
            return Err(format!("'{option}' is given twice"));
        }
        given.push(option);
        let value = words.next().ok_or(format!("'{option}' needs a value"));
        match option {
            "at" => rule.hop.place = place(value?)?,
            "from" => rule.hop.from = Some(function(value?)?),
            "to" => rule.hop.to = Some(function(value?)?),
            "skip" => rule.skip = number(value?)?,
            "count" => rule.count = number(value?)?,
            "chance" => rule.chance = chance(value?)?,
            "seed" => rule.random.seed(number(value?)?),
            _ => {
                return Err(format!(
                    "'{option}' is not at, from, to, skip, count, chance or seed"
                ))
            }
        }
    }
    if rule.hop.place == Place::Tunnel && rule.hop.from.is_some() && rule.hop.to.is_some() {
        return Err("a tunnel has one function; give 'from' or 'to'".into());
    }
    if given.contains(&"seed") && !given.contains(&"chance") {
        return Err("'seed' does nothing without 'chance'".into());
    }
    Ok(rule)
}

/// With one seed for all, two rules would strike in step.
fn default_seed(text: &str) -> u64 {
    text.bytes().fold(0, |seed, byte| {
        seed.wrapping_mul(31).wrapping_add(byte.into())
    })
}

fn messages(list: &str) -> Result<Vec<Message>, String> {
    if list == "any" {
        return Ok(Message::all().collect());
    }
    let message = |name| {
        Message::all()
            .find(|message| message.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let known = Message::all()
                    .map(Message::name)
                    .collect::<Vec<_>>()
                    .join(", ");
                format!("'{name}' is not one of {known}")
            })
    };
    list.split(',').map(message).collect()
}

fn place(word: &str) -> Result<Place, String> {
    match word {
        "wire" => Ok(Place::Wire),
        "tunnel" => Ok(Place::Tunnel),
        _ => Err(format!("'{word}' is not wire or tunnel")),
    }
}

fn function(word: &str) -> Result<u8, String> {
    word.parse()
        .ok()
        .filter(|&function| function < 128)
        .ok_or_else(|| format!("'{word}' is not a function from 0 to 127"))
}

fn number(word: &str) -> Result<u64, String> {
    word.parse()
        .map_err(|_| format!("'{word}' is not a whole number"))
}

fn chance(word: &str) -> Result<f64, String> {
    word.strip_suffix('%')
        .and_then(|percent| percent.parse::<f64>().ok())
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or_else(|| format!("'{word}' is not a chance from 0% to 100%"))
}

fn time(word: &str) -> Result<Duration, String> {
    [("ms", 1000.0), ("s", 1.0)]
        .into_iter()
        .find_map(|(unit, per_second)| {
            let amount: f64 = word.strip_suffix(unit)?.parse().ok()?;
            Duration::try_from_secs_f64(amount / per_second).ok()
        })
        .filter(|&time| time <= LONGEST_DELAY)
        .ok_or_else(|| format!("'{word}' is not a time such as 250ms or 70s, of at most a day"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_rule_and_the_cause() {
        for (rule, cause) in [
            ("lose REQ", "'lose' is not drop, delay or duplicate"),
            ("drop", "name the messages"),
            ("drop REQ,ACK", "'ACK' is not one of REQ, MRA,"),
            ("delay", "the time is missing"),
            ("delay REQ", "'REQ' is not a time"),
            ("delay -1s REQ", "'-1s' is not a time"),
            ("delay 1e18s REQ", "'1e18s' is not a time"),
            ("drop REQ at home", "'home' is not wire or tunnel"),
            ("drop REQ from 128", "'128' is not a function"),
            ("drop REQ count", "'count' needs a value"),
            ("drop REQ count -1", "'-1' is not a whole number"),
            ("drop REQ count 1 count 2", "'count' is given twice"),
            ("drop REQ chance 0.5", "'0.5' is not a chance"),
            ("drop REQ chance NaN%", "'NaN%' is not a chance"),
            ("drop REQ seed 1", "'seed' does nothing"),
            ("drop REQ twice", "'twice' is not at, from,"),
            ("drop REQ at tunnel from 1 to 2", "a tunnel has one"),
        ] {
            let error = format!("drop any; {rule}").parse::<Faults>().unwrap_err();
            let expected = format!("fault rule '{rule}': {cause}");
            assert!(error.to_string().starts_with(&expected), "{error}");
        }
    }

    #[test]
    fn blanks_and_comments_are_no_rules() {
        let faults: Faults = " ;\n# drop any; drop REQ\n".parse().unwrap();
        assert!(faults.rules.is_empty());
    }
}
