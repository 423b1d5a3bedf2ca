// SPDX-License-Identifier: GPL-2.0

//! A command's `key=value` arguments.

use std::{collections::BTreeMap, ops::RangeInclusive};

use anyhow::{bail, ensure, Context, Result};

/// The arguments that nobody has taken yet.
pub struct Keys<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Keys<'a> {
    pub fn parse(words: &[&'a str]) -> Result<Self> {
        let split = |word: &&'a str| {
            word.split_once('=')
                .with_context(|| format!("'{word}' is not key=value"))
        };
        words.iter().map(split).collect::<Result<_>>().map(Self)
    }

    pub fn optional<T: TryFrom<u64>>(&mut self, key: &str) -> Result<Option<T>> {
        self.0.remove(key).map(|text| number(key, text)).transpose()
    }

    pub fn number<T: TryFrom<u64>>(&mut self, key: &str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    pub fn flag(&mut self, key: &str) -> Result<bool> {
        self.choice(key, &[("no", false), ("yes", true)])
    }

    /// The first of `choices` is the default.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        choose(key, self.0.remove(key).unwrap_or(choices[0].0), choices)
    }

    /// `vf=N` or `vf=FIRST-LAST`; 1 by default.
    pub fn functions(&mut self) -> Result<RangeInclusive<u8>> {
        let text = self.0.remove("vf").unwrap_or("1");
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = number("vf", first)?..=number("vf", last)?;
        ensure!(!range.is_empty(), "vf={text} names no function");
        Ok(range)
    }

    pub fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(key) => bail!("this command has no key '{key}'"),
            None => Ok(()),
        }
    }
}

pub fn choose<T: Copy>(what: &str, text: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|choice| choice.0 == text);
    found.map(|choice| choice.1).with_context(|| {
        let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        format!("{what} is '{text}'; it must be one of {}", names.join(", "))
    })
}

fn number<T: TryFrom<u64>>(key: &str, text: &str) -> Result<T> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let value = value.ok().and_then(|value| T::try_from(value).ok());
    value.with_context(|| format!("{key} is '{text}', which is not a number in range"))
}
