// SPDX-License-Identifier: GPL-2.0

//! The `connections` verb. Its memory does not grow with the number of entries.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::{Context, Result};
use protocol::State;
use serde_json::{json, Value};

use crate::host::Host;
use crate::module::filter::{self, Filter};
use crate::module::listing::{self, parse_id, Line, STATES};
use crate::module::snapshot::Snapshot;
use crate::output::{or_dash, Columns, Output};

const HEADING: [&str; 14] = [
    "DEVICE",
    "FUNCTION",
    "SL_CM_ID",
    "PV_CM_ID",
    "PEER_CM_ID",
    "STATE",
    "EXPIRES",
    "QP",
    "PEER",
    "SERVICE",
    "OPENED_BY",
    "PORT",
    "AGE",
    "NAME",
];

/// A longer list goes to a temporary file.
const LONGEST_IN_MEMORY: usize = 1 << 20;

/// List the live entries
///
/// It lists those that match every option given. One that is made or freed meanwhile may or may
/// not be among them. If a device is detached meanwhile, it fails and prints none.
///
/// QP says whether the function still has the entry's queue pair: it is held, gone, or reused by a
/// newer connection. A function that is full gives up an entry of the last two kinds.
#[derive(clap::Args)]
pub struct Connections {
    #[command(flatten)]
    filter: filter::Options,

    /// Only those in this state
    #[arg(short, long, value_parser = STATES.map(State::name))]
    state: Option<String>,

    /// Only those whose queue pair is gone or reused
    #[arg(long)]
    lost_qp: bool,

    /// Only those with this sl, pv or peer id (0x...)
    #[arg(short, long, value_parser = parse_id)]
    id: Option<u32>,
}

impl Connections {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("connections")?;
        let (mut filter, snapshot) = Filter::new(host, self.filter)?;

        // All is read before any is printed, so that a slow reader cannot hold the module's file
        // open, or be left with part of the list.
        let mut spool = BufWriter::new(tempfile::spooled_tempfile(LONGEST_IN_MEMORY));
        let no_room = "cannot hold the list in a temporary file; set TMPDIR";
        let mut columns = Columns::default();
        columns.fit(&HEADING);
        listing::read(host, &snapshot, "entries", |line| {
            let ids = ["sl_cm_id", "pv_cm_id", "peer_cm_id"].map(|key| line.id(key));
            let state = line.text("state");
            line.require(ids[0].and(ids[1]).and(line.function()).and(state).is_some())?;
            if (self.state.as_deref()).is_none_or(|wanted| state == Some(wanted))
                && self.id.is_none_or(|id| ids.contains(&Some(id)))
                && (!self.lost_qp || matches!(line.text("qp"), Some("gone" | "reused")))
                && filter.admits(line)
            {
                columns.fit(&row(line, &snapshot));
                writeln!(spool, "{}", line.whole).context(no_room)?;
            }
            Ok(())
        })?;
        let mut spool = (spool.into_inner().map_err(io::Error::from)).context(no_room)?;
        spool.rewind()?;
        filter.warn_of_unjudged();

        let lines = BufReader::new(spool).lines();
        if output.json {
            return output.array(lines.map(|line| Ok(json(&Line::new(&line?), &snapshot))));
        }
        writeln!(output.stream, "{}", columns.line(&HEADING))?;
        for line in lines {
            let row = row(&Line::new(&line?), &snapshot);
            writeln!(output.stream, "{}", columns.line(&row))?;
        }
        Ok(())
    }
}

fn row(line: &Line, snapshot: &Snapshot) -> [String; 14] {
    let text = |key| line.text(key).unwrap_or("-").to_owned();
    let seconds = |key| or_dash(line.text(key).map(|number| format!("{number}s")));
    [
        line.device.into(),
        text("function"),
        text("sl_cm_id"),
        text("pv_cm_id"),
        text("peer_cm_id"),
        text("state"),
        seconds("expires"),
        text("qp"),
        text("peer"),
        line.service(),
        text("opened_by"),
        text("port"),
        seconds("age"),
        or_dash(line.function_name(snapshot)),
    ]
}

fn json(line: &Line, snapshot: &Snapshot) -> Value {
    let own = json!({
        "sl_cm_id": line.text("sl_cm_id"),
        "pv_cm_id": line.text("pv_cm_id"),
        "peer_cm_id": line.text("peer_cm_id"),
        "state": line.text("state"),
        "expires": line.number("expires"),
        "qp": line.text("qp"),
        "age": line.number("age"),
    });
    line.json(snapshot, own)
}
