// SPDX-License-Identifier: GPL-2.0

//! Finding the device and the function that the user means.

use anyhow::{anyhow, bail, Result};

use super::device::{Device, Function, Identity, ELSEWHERE};
use super::snapshot::Snapshot;
use crate::host::{pci, Host};

/// Reads the devices for a verb that needs the module to serve one of them.
pub fn served(host: &Host, device: Option<&str>) -> Result<Snapshot> {
    host.require_loaded()?;
    let snapshot = Snapshot::take(host, device)?;
    if snapshot.attached().next().is_none() {
        for device in &snapshot.devices {
            if let Some(reason) = device.reason() {
                bail!("the module does not serve {}: {reason}", device.name);
            }
        }
        if snapshot.may_miss_devices {
            bail!("there is no mlx4 device here; {ELSEWHERE}");
        }
    }
    Ok(snapshot)
}

/// The candidates with this number, PCI address or name. A misspelling is an error.
pub fn choose<T>(
    mut candidates: Vec<T>,
    identity: impl Fn(&T) -> &Identity,
    word: &str,
) -> Result<Vec<T>> {
    let numbers = candidates
        .iter()
        .map(|candidate| identity(candidate).number);
    let Some(last) = numbers.max() else {
        bail!("there is no function {word}, since the module serves no device");
    };
    let address = pci::parse_address(word);
    candidates.retain(|candidate| {
        let id = identity(candidate);
        Ok(id.number) == word.parse()
            || id.name.as_deref() == Some(word)
            || address.is_some() && id.pci_address == address
    });
    if candidates.is_empty() {
        bail!(
            "there is no function {word}; choose from 0 to {last}, or by a name or address that \
             'mlx4-cm-pv quota' shows"
        );
    }
    Ok(candidates)
}

/// The same among the functions that the module serves.
pub fn functions<'a>(
    snapshot: &'a Snapshot,
    word: &str,
) -> Result<Vec<(&'a Device, &'a Function)>> {
    choose(
        snapshot.functions().collect(),
        |(_, function)| &function.id,
        word,
    )
}

/// Refuses a `word` that has chosen several functions.
pub fn only<T>(chosen: Vec<T>, word: &str) -> Result<T> {
    let [only] = <[T; 1]>::try_from(chosen).map_err(|_| {
        anyhow!("several functions are {word}; put the device before it, or give the address")
    })?;
    Ok(only)
}
