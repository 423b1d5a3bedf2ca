// SPDX-License-Identifier: GPL-2.0

//! The `load` verb.

use std::path::PathBuf;

use anyhow::{ensure, Result};

use crate::control::attach;
use crate::control::hand_over::{HandOver, Patience};
use crate::control::saved::{self, Saved};
use crate::health::checks;
use crate::host::livepatch::{self, Patch};
use crate::host::{Host, MODULE};
use crate::module::snapshot::Snapshot;
use crate::output::{warn, Output};
use crate::settings::parameters::{Parameters, NAMES};
use crate::settings::Settings;

/// Load the module and wait until it has taken over
///
/// It runs check first, applies the settings, and says what serves each device. It reverses an
/// unload that has not finished, and leaves a module that is in force alone.
#[derive(clap::Args)]
pub struct Load {
    /// Load this file, not the installed module
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,

    #[command(flatten)]
    patience: Patience,

    /// quota, min_hold or debug, in place of what the settings say
    #[arg(value_name = "NAME=VALUE", value_parser = parse_parameter)]
    parameters: Vec<String>,
}

fn parse_parameter(text: &str) -> Result<String, &'static str> {
    // The kernel would only log a misspelt name, and load the module all the same.
    match text.split_once('=') {
        Some((name, _)) if NAMES.contains(&name) => Ok(text.to_owned()),
        _ => Err("expected quota=N, min_hold=SECONDS or debug=0|1"),
    }
}

impl Load {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("load")?;
        let given = Parameters::parse(&self.parameters)?;
        let mut hand_over = HandOver::begin(host, "load", &self.patience)?;
        let (file, patch) = (self.module.as_deref(), Patch::read(host)?);
        let mut saved = Saved::read(host)?;
        let settings = Settings::read(host)?;

        if patch == Patch::Disabled {
            hand_over.require_room_for(file)?;
            checks::require(host, file)?;
            hand_over.remove()?;
            let kept = saved.as_ref().map(Saved::parameters).unwrap_or_default();
            hand_over.insert(file, given.or(kept).or(settings.parameters()))?;
        } else {
            self.refuse_changes(host, patch)?;
        }
        if patch == Patch::Disabling {
            // Entries that have been handed back would return as inherited ones.
            let snapshot = Snapshot::take(host, None)?;
            if hand_over.require_available(saved::size(&snapshot)).is_ok() {
                let begun = Saved::begin(host, saved.take())?;
                saved.insert(begun).add_frozen(host, &snapshot)?;
            }
            livepatch::set_enabled(host, true)?;
        }
        hand_over.wait_for(Patch::Enabled)?;

        let is_resumed = saved.is_some();
        if let Some(saved) = saved {
            saved.restore(host)?;
            given.put_in_force(host)?;
        }
        let snapshot = attach::after_attach(host, &settings, is_resumed)?;
        let outcome = hand_over.report(&snapshot, output);
        let is_short = snapshot
            .devices
            .iter()
            .any(|it| it.state == "out-of-memory");
        if is_short && snapshot.attaches().is_empty() && patch == Patch::Disabled {
            // Only the module can count the C code's entries. It has touched none, and goes again.
            _ = hand_over.disable(&snapshot)?;
            hand_over.remove()?;
        }
        outcome
    }

    /// A module that is there already cannot take another file or other parameters.
    fn refuse_changes(&self, host: &Host, patch: Patch) -> Result<()> {
        ensure!(
            self.parameters.is_empty(),
            "{MODULE} is loaded already; change its parameters in {}",
            host.module().join("parameters").display()
        );
        let Some(file) = self.module.as_deref() else {
            return Ok(());
        };
        let unused = format!(
            "{MODULE} is loaded already, so {0} was not; \
             'mlx4-cm-pv upgrade --module {0}' replaces the running module",
            file.display()
        );
        let is_same = checks::candidate(host, Some(file)).is_ok_and(|it| it.is_running(host));
        ensure!(is_same, unused);
        if patch == Patch::Enabled {
            warn(unused);
        }
        Ok(())
    }
}
