// SPDX-License-Identifier: GPL-2.0

//! The `failures` verb.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde_json::{json, Value};

use crate::host::Host;
use crate::module::device::Port;
use crate::module::filter::{self, Filter};
use crate::module::listing::{self, Line};
use crate::module::snapshot::Snapshot;
use crate::output::{or_dash, table, Output};

const HEADING: [&str; 11] = [
    "AGO",
    "DEVICE",
    "FUNCTION",
    "PORT",
    "PEER",
    "SERVICE",
    "OPENED_BY",
    "COUNT",
    "FIRST",
    "LAST",
    "WHAT HAPPENED",
];

/// List the recent handshakes and disconnects that failed, and why
///
/// The newest is last. Repeats share a row, which has their count and the first and last time in
/// UTC. The module keeps the last 32 rows of each function. A message that got no answer is listed
/// once its sender has stopped resending it, which takes nearly two minutes by default.
#[derive(clap::Args)]
pub struct Failures {
    #[command(flatten)]
    filter: filter::Options,
}

/// A line of the listing, with what is needed to explain it.
struct Failure<'a> {
    line: Line<'a>,
    snapshot: &'a Snapshot,
    read_at: SystemTime,
}

impl Failures {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("failures")?;
        let (mut filter, snapshot) = Filter::new(host, self.filter)?;
        let mut found = Vec::new();
        listing::read(host, &snapshot, "failures", |line| {
            line.require(line.number("ago_ms").and(line.text("cause")).is_some())?;
            if filter.admits(line) {
                found.push((line.whole.to_owned(), SystemTime::now()));
            }
            Ok(())
        })?;
        filter.warn_of_unjudged();

        let mut failures = Vec::new();
        for (line, read_at) in &found {
            failures.push(Failure {
                line: Line::new(line),
                snapshot: &snapshot,
                read_at: *read_at,
            });
        }
        failures.sort_by_key(|failure| Reverse(failure.line.number("ago_ms")));
        if output.json {
            return output.array(failures.iter().map(|failure| Ok(failure.json())));
        }
        let rows: Vec<_> = failures.iter().map(Failure::row).collect();
        let text = table(&HEADING, &rows).join("\n");
        Ok(writeln!(output.stream, "{text}")?)
    }
}

impl Failure<'_> {
    fn row(&self) -> [String; 11] {
        let line = &self.line;
        let text = |key| or_dash(line.text(key));
        let owner = line.owner(self.snapshot);
        [
            or_dash(line.number("ago_ms").map(|ms| format!("{}s", ms / 1000))),
            line.device.into(),
            owner.map_or(text("function"), |function| function.id.describe()),
            text("port"),
            text("peer"),
            line.service(),
            text("opened_by"),
            text("count"),
            or_dash(self.time("first_ago_ms")),
            or_dash(self.time("ago_ms")),
            self.describe(),
        ]
    }

    fn json(&self) -> Value {
        let line = &self.line;
        let own = json!({
            "ago_ms": line.number("ago_ms"),
            "count": line.number("count"),
            "first": self.time("first_ago_ms"),
            "last": self.time("ago_ms"),
            "cause": line.text("cause"),
            "by": line.text("by"),
            "reason": line.number("reason"),
            "resends": line.number("resends"),
            "vlan": self.vlan(),
            "description": self.describe(),
        });
        line.json(self.snapshot, own)
    }

    /// The wall clock's time for a field that says how many milliseconds ago.
    fn time(&self, key: &str) -> Option<String> {
        let ago = Duration::from_millis(self.line.number(key)?);
        let time = self.read_at.checked_sub(ago)?.max(UNIX_EPOCH);
        Some(humantime::format_rfc3339_seconds(time).to_string())
    }

    /// The VLAN that the host now sets for the function on this port.
    fn vlan(&self) -> Option<u16> {
        let index = self.line.number("port")?.checked_sub(1)?;
        *self.line.owner(self.snapshot)?.vlans.get(index as usize)?
    }

    /// What is wrong with the port now. For a connection from before the load, that is any port.
    fn port_trouble(&self) -> Option<String> {
        let number = self.line.number("port");
        let ports = self.snapshot.device(self.line.device)?.ports.iter();
        ports
            .filter(|port| number.is_none_or(|number| number == u64::from(port.number)))
            .find_map(Port::trouble)
    }

    fn describe(&self) -> String {
        let line = &self.line;
        let cause = line.text("cause").unwrap_or_default();
        // A function that gives up has heard nothing, and neither has one that waits for the peer.
        let is_silence = match line.text("by") {
            Some("peer") => {
                cause.starts_with("no_answer_") || matches!(cause, "waiting" | "stalled")
            }
            _ => cause == "given_up",
        };
        let port_trouble = self.port_trouble().filter(|_| is_silence);
        let mut words = what_happened(line, port_trouble.is_none());
        if let Some(trouble) = port_trouble {
            words += &format!("; now this host's {trouble}");
        }
        if let Some(vlan) = self.vlan().filter(|_| is_silence || cause == "lost_vlan") {
            words += &format!("; the host puts this function in VLAN {vlan}");
        }
        words
    }
}

/// Silence is put down to the other end only if this host could have heard it.
fn what_happened(line: &Line, could_hear: bool) -> String {
    let end = line.text("by").unwrap_or("host");
    let cause = line.text("cause").unwrap_or_default();
    if let Some(message) = cause.strip_prefix("no_answer_") {
        let message = message.to_uppercase();
        let resends = line.number("resends").unwrap_or(0);
        let plural = if resends == 1 { "" } else { "s" };
        let whose = match could_hear {
            true => format!(" from the {end}"),
            false => String::new(),
        };
        return format!("no answer{whose} to a {message} after {resends} resend{plural}");
    }
    match cause {
        "rejected" => format!("rejected by the {end}: {}", reason(line.number("reason"))),
        "given_up" => format!("given up by the {end}"),
        "stalled" => format!("the {end} asked for more time, and then never answered"),
        "waiting" => format!("the {end} asked for more time, and has not answered yet"),
        "over_quota" => "over quota".into(),
        "no_memory" => "out of memory".into(),
        "lost_misaddressed" => "lost: addressed to another function".into(),
        "lost_ring_full" => "lost: the driver's ring was full".into(),
        "lost_tunnel_down" => "lost: the function's tunnel was down".into(),
        "lost_pkey" => "lost: the P_Key did not match".into(),
        "lost_vlan" => "lost: the VLAN did not match".into(),
        "lost_other" => "lost: the driver could not send it".into(),
        newer => newer.replace('_', " "),
    }
}

/// The numbers are those of `enum ib_cm_rej_reason`.
fn reason(number: Option<u64>) -> String {
    let words = match number.unwrap_or(0) {
        1 => "no QP",
        3 => "no resources",
        4 => "timeout",
        5 => "unsupported request",
        6 | 7 => "unknown connection id",
        8 => "no listener",
        9 => "wrong transport type",
        10 => "stale connection",
        12..=17 => "bad path",
        18..=23 => "bad alternate path",
        24 | 25 => "redirected",
        26 => "bad MTU",
        27 => "too few responder resources",
        28 => "the application refused",
        29 => "bad RNR retry count",
        30 => "duplicate connection id",
        31 => "unsupported CM version",
        32 | 33 => "bad flow label",
        35 => "unsupported vendor option",
        _ => return format!("reason {}", or_dash(number)),
    };
    words.into()
}
