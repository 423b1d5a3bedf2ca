// SPDX-License-Identifier: GPL-2.0

//! The settings file: the parameters, and each function's quota and name.

pub mod name;
pub mod parameters;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::{fchown, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, Context, Error, Result};
use rustix::fs::{fsetxattr, getxattr, listxattr, XattrFlags};
use serde::Deserialize;
use toml_edit::{Document, DocumentMut, Item, Table, TableLike, Value};

use crate::host::{self, if_present, pci, Host};
use crate::output::printable;
use name::Name;
use parameters::{Hold, Parameters, Quota, QuotaChoice};

const VERSION: i64 = 1;
const TEMPLATE: &str = include_str!("../../mlx4-cm-pv.toml");
const LARGEST_MIB: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Checked first, since a later version's fields would be taken for mistakes.
    #[serde(rename = "version")]
    _version: Option<i64>,
    pub quota: Option<Quota>,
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

impl TryFrom<String> for Address {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let address = pci::parse_address(&text).map(Self);
        address.with_context(|| format!("{text:?} is not a PCI address, such as \"0000:03:00.1\""))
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
    let line = 1 + text
        .bytes()
        .take(before)
        .filter(|&byte| byte == b'\n')
        .count();
    // Text pasted from a web page can look right and not be.
    let is_lookalike = |character: &char| "\u{a0}\u{200b}‘’“”".contains(*character);
    let lookalike = (text.lines().nth(line - 1)).and_then(|text| text.chars().find(is_lookalike));
    let hint = lookalike.map(|odd| format!("; retype the character {}", odd.escape_unicode()));
    let (cause, hint) = (printable(cause), hint.unwrap_or_default());
    anyhow!("{}:{line}: {cause}{hint}", path(host).display())
}

impl Settings {
    pub fn read(host: &Host) -> Result<Self> {
        Self::parse(host, &text(host)?)
    }

    fn parse(host: &Host, text: &str) -> Result<Self> {
        let mistake = |span, cause: &str| mistake(host, text, span, cause);
        let document =
            Document::parse(text).map_err(|error| mistake(error.span(), error.message()))?;
        let version = document.get("version");
        if let Some(other) = version.filter(|item| item.as_integer() != Some(VERSION)) {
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
        toml_edit::de::from_str(text).map_err(|error| mistake(error.span(), error.message()))
    }

    pub fn parameters(&self) -> Parameters {
        Parameters {
            quota: self.quota.map(QuotaChoice::Number),
            min_hold: self.min_hold,
            debug: self.debug,
        }
    }

    pub fn of(&self, pci_address: Option<&str>) -> Option<&FunctionSettings> {
        self.function.get(&Address(pci_address?.into()))
    }

    pub fn name_of(&self, pci_address: Option<&str>) -> Option<String> {
        Some(self.of(pci_address)?.name.as_ref()?.0.clone())
    }

    /// Why the function at `address` should not have this name, if there is a reason.
    pub fn objection_to(&self, host: &Host, address: &str, name: &Name) -> Option<String> {
        let is_namesake = |(other, section): &(&Address, &FunctionSettings)| {
            other.0 != address && section.name.as_ref() == Some(name)
        };
        match self.function.iter().find(is_namesake) {
            Some((other, _)) => Some(format!("{} has the name {:?} already", other.0, name.0)),
            None => name.objection(host),
        }
    }

    /// What is valid, and yet may not be what was meant.
    pub fn doubts(&self, host: &Host) -> Vec<String> {
        let cards = pci::PciFunction::all(host);
        let present: Vec<_> = cards.iter().flat_map(|card| card.addresses()).collect();
        let mut doubts = Vec::new();
        for (Address(address), section) in &self.function {
            if !present.contains(address) {
                doubts.push(format!("no mlx4 function is at {address}"));
            }
            let name = section.name.as_ref();
            let objection = name.and_then(|name| self.objection_to(host, address, name));
            doubts.extend(objection.map(|objection| format!("rename {address}: {objection}")));
        }
        let locate = |doubt| format!("{}: {doubt}", path(host).display());
        doubts.into_iter().map(locate).collect()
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
    host::replace(&path, 0o644, |file| {
        if path.exists() {
            copy_access(&path, file.get_ref()).context("cannot keep its owner and mode")?;
        }
        Ok(write!(file, "{document}")?)
    })
}

/// Gives `new` the owner and mode of `old`, and the attributes that hold its ACL and label.
fn copy_access(old: &Path, new: &File) -> Result<()> {
    const XATTR_SIZE_MAX: usize = 1 << 16;
    let metadata = fs::metadata(old)?;
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    new.set_permissions(metadata.permissions())?;

    let mut names = vec![0; XATTR_SIZE_MAX];
    let mut value = vec![0; XATTR_SIZE_MAX];
    // Not every file system has attributes.
    let length = listxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0) {
        if !name.is_empty() {
            let length = getxattr(old, name, &mut value[..])?;
            fsetxattr(new, name, &value[..length], XattrFlags::empty())?;
        }
    }
    Ok(())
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
