// SPDX-License-Identifier: GPL-2.0

//! The `apply` verb.

use anyhow::Result;
use serde_json::json;

use crate::control::origins::{Origins, Outcome};
use crate::control::saved;
use crate::host::lock::{Lock, PATIENCE};
use crate::host::Host;
use crate::module::snapshot::Snapshot;
use crate::output::{warn, Output};
use crate::settings::Settings;

/// Put the settings file in force, and say what that changed
///
/// A value that was removed from the file returns to its default. A temporary override stays, and
/// is pointed out: one from quota --temporary or the arguments of load, or one that was written
/// to sysfs where the file gives no value. If the file has a mistake, nothing changes.
#[derive(clap::Args)]
pub struct Apply {
    /// Do so only if there is a new device, and for its functions alone, as udev does
    #[arg(long)]
    new: bool,
}

impl Apply {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("apply")?;
        let _lock = Lock::take(host, PATIENCE)?;
        let settings = Settings::read(host)?;
        host.require_loaded()?;
        saved::resume(host, &settings)?;

        let mut origins = Origins::read(host);
        let mut devices = Snapshot::take(host, None)?.devices;
        devices.retain(|device| !self.new || origins.is_new(device));
        let mut outcome = Outcome::default();
        if !self.new || !devices.is_empty() {
            origins.apply_parameters(host, &settings, &mut outcome)?;
            for device in &devices {
                origins.apply_quotas(device, &settings, &mut outcome)?;
                if device.is_unserved() {
                    let name = &device.name;
                    warn(format_args!(
                        "{name} gets its quotas when the module serves it"
                    ));
                }
            }
            origins.write(host)?;
            outcome
                .kept
                .iter()
                .chain(&settings.doubts(host))
                .for_each(warn);
        }
        let json = json!({ "applied": outcome.changed, "kept": outcome.kept });
        output.report(&outcome.changed.join("\n"), &json)
    }
}
