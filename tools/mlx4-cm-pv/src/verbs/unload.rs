// SPDX-License-Identifier: GPL-2.0

//! The `unload` verb.

use anyhow::Result;
use serde_json::json;

use crate::control::hand_over::{HandOver, Patience};
use crate::control::saved;
use crate::host::{Host, MODULE};
use crate::output::Output;

/// Hand every entry back to the C code and remove the module
///
/// It refuses if memory is too short for that. It abandons an upgrade that has not finished,
/// and succeeds if the module is not loaded.
#[derive(clap::Args)]
pub struct Unload {
    #[command(flatten)]
    patience: Patience,
}

impl Unload {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("unload")?;
        // A package's removal may call this in a tree where nothing can be locked.
        if !host.is_loaded() && !host.is_upgrading() {
            return nothing_to_do(output);
        }
        let mut hand_over = HandOver::begin(host, "unload", &self.patience)?;
        if !host.is_loaded() {
            saved::discard(host)?;
            return nothing_to_do(output);
        }

        hand_over.require_memory(0)?;
        hand_over.disable()?;
        let outcome = hand_over.remove().and_then(|()| saved::discard(host));

        let mut lines = hand_over.log().to_vec();
        let json = json!({ "unloaded": outcome.is_ok(), "log": lines });
        if outcome.is_ok() {
            lines.push(format!("{MODULE} is unloaded; the C code serves"));
        }
        output.report(&lines.join("\n"), &json)?;
        outcome.and(hand_over.require_nothing_lost())
    }
}

fn nothing_to_do(output: &mut Output) -> Result<()> {
    output.report(
        &format!("{MODULE} is not loaded; there is nothing to do"),
        &json!({ "unloaded": false, "log": [] }),
    )
}
