// SPDX-License-Identifier: GPL-2.0

//! The `upgrade` verb.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure, Result};

use crate::control::attach;
use crate::control::hand_over::{HandOver, Lost, Patience};
use crate::control::saved::{self, Saved};
use crate::health::checks;
use crate::host::livepatch::Patch;
use crate::host::{Host, NOT_LOADED};
use crate::module::snapshot::{Device, Snapshot, ELSEWHERE};
use crate::output::{mib, Output};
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
        let (file, earlier) = (self.module.as_deref(), Saved::read(host)?);
        ensure!(host.is_loaded() || earlier.is_some(), NOT_LOADED);
        hand_over.require_room_for(file)?;
        check_successor(host, file)?;
        let settings = Settings::read(host)?;

        let (saved, lost) = match earlier {
            Some(saved) if !host.is_loaded() => (saved, Lost::Count(0)),
            earlier => retire(host, &mut hand_over, earlier)?,
        };
        hand_over
            .insert(file, saved.parameters())
            .map_err(|error| {
                anyhow!(
                    "{error:#}; the C code serves, and 'mlx4-cm-pv upgrade' will complete the job"
                )
            })?;
        hand_over.wait_for(Patch::Enabled)?;
        saved.restore(host)?;

        let snapshot = attach::after_attach(host, &settings, true)?;
        hand_over.report(&snapshot, output)?;
        hand_over.require_none(lost)
    }
}

fn check_successor(host: &Host, file: Option<&Path>) -> Result<()> {
    match checks::require(host, file)? {
        Some(module) if module.field("version") == Some("0.1.0") => bail!(
            "{} is release 0.1.0, which cannot take saved state; unload and load to go back to it",
            module.path.display()
        ),
        _ => Ok(()),
    }
}

/// Saves what the running module knows, and removes it.
fn retire(host: &Host, hand_over: &mut HandOver, earlier: Option<Saved>) -> Result<(Saved, Lost)> {
    // An earlier run may have got as far as loading this module, which must then have its due.
    let earlier = match (earlier, Patch::read(host)?) {
        (Some(earlier), Patch::Enabling | Patch::Enabled) => {
            hand_over.wait_for(Patch::Enabled)?;
            earlier.restore(host)?
        }
        (earlier, _) => earlier,
    };
    let snapshot = Snapshot::take(host, None)?;
    ensure!(
        !snapshot.may_miss_devices,
        "a device that is out of sight would lose its state; {ELSEWHERE}"
    );
    let size = saved::size(&snapshot);
    // The old map is freed first, but the kernel may not count those pages as available in time.
    let items: u64 = snapshot.devices.iter().map(Device::items).sum();
    hand_over.require_memory(&snapshot, size + items * protocol::BYTES_PER_ITEM as u64)?;
    let room = rustix::fs::statvfs(host.runtime()).map(|it| it.f_bavail * it.f_frsize)?;
    ensure!(
        size <= room,
        "the saved state needs {} in /run, which has {} free",
        mib(size),
        mib(room)
    );

    let is_first_try = earlier.is_none();
    let mut saved = Saved::begin(host, earlier)?;
    let disabled = (saved.add_listed(host, &snapshot)).and_then(|()| hand_over.disable(&snapshot));
    if disabled.is_err() && is_first_try && Patch::read(host)? == Patch::Enabled {
        // Nothing has changed, so nothing is left to complete.
        saved::discard(host)?;
    }
    let lost = disabled?;
    saved.add_frozen(host, &snapshot)?;
    hand_over.remove()?;
    Ok((saved, lost))
}
