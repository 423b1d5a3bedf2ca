// SPDX-License-Identifier: GPL-2.0

//! Buffers that the translation table (MTT) describes, and the rings in them.
//!
//! The table is in the PF's memory, and the pages that it names are in their owner's. So whatever
//! it holds, a function's buffer leads only to that function's memory.

use crate::{
    base::{
        command::{Outcome, Status},
        layout::Field,
    },
    bus::{
        functions::{Bus, PF},
        icm::PAGE_SHIFT,
        memory::Fault,
        settings::Settings,
    },
};
use std::{
    ops::Range,
    sync::atomic::{fence, Ordering},
};

const MTT_ENTRY_SIZE: u64 = 8;
const MTT_PRESENT: u64 = 1;
const MTT_FLAGS: u64 = 7;

/// Pages of one function's memory, seen as a run of bytes.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub owner: usize,
    /// The ICM address of the first page's entry.
    table: u64,
    page_shift: u32,
}

impl Buffer {
    pub fn page_size(&self) -> u64 {
        1 << self.page_shift
    }

    /// Where a page's entry is in the PF's memory.
    fn entry(&self, bus: &Bus, page: u64) -> Option<u64> {
        bus.icm
            .translate(self.table.checked_add(page * MTT_ENTRY_SIZE)?)
    }

    /// Fills the first `count` entries from a list in the owner's memory.
    pub fn load_pages(&self, bus: &Bus, list: u64, count: u64) -> Result<(), Fault> {
        for page in 0..count {
            let source = list.checked_add(page * MTT_ENTRY_SIZE).ok_or(Fault)?;
            let entry: [u8; MTT_ENTRY_SIZE as usize] = bus.memory(self.owner)?.load(source)?;
            bus.memory(PF)?
                .write(self.entry(bus, page).ok_or(Fault)?, &entry)?;
        }
        Ok(())
    }

    fn address(&self, bus: &Bus, offset: u64) -> Option<u64> {
        let entry = self.entry(bus, offset >> self.page_shift)?;
        let entry = u64::from_be_bytes(bus.memory(PF).ok()?.load(entry).ok()?);
        let page = (entry & MTT_PRESENT != 0).then_some(entry & !MTT_FLAGS)?;
        page.checked_add(offset % self.page_size())
    }

    /// Calls `access` with a bus address and a part of `0..length`, once for each page.
    fn each_page(
        &self,
        bus: &Bus,
        offset: u64,
        length: usize,
        mut access: impl FnMut(u64, Range<usize>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut done = 0;
        while done < length {
            let offset = offset.checked_add(done as u64).ok_or(Fault)?;
            let room = (self.page_size() - offset % self.page_size()) as usize;
            let end = done + room.min(length - done);
            access(self.address(bus, offset).ok_or(Fault)?, done..end)?;
            done = end;
        }
        Ok(())
    }

    pub fn read(&self, bus: &Bus, offset: u64, data: &mut [u8]) -> Result<(), Fault> {
        let memory = bus.memory(self.owner)?;
        self.each_page(bus, offset, data.len(), |address, part| {
            memory.read(address, &mut data[part])
        })
    }

    pub fn write(&self, bus: &Bus, offset: u64, data: &[u8]) -> Result<(), Fault> {
        let memory = bus.memory(self.owner)?;
        self.each_page(bus, offset, data.len(), |address, part| {
            memory.write(address, &data[part])
        })
    }
}

/// An event or a completion. The top bit of its last byte says which lap wrote it.
pub type Entry = [u8; 32];

/// The ring that an event queue or a completion queue fills.
pub struct Ring {
    pub buffer: Buffer,
    size: u32,
    pub produced: u32,
}

impl Ring {
    const ENTRY_SIZE: u64 = size_of::<Entry>() as u64;
    const LAST: usize = size_of::<Entry>() - 1;
    const ODD_LAP: u8 = 0x80;
    /// The driver reports only this much of how many entries it has taken.
    const COUNTER_MASK: u32 = 0xff_ffff;

    /// The driver hands the ring over zeroed, which would read as a first lap of entries.
    pub fn new(bus: &Bus, buffer: Buffer, log_size: u32, log_limit: u64) -> Outcome<Self> {
        if u64::from(log_size) > log_limit {
            return Err(Status::ExceedsLimit);
        }
        let mut empty: Entry = [0; 32];
        empty[Self::LAST] = Self::ODD_LAP;
        buffer.write(bus, 0, &empty.repeat(1 << log_size))?;
        Ok(Self {
            buffer,
            size: 1 << log_size,
            produced: 0,
        })
    }

    /// How many entries came after the first `count`.
    pub fn since(&self, count: u32) -> u32 {
        self.produced.wrapping_sub(count) & Self::COUNTER_MASK
    }

    pub fn is_full(&self, consumed: u32) -> bool {
        self.since(consumed) >= self.size
    }

    pub fn push(&mut self, bus: &Bus, entry: &Entry) -> Result<(), Fault> {
        let offset = u64::from(self.produced % self.size) * Self::ENTRY_SIZE;
        let lap = match self.produced & self.size {
            0 => 0,
            _ => Self::ODD_LAP,
        };
        self.buffer.write(bus, offset, &entry[..Self::LAST])?;
        // The guest runs meanwhile, and takes the entry as soon as it sees the last byte.
        fence(Ordering::Release);
        let last = [entry[Self::LAST] | lap];
        self.buffer.write(bus, offset + Self::LAST as u64, &last)?;
        self.produced = self.produced.wrapping_add(1);
        Ok(())
    }
}

impl Bus {
    /// The buffer whose entries begin `offset` bytes into the translation table.
    pub fn buffer(&self, owner: usize, offset: u64, page_shift: u32) -> Outcome<Buffer> {
        let base = self.settings.get(Settings::MTT_BASE);
        match base.checked_add(offset) {
            Some(table) if (PAGE_SHIFT..u64::BITS).contains(&page_shift) => Ok(Buffer {
                owner,
                table,
                page_shift,
            }),
            _ => Err(Status::BadParameter),
        }
    }

    /// The buffer of a queue. Every kind of context describes it in eight bytes of the same form.
    pub fn queue_buffer(&self, owner: usize, description: u64) -> Outcome<Buffer> {
        const LOG_PAGES: Field = Field::be8(0).bits(0, 6);
        const TABLE_OFFSET: Field = Field::be64(0).bits(0, 40);

        let description = description.to_be_bytes();
        let offset = TABLE_OFFSET.get64(&description) & !(MTT_ENTRY_SIZE - 1);
        self.buffer(owner, offset, PAGE_SHIFT + LOG_PAGES.get(&description))
    }
}
