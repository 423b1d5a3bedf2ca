// SPDX-License-Identifier: GPL-2.0

//! A function's PCI configuration space, which unlike the rest of the card is little-endian.

pub const CONFIG_SIZE: usize = 4096;
pub const UAR_BAR_SIZE: u64 = 8 << 20;
pub const MSIX_VECTORS: u32 = 16;

const MELLANOX: u64 = 0x15b3;
const PF_DEVICE: u64 = 0x1003;
const VF_DEVICE: u64 = 0x1004;

/// A register's offset and size.
type Register = (usize, usize);

const VENDOR: Register = (0x00, 2);
const DEVICE: Register = (0x02, 2);
const COMMAND: Register = (0x04, 2);
const STATUS: Register = (0x06, 2);
const CLASS: Register = (0x09, 3);
const BAR0: Register = (0x10, 8);
const BAR2: Register = (0x18, 8);
const CAPABILITIES: Register = (0x34, 1);

const EXPRESS: usize = 0x60;
const EXPRESS_ID: Register = (EXPRESS, 1);
const EXPRESS_NEXT: Register = (EXPRESS + 1, 1);
const EXPRESS_VERSION: Register = (EXPRESS + 2, 2);
const DEVICE_CAPABILITIES: Register = (EXPRESS + 4, 4);
const DEVICE_CONTROL: Register = (EXPRESS + 8, 2);
const LINK_CAPABILITIES: Register = (EXPRESS + 12, 4);
const LINK_STATUS: Register = (EXPRESS + 18, 2);

const MSIX: usize = 0x9c;
const MSIX_ID: Register = (MSIX, 1);
const MSIX_CONTROL: Register = (MSIX + 2, 2);
const MSIX_TABLE: Register = (MSIX + 4, 4);
const MSIX_PENDING: Register = (MSIX + 8, 4);

const EXTENDED: usize = 0x100;
const SRIOV_HEADER: Register = (EXTENDED, 4);
const SRIOV_CAPABILITIES: Register = (EXTENDED + 0x04, 4);
const SRIOV_CONTROL: Register = (EXTENDED + 0x08, 2);
const SRIOV_TOTAL_VFS: Register = (EXTENDED + 0x0e, 2);
const SRIOV_NUM_VFS: Register = (EXTENDED + 0x10, 2);
const SRIOV_VF_OFFSET: Register = (EXTENDED + 0x14, 2);
const SRIOV_VF_STRIDE: Register = (EXTENDED + 0x16, 2);
const SRIOV_VF_DEVICE: Register = (EXTENDED + 0x1a, 2);
const SRIOV_PAGE_SIZES: Register = (EXTENDED + 0x1c, 4);
const SRIOV_PAGE_SIZE: Register = (EXTENDED + 0x20, 4);

const MEMORY_MASTER_AND_ERRORS: u64 = 0x0546;
const HAS_CAPABILITIES: u64 = 0x10;
const NETWORK_CONTROLLER: u64 = 0x02_8000;
const BAR_64_BIT: u64 = 0x4;
const BAR_PREFETCHABLE: u64 = 0x8;
const CAPABILITY_EXPRESS: u64 = 0x10;
const CAPABILITY_MSIX: u64 = 0x11;
const CAPABILITY_SRIOV_V1: u64 = 0x1_0010;
const ROLE_BASED_ERRORS: u64 = 1 << 15;
const GEN3_X8: u64 = 0x83;
const MSIX_ENABLE_AND_MASK: u64 = 0xc000;
const VF_MIGRATION_CAPABLE: u64 = 1;
const PAGE_4K: u64 = 1;

/// A VF's first BAR holds nothing but the MSI-X table.
pub fn register_bar_size(function: usize) -> u64 {
    match function {
        0 => 1 << 20,
        _ => 1 << 14,
    }
}

pub struct Config {
    bytes: Vec<u8>,
    writable: Vec<u8>,
}

impl Config {
    pub fn new(function: usize, vfs: usize) -> Self {
        let mut config = Self {
            bytes: vec![0; CONFIG_SIZE],
            writable: vec![0; CONFIG_SIZE],
        };
        let device = if function == 0 { PF_DEVICE } else { VF_DEVICE };
        config.define(&[
            (VENDOR, MELLANOX, 0),
            (DEVICE, device, 0),
            (COMMAND, 0, MEMORY_MASTER_AND_ERRORS),
            (STATUS, HAS_CAPABILITIES, 0),
            (CLASS, NETWORK_CONTROLLER, 0),
            (BAR0, BAR_64_BIT, !(register_bar_size(function) - 1)),
            (BAR2, BAR_64_BIT | BAR_PREFETCHABLE, !(UAR_BAR_SIZE - 1)),
            (CAPABILITIES, EXPRESS as u64, 0),
            (EXPRESS_ID, CAPABILITY_EXPRESS, 0),
            (EXPRESS_NEXT, MSIX as u64, 0),
            (EXPRESS_VERSION, 2, 0),
            (DEVICE_CAPABILITIES, ROLE_BASED_ERRORS, 0),
            (DEVICE_CONTROL, 0, 0x7fff),
            (LINK_CAPABILITIES, GEN3_X8, 0),
            (LINK_STATUS, GEN3_X8, 0),
            (MSIX_ID, CAPABILITY_MSIX, 0),
            (
                MSIX_CONTROL,
                (MSIX_VECTORS - 1).into(),
                MSIX_ENABLE_AND_MASK,
            ),
            (MSIX_TABLE, 0x2000, 0),
            (MSIX_PENDING, 0x3000, 0),
        ]);
        if function == 0 && vfs > 0 {
            // With migration and no initial VFs, Linux enables SR-IOV without looking for VFs
            // on the bus. Each is a device of its own to QEMU, and may be in another guest.
            config.define(&[
                (SRIOV_HEADER, CAPABILITY_SRIOV_V1, 0),
                (SRIOV_CAPABILITIES, VF_MIGRATION_CAPABLE, 0),
                (SRIOV_CONTROL, 0, 0x1f),
                (SRIOV_TOTAL_VFS, vfs as u64, 0),
                (SRIOV_NUM_VFS, 0, !0),
                (SRIOV_VF_OFFSET, 1, 0),
                (SRIOV_VF_STRIDE, 1, 0),
                (SRIOV_VF_DEVICE, VF_DEVICE, 0),
                (SRIOV_PAGE_SIZES, PAGE_4K, 0),
                (SRIOV_PAGE_SIZE, PAGE_4K, !0),
            ]);
        }
        config
    }

    /// Gives each register its value and its mask of writable bits.
    fn define(&mut self, registers: &[(Register, u64, u64)]) {
        for &((offset, size), value, writable) in registers {
            self.bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            self.writable[offset..][..size].copy_from_slice(&writable.to_le_bytes()[..size]);
        }
    }

    /// QEMU hides an SR-IOV capability that it finds in its one bulk read. If that read shows no
    /// extended capability at all, it passes the guest's own reads through.
    pub fn read(&self, offset: usize, data: &mut [u8]) {
        let end = if data.len() > 4 {
            EXTENDED
        } else {
            CONFIG_SIZE
        };
        data.fill(0);
        for (byte, value) in data.iter_mut().zip(self.bytes[..end].iter().skip(offset)) {
            *byte = *value;
        }
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        let registers = self.bytes.iter_mut().zip(&self.writable).skip(offset);
        for ((byte, writable), value) in registers.zip(data) {
            *byte = *byte & !writable | value & writable;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dword(config: &Config, offset: usize) -> u32 {
        let mut data = [0; 4];
        config.read(offset, &mut data);
        u32::from_le_bytes(data)
    }

    #[test]
    fn sriov_shows_to_the_guest_but_not_to_qemu() {
        let config = Config::new(0, 2);
        let mut snapshot = [0xff; CONFIG_SIZE];
        config.read(0, &mut snapshot);
        assert_eq!(snapshot[..4], [0xb3, 0x15, 0x03, 0x10]);
        assert_eq!(snapshot[0x100..0x104], [0; 4]);
        assert_eq!(dword(&config, 0x100), 0x10010);
        assert_eq!(dword(&config, 0x10c), 2 << 16);
        assert_eq!(dword(&Config::new(1, 2), 0x100), 0);
    }

    #[test]
    fn only_writable_bits_change() {
        let mut config = Config::new(1, 2);
        for offset in [0, 0x18, CONFIG_SIZE - 1, usize::MAX] {
            config.write(offset, &[0xff; 4]);
        }
        assert_eq!(dword(&config, 0), 0x1004_15b3);
        assert_eq!(dword(&config, 0x18), 0xff80_000c);
    }
}
