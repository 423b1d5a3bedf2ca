// SPDX-License-Identifier: GPL-2.0

//! The card's functions on the PCI bus, which can be seen with no driver and in any namespace.

use std::path::{Path, PathBuf};

use super::{link_name, list, read, Host};

const MELLANOX: &str = "0x15b3";
/// The ConnectX-3 and the ConnectX-3 Pro.
const PHYSICAL: [&str; 2] = ["0x1003", "0x1007"];
/// The two that mlx4_core's table marks as virtual.
const VIRTUAL: [&str; 2] = ["0x1002", "0x1004"];

pub struct PciFunction {
    pub address: String,
    pub is_virtual: bool,
    directory: PathBuf,
}

impl PciFunction {
    pub fn all(host: &Host) -> Vec<Self> {
        let bus = host.path("sys/bus/pci/devices");
        let function = |address: String| {
            let directory = bus.join(&address);
            if read(&directory.join("vendor")).ok()? != MELLANOX {
                return None;
            }
            let id = read(&directory.join("device")).ok()?;
            let is_virtual = is_virtual(&directory);
            (is_virtual || PHYSICAL.contains(&&*id) || is_mlx4(&directory)).then_some(Self {
                address,
                is_virtual,
                directory,
            })
        };
        let addresses = list(&bus).unwrap_or_default();
        addresses.into_iter().filter_map(function).collect()
    }

    pub fn has_sriov_on(&self) -> bool {
        self.addresses().nth(1).is_some()
    }

    /// Its own address, and those of its virtual functions.
    pub fn addresses(&self) -> impl Iterator<Item = String> + '_ {
        (0..).map_while(|function| function_address(&self.directory, &self.address, function))
    }

    /// Whether its RDMA device belongs to a network namespace other than sysfs's.
    pub fn is_hidden(&self) -> bool {
        list(&self.directory.join("infiniband")).is_ok_and(|names| names.is_empty())
    }
}

pub fn is_mlx4(directory: &Path) -> bool {
    link_name(&directory.join("driver")).is_some_and(|driver| driver == "mlx4_core")
}

pub fn is_virtual(directory: &Path) -> bool {
    read(&directory.join("device")).is_ok_and(|id| VIRTUAL.contains(&&*id))
}

/// Whether the card is here only as a virtual function, as in a guest.
pub fn is_guest(functions: &[PciFunction]) -> bool {
    !functions.is_empty() && functions.iter().all(|function| function.is_virtual)
}

/// The address of one of an RDMA device's functions. Function N is the PCI core's VF N - 1.
pub fn address(device: &Path, function: u32) -> Option<String> {
    let pf = device.join("device");
    if link_name(&pf.join("subsystem"))? != "pci" {
        return None;
    }
    function_address(&pf, &link_name(&pf)?, function)
}

fn function_address(pf: &Path, pf_address: &str, function: u32) -> Option<String> {
    let Some(vf) = function.checked_sub(1) else {
        return Some(pf_address.into());
    };
    link_name(&pf.join(format!("virtfn{vf}"))).or_else(|| unlinked_address(pf, pf_address, vf))
}

/// The emulated card's VFs are not on the PF's bus, so this works one out as the PCI core would.
fn unlinked_address(pf: &Path, pf_address: &str, vf: u32) -> Option<String> {
    let sriov = |name| read(&pf.join(format!("sriov_{name}"))).ok()?.parse().ok();
    let [count, offset, stride] = ["numvfs", "offset", "stride"].map(sriov);
    let (count, offset, stride): (u32, u32, u32) = (count?, offset?, stride?);
    let (domain, routing_id) = split(pf_address).filter(|_| vf < count)?;
    Some(spell(domain, routing_id + offset + stride * vf))
}

/// Spells an address as sysfs does. lspci leaves out a domain of 0.
pub fn parse_address(text: &str) -> Option<String> {
    split(text).map(|(domain, routing_id)| spell(domain, routing_id))
}

fn spell(domain: u32, routing_id: u32) -> String {
    let (bus, device, function) = (routing_id >> 8, (routing_id >> 3) & 0x1f, routing_id & 7);
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function}")
}

/// An address's domain and routing id.
fn split(text: &str) -> Option<(u32, u32)> {
    let number = |digits, most| u32::from_str_radix(digits, 16).ok().filter(|&n| n <= most);
    let (slot, function) = text.split_once('.')?;
    let (domain, bus, device) = match slot.split(':').collect::<Vec<_>>()[..] {
        [bus, device] => ("0", bus, device),
        [domain, bus, device] => (domain, bus, device),
        _ => return None,
    };
    let routing_id =
        (number(bus, 0xff)? << 8) | (number(device, 0x1f)? << 3) | number(function, 7)?;
    Some((number(domain, u32::MAX)?, routing_id))
}
