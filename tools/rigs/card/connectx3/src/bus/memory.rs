// SPDX-License-Identifier: GPL-2.0

//! One function's view of its guest's memory.

use crate::base::command::Status;
use std::{collections::BTreeMap, fs::File, io};
use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

/// An address that the function has no right to, or that leads nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

impl From<Fault> for Status {
    fn from(_: Fault) -> Self {
        Self::BadParameter
    }
}

struct Mapping {
    region: MmapRegion,
    writable: bool,
}

/// Mappings by their first bus address.
#[derive(Default)]
pub struct Memory(BTreeMap<u64, Mapping>);

impl Memory {
    pub fn map_file(
        &mut self,
        address: u64,
        size: usize,
        file: FileOffset,
        writable: bool,
    ) -> io::Result<()> {
        // Touching a mapping beyond the end of its file would raise SIGBUS.
        let length = File::metadata(file.file())?.len();
        if file.start().saturating_add(size as u64) > length {
            return Err(io::Error::other("the mapping is longer than its file"));
        }
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let region = MmapRegion::build(Some(file), size, protection, libc::MAP_SHARED)
            .map_err(io::Error::other)?;
        self.map(address, region, writable);
        Ok(())
    }

    pub fn map(&mut self, address: u64, region: MmapRegion, writable: bool) {
        self.0.insert(address, Mapping { region, writable });
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        self.0
            .retain(|&start, _| start < address || start - address >= size);
    }

    /// As many of the `length` bytes at `address` as lie in one mapping.
    fn slice(&self, address: u64, length: usize, write: bool) -> Result<VolatileSlice, Fault> {
        let (start, mapping) = self.0.range(..=address).next_back().ok_or(Fault)?;
        let offset = (address - start) as usize;
        let left = mapping.region.size().saturating_sub(offset);
        if left == 0 || write && !mapping.writable {
            return Err(Fault);
        }
        mapping
            .region
            .get_slice(offset, length.min(left))
            .map_err(|_| Fault)
    }

    pub fn read(&self, mut address: u64, mut data: &mut [u8]) -> Result<(), Fault> {
        while !data.is_empty() {
            let slice = self.slice(address, data.len(), false)?;
            let done = slice.read(data, 0).map_err(|_| Fault)?;
            address = address.checked_add(done as u64).ok_or(Fault)?;
            data = &mut data[done..];
        }
        Ok(())
    }

    pub fn write(&self, mut address: u64, mut data: &[u8]) -> Result<(), Fault> {
        while !data.is_empty() {
            let slice = self.slice(address, data.len(), true)?;
            let done = slice.write(data, 0).map_err(|_| Fault)?;
            address = address.checked_add(done as u64).ok_or(Fault)?;
            data = &data[done..];
        }
        Ok(())
    }

    pub fn load<const SIZE: usize>(&self, address: u64) -> Result<[u8; SIZE], Fault> {
        let mut data = [0; SIZE];
        self.read(address, &mut data)?;
        Ok(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accesses_stay_within_their_mappings() {
        let mut memory = Memory::default();
        for (address, writable) in [(0x1000, true), (0x2000, true), (0x3000, false)] {
            memory.map(address, MmapRegion::new(0x1000).unwrap(), writable);
        }
        assert_eq!(memory.write(0x1ffe, b"span"), Ok(()));
        assert_eq!(memory.load(0x1ffe), Ok(*b"span"));
        assert_eq!(memory.write(0x3000, b"x"), Err(Fault));
        for address in [0xfff, 0x3fff, u64::MAX] {
            assert_eq!(memory.load::<2>(address), Err(Fault));
        }
        memory.unmap(0x2000, 0x1000);
        assert_eq!(memory.load::<4>(0x1ffe), Err(Fault));
    }
}
