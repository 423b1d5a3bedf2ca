// SPDX-License-Identifier: GPL-2.0

//! The switch that makes the module hand its devices back, and take them over again.
//!
//! Release 0.2.0 was a livepatch. Its switch is the patch's, which cannot be turned on again, and
//! it can be removed only after the kernel has moved every task out of it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure, Result};

use super::{has_vanished, is_errno, livepatch, read_number, wait_until, write, Host, MODULE};

fn own_patch(host: &Host) -> PathBuf {
    livepatch::directory(host).join(MODULE)
}

fn file(host: &Host) -> PathBuf {
    match is_reversible(host) {
        true => host.module().join("enabled"),
        false => own_patch(host).join("enabled"),
    }
}

pub fn is_reversible(host: &Host) -> bool {
    host.module().join("enabled").exists()
}

pub fn is_on(host: &Host) -> Result<bool> {
    match read_number(&file(host)) {
        Err(error) if has_vanished(&error) => Ok(false),
        outcome => Ok(outcome? != 0),
    }
}

/// Takes the devices over, also those that could not be taken before.
pub fn turn_on(host: &Host) -> Result<()> {
    match write(&file(host), "1") {
        // The state of each device then names the conflict.
        Err(error) if is_errno(&error, libc::EBUSY) => Ok(()),
        outcome => outcome,
    }
}

/// Returns when every device has been handed back.
pub fn turn_off(host: &Host) -> Result<()> {
    match write(&file(host), "0") {
        // A livepatch refuses the value that it has already.
        Err(_) if !is_on(host)? => Ok(()),
        Err(error) if is_errno(&error, libc::EBUSY) => {
            bail!("another livepatch is in transition; try again when it has finished")
        }
        outcome => outcome,
    }
}

/// Returns at once unless the module is a livepatch.
pub fn wait_for_livepatch(host: &Host, timeout: Duration) -> Result<()> {
    let transition = own_patch(host).join("transition");
    ensure!(
        wait_until(timeout, || !matches!(read_number(&transition), Ok(1))),
        "a task still holds up the livepatch after {} s; see /proc/*/patch_state, and never force it",
        timeout.as_secs()
    );
    Ok(())
}
