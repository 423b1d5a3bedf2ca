// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, wherever they come from. Each is checked as it is read.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{anyhow, bail, Context, Error, Result};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

use crate::host::{self, Host};

pub const NAMES: [&str; 3] = ["quota", "min_hold", "debug"];

pub type Quota = OneTo<{ protocol::MOST_QUOTA }>;
pub type Hold = OneTo<{ protocol::LONGEST_HOLD_SECS }>;

/// A whole number from 1 to `MOST`.
#[derive(Clone, Copy, Serialize)]
pub struct OneTo<const MOST: u32>(pub u32);

impl<const MOST: u32> FromStr for OneTo<MOST> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.parse().ok().filter(|it| (1..=MOST).contains(it));
        (number.map(Self)).ok_or_else(|| anyhow!("{text:?} is not a whole number from 1 to {MOST}"))
    }
}

impl<'de, const MOST: u32> Deserialize<'de> for OneTo<MOST> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct InRange<const MOST: u32>;

        impl<const MOST: u32> Visitor<'_> for InRange<MOST> {
            type Value = OneTo<MOST>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a whole number from 1 to {MOST}")
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                number.to_string().parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                number.to_string().parse().map_err(E::custom)
            }
        }
        input.deserialize_u32(InRange)
    }
}

impl<const MOST: u32> Display for OneTo<MOST> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One that is `None` is left as it is.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub quota: Option<Quota>,
    pub min_hold: Option<Hold>,
    pub debug: Option<bool>,
}

impl Parameters {
    /// Reads words such as `quota=5`.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut parameters = Self::default();
        for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
            parameters.set(name, value)?;
        }
        Ok(parameters)
    }

    pub fn in_force(host: &Host) -> Result<Self> {
        let mut parameters = Self::default();
        for name in NAMES {
            let value = host::read(&host.module().join("parameters").join(name))?;
            parameters.set(name, &value)?;
        }
        Ok(parameters)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let outcome = match name {
            "quota" => value.parse().map(|it| self.quota = Some(it)),
            "min_hold" => value.parse().map(|it| self.min_hold = Some(it)),
            _ => parse_switch(value).map(|it| self.debug = Some(it)),
        };
        outcome.context(name.to_owned())
    }

    /// These, and `fallback`'s where these say nothing.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            quota: self.quota.or(fallback.quota),
            min_hold: self.min_hold.or(fallback.min_hold),
            debug: self.debug.or(fallback.debug),
        }
    }

    fn values(self) -> impl Iterator<Item = (&'static str, u32)> {
        let values = [
            self.quota.map(|it| it.0),
            self.min_hold.map(|it| it.0),
            self.debug.map(u32::from),
        ];
        (NAMES.into_iter().zip(values)).filter_map(|(name, value)| Some((name, value?)))
    }

    /// As modprobe takes them.
    pub fn words(self) -> Vec<String> {
        let word = |(name, value)| format!("{name}={value}");
        self.values().map(word).collect()
    }

    pub fn put_in_force(self, host: &Host) -> Result<()> {
        let directory = host.module().join("parameters");
        let mut values = self.values();
        values.try_for_each(|(name, value)| host::write(&directory.join(name), &value.to_string()))
    }
}

fn parse_switch(text: &str) -> Result<bool> {
    match &*text.to_lowercase() {
        "1" | "y" | "yes" | "on" | "t" | "true" => Ok(true),
        "0" | "n" | "no" | "off" | "f" | "false" => Ok(false),
        _ => bail!("{text:?} is not 0 or 1"),
    }
}
