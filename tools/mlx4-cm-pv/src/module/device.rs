// SPDX-License-Identifier: GPL-2.0

//! One mlx4 device, its ports and its functions.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::statistics::Statistics;
use crate::host::{if_present, inode, list, pci, read, read_number, Host};
use crate::settings::Settings;

pub const ELSEWHERE: &str = "run this in the device's network namespace, as with \
                             'nsenter --target 1 --net --mount' for the host's";

pub struct Device {
    pub name: String,
    pub pci_address: Option<String>,
    /// `cm_pv/state`, or else `not-loaded`, `other-namespace` or `virtual-function`.
    pub state: String,
    /// The directory `cm_pv`.
    pub directory: PathBuf,
    /// A number that outlasts a rename, a move and the module, but not a reload of the driver.
    pub instance: u64,
    /// A number that differs at each attach, while the module has a map for the device.
    pub attach: Option<u64>,
    /// Whether it has ids to translate.
    pub has_work: bool,
    /// Whether the module can ask which QPs a function still has.
    pub has_qp_lookup: Option<bool>,
    pub ports: Vec<Port>,
    pub requests: Option<u64>,
    pub statistics: Option<Statistics>,
    pub functions: Vec<Function>,
}

pub struct Port {
    pub number: u32,
    /// As the RDMA core names it, in lower case.
    pub state: String,
}

/// The three ways to name a function.
#[derive(Clone)]
pub struct Identity {
    pub number: u32,
    pub pci_address: Option<String>,
    pub name: Option<String>,
}

pub struct Function {
    pub id: Identity,
    pub directory: PathBuf,
    /// The number in force.
    pub quota: u64,
    /// The VLAN that the host sets for it on each port, from port 1 on.
    pub vlans: Vec<Option<u16>>,
    pub statistics: Statistics,
}

impl Device {
    pub fn read(host: &Host, name: String, settings: &Settings) -> Result<Self> {
        let rdma_device = host.rdma_devices().join(&name);
        let directory = rdma_device.join("cm_pv");
        let pci_address = pci::address(&rdma_device, 0);
        let has_files = directory.is_dir();
        let state = if has_files {
            read(&directory.join("state"))?
        } else {
            state_without_files(host, &rdma_device).into()
        };
        let has_work = match &*state {
            "virtual-function" | "no-sriov" => false,
            "attached" => true,
            _ => pci_address.is_none() || pci::address(&rdma_device, 1).is_some(),
        };
        let mut device = Self {
            name,
            pci_address,
            state,
            instance: inode(&rdma_device).unwrap_or(0),
            attach: None,
            has_work,
            has_qp_lookup: None,
            ports: Port::all(&rdma_device),
            requests: None,
            statistics: None,
            functions: Vec::new(),
            directory,
        };
        if has_files {
            device.requests = Some(read_number(&device.directory.join("requests"))?);
            device.statistics = Some(Statistics::read(&device.directory)?);
        }
        if device.is_attached() {
            let functions = device.directory.join("functions");
            device.attach = inode(&functions);
            let qp_lookup = if_present(read_number(&device.directory.join("qp_lookup")))?;
            device.has_qp_lookup = qp_lookup.map(|flag| flag != 0);
            for name in list(&functions)? {
                let Ok(number) = name.parse() else { continue };
                let id = Identity::new(number, pci::address(&rdma_device, number), settings);
                (device.functions).push(Function::read(id, functions.join(name))?);
            }
        }
        Ok(device)
    }

    /// Its entries and request records.
    pub fn items(&self) -> u64 {
        let entries = self.statistics.as_ref().map(|statistics| statistics.total);
        entries.unwrap_or(0) + self.requests.unwrap_or(0)
    }

    pub fn is_attached(&self) -> bool {
        self.state == "attached"
    }

    /// Whether it has work for the module, which does not serve it.
    pub fn is_unserved(&self) -> bool {
        self.has_work && !self.is_attached()
    }

    pub fn is_short_of_memory(&self) -> bool {
        self.state == "out-of-memory"
    }

    /// Whether the module should have taken this device, and could not.
    pub fn has_failed(&self) -> bool {
        matches!(
            &*self.state,
            "out-of-memory" | "wrong-build" | "conflict" | "too-many-devices" | "failed"
        )
    }

    /// Why the module does not serve this device, and what to do about it.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match &*self.state {
            "attached" => return None,
            "virtual-function" => {
                "this is a virtual function; load the module on the physical function's host"
            }
            _ if !self.has_work => "SR-IOV is off, so there are no ids to translate",
            "not-loaded" => "the module is not loaded; run 'mlx4-cm-pv load'",
            "detached" => "the module has handed it back; run 'mlx4-cm-pv load'",
            "out-of-memory" => {
                "memory ran out while taking over; free some, then load or upgrade again"
            }
            "wrong-build" => "the module was built for another mlx4_ib; rebuild it for this one",
            "conflict" => {
                "a livepatch or disabled ftrace kept the module from hooking mlx4_ib; \
                 see 'mlx4-cm-pv check', and then load again"
            }
            "too-many-devices" => "the module serves as many devices as it can",
            "failed" => "taking over failed; see dmesg",
            "other-namespace" => ELSEWHERE,
            _ => "this command does not know the device's state; upgrade it",
        })
    }

    pub fn served_by(&self) -> Option<&'static str> {
        match &*self.state {
            "attached" => Some("module"),
            _ if !self.has_work => None,
            "other-namespace" => Some("unknown"),
            _ => Some("c-code"),
        }
    }

    /// One line on what serves it.
    pub fn summary(&self) -> String {
        let name = &self.name;
        match (self.served_by(), self.reason()) {
            (_, None) => format!("{name}: served by the module"),
            (Some("c-code"), Some(reason)) => format!("{name}: served by the C code: {reason}"),
            (Some("unknown"), Some(reason)) => format!("{name}: out of sight: {reason}"),
            (_, Some(reason)) => format!("{name}: not served: {reason}"),
        }
    }
}

fn state_without_files(host: &Host, rdma_device: &Path) -> &'static str {
    if pci::is_virtual(&rdma_device.join("device")) {
        "virtual-function"
    } else if !host.is_loaded() {
        "not-loaded"
    } else if host.is_in_other_namespace() {
        "other-namespace"
    } else {
        "detached"
    }
}

impl Port {
    /// Those whose state can be read. That asks the firmware, which may fail.
    fn all(rdma_device: &Path) -> Vec<Self> {
        let ports = rdma_device.join("ports");
        let port = |number: String| {
            // The file reads "4: ACTIVE".
            let text = read(&ports.join(&number).join("state")).ok()?;
            Some(Self {
                number: number.parse().ok()?,
                state: text.split_once(": ")?.1.to_lowercase(),
            })
        };
        let numbers = list(&ports).unwrap_or_default();
        numbers.into_iter().filter_map(port).collect()
    }

    /// Why it carries no message, if it does not.
    pub fn trouble(&self) -> Option<String> {
        let number = self.number;
        match &*self.state {
            "active" | "active_defer" => None,
            "init" | "armed" => Some(format!("port {number} is waiting for a subnet manager")),
            _ => Some(format!("port {number} is down")),
        }
    }
}

impl Identity {
    pub fn new(number: u32, pci_address: Option<String>, settings: &Settings) -> Self {
        Self {
            number,
            name: settings.name_of(pci_address.as_deref()),
            pci_address,
        }
    }

    /// As in "1 (web-1)".
    pub fn describe(&self) -> String {
        match &self.name {
            Some(name) => format!("{} ({name})", self.number),
            None => self.number.to_string(),
        }
    }
}

impl Function {
    fn read(id: Identity, directory: PathBuf) -> Result<Self> {
        let vlans = if_present(read(&directory.join("vlans")))?.unwrap_or_default();
        let vlans = vlans.split_whitespace().map(|word| word.parse().ok());
        Ok(Self {
            id,
            quota: read_number(&directory.join("quota"))?,
            vlans: vlans.collect(),
            statistics: Statistics::read(&directory)?,
            directory,
        })
    }

    /// The entries that count against its quota and cannot be given up. The module walks the map
    /// for this, so only root may ask.
    pub fn live_entries(&self) -> Option<u64> {
        match self.statistics.total {
            0 => Some(0),
            _ => read_number(&self.directory.join("live")).ok(),
        }
    }
}
