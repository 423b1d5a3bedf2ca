// SPDX-License-Identifier: GPL-2.0

//! The `load` verb.

use std::path::PathBuf;

use anyhow::{ensure, Result};

use crate::control::hand_over::{HandOver, Patience};
use crate::control::saved;
use crate::health::finding::verdict;
use crate::health::{loading, prerequisites};
use crate::host::module_file::ModuleFile;
use crate::host::{switch, Host, MODULE};
use crate::module::device::Device;
use crate::module::snapshot::Snapshot;
use crate::output::{warn, Output};
use crate::settings::parameters::{Parameters, NAMES};
use crate::settings::Settings;

/// Load the module, which takes over from the C code
///
/// It runs check first, applies the settings, and says what serves each device. After an unload or
/// an upgrade that was cut short, it brings the module back with all that it knew. A module that
/// serves is left alone, and one that failed to take a device over tries again.
#[derive(clap::Args)]
pub struct Load {
    /// Load this file, not the installed module
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,

    #[command(flatten)]
    patience: Patience,

    /// quota, min_hold or debug, as a temporary override of the settings
    #[arg(value_name = "NAME=VALUE", value_parser = parse_parameter)]
    parameters: Vec<String>,
}

fn parse_parameter(text: &str) -> Result<String, &'static str> {
    // The kernel would only log a misspelt name, and load the module all the same.
    match text.split_once('=') {
        Some((name, _)) if NAMES.contains(&name) => Ok(text.to_owned()),
        _ => Err("expected quota=N|default, min_hold=SECONDS or debug=0|1"),
    }
}

impl Load {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("load")?;
        let given = Parameters::parse(&self.parameters)?;
        let mut hand_over = HandOver::begin(host, "load", &self.patience)?;
        let settings = Settings::read(host)?;

        let is_inserted = !self.keeps_running_module(host)?;
        if is_inserted {
            let file = self.module.as_deref();
            hand_over.require_room_for(file)?;
            loading::require(host, file)?;
            hand_over.replace(file, given, &settings)?;
        } else {
            enable(host)?;
            saved::resume(host, &settings)?;
        }
        hand_over.configure(given, &settings)?;

        let snapshot = Snapshot::take(host, None)?;
        let outcome = hand_over.report(&snapshot, output);
        let outcome = outcome.and(hand_over.require_nothing_lost());
        let is_short = snapshot.devices.iter().any(Device::is_short_of_memory);
        if is_inserted && is_short && snapshot.attached().next().is_none() {
            // Only the module can count the C code's entries. It has touched none, and goes again.
            hand_over.disable()?;
            hand_over.remove()?;
        }
        outcome
    }

    /// Whether the module that is there is the one to use. If it is enabled, it must be.
    fn keeps_running_module(&self, host: &Host) -> Result<bool> {
        let is_wanted = || {
            let is_running = |file| ModuleFile::read(file).is_ok_and(|file| file.is_running(host));
            self.module.as_deref().is_none_or(is_running)
        };
        if !switch::is_on(host)? {
            return Ok(switch::is_reversible(host) && is_wanted());
        }
        ensure!(
            self.parameters.is_empty() || host.is_upgrading(),
            "{MODULE} is loaded already; change its parameters in {}",
            host.module().join("parameters").display()
        );
        if let Some(file) = &self.module {
            let unused = format!(
                "{MODULE} is loaded already, so {0} was not; \
                 'mlx4-cm-pv upgrade --module {0}' replaces the running module",
                file.display()
            );
            ensure!(is_wanted(), unused);
            warn(unused);
        }
        Ok(true)
    }
}

/// Has a loaded module take over whatever it does not serve.
fn enable(host: &Host) -> Result<()> {
    let devices = Snapshot::take(host, None)?.devices;
    let is_needed = !switch::is_on(host)? || devices.iter().any(Device::is_unserved);
    if is_needed && switch::is_reversible(host) {
        verdict(&prerequisites::to_take_over(host))?;
        switch::turn_on(host)?;
    }
    Ok(())
}
