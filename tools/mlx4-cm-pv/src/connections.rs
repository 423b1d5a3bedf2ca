// SPDX-License-Identifier: GPL-2.0

//! The `connections` verb. It holds one line at a time, however many entries there are.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};

use anyhow::{anyhow, bail, Context, Result};
use clap::ArgMatches;
use serde_json::{json, Value};

use crate::host::Host;
use crate::snapshot::Snapshot;
use crate::Output;

/// A line of the debugfs file.
struct Entry<'a> {
    device: &'a str,
    function: u32,
    sl_cm_id: u32,
    pv_cm_id: u32,
    state: &'a str,
    peer_cm_id: Option<u32>,
    expires: Option<u32>,
}

struct Filter<'a> {
    device: Option<&'a str>,
    function: Option<u32>,
    state: Option<&'a str>,
    id: Option<u32>,
}

/// Reads an id as the log prints it, or in decimal.
pub fn parse_id(text: &str) -> Result<u32, &'static str> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    }
    .map_err(|_| "expected a 32-bit number, such as 0x1234abcd")
}

fn hex(id: u32) -> String {
    format!("{id:#010x}")
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let device = words.next()?;
        // Fields that a newer module adds are passed over.
        let mut field = |key: &str| words.find_map(|w| w.strip_prefix(key)?.strip_prefix('='));
        let optional = |value| match value {
            "-" => Some(None),
            _ => parse_id(value).ok().map(Some),
        };
        Some(Self {
            device,
            function: field("function")?.parse().ok()?,
            sl_cm_id: parse_id(field("sl_cm_id")?).ok()?,
            pv_cm_id: parse_id(field("pv_cm_id")?).ok()?,
            state: field("state")?,
            peer_cm_id: optional(field("peer_cm_id")?)?,
            expires: optional(field("expires")?)?,
        })
    }

    fn row(&self) -> String {
        row([
            self.device,
            &self.function.to_string(),
            &hex(self.sl_cm_id),
            &hex(self.pv_cm_id),
            &self.peer_cm_id.map_or("-".into(), hex),
            self.state,
            &self.expires.map_or("-".into(), |left| format!("{left}s")),
        ])
    }

    fn json(&self) -> Value {
        json!({
            "device": self.device,
            "function": self.function,
            "sl_cm_id": hex(self.sl_cm_id),
            "pv_cm_id": hex(self.pv_cm_id),
            "peer_cm_id": self.peer_cm_id.map(hex),
            "state": self.state,
            "expires": self.expires,
        })
    }
}

fn row([device, function, sl, pv, peer, state, expires]: [&str; 7]) -> String {
    format!("{device:<10}  {function:<8}  {sl:<10}  {pv:<10}  {peer:<10}  {state:<11}  {expires}")
}

impl Filter<'_> {
    fn admits(&self, entry: &Entry) -> bool {
        let ids = [Some(entry.sl_cm_id), Some(entry.pv_cm_id), entry.peer_cm_id];
        self.device.is_none_or(|device| device == entry.device)
            && self.function.is_none_or(|number| number == entry.function)
            && self.state.is_none_or(|state| state == entry.state)
            && self.id.is_none_or(|id| ids.contains(&Some(id)))
    }

    /// Keeps a misspelt device or function from looking like one with no connections.
    fn check(&self, host: &Host) -> Result<()> {
        let devices = Snapshot::take(host, self.device)?.devices;
        let mut refusal = None;
        for device in &devices {
            match device.function(self.function.unwrap_or(0)) {
                Ok(_) => return Ok(()),
                Err(error) if device.is_attached() || refusal.is_none() => refusal = Some(error),
                Err(_) => {}
            }
        }
        refusal.map_or(Ok(()), Err)
    }
}

fn open(host: &Host) -> Result<File> {
    let debugfs = host.path("sys/kernel/debug");
    let path = debugfs.join("mlx4_cm_pv/entries");
    File::open(&path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "debugfs is not mounted; run 'mount -t debugfs none {}'",
            debugfs.display()
        ),
        _ => anyhow!(error).context(format!("cannot open {}", path.display())),
    })
}

pub fn run(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    let filter = Filter {
        device: args.get_one("device").map(String::as_str),
        function: args.get_one("function").copied(),
        state: args.get_one("state").map(String::as_str),
        id: args.get_one("id").copied(),
    };
    host.require_root("connections")?;
    host.require_loaded()?;
    filter.check(host)?;
    let lines = BufReader::with_capacity(1 << 16, open(host)?).lines();

    let stream: &mut dyn Write = output.stream;
    if output.json {
        write!(stream, "[")?;
    } else {
        let heading = row([
            "DEVICE",
            "FUNCTION",
            "SL_CM_ID",
            "PV_CM_ID",
            "PEER_CM_ID",
            "STATE",
            "EXPIRES",
        ]);
        writeln!(stream, "{heading}")?;
    }
    let mut separator = "";
    for line in lines {
        let line = line.context("the list of entries broke off")?;
        let Some(entry) = Entry::parse(&line) else {
            bail!("cannot understand the entry {line:?}; use the module's version of this command");
        };
        if !filter.admits(&entry) {
            continue;
        }
        if output.json {
            write!(stream, "{separator}\n{}", entry.json())?;
            separator = ",";
        } else {
            writeln!(stream, "{}", entry.row())?;
        }
    }
    if output.json {
        writeln!(stream, "\n]")?;
    }
    Ok(())
}
