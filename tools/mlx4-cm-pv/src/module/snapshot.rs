// SPDX-License-Identifier: GPL-2.0

//! One reading of the module's files in sysfs.

use std::path::PathBuf;
use std::thread::sleep;

use anyhow::{bail, Result};

use super::device::{Device, Function, ELSEWHERE};
use crate::host::pci::{self, PciFunction};
use crate::host::{has_vanished, list, read, read_number, switch, Host, POLL_INTERVAL};
use crate::settings::{parameters, Settings};

pub struct Snapshot {
    pub module: Option<Module>,
    pub devices: Vec<Device>,
    /// Counters are then missing, since they start from 0 until the saved ones are added.
    pub is_upgrading: bool,
    /// The card is, or may be, in another network namespace.
    pub may_miss_devices: bool,
    /// The mistake in the settings, for which no function has a name.
    pub settings_error: Option<String>,
}

pub struct Module {
    pub version: String,
    pub is_enabled: bool,
    /// The number in force.
    pub quota: u64,
    pub min_hold: u64,
    pub debug: bool,
}

impl Snapshot {
    /// Reads every mlx4 device, or only the named one.
    pub fn take(host: &Host, only: Option<&str>) -> Result<Self> {
        // Files come and go with a device, an attach or a detach. Start again if one does.
        for _ in 0..10 {
            match Self::read(host, only) {
                Err(error) if has_vanished(&error) => sleep(POLL_INTERVAL),
                outcome => return outcome,
            }
        }
        Self::read(host, only)
    }

    fn read(host: &Host, only: Option<&str>) -> Result<Self> {
        let was_upgrading = host.is_upgrading();
        let instance = host.instance();
        let names = match only {
            Some(name) => vec![find_device(host, name)?],
            None => device_names(host)?,
        };
        let (settings, settings_error) = match Settings::read(host) {
            Ok(settings) => (settings, None),
            Err(error) => (Settings::default(), Some(format!("{error:#}"))),
        };
        let devices = (names.into_iter()).map(|name| Device::read(host, name, &settings));
        let mut devices: Vec<_> = devices.collect::<Result<_>>()?;

        let is_upgrading = was_upgrading || host.is_upgrading() || instance != host.instance();
        for device in &mut devices {
            if is_upgrading || !device.is_attached() {
                let functions = device.functions.iter_mut();
                let of_functions = functions.map(|function| &mut function.statistics);
                for statistics in of_functions.chain(&mut device.statistics) {
                    statistics.withhold_counters();
                }
            }
        }
        Ok(Self {
            module: host.is_loaded().then(|| Module::read(host)).transpose()?,
            may_miss_devices: may_miss_devices(host)?,
            is_upgrading,
            devices,
            settings_error,
        })
    }

    pub fn attached(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter(|device| device.is_attached())
    }

    pub fn device(&self, name: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.name == name)
    }

    pub fn functions(&self) -> impl Iterator<Item = (&Device, &Function)> {
        (self.devices.iter())
            .flat_map(|device| (device.functions.iter()).map(move |function| (device, function)))
    }
}

impl Module {
    fn read(host: &Host) -> Result<Self> {
        Ok(Self {
            version: read(&host.module().join("version"))?,
            is_enabled: switch::is_on(host)?,
            quota: read_number(&parameters::file(host, "quota"))?,
            min_hold: read_number(&parameters::file(host, "min_hold"))?,
            debug: matches!(&*read(&parameters::file(host, "debug"))?, "Y" | "1"),
        })
    }

    pub fn state(&self) -> &'static str {
        match self.is_enabled {
            true => "enabled",
            false => "disabled",
        }
    }
}

/// The directory `cm_pv` of each device that has one.
pub fn directories(host: &Host) -> Result<Vec<PathBuf>> {
    let names = device_names(host)?.into_iter();
    let directories = names.map(|name| host.rdma_devices().join(name).join("cm_pv"));
    Ok(directories.filter(|directory| directory.is_dir()).collect())
}

/// Whether a card is, or may be, in another network namespace.
pub fn may_miss_devices(host: &Host) -> Result<bool> {
    let is_hidden = |card: &PciFunction| !card.is_virtual && card.is_hidden();
    Ok(
        host.is_in_other_namespace() && directories(host)?.is_empty()
            || PciFunction::all(host).iter().any(is_hidden),
    )
}

fn device_names(host: &Host) -> Result<Vec<String>> {
    let class = host.rdma_devices();
    if !class.is_dir() {
        return Ok(Vec::new());
    }
    let mut names = list(&class)?;
    // Another namespace has at most copies of the devices, without the module's files.
    let module_tells = host.is_loaded() && !host.is_in_other_namespace();
    names.retain(|name| {
        let device = class.join(name);
        // udev may have renamed a device after its PCI slot.
        device.join("cm_pv").is_dir()
            || pci::is_mlx4(&device.join("device"))
            || !module_tells && name.starts_with("mlx4_")
    });
    Ok(names)
}

fn find_device(host: &Host, name: &str) -> Result<String> {
    let names = device_names(host)?;
    if names.iter().any(|known| known == name) {
        Ok(name.to_owned())
    } else if names.is_empty() && host.is_in_other_namespace() {
        bail!("no mlx4 device is named {name} here; {ELSEWHERE}")
    } else if names.is_empty() {
        bail!("no mlx4 device is named {name}; this host has none, so check that mlx4_ib is loaded")
    } else {
        let names = names.join(", ");
        bail!("no mlx4 device is named {name}; choose from {names}")
    }
}
