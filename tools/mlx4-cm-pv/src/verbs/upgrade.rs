// SPDX-License-Identifier: GPL-2.0

//! The `upgrade` verb.

use std::path::PathBuf;

use anyhow::{bail, ensure, Result};

use crate::control::hand_over::{HandOver, Patience};
use crate::health::loading;
use crate::host::{read, Host, NOT_LOADED};
use crate::module::snapshot::Snapshot;
use crate::output::Output;
use crate::settings::parameters::Parameters;
use crate::settings::Settings;

/// Replace the running module, and keep all that it knows
///
/// Entries, quotas, parameters, counters and failures carry over. The C code serves in between. The
/// new module and the memory are checked first. If it then fails or is killed, nothing is lost, and
/// running it again completes the job.
#[derive(clap::Args)]
pub struct Upgrade {
    /// Change to this file, not to the installed module
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,

    #[command(flatten)]
    patience: Patience,
}

impl Upgrade {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("upgrade")?;
        let mut hand_over = HandOver::begin(host, "upgrade", &self.patience)?;
        ensure!(host.is_loaded() || host.is_upgrading(), NOT_LOADED);
        ensure!(
            !read(&host.module().join("version")).is_ok_and(|version| version == "0.1.0"),
            "release 0.1.0 saves no state; run 'mlx4-cm-pv unload' and then 'mlx4-cm-pv load'"
        );
        let file = self.module.as_deref();
        hand_over.require_room_for(file)?;
        let successor = loading::require(host, file)?;
        if let Some(old) = successor.filter(|module| module.field("livepatch").is_some()) {
            bail!(
                "{} is an earlier release, which cannot take saved state; unload and load to go \
                 back to it",
                old.path.display()
            );
        }
        let settings = Settings::read(host)?;

        hand_over.replace(file, Parameters::default(), &settings)?;
        hand_over.configure(Parameters::default(), &settings)?;
        hand_over.report(&Snapshot::take(host, None)?, output)?;
        hand_over.require_nothing_lost()
    }
}
