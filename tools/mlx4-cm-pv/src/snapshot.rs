// SPDX-License-Identifier: GPL-2.0

//! One reading of the module's files in sysfs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{anyhow, Result};

use crate::host::{has_vanished, link_name, list, read, read_number, Host};
use crate::livepatch::Patch;

/// A directory of numbers. It is listed, so a newer module's counters show up too.
pub type Counts = BTreeMap<String, u64>;

pub struct Snapshot {
    pub module: Option<Module>,
    pub devices: Vec<Device>,
}

pub struct Module {
    pub version: String,
    pub patch: Patch,
    pub quota: u64,
    pub min_hold: u64,
    pub debug: bool,
}

pub struct Device {
    pub name: String,
    pub pci_address: Option<String>,
    /// `cm_pv/state`, or `not-loaded`.
    pub state: String,
    pub requests: Option<u64>,
    pub statistics: Option<Statistics>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub number: u32,
    pub pci_address: Option<String>,
    pub quota: u64,
    pub statistics: Statistics,
}

pub struct Statistics {
    pub by_state: Counts,
    pub total: u64,
    pub peak: u64,
    pub counters: Counts,
    pub drops: Counts,
}

impl Snapshot {
    /// Reads every mlx4 device, or only the named one.
    pub fn take(host: &Host, only: Option<&str>) -> Result<Self> {
        // Files come and go with a device, an attach or a detach. Start again if one does.
        for _ in 0..10 {
            match Self::read(host, only) {
                Err(error) if has_vanished(&error) => sleep(Duration::from_millis(50)),
                outcome => return outcome,
            }
        }
        Self::read(host, only)
    }

    fn read(host: &Host, only: Option<&str>) -> Result<Self> {
        let names = match only {
            Some(name) => vec![find_device(host, name)?],
            None => device_names(host)?,
        };
        let devices = names.into_iter().map(|name| Device::read(host, name));
        Ok(Self {
            module: host.is_loaded().then(|| Module::read(host)).transpose()?,
            devices: devices.collect::<Result<_>>()?,
        })
    }
}

impl Module {
    fn read(host: &Host) -> Result<Self> {
        let directory = host.module();
        Ok(Self {
            version: read(&directory.join("version"))?,
            patch: Patch::read(host)?,
            quota: read_number(&directory.join("parameters/quota"))?,
            min_hold: read_number(&directory.join("parameters/min_hold"))?,
            debug: matches!(&*read(&directory.join("parameters/debug"))?, "Y" | "1"),
        })
    }
}

impl Device {
    fn read(host: &Host, name: String) -> Result<Self> {
        let directory = class(host).join(&name);
        let cm_pv = directory.join("cm_pv");
        let mut device = Self {
            name,
            pci_address: pci_address(&directory, 0),
            state: "not-loaded".to_owned(),
            requests: None,
            statistics: None,
            functions: Vec::new(),
        };
        if !cm_pv.is_dir() {
            return Ok(device);
        }

        device.state = read(&cm_pv.join("state"))?;
        device.requests = Some(read_number(&cm_pv.join("requests"))?);
        device.statistics = Some(Statistics::read(&cm_pv)?);
        if device.is_attached() {
            for name in list(&cm_pv.join("functions"))? {
                let Ok(number) = name.parse() else { continue };
                let function = function_directory(host, &device.name, number);
                device.functions.push(Function {
                    number,
                    pci_address: pci_address(&directory, number),
                    quota: read_number(&function.join("quota"))?,
                    statistics: Statistics::read(&function)?,
                });
            }
        }
        Ok(device)
    }

    pub fn is_attached(&self) -> bool {
        self.state == "attached"
    }

    /// Whether the module should have taken this device, and could not.
    pub fn has_failed(&self) -> bool {
        matches!(&*self.state, "out-of-memory" | "wrong-build")
    }

    /// Why the module does not serve this device, and what to do about it.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match &*self.state {
            "attached" => return None,
            "not-loaded" => "the module is not loaded; run 'mlx4-cm-pv load'",
            "detached" => "the patch is not in force; run 'mlx4-cm-pv load'",
            "virtual-function" => {
                "this is a virtual function; load the module on the physical function's host"
            }
            "no-sriov" => "SR-IOV is off, so there are no ids to translate",
            "out-of-memory" => {
                "memory ran out while taking over; free some, then unload and load again"
            }
            "wrong-build" => "the module was built for another mlx4_ib; rebuild it for this one",
            _ => "this command does not know the device's state; upgrade it",
        })
    }

    pub fn function(&self, number: u32) -> Result<&Function> {
        let name = &self.name;
        if let Some(reason) = self.reason() {
            return Err(anyhow!("the module does not serve {name}: {reason}"));
        }
        let last = self.functions.last().map_or(0, |last| last.number);
        let found = self.functions.iter().find(|each| each.number == number);
        found.ok_or_else(|| anyhow!("{name} has no function {number}; choose from 0 to {last}"))
    }
}

impl Statistics {
    fn read(directory: &Path) -> Result<Self> {
        let entries = directory.join("entries");
        Ok(Self {
            by_state: read_counts(&entries, &["total", "peak"])?,
            total: read_number(&entries.join("total"))?,
            peak: read_number(&entries.join("peak"))?,
            counters: read_counts(&directory.join("counters"), &[])?,
            drops: read_counts(&directory.join("drops"), &[])?,
        })
    }
}

fn read_counts(directory: &Path, except: &[&str]) -> Result<Counts> {
    list(directory)?
        .into_iter()
        .filter(|name| !except.contains(&name.as_str()))
        .map(|name| read_number(&directory.join(&name)).map(|count| (name, count)))
        .collect()
}

fn class(host: &Host) -> PathBuf {
    host.path("sys/class/infiniband")
}

pub fn function_directory(host: &Host, device: &str, function: u32) -> PathBuf {
    class(host).join(format!("{device}/cm_pv/functions/{function}"))
}

/// Function 0 is the PF, and function N is the PCI core's VF N - 1.
fn pci_address(device: &Path, function: u32) -> Option<String> {
    let pf = device.join("device");
    if link_name(&pf.join("subsystem"))? != "pci" {
        return None;
    }
    match function.checked_sub(1) {
        None => link_name(&pf),
        Some(vf) => link_name(&pf.join(format!("virtfn{vf}"))),
    }
}

fn device_names(host: &Host) -> Result<Vec<String>> {
    let class = class(host);
    if !class.is_dir() {
        return Ok(Vec::new());
    }
    let mut names = list(&class)?;
    if host.is_loaded() {
        names.retain(|name| class.join(name).join("cm_pv").is_dir());
    } else {
        // udev may have renamed a device after its PCI slot.
        let driver = |name: &str| link_name(&class.join(name).join("device/driver"));
        names.retain(|name| name.starts_with("mlx4_") || driver(name) == Some("mlx4_core".into()));
    }
    Ok(names)
}

fn find_device(host: &Host, name: &str) -> Result<String> {
    let names = device_names(host)?;
    if names.iter().any(|each| each == name) {
        Ok(name.to_owned())
    } else if names.is_empty() {
        Err(anyhow!(
            "no mlx4 device is named {name}; this host has none, so check that mlx4_ib is loaded"
        ))
    } else {
        let names = names.join(", ");
        Err(anyhow!(
            "no mlx4 device is named {name}; choose from {names}"
        ))
    }
}
