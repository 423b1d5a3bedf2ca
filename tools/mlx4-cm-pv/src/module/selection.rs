// SPDX-License-Identifier: GPL-2.0

//! Finding what the user means by a function, and filtering listings.

use std::net::IpAddr;

use anyhow::{anyhow, bail, Result};

use crate::host::{pci, Host};
use crate::module::listing::Line;
use crate::module::snapshot::{Device, Function, Snapshot, ELSEWHERE};
use crate::output::services;
use crate::output::warn;

/// Reads the devices for a verb that needs the module to serve one of them.
pub fn served(host: &Host, device: Option<&str>) -> Result<Snapshot> {
    host.require_loaded()?;
    let snapshot = Snapshot::take(host, device)?;
    if snapshot.attaches().is_empty() {
        let mut reasons = (snapshot.devices.iter()).filter_map(|it| Some((&it.name, it.reason()?)));
        if let Some((name, reason)) = reasons.next() {
            bail!("the module does not serve {name}: {reason}");
        } else if snapshot.may_miss_devices {
            bail!("there is no mlx4 device here; {ELSEWHERE}");
        }
    }
    Ok(snapshot)
}

/// The functions with this number, PCI address or name. A misspelling is an error.
pub fn functions<'a>(
    snapshot: &'a Snapshot,
    word: &str,
) -> Result<Vec<(&'a Device, &'a Function)>> {
    let (number, address) = (word.parse().ok(), pci::parse_address(word));
    let is_meant = |(_, it): &(_, &Function)| {
        Some(it.number) == number
            || it.name.as_deref() == Some(word)
            || address.is_some() && it.pci_address == address
    };
    let found: Vec<_> = snapshot.functions().filter(is_meant).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    Err(match snapshot.functions().map(|(_, it)| it.number).max() {
        Some(last) => anyhow!(
            "there is no function {word}; choose from 0 to {last}, or by a name or address that \
             'mlx4-cm-pv quota' shows"
        ),
        None => anyhow!("there is no function {word}, since the module serves no device"),
    })
}

pub fn one_function<'a>(snapshot: &'a Snapshot, word: &str) -> Result<(&'a Device, &'a Function)> {
    match functions(snapshot, word)?[..] {
        [only] => Ok(only),
        _ => bail!("several functions are {word}; put the device before it, or give the address"),
    }
}

/// The options that `connections` and `failures` share.
#[derive(clap::Args)]
pub struct Filter {
    /// Only this device's
    #[arg(short, long)]
    device: Option<String>,

    /// Only this function's: a number (0 is the PF), a name or a PCI address
    #[arg(short, long)]
    function: Option<String>,

    /// Only those with this IP address or GID at the other end
    #[arg(short, long, value_name = "ADDRESS", value_parser = parse_peer)]
    peer: Option<IpAddr>,

    /// Only those for this port, or for a service such as nvme, nfs, iser, srp, rds or ipoib
    #[arg(long, value_parser = services::parse)]
    service: Option<String>,
}

/// An address has several spellings, so it is compared as a number.
fn parse_peer(text: &str) -> Result<IpAddr, &'static str> {
    let address = text.parse().map(|it: IpAddr| it.to_canonical());
    address.map_err(|_| "expected an IP address or a GID, such as 192.0.2.2 or fe80::2:c903:0:1")
}

impl Filter {
    /// Reads the devices, and returns them with the test that a line must pass.
    pub fn prepare(self, host: &Host) -> Result<(Snapshot, impl Fn(&Line) -> bool)> {
        let snapshot = served(host, self.device.as_deref())?;
        snapshot.settings_error.iter().for_each(warn);
        let owner = |(device, it): (&Device, &Function)| (device.name.clone(), it.number);
        let owners: Option<Vec<_>> = match &self.function {
            Some(word) => Some(functions(&snapshot, word)?.into_iter().map(owner).collect()),
            None => None,
        };
        let is_number = (self.function.as_ref()).is_some_and(|it| it.parse::<u32>().is_ok());
        let admits = move |line: &Line| {
            // A number means that function of any device.
            let is_owner = |(device, function): &(String, u32)| {
                Some(*function) == line.function() && (is_number || device == line.device)
            };
            let is_service = |wanted: &str| {
                (line.text("service"))
                    .is_some_and(|it| it == wanted || services::name(it) == Some(wanted))
            };
            let peer = || line.text("peer").and_then(|it| parse_peer(it).ok());
            self.device.as_deref().is_none_or(|it| it == line.device)
                && owners.as_ref().is_none_or(|it| it.iter().any(is_owner))
                && self.peer.is_none_or(|it| peer() == Some(it))
                && self.service.as_deref().is_none_or(is_service)
        };
        Ok((snapshot, admits))
    }
}
