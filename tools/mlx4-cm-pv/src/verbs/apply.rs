// SPDX-License-Identifier: GPL-2.0

//! The `apply` verb.

use anyhow::Result;
use serde_json::json;

use crate::control::attach::{is_new, quotas};
use crate::host::lock::{Lock, PATIENCE};
use crate::host::Host;
use crate::module::snapshot::{Device, Snapshot};
use crate::output::{warn, Output};
use crate::settings::Settings;

/// Put the settings file in force
///
/// What the file leaves out stays as it is. If it has a mistake, nothing changes.
#[derive(clap::Args)]
pub struct Apply {
    /// Do so only for devices that were attached since the last time, as udev does
    #[arg(long)]
    new: bool,
}

impl Apply {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("apply")?;
        let _lock = Lock::take(host, PATIENCE)?;
        let settings = Settings::read(host)?;
        host.require_loaded()?;
        let snapshot = Snapshot::take(host, None)?;

        // An unfinished upgrade has parameters and quotas of its own to put back.
        let is_due = |it: &Device| !self.new || is_new(host, it) && !host.is_upgrading();
        let mut lines = Vec::new();
        if !self.new || snapshot.devices.iter().any(is_due) {
            settings.parameters().put_in_force(host)?;
            lines = settings.parameters().words();
            lines.extend(quotas(host, &settings, &snapshot, |it, _| is_due(it))?);
            settings.strays(host).iter().for_each(warn);
        }
        output.report(&lines.join("\n"), &json!({ "applied": lines }))
    }
}
