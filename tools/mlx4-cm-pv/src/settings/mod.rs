// SPDX-License-Identifier: GPL-2.0

//! The settings file: the parameters, and each function's quota and name.

pub mod parameters;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{anyhow, ensure, Context, Error, Result};
use serde::Deserialize;
use toml_edit::{Document, DocumentMut, Item, Table, TableLike, Value};

use crate::host::{self, if_present, pci, Host};
use crate::output::{is_steering, printable};
use crate::settings::parameters::{Hold, Parameters, Quota};

const VERSION: i64 = 1;
const TEMPLATE: &str = include_str!("../../mlx4-cm-pv.toml");
const LARGEST_MIB: u64 = 1;
const LONGEST_NAME: usize = 64;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Checked first, since a later version's fields would be taken for mistakes.
    #[serde(rename = "version")]
    _version: Option<i64>,
    quota: Option<Quota>,
    min_hold: Option<Hold>,
    debug: Option<bool>,
    #[serde(default)]
    function: BTreeMap<Address, FunctionSettings>,
}

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a section with a name, a quota or both"
)]
pub struct FunctionSettings {
    pub name: Option<Name>,
    pub quota: Option<Quota>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
struct Address(String);

/// A function's name, which is safe to print and cannot be taken for a number or an address.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Address {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let address = pci::parse_address(&text).map(Self);
        address.with_context(|| format!("{text:?} is not a PCI address, such as \"0000:03:00.1\""))
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.trim();
        ensure!(
            (1..=LONGEST_NAME).contains(&text.chars().count()) && !text.contains(is_steering),
            "a name has 1 to {LONGEST_NAME} characters, and no control characters"
        );
        ensure!(
            text.parse::<u32>().is_err() && pci::parse_address(text).is_none(),
            "the name {text:?} would be taken for a function's number or address"
        );
        Ok(Self(text.into()))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.to_owned().try_into()
    }
}

pub fn path(host: &Host) -> PathBuf {
    host.path("etc/mlx4-cm-pv.toml")
}

/// A missing file is one that says nothing.
fn text(host: &Host) -> Result<String> {
    let Some(bytes) = if_present(host::read_within(&path(host), LARGEST_MIB))? else {
        return Ok(TEMPLATE.into());
    };
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    match text.find('\u{fffd}').filter(|_| is_damaged) {
        None => Ok(text.into()),
        Some(at) => {
            let cause = format!("this is not {}; save the file as UTF-8", encoding.name());
            Err(mistake(host, &text, Some(at..at), &cause))
        }
    }
}

fn mistake(host: &Host, text: &str, span: Option<Range<usize>>, cause: &str) -> Error {
    let before = span.map_or(0, |span| span.start);
    let line = 1 + text.bytes().take(before).filter(|&it| it == b'\n').count();
    // Text pasted from a web page can look right and not be.
    let is_lookalike = |it: &char| "\u{a0}\u{200b}‘’“”".contains(*it);
    let lookalike = (text.lines().nth(line - 1)).and_then(|it| it.chars().find(is_lookalike));
    let hint = lookalike.map(|it| format!("; retype the character {}", it.escape_unicode()));
    let (cause, hint) = (printable(cause), hint.unwrap_or_default());
    anyhow!("{}:{line}: {cause}{hint}", path(host).display())
}

impl Settings {
    pub fn read(host: &Host) -> Result<Self> {
        Self::parse(host, &text(host)?)
    }

    fn parse(host: &Host, text: &str) -> Result<Self> {
        let mistake = |span, cause: &str| mistake(host, text, span, cause);
        let document = Document::parse(text).map_err(|it| mistake(it.span(), it.message()))?;
        let version = document.get("version");
        if let Some(other) = version.filter(|it| it.as_integer() != Some(VERSION)) {
            let cause = format!("this command reads only version = {VERSION}, with no quotes");
            return Err(mistake(other.span(), &cause));
        }

        // TOML refuses a repeated key, but an address has several spellings.
        let mut addresses = Vec::new();
        let functions = document.get("function").and_then(Item::as_table_like);
        for (key, section) in functions.into_iter().flat_map(TableLike::iter) {
            if let Some(address) = pci::parse_address(key) {
                if addresses.contains(&address) {
                    let cause = format!("{address} has a section already");
                    return Err(mistake(section.span(), &cause));
                }
                addresses.push(address);
            }
        }
        toml_edit::de::from_str(text).map_err(|it| mistake(it.span(), it.message()))
    }

    pub fn parameters(&self) -> Parameters {
        Parameters {
            quota: self.quota,
            min_hold: self.min_hold,
            debug: self.debug,
        }
    }

    pub fn of(&self, pci_address: Option<&str>) -> Option<&FunctionSettings> {
        self.function.get(&Address(pci_address?.into()))
    }

    /// Says which sections are for no function of this host's, since they may be misspelt.
    pub fn strays(&self, host: &Host) -> Option<String> {
        let functions = pci::PciFunction::all(host);
        let present: Vec<_> = functions.iter().flat_map(|it| it.addresses()).collect();
        let mut strays: Vec<_> = self.function.keys().map(|it| &*it.0).collect();
        strays.retain(|&address| !present.iter().any(|it| it == address));
        let (path, list) = (path(host), strays.join(", "));
        (!strays.is_empty()).then(|| format!("{}: no mlx4 function is at {list}", path.display()))
    }
}

/// Sets or removes keys in a function's section, and keeps the rest of the file as it is.
pub fn edit(host: &Host, address: &str, changes: &[(&str, Option<Value>)]) -> Result<()> {
    let text = text(host)?;
    Settings::parse(host, &text)?;
    let mut document: DocumentMut = text.parse()?;
    let section = section(&mut document, address).context("the settings have no such section")?;
    for (key, value) in changes {
        match (value.clone(), section.get_mut(key)) {
            (Some(mut value), Some(Item::Value(old))) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            (Some(value), _) => drop(section.insert(key, value.into())),
            (None, _) => drop(section.remove(key)),
        }
    }

    // The file may be a link into a repository of configuration.
    let path = fs::canonicalize(path(host)).unwrap_or_else(|_| path(host));
    let mode = fs::metadata(&path).map_or(0o644, |old| old.permissions().mode());
    host::replace(&path, mode, |file| {
        file.get_ref()
            .set_permissions(PermissionsExt::from_mode(mode))?;
        Ok(write!(file, "{document}")?)
    })
}

fn section<'a>(document: &'a mut DocumentMut, address: &str) -> Option<&'a mut dyn TableLike> {
    if !document.contains_key("function") {
        let mut parent = Table::new();
        parent.set_implicit(true);
        document.insert("function", parent.into());
    }
    let functions = document.get("function")?.as_table_like()?;
    let mut keys = functions.iter().map(|(key, _)| key.to_owned());
    let known = keys.find(|key| pci::parse_address(key).as_deref() == Some(address));
    drop(keys);

    let key = known.clone().unwrap_or(address.into());
    if known.is_none() {
        let mut section = Table::new();
        if document["function"].is_table() {
            // Comments at the file's end belong to what is above them, not to the new section.
            let comments = document.trailing().as_str().unwrap_or_default();
            section.decor_mut().set_prefix(format!("{comments}\n"));
            document.set_trailing("");
        }
        let functions = document["function"].as_table_like_mut()?;
        functions.insert(&key, section.into());
    }
    document["function"][&key].as_table_like_mut()
}
