// SPDX-License-Identifier: GPL-2.0

//! Memory regions (MPT entries): what a key gives access to.

use crate::{
    base::{
        command::{index, Command, Outcome, Status},
        layout::Field,
        limits::LOG_REGIONS,
    },
    bus::{buffer::Buffer, functions::Bus, memory::Fault, settings::Settings},
    queues::{
        cq::Syndrome,
        wqe::{segment, Domain, Segment},
    },
};
use std::collections::BTreeMap;

pub mod mpt {
    use super::Field;

    pub const SIZE: usize = 64;
    pub const STATE: Field = Field::be32(0x00).bits(28, 4);
    pub const REMOTE_WRITE: Field = Field::be32(0x00).bit(13);
    pub const REMOTE_READ: Field = Field::be32(0x00).bit(12);
    pub const LOCAL_WRITE: Field = Field::be32(0x00).bit(11);
    pub const PHYSICAL: Field = Field::be32(0x00).bit(9);
    pub const INDEX: Field = Field::be32(0x08);
    pub const FAST: Field = Field::be32(0x0c).bit(27);
    pub const DOMAIN: Field = Field::be32(0x0c).bits(0, 17);
    pub const START: Field = Field::be64(0x10);
    pub const LENGTH: Field = Field::be64(0x18);
    pub const TABLE_OFFSET: Field = Field::be64(0x2c).bits(0, 40);
    pub const TABLE_ENTRIES: Field = Field::be32(0x34);
    pub const PAGE_SHIFT: Field = Field::be32(0x38);

    /// The state in which a region for fast registration has no pages.
    pub const FREE: u64 = 3;
}

/// The segment of a request for fast registration.
pub mod registration {
    use super::Field;

    pub const SIZE: usize = 48;
    pub const REMOTE_WRITE: Field = Field::be32(0x00).bit(30);
    pub const REMOTE_READ: Field = Field::be32(0x00).bit(29);
    pub const LOCAL_WRITE: Field = Field::be32(0x00).bit(28);
    pub const KEY: Field = Field::be32(0x04);
    pub const PAGE_LIST: Field = Field::be64(0x08);
    pub const START: Field = Field::be64(0x10);
    pub const LENGTH: Field = Field::be64(0x18);
    pub const PAGE_SHIFT: Field = Field::be32(0x24);
}

const MAX_FAST_PAGES: u64 = 512;
const INLINE_HEADER: usize = 4;

fn is_free(entry: &[u8]) -> bool {
    mpt::STATE.get64(entry) == mpt::FREE
}

#[derive(Clone, Copy)]
pub enum Access {
    Local,
    Remote,
}

struct Region {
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

/// Regions by their slot in the table.
#[derive(Default)]
pub struct Regions(BTreeMap<u32, Region>);

/// A key is an index, rotated. The bits above the table's size change with each use.
fn index_and_slot(bus: &Bus, key: u32) -> (u32, u32) {
    let index = key.rotate_right(8);
    (
        index,
        index % (1 << bus.settings.get(Settings::LOG_REGIONS)),
    )
}

impl Regions {
    pub fn create(&mut self, bus: &Bus, command: &Command) -> Outcome {
        let number = index(command.modifier, LOG_REGIONS)?;
        let owner = bus.owner(command)?;
        let entry: [u8; mpt::SIZE] = bus.mailbox(command)?;
        let table = mpt::TABLE_OFFSET.get64(&entry);
        let pages = (!mpt::PHYSICAL.is_set(&entry) && !is_free(&entry))
            .then(|| bus.buffer(owner, table, mpt::PAGE_SHIFT.get(&entry)))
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
        self.0.insert(number, region);
        Ok(())
    }

    pub fn query(&self, bus: &Bus, command: &Command) -> Outcome {
        let region = self.0.get(&command.modifier);
        bus.reply(command, &region.ok_or(Status::BadResourceState)?.entry)
    }

    /// Gives the entry back if the driver has a mailbox for it.
    pub fn destroy(&mut self, bus: &Bus, command: &Command) {
        if command.output != 0 {
            let _ = self.query(bus, command);
        }
        self.0.remove(&command.modifier);
    }

    fn fast_region(&mut self, domain: Domain, slot: u32) -> Option<&mut Region> {
        let region = self.0.get_mut(&slot)?;
        (region.domain == domain && mpt::FAST.is_set(&region.entry)).then_some(region)
    }

    /// Gives a free region the pages, the rights and the key that a work request names.
    pub fn register(&mut self, bus: &Bus, domain: Domain, request: &[u8]) -> Result<(), Fault> {
        let (index, slot) = index_and_slot(bus, registration::KEY.get(request));
        let region = self.fast_region(domain, slot).ok_or(Fault)?;
        let entry = &mut region.entry;
        let table = mpt::TABLE_OFFSET.get64(entry);
        let pages = bus.buffer(domain.owner, table, registration::PAGE_SHIFT.get(request));
        let pages = pages.map_err(|_| Fault)?;
        let end = (registration::START.get64(request) % pages.page_size())
            .checked_add(registration::LENGTH.get64(request));
        let count = end.ok_or(Fault)?.div_ceil(pages.page_size());
        // The PF's driver has checked that this many entries are the function's own.
        if !is_free(entry) || count > mpt::TABLE_ENTRIES.get64(entry).min(MAX_FAST_PAGES) {
            return Err(Fault);
        }
        pages.load_pages(bus, registration::PAGE_LIST.get64(request), count)?;
        for (from, to) in [
            (registration::REMOTE_WRITE, mpt::REMOTE_WRITE),
            (registration::REMOTE_READ, mpt::REMOTE_READ),
            (registration::LOCAL_WRITE, mpt::LOCAL_WRITE),
            (registration::START, mpt::START),
            (registration::LENGTH, mpt::LENGTH),
        ] {
            to.set(entry, from.get64(request));
        }
        mpt::INDEX.set(entry, index.into());
        mpt::STATE.set(entry, 0);
        region.pages = Some(pages);
        Ok(())
    }

    /// Frees a region that was registered by a work request. One that is free already stays so.
    pub fn invalidate(&mut self, bus: &Bus, domain: Domain, key: u32) -> Result<(), Fault> {
        let (index, slot) = index_and_slot(bus, key);
        let entry = &mut self.fast_region(domain, slot).ok_or(Fault)?.entry;
        if !is_free(entry) && mpt::INDEX.get(entry) != index {
            return Err(Fault);
        }
        mpt::STATE.set(entry, mpt::FREE);
        Ok(())
    }

    /// The region that `segment` names, if it is in `domain`, grants `right` and holds all of it.
    fn region(
        &self,
        bus: &Bus,
        domain: Domain,
        segment: Segment,
        right: Option<Field>,
    ) -> Option<&Region> {
        let (index, slot) = index_and_slot(bus, segment.key);
        let region = self.0.get(&slot)?;
        let entry = &region.entry;

        let offset = segment.address.checked_sub(mpt::START.get64(entry))?;
        let is_allowed = mpt::INDEX.get(entry) == index
            && !is_free(entry)
            && region.domain == domain
            && right.is_none_or(|right| right.is_set(entry))
            && offset.checked_add(segment.length as u64)? <= mpt::LENGTH.get64(entry);
        is_allowed.then_some(region)
    }

    /// Adds the segment's bytes to `data`. An empty segment needs no valid key.
    pub fn read_segment(
        &self,
        bus: &Bus,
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
        let region = self.region(bus, domain, segment, right).ok_or(Fault)?;
        let start = data.len();
        data.resize(start + segment.length, 0);
        let (address, data) = (segment.address, &mut data[start..]);
        match &region.pages {
            Some(pages) => pages.read(bus, region.offset(pages, address), data),
            None => bus.memory(domain.owner)?.read(address, data),
        }
    }

    /// Writes `data` where the segment begins.
    pub fn write_segment(
        &self,
        bus: &Bus,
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
        let region = self
            .region(bus, domain, segment, Some(right))
            .ok_or(Fault)?;
        match &region.pages {
            Some(pages) => pages.write(bus, region.offset(pages, address), data),
            None => bus.memory(domain.owner)?.write(address, data),
        }
    }

    pub fn scatter(
        &self,
        bus: &Bus,
        domain: Domain,
        segments: &[Segment],
        mut data: &[u8],
    ) -> Result<(), Syndrome> {
        if data.len() > segments.iter().map(|segment| segment.length).sum() {
            return Err(Syndrome::LocalLength);
        }
        for &segment in segments {
            let (part, rest) = data.split_at(data.len().min(segment.length));
            self.write_segment(bus, domain, Access::Local, segment, part)
                .map_err(|_| Syndrome::LocalProtection)?;
            data = rest;
        }
        Ok(())
    }

    /// The bytes that a list of segments holds or points to, which must be `limit` at most.
    pub fn gather(
        &self,
        bus: &Bus,
        domain: Domain,
        mut list: &[u8],
        limit: usize,
    ) -> Result<Vec<u8>, Syndrome> {
        let mut data = Vec::new();
        while list.len() >= segment::SIZE {
            let segment = Segment::parse(list);
            if segment.length > limit - data.len() {
                return Err(Syndrome::LocalLength);
            }
            let size = if segment::IS_INLINE.is_set(list) {
                let end = INLINE_HEADER + segment.length;
                let inline = list.get(INLINE_HEADER..end);
                data.extend(inline.ok_or(Syndrome::LocalOperation)?);
                end.next_multiple_of(segment::SIZE)
            } else {
                self.read_segment(bus, domain, Access::Local, segment, &mut data)
                    .map_err(|_| Syndrome::LocalProtection)?;
                segment::SIZE
            };
            list = list.get(size..).unwrap_or_default();
        }
        Ok(data)
    }
}
