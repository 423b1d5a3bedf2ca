// SPDX-License-Identifier: GPL-2.0

//! The module's files in debugfs. Each line has a device's name, and then `KEY=VALUE` fields.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{anyhow, ensure, Context, Result};
use protocol::State;
use serde_json::{json, Value};

use super::device::Function;
use super::snapshot::Snapshot;
use crate::host::{inode, Host, MODULE};
use crate::output::or_dash;
use crate::output::services;

pub const STATES: [State; 9] = [
    State::ReqSent,
    State::RepRcvd,
    State::MraSent,
    State::RepSent,
    State::Presumed,
    State::Established,
    State::Closing,
    State::Sidr,
    State::Inherited,
];

const CHANGED: &str = "a device was detached while the list was read; try again";

pub struct Line<'a> {
    pub whole: &'a str,
    pub device: &'a str,
    fields: Vec<(&'a str, &'a str)>,
}

/// Reads an id as the log prints it, or in decimal.
pub fn parse_id(text: &str) -> Result<u32, &'static str> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    }
    .map_err(|_| "expected a 32-bit number, such as 0x1234abcd")
}

impl<'a> Line<'a> {
    pub fn new(whole: &'a str) -> Self {
        let mut words = whole.split_ascii_whitespace();
        Self {
            whole,
            device: words.next().unwrap_or_default(),
            fields: words.filter_map(|word| word.split_once('=')).collect(),
        }
    }

    /// A field that the module does not know, or that an older one lacks, is `None`.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.fields.iter().find(|field| field.0 == key)?;
        Some(*value).filter(|&value| value != "-")
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.text(key)?.parse().ok()
    }

    pub fn id(&self, key: &str) -> Option<u32> {
        parse_id(self.text(key)?).ok()
    }

    pub fn function(&self) -> Option<u32> {
        self.id("function")
    }

    pub fn owner<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s Function> {
        let number = self.function()?;
        let mut functions = snapshot.device(self.device)?.functions.iter();
        functions.find(|function| function.id.number == number)
    }

    pub fn function_name<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s str> {
        self.owner(snapshot)?.id.name.as_deref()
    }

    pub fn service(&self) -> String {
        or_dash(self.text("service").map(services::describe))
    }

    /// The fields that entries and failures share, and then `own`.
    pub fn json(&self, snapshot: &Snapshot, mut own: Value) -> Value {
        let service = self.text("service");
        own["device"] = json!(self.device);
        own["function"] = json!(self.function());
        own["name"] = json!(self.function_name(snapshot));
        own["peer"] = json!(self.text("peer"));
        own["service"] = json!(service);
        own["service_name"] = json!(service.and_then(services::name));
        own["opened_by"] = json!(self.text("opened_by"));
        own["port"] = json!(self.number("port"));
        own
    }

    pub fn require(&self, is_understood: bool) -> Result<()> {
        ensure!(
            is_understood,
            "cannot understand the line {:?}; use the module's version of this command",
            self.whole
        );
        Ok(())
    }
}

fn open(host: &Host, name: &str) -> Result<File> {
    let debugfs = host.path("sys/kernel/debug");
    let path = debugfs.join(MODULE).join(name);
    File::open(&path).map_err(|error| match error.kind() {
        ErrorKind::NotFound if !host.is_loaded() => anyhow!(CHANGED),
        ErrorKind::NotFound => anyhow!(
            "debugfs is not mounted; run 'mount -t debugfs none {}'",
            debugfs.display()
        ),
        _ => anyhow!(error).context(format!("cannot open {}", path.display())),
    })
}

/// Visits each line of a file. It fails unless the attaches of `snapshot` outlast the reading,
/// since the list would be short.
pub fn read(
    host: &Host,
    snapshot: &Snapshot,
    name: &str,
    mut visit: impl FnMut(&Line) -> Result<()>,
) -> Result<()> {
    for line in BufReader::with_capacity(1 << 16, open(host, name)?).lines() {
        let line = line.map_err(|error| match error.raw_os_error() {
            Some(libc::ESTALE | libc::EIO) => anyhow!(CHANGED),
            _ => error.into(),
        });
        let line = line.with_context(|| format!("the list of {name} broke off"))?;
        if !line.is_empty() {
            visit(&Line::new(&line))?;
        }
    }
    for device in snapshot.attached() {
        let attach = inode(&device.directory.join("functions"));
        ensure!(attach == device.attach, CHANGED);
    }
    Ok(())
}
