// SPDX-License-Identifier: GPL-2.0

//! The name that an operator gives a function.

use anyhow::{ensure, Error, Result};
use serde::Deserialize;

use crate::host::{list, pci, Host};
use crate::output::is_steering;

const LONGEST: usize = 64;

/// A name that is safe to print, and cannot be taken for a number or an address.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.trim();
        ensure!(
            (1..=LONGEST).contains(&text.chars().count()) && !text.contains(is_steering),
            "a name has 1 to {LONGEST} characters, and no control characters"
        );
        ensure!(
            text.parse::<u32>().is_err() && pci::parse_address(text).is_none(),
            "the name {text:?} would be taken for a function's number or address"
        );
        Ok(Self(text.into()))
    }
}

impl Name {
    /// Why this name would mislead, if it would. Such a name is refused when it is given, and only
    /// pointed out in the file, since a host must not come up unserved for a name.
    pub fn objection(&self, host: &Host) -> Option<String> {
        let Self(name) = self;
        if let Some(character) = name.chars().find(|&character| is_invisible(character)) {
            let code = character.escape_unicode();
            return Some(format!("the name has the invisible character {code}"));
        }
        let devices = list(&host.rdma_devices()).unwrap_or_default();
        // A device has the driver's name until udev renames it.
        let index = name.strip_prefix("mlx4_");
        (devices.contains(name) || index.is_some_and(|index| index.parse::<u32>().is_ok()))
            .then(|| format!("the name {name:?} would be taken for a device's"))
    }
}

fn is_invisible(character: char) -> bool {
    // After a letter, Rust escapes format characters and odd spaces, and leaves accents alone.
    let is_escaped = format!("a{character}").escape_debug().count() > 2;
    // These are fillers, variation selectors and the blank of Braille, which it takes for letters.
    let is_blank = matches!(
        u32::from(character),
        0x34f | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f | 0x2800 | 0x3164
            | 0xfe00..=0xfe0f | 0xffa0 | 0xe0100..=0xe01ef
    );
    !character.is_ascii() && (is_escaped || is_blank)
}
