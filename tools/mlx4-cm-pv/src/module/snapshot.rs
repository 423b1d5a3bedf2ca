// SPDX-License-Identifier: GPL-2.0

//! One reading of the module's files in sysfs.

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{anyhow, Result};

use crate::host::livepatch::{self, Patch, Rival};
use crate::host::pci::{self, PciFunction};
use crate::host::{has_vanished, if_present, inode, list, read, read_number, Host};
use crate::settings::Settings;

pub const ELSEWHERE: &str = "run this in the device's network namespace, as with \
                             'nsenter --target 1 --net --mount' for the host's";

/// A directory of numbers. It is listed, so a newer module's counters show up too.
pub type Counts = BTreeMap<String, u64>;

pub struct Snapshot {
    pub module: Option<Module>,
    pub devices: Vec<Device>,
    pub rivals: Vec<Rival>,
    /// Counters are then missing, since they start from 0 until the saved ones are added.
    pub is_upgrading: bool,
    /// The card is, or may be, in another network namespace.
    pub may_miss_devices: bool,
    /// The mistake in the settings, for which no function has a name.
    pub settings_error: Option<String>,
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
    /// `cm_pv/state`, or else `not-loaded`, `other-namespace` or `virtual-function`.
    pub state: String,
    /// The directory `cm_pv`.
    pub directory: PathBuf,
    /// A number that differs at each attach, while the module has a map for the device.
    pub attach: Option<u64>,
    pub requests: Option<u64>,
    pub statistics: Option<Statistics>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub number: u32,
    pub pci_address: Option<String>,
    pub name: Option<String>,
    pub directory: PathBuf,
    pub quota: u64,
    pub statistics: Statistics,
}

/// Release 0.1.0 has only the first two kinds of counter.
#[derive(Default)]
pub struct Statistics {
    pub by_state: Counts,
    pub total: u64,
    pub peak: u64,
    pub counters: Counts,
    pub drops: Counts,
    pub rejects_sent: Counts,
    pub rejects_received: Counts,
    pub timeouts: Counts,
    pub losses: Counts,
    pub setup: Counts,
}

impl Snapshot {
    /// Reads every mlx4 device, or only the named one.
    pub fn take(host: &Host, only: Option<&str>) -> Result<Self> {
        let mut snapshot = Self::read_all(host, only)?;
        if snapshot.is_upgrading {
            for device in &mut snapshot.devices {
                let functions = device.functions.iter_mut().map(|it| &mut it.statistics);
                (functions.chain(&mut device.statistics)).for_each(Statistics::forget_counters);
            }
        }
        Ok(snapshot)
    }

    /// The same, with the counters even during an upgrade.
    pub fn read_all(host: &Host, only: Option<&str>) -> Result<Self> {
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
        let (was_upgrading, instance) = (host.is_upgrading(), host.instance());
        let names = match only {
            Some(name) => vec![find_device(host, name)?],
            None => device_names(host)?,
        };
        let (settings, settings_error) = match Settings::read(host) {
            Ok(settings) => (settings, None),
            Err(error) => (Settings::default(), Some(format!("{error:#}"))),
        };
        let devices = (names.into_iter()).map(|name| Device::read(host, name, &settings));
        let devices: Vec<_> = devices.collect::<Result<_>>()?;

        let sees_none = !devices.iter().any(|device| device.directory.is_dir());
        let is_hidden = |it: &PciFunction| !it.is_virtual && it.is_hidden();
        Ok(Self {
            module: host.is_loaded().then(|| Module::read(host)).transpose()?,
            rivals: livepatch::rivals(host),
            may_miss_devices: sees_none && host.is_in_other_namespace()
                || PciFunction::all(host).iter().any(is_hidden),
            is_upgrading: was_upgrading || host.is_upgrading() || instance != host.instance(),
            devices,
            settings_error,
        })
    }

    pub fn functions(&self) -> impl Iterator<Item = (&Device, &Function)> {
        (self.devices.iter()).flat_map(|device| device.functions.iter().map(move |it| (device, it)))
    }

    pub fn function_name(&self, device: &str, number: u32) -> Option<&str> {
        let device = self.devices.iter().find(|it| it.name == device)?;
        let function = device.functions.iter().find(|it| it.number == number)?;
        function.name.as_deref()
    }

    /// The attaches that last now.
    pub fn attaches(&self) -> Vec<u64> {
        self.devices.iter().filter_map(|it| it.attach).collect()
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
    fn read(host: &Host, name: String, settings: &Settings) -> Result<Self> {
        let directory = class(host).join(&name);
        let cm_pv = directory.join("cm_pv");
        let mut device = Self {
            name,
            pci_address: pci::address(&directory, 0),
            state: String::new(),
            directory: cm_pv.clone(),
            attach: None,
            requests: None,
            statistics: None,
            functions: Vec::new(),
        };
        if !cm_pv.is_dir() {
            device.state = match (host.is_loaded(), pci::is_virtual(&directory.join("device"))) {
                (_, true) => "virtual-function",
                (true, _) if host.is_in_other_namespace() => "other-namespace",
                (true, _) => "detached",
                (false, _) => "not-loaded",
            }
            .into();
            return Ok(device);
        }

        device.state = read(&cm_pv.join("state"))?;
        device.requests = Some(read_number(&cm_pv.join("requests"))?);
        device.statistics = Some(Statistics::read(&cm_pv)?);
        if matches!(&*device.state, "attached" | "displaced") {
            let functions = cm_pv.join("functions");
            device.attach = inode(&functions);
            for name in list(&functions)? {
                let Ok(number) = name.parse() else { continue };
                let pci_address = pci::address(&directory, number);
                let named = settings.of(pci_address.as_deref());
                let directory = functions.join(name);
                device.functions.push(Function {
                    number,
                    name: named.and_then(|it| it.name.clone()).map(|name| name.0),
                    pci_address,
                    quota: read_number(&directory.join("quota"))?,
                    statistics: Statistics::read(&directory)?,
                    directory,
                });
            }
        }
        Ok(device)
    }

    /// Its entries and request records.
    pub fn items(&self) -> u64 {
        self.statistics.as_ref().map_or(0, |it| it.total) + self.requests.unwrap_or(0)
    }

    /// One of the numbers that release 0.1.0 lacks.
    pub fn figure(&self, name: &str) -> Result<Option<u64>> {
        if_present(read_number(&self.directory.join(name)))
    }

    pub fn is_attached(&self) -> bool {
        self.state == "attached"
    }

    /// Whether the module should have taken this device, and could not.
    pub fn has_failed(&self) -> bool {
        matches!(
            &*self.state,
            "out-of-memory" | "wrong-build" | "displaced" | "too-many-devices" | "failed"
        )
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
                "memory ran out while taking over; free some, then load or upgrade again"
            }
            "wrong-build" => "the module was built for another mlx4_ib; rebuild it for this one",
            "displaced" => "another livepatch has displaced the module; remove that one",
            "too-many-devices" => "the module serves as many devices as it can",
            "failed" => "taking over failed; see dmesg",
            "other-namespace" => ELSEWHERE,
            _ => "this command does not know the device's state; upgrade it",
        })
    }
}

impl Statistics {
    fn read(directory: &Path) -> Result<Self> {
        let entries = directory.join("entries");
        let newer = |name| {
            let folder = directory.join(name);
            match folder.is_dir() {
                true => read_counts(&folder, &[]),
                false => Ok(Counts::new()),
            }
        };
        Ok(Self {
            by_state: read_counts(&entries, &["total", "peak"])?,
            total: read_number(&entries.join("total"))?,
            peak: read_number(&entries.join("peak"))?,
            counters: read_counts(&directory.join("counters"), &[])?,
            rejects_sent: newer("rejects_sent")?,
            rejects_received: newer("rejects_received")?,
            timeouts: newer("timeouts")?,
            losses: newer("losses")?,
            setup: newer("setup")?,
            // Last, so that a directory which has gone meanwhile is not taken for an old one.
            drops: read_counts(&directory.join("drops"), &[])?,
        })
    }

    fn forget_counters(&mut self) {
        *self = Self {
            by_state: mem::take(&mut self.by_state),
            total: self.total,
            peak: self.peak,
            ..Self::default()
        };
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

fn device_names(host: &Host) -> Result<Vec<String>> {
    let class = class(host);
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
    if names.iter().any(|each| each == name) {
        Ok(name.to_owned())
    } else if names.is_empty() && host.is_in_other_namespace() {
        Err(anyhow!("no mlx4 device is named {name} here; {ELSEWHERE}"))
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
