// SPDX-License-Identifier: GPL-2.0

//! Applying the settings once at each attach.
//!
//! `load`, `upgrade` and udev all learn of an attach. The first to act leaves a mark, so that udev
//! does not come late and undo a parameter from the command line, or a quota that an upgrade kept.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::host::{self, Host};
use crate::module::snapshot::{Device, Function, Snapshot};
use crate::settings::Settings;

/// Sees to the attaches that `load` or `upgrade` has brought about, and reads the outcome. Where
/// saved state was restored, a function keeps a quota of its own.
pub fn after_attach(host: &Host, settings: &Settings, is_restored: bool) -> Result<Snapshot> {
    let snapshot = Snapshot::take(host, None)?;
    let default = snapshot.module.as_ref().map(|module| module.quota);
    quotas(host, settings, &snapshot, |device, function| {
        is_new(host, device) && (!is_restored || Some(function.quota) == default)
    })?;
    Snapshot::take(host, None)
}

fn marks(host: &Host) -> PathBuf {
    host.runtime().join("applied")
}

/// Whether the device is attached, and nobody has seen to its settings since.
pub fn is_new(host: &Host, device: &Device) -> bool {
    (device.attach).is_some_and(|attach| !marks(host).join(attach.to_string()).exists())
}

/// Gives the chosen functions their quotas, marks every attach, and says what it set.
pub fn quotas(
    host: &Host,
    settings: &Settings,
    snapshot: &Snapshot,
    is_chosen: impl Fn(&Device, &Function) -> bool,
) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (device, function) in snapshot.functions().filter(|it| is_chosen(it.0, it.1)) {
        let section = settings.of(function.pci_address.as_deref());
        if let Some(quota) = section.and_then(|it| it.quota) {
            host::write(&function.directory.join("quota"), &quota.to_string())?;
            let (name, number) = (&device.name, function.number);
            lines.push(format!("{name}: function {number}: quota={quota}"));
        }
    }

    let marks = marks(host);
    let _ = fs::remove_dir_all(&marks);
    let mut attaches = snapshot.attaches().into_iter();
    fs::create_dir_all(&marks)
        .and_then(|()| attaches.try_for_each(|it| fs::write(marks.join(it.to_string()), "")))
        .with_context(|| format!("cannot write in {}", marks.display()))?;
    Ok(lines)
}
