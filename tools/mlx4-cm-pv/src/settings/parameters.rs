// SPDX-License-Identifier: GPL-2.0

//! The module's parameters, wherever they come from. Each is checked as it is read.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{anyhow, bail, Context, Error, Result};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

use crate::host::{self, if_present, Host};

pub const NAMES: [&str; 3] = ["quota", "min_hold", "debug"];

pub type Quota = OneTo<{ protocol::MOST_QUOTA }>;
pub type Hold = OneTo<{ protocol::LONGEST_HOLD_SECS }>;

/// A whole number from 1 to `MOST`.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct OneTo<const MOST: u32>(pub u32);

impl<const MOST: u32> FromStr for OneTo<MOST> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text
            .parse()
            .ok()
            .filter(|number| (1..=MOST).contains(number));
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

/// A quota as an operator gives it. The default is no number, since it follows the card.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum QuotaChoice {
    Default,
    #[serde(untagged)]
    Number(Quota),
}

impl FromStr for QuotaChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "default" => Ok(Self::Default),
            number => number.parse().map(Self::Number),
        }
    }
}

impl Display for QuotaChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Number(quota) => quota.fmt(f),
        }
    }
}

/// One that is `None` is left as it is.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub quota: Option<QuotaChoice>,
    pub min_hold: Option<Hold>,
    pub debug: Option<bool>,
}

/// The file that sets a parameter.
pub fn file(host: &Host, name: &str) -> PathBuf {
    host.module().join("parameters").join(name)
}

impl Parameters {
    /// What the module starts with.
    pub const DEFAULT: Self = Self {
        quota: Some(QuotaChoice::Default),
        min_hold: Some(OneTo(30)),
        debug: Some(false),
    };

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
            parameters.set(name, &host::read(&file(host, name))?)?;
        }
        // The parameter reads as a number even while it follows the card.
        if let Some(choice) = if_present(host::read(&host.module().join("quota_override")))? {
            parameters.set("quota", &choice)?;
        }
        Ok(parameters)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let outcome = match name {
            "quota" => value.parse().map(|quota| self.quota = Some(quota)),
            "min_hold" => value.parse().map(|hold| self.min_hold = Some(hold)),
            _ => parse_switch(value).map(|is_on| self.debug = Some(is_on)),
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

    /// One of [`NAMES`], as its file takes it.
    pub fn get(self, name: &str) -> Option<String> {
        match name {
            "quota" => self.quota.map(|quota| quota.to_string()),
            "min_hold" => self.min_hold.map(|hold| hold.to_string()),
            _ => self.debug.map(|is_on| u8::from(is_on).to_string()),
        }
    }

    /// The name and value of each that is given.
    pub fn given(self) -> impl Iterator<Item = (&'static str, String)> {
        (NAMES.into_iter()).filter_map(move |name| Some((name, self.get(name)?)))
    }

    /// As modprobe takes them.
    pub fn words(self) -> Vec<String> {
        let word = |(name, value)| format!("{name}={value}");
        self.given().map(word).collect()
    }

    pub fn put_in_force(self, host: &Host) -> Result<()> {
        let in_force = Self::in_force(host)?;
        for (name, value) in self.given() {
            if in_force.get(name).as_ref() != Some(&value) {
                host::write(&file(host, name), &value)?;
            }
        }
        Ok(())
    }
}

fn parse_switch(text: &str) -> Result<bool> {
    match &*text.to_lowercase() {
        "1" | "y" | "yes" | "on" | "t" | "true" => Ok(true),
        "0" | "n" | "no" | "off" | "f" | "false" => Ok(false),
        _ => bail!("{text:?} is not 0 or 1"),
    }
}
