// SPDX-License-Identifier: GPL-2.0

//! Reads a scenario file.

mod keys;
mod text;
mod time;

use crate::script::{Action, Change, Line, Outcome, Scenario, Sending, Value, Way};
use keys::{Keys, LAST_QPN};
use mad::Message;
use protocol::MOST_QUOTA;
use std::collections::HashMap;
use std::fmt;

/// A mistake in a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for Error {}

/// The result of reading part of a line; the caller knows which line.
type Parsed<T> = Result<T, String>;

/// A caller need read no more of a file than this, and one byte.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 1_000_000;
const MAX_STEPS: u64 = 1_000_000;
/// An error quotes the word that is wrong.
const MAX_WORD: usize = 200;

pub fn parse(file: &[u8]) -> Result<Vec<Scenario>, Error> {
    let mut scenarios: Vec<Scenario> = Vec::new();
    let mut headings = HashMap::new();

    for (number, text) in (1..).zip(bounded_text(file)?.lines()) {
        let at = |cause| Error {
            line: number,
            cause,
        };
        let spaced = text::without_comment(text).replace("->", " -> ");
        let words: Vec<&str> = spaced.split_whitespace().collect();
        let Some((first, rest)) = words.split_first() else {
            continue;
        };
        if let Some(long) = words.iter().find(|word| word.len() > MAX_WORD) {
            let start: String = long.chars().take(20).collect();
            return Err(at(format!(
                "the word that starts {start:?} has over {MAX_WORD} bytes"
            )));
        }

        if first.eq_ignore_ascii_case("scenario") {
            let name = name(rest).map_err(at)?;
            if let Some(earlier) = headings.insert(name.clone(), number) {
                return Err(at(format!("line {earlier} already has the name '{name}'")));
            }
            scenarios.push(Scenario {
                name,
                fresh: false,
                lines: Vec::new(),
            });
        } else if let Some(scenario) = scenarios.last_mut() {
            if first.eq_ignore_ascii_case("fresh") {
                nothing_after("fresh", rest).map_err(at)?;
                scenario.fresh = true;
            } else {
                scenario.lines.push(line(number, first, rest).map_err(at)?);
            }
        } else {
            return Err(at(format!("expected 'scenario NAME', found {first:?}")));
        }
    }

    if scenarios.is_empty() {
        return Err(Error {
            line: 1,
            cause: "the file has no 'scenario NAME' line".into(),
        });
    }
    for scenario in &scenarios {
        check(scenario, headings[&scenario.name])?;
    }
    Ok(scenarios)
}

fn bounded_text(file: &[u8]) -> Result<String, Error> {
    if file.len() > MAX_BYTES {
        let cause = format!("a file may have at most {} MiB", MAX_BYTES >> 20);
        return Err(Error { line: 1, cause });
    }
    let text = text::decode(file);
    if text.lines().nth(MAX_LINES).is_some() {
        return Err(Error {
            line: MAX_LINES + 1,
            cause: format!("a file may have at most {MAX_LINES} lines"),
        });
    }
    Ok(text)
}

fn name(words: &[&str]) -> Parsed<String> {
    match words {
        [name] if !name.contains(char::is_control) => Ok(name.to_string()),
        _ => Err("a scenario's name is one word, such as lost-rtu".into()),
    }
}

fn nothing_after(word: &str, rest: &[&str]) -> Parsed<()> {
    match rest.first() {
        Some(extra) => Err(format!("nothing may follow '{word}', found {extra:?}")),
        None => Ok(()),
    }
}

fn line(number: usize, time: &str, words: &[&str]) -> Parsed<Line> {
    const VERBS: &str =
        "out, in, in-roce, reset, create-qp, destroy-qp, quota, attach, detach or upgrade";

    let (start, interval, count) = time::schedule(time)?;
    let Some((verb, rest)) = words.split_first() else {
        return Err(format!("the time must be followed by {VERBS}"));
    };
    let action = match verb.to_ascii_lowercase().as_str() {
        way @ ("out" | "in" | "in-roce") => exchange(way, rest)?,
        verb @ ("reset" | "create-qp" | "destroy-qp" | "quota") => about_function(verb, rest)?,
        verb @ ("attach" | "detach") if count > 1 => return Err(format!("{verb} cannot repeat")),
        "attach" => nothing_after("attach", rest).map(|()| Action::Change(Change::Attach))?,
        "detach" => nothing_after("detach", rest).map(|()| Action::Change(Change::Detach))?,
        "upgrade" => nothing_after("upgrade", rest).map(|()| Action::Change(Change::Upgrade))?,
        _ => return Err(format!("expected {VERBS}, found {verb:?}")),
    };
    Ok(Line {
        number,
        text: format!("{time} {}", words.join(" ")),
        start,
        interval,
        count,
        action,
    })
}

fn about_function(verb: &str, words: &[&str]) -> Parsed<Action> {
    let mut keys = Keys::new(words)?;
    let missing = |key| format!("{verb} needs {key}");
    let function = keys.function("vf")?.ok_or(missing("vf=N"))?;
    let action = match verb {
        "reset" => Action::Reset { function },
        "quota" => {
            let entries = keys.word("entries", 1, MOST_QUOTA)?;
            let entries = entries.ok_or(missing("entries=K"))?;
            Action::Quota { function, entries }
        }
        _ => {
            let qpn = keys.word("qpn", 0, LAST_QPN)?.ok_or(missing("qpn=Q"))?;
            match verb {
                "create-qp" => Action::CreateQp { function, qpn },
                _ => Action::DestroyQp { function, qpn },
            }
        }
    };
    keys.finish(verb)?;
    Ok(action)
}

fn exchange(way: &str, words: &[&str]) -> Parsed<Action> {
    let Some(arrow) = words.iter().position(|&word| word == "->") else {
        return Err("the result is missing; end the line with -> pass, -> drop or -> any".into());
    };
    let sending = sending(way, &words[..arrow])?;
    let outcome = outcome(&sending, &words[arrow + 1..])?;
    Ok(Action::Send(sending, outcome))
}

fn sending(way_name: &str, words: &[&str]) -> Parsed<Sending> {
    let message = message(words.first().unwrap_or(&""))?;
    let mut keys = Keys::new(&words[1..])?;
    let way = match way_name {
        "out" => Way::Out {
            function: keys.function("vf")?.ok_or("out needs its sender, vf=N")?,
        },
        "in" => Way::In {
            grh: keys.function("grh")?.unwrap_or(0),
        },
        _ => Way::InRoce,
    };
    let sending = Sending {
        way,
        message,
        port: keys.byte("port", 1, 2)?.unwrap_or(1),
        fill: keys.byte("fill", 0, u8::MAX)?.unwrap_or(0),
        to: match message {
            Message::Req => keys.byte("to", 0, u8::MAX)?,
            _ => None,
        },
        fields: keys.fields(message)?,
    };
    keys.finish(&format!("'{way_name} {message}'"))?;
    Ok(sending)
}

fn message(word: &str) -> Parsed<Message> {
    let named = Message::KNOWN
        .iter()
        .find(|row| word.eq_ignore_ascii_case(row.2));
    let numbered = || keys::number(word)?.try_into().ok();
    named
        .map(|row| row.0)
        .or_else(|| numbered().map(Message::from_attribute))
        .ok_or_else(|| {
            let names = Message::KNOWN.map(|row| row.2).join(", ");
            format!("expected a message ({names}) or an attribute id, found {word:?}")
        })
}

fn outcome(sending: &Sending, words: &[&str]) -> Parsed<Outcome> {
    let (verdict, rest) = words.split_first().unwrap_or((&"", &[]));
    match verdict.to_ascii_lowercase().as_str() {
        "drop" => nothing_after("drop", rest).map(|()| Outcome::Drop),
        "any" => nothing_after("any", rest).map(|()| Outcome::Any),
        "pass" => {
            let mut keys = Keys::new(rest)?;
            let function = match sending.way {
                Way::In { .. } if !keys.wildcard("vf") => keys.function("vf")?,
                _ => None,
            };
            let fields = keys.results(sending.message)?;
            keys.finish("this line's result")?;
            Ok(Outcome::Pass { function, fields })
        }
        _ => Err(format!(
            "expected pass, drop or any after ->, found {verdict:?}"
        )),
    }
}

/// Finds the mistakes that no one line shows.
fn check(scenario: &Scenario, heading: usize) -> Result<(), Error> {
    let fail = |line, cause| Err(Error { line, cause });
    let mut lines: Vec<&Line> = scenario.lines.iter().collect();
    let (mut bound, mut steps) = (Vec::new(), 0);

    if !(lines.iter()).any(|line| matches!(line.action, Action::Send(..))) {
        return fail(heading, format!("'{}' sends no message", scenario.name));
    }
    lines.sort_by_key(|line| line.start);
    for line in lines {
        steps += u64::from(line.count);
        if steps > MAX_STEPS {
            let cause = format!("a scenario may have at most {MAX_STEPS} steps");
            return fail(line.number, cause);
        }
        let Action::Send(sending, outcome) = &line.action else {
            continue;
        };
        for (_, value) in &sending.fields {
            if let (Value::Wire(letter), false) = (value, bound.contains(value)) {
                let cause = format!("{letter} is sent before any result has named it");
                return fail(line.number, cause);
            }
        }
        if let Outcome::Pass { fields, .. } = outcome {
            for &(_, value) in fields {
                if matches!(value, Value::Wire(_)) && !bound.contains(&value) {
                    bound.push(value);
                }
            }
        }
    }
    check_qps(scenario)?;
    check_changes(scenario)
}

/// A card's QP has one owner at a time, and only that function can destroy it.
fn check_qps(scenario: &Scenario) -> Result<(), Error> {
    let mut owners = HashMap::new();
    let names_qp = |line: &Line| {
        matches!(
            line.action,
            Action::CreateQp { .. } | Action::DestroyQp { .. }
        )
    };
    if !scenario.lines.iter().any(names_qp) {
        return Ok(());
    }
    for (_, line) in scenario.steps() {
        let cause = match line.action {
            Action::CreateQp { function, qpn } => match owners.insert(qpn, function) {
                Some(owner) if owner != function => {
                    format!("function {owner} still holds QP {qpn:#x} by then")
                }
                _ => continue,
            },
            Action::DestroyQp { function, qpn } if owners.remove(&qpn) != Some(function) => {
                format!("function {function} does not hold QP {qpn:#x} by then")
            }
            _ => continue,
        };
        return Err(Error {
            line: line.number,
            cause,
        });
    }
    Ok(())
}

/// Each change must find the code serving that it replaces.
fn check_changes(scenario: &Scenario) -> Result<(), Error> {
    let mut server = None;
    let changes = |line: &Line| matches!(line.action, Action::Change(_));
    if !scenario.lines.iter().any(changes) {
        return Ok(());
    }
    for (_, line) in scenario.steps() {
        let Action::Change(change) = line.action else {
            continue;
        };
        if (server.replace(change.after())).is_some_and(|server| server != change.before()) {
            let cause = match change {
                Change::Upgrade => "upgrade needs the module, which is detached by then",
                Change::Attach => "attach and detach must alternate; the module is loaded by then",
                Change::Detach => "attach and detach must alternate; the C code serves by then",
            };
            return Err(Error {
                line: line.number,
                cause: cause.into(),
            });
        }
    }
    Ok(())
}
