// SPDX-License-Identifier: GPL-2.0

//! The `failures` verb.

use std::cmp::Reverse;

use anyhow::Result;
use serde_json::{json, Value};

use crate::host::Host;
use crate::module::listing::{self, Line};
use crate::module::selection::Filter;
use crate::module::snapshot::Snapshot;
use crate::output::{or_dash, table, Output};

const HEADING: [&str; 8] = [
    "AGO",
    "DEVICE",
    "FUNCTION",
    "PORT",
    "PEER",
    "SERVICE",
    "OPENED_BY",
    "WHAT HAPPENED",
];

/// List the recent handshakes and disconnects that failed, and why
///
/// The newest is last. The module keeps the last 32 of each function. A message that got no answer
/// is listed once its sender has stopped resending it, which takes nearly two minutes by default.
#[derive(clap::Args)]
pub struct Failures {
    #[command(flatten)]
    filter: Filter,
}

impl Failures {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("failures")?;
        let (snapshot, admits) = self.filter.prepare(host)?;
        let mut found = Vec::new();
        listing::read(host, &snapshot, "failures", |line| {
            line.require(line.number("ago_ms").and(line.text("cause")).is_some())?;
            found.extend(admits(line).then(|| line.whole.to_owned()));
            Ok(())
        })?;
        let mut lines: Vec<_> = found.iter().map(|line| Line::new(line)).collect();
        lines.sort_by_key(|line| Reverse(line.number("ago_ms")));

        if output.json {
            return output.array(lines.iter().map(|line| Ok(json(line, &snapshot))));
        }
        let rows: Vec<_> = lines.iter().map(|line| row(line, &snapshot)).collect();
        let text = table(HEADING, &rows).join("\n");
        Ok(writeln!(output.stream, "{text}")?)
    }
}

fn row(line: &Line, snapshot: &Snapshot) -> [String; 8] {
    let text = |key| or_dash(line.text(key));
    let name = line.function_name(snapshot).map(|it| format!(" ({it})"));
    [
        or_dash(line.number("ago_ms").map(|ms| format!("{}s", ms / 1000))),
        line.device.into(),
        text("function") + &name.unwrap_or_default(),
        text("port"),
        text("peer"),
        line.service(),
        text("opened_by"),
        describe(line),
    ]
}

fn json(line: &Line, snapshot: &Snapshot) -> Value {
    let own = json!({
        "ago_ms": line.number("ago_ms"),
        "cause": line.text("cause"),
        "by": line.text("by"),
        "reason": line.number("reason"),
        "resends": line.number("resends"),
        "description": describe(line),
    });
    line.json(snapshot, own)
}

fn describe(line: &Line) -> String {
    let end = line.text("by").unwrap_or("host");
    let cause = line.text("cause").unwrap_or_default();
    if let Some(message) = cause.strip_prefix("no_answer_") {
        let (message, resends) = (message.to_uppercase(), line.number("resends").unwrap_or(0));
        let plural = if resends == 1 { "" } else { "s" };
        return format!("no answer from the {end} to a {message} after {resends} resend{plural}");
    }
    match cause {
        "rejected" => format!("rejected by the {end}: {}", reason(line.number("reason"))),
        "given_up" => format!("given up by the {end}"),
        "stalled" => format!("the {end} asked for more time, and then never answered"),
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
