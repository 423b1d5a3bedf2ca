// SPDX-License-Identifier: GPL-2.0

//! Memory regions (MPT entries): what a key gives access to.

use crate::{
    card::Card,
    command::{index, Command, Outcome, Status},
    firmware::{Settings, LOG_REGIONS},
    icm::Buffer,
    layout::Field,
    memory::Fault,
};

pub mod mpt {
    use super::Field;

    pub const SIZE: usize = 64;
    pub const REMOTE_WRITE: Field = Field::be32(0x00).bit(13);
    pub const REMOTE_READ: Field = Field::be32(0x00).bit(12);
    pub const LOCAL_WRITE: Field = Field::be32(0x00).bit(11);
    pub const PHYSICAL: Field = Field::be32(0x00).bit(9);
    pub const INDEX: Field = Field::be32(0x08);
    pub const DOMAIN: Field = Field::be32(0x0c).bits(0, 17);
    pub const START: Field = Field::be64(0x10);
    pub const LENGTH: Field = Field::be64(0x18);
    pub const TABLE_OFFSET: Field = Field::be64(0x2c).bits(0, 40);
    pub const PAGE_SHIFT: Field = Field::be32(0x38);
}

/// A protection domain. Each function numbers its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Domain {
    pub owner: usize,
    pub number: u32,
}

#[derive(Clone, Copy)]
pub enum Access {
    Local,
    Remote,
}

/// A run of bytes in a region.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub key: u32,
    pub address: u64,
    pub length: usize,
}

pub struct Region {
    entry: [u8; mpt::SIZE],
    domain: Domain,
    /// Without them, addresses are bus addresses.
    pages: Option<Buffer>,
}

impl Region {
    /// Where `address`, which is within the region, lies in its pages.
    fn offset(&self, pages: &Buffer, address: u64) -> u64 {
        let start = mpt::START.get64(&self.entry);
        address - (start - start % pages.page_size())
    }
}

impl Card {
    pub(crate) fn create_region(&mut self, command: &Command) -> Outcome {
        let number = index(command.modifier, LOG_REGIONS)?;
        let owner = self.owner(command)?;
        let entry: [u8; mpt::SIZE] = self.mailbox(command)?;
        let table = mpt::TABLE_OFFSET.get64(&entry);
        let pages = (!mpt::PHYSICAL.is_set(&entry))
            .then(|| self.buffer(owner, table, mpt::PAGE_SHIFT.get(&entry)))
            .transpose()?;
        let domain = Domain {
            owner,
            number: mpt::DOMAIN.get(&entry),
        };
        let region = Region {
            entry,
            domain,
            pages,
        };
        self.hca.regions.insert(number, region);
        Ok(())
    }

    pub(crate) fn query_region(&self, command: &Command) -> Outcome {
        let region = self.hca.regions.get(&command.modifier);
        self.reply(command, &region.ok_or(Status::BadResourceState)?.entry)
    }

    /// Gives the entry back if the driver has a mailbox for it.
    pub(crate) fn destroy_region(&mut self, command: &Command) {
        if command.output != 0 {
            let _ = self.query_region(command);
        }
        self.hca.regions.remove(&command.modifier);
    }

    /// The region that `segment` names, if it is in `domain`, grants `right` and holds all of it.
    fn region(&self, domain: Domain, segment: Segment, right: Option<Field>) -> Option<&Region> {
        // A key is an index, rotated. The bits above the table's size change with each use.
        let index = segment.key.rotate_right(8);
        let slot = index % (1 << self.hca.settings.get(Settings::LOG_REGIONS));
        let region = self.hca.regions.get(&slot)?;
        let entry = &region.entry;

        let offset = segment.address.checked_sub(mpt::START.get64(entry))?;
        let is_allowed = mpt::INDEX.get(entry) == index
            && region.domain == domain
            && right.is_none_or(|right| right.is_set(entry))
            && offset.checked_add(segment.length as u64)? <= mpt::LENGTH.get64(entry);
        is_allowed.then_some(region)
    }

    /// Adds the segment's bytes to `data`. An empty segment needs no valid key.
    pub(crate) fn read_segment(
        &self,
        domain: Domain,
        access: Access,
        segment: Segment,
        data: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if segment.length == 0 {
            return Ok(());
        }
        let right = match access {
            Access::Local => None,
            Access::Remote => Some(mpt::REMOTE_READ),
        };
        let region = self.region(domain, segment, right).ok_or(Fault)?;
        let start = data.len();
        data.resize(start + segment.length, 0);
        let (address, data) = (segment.address, &mut data[start..]);
        match &region.pages {
            Some(pages) => pages.read(&self.bus, region.offset(pages, address), data),
            None => self.bus.memory(domain.owner)?.read(address, data),
        }
    }

    /// Writes `data` where the segment begins.
    pub(crate) fn write_segment(
        &self,
        domain: Domain,
        access: Access,
        segment: Segment,
        data: &[u8],
    ) -> Result<(), Fault> {
        if data.is_empty() {
            return Ok(());
        }
        let right = match access {
            Access::Local => mpt::LOCAL_WRITE,
            Access::Remote => mpt::REMOTE_WRITE,
        };
        let (address, length) = (segment.address, data.len());
        let segment = Segment { length, ..segment };
        let region = self.region(domain, segment, Some(right)).ok_or(Fault)?;
        match &region.pages {
            Some(pages) => pages.write(&self.bus, region.offset(pages, address), data),
            None => self.bus.memory(domain.owner)?.write(address, data),
        }
    }
}
