// SPDX-License-Identifier: GPL-2.0

//! Context memory (ICM): pieces of the PF's memory that its driver lends to the card.

use crate::base::{
    command::{Outcome, Status},
    layout::Field,
};
use std::collections::BTreeMap;

pub const PAGE_SHIFT: u32 = 12;
const MAX_CHUNKS: usize = 1 << 18;

const CHUNK_SIZE: usize = 16;
const CHUNKS_PER_MAILBOX: u32 = 256;
pub const MAILBOX_SIZE: usize = CHUNK_SIZE * CHUNKS_PER_MAILBOX as usize;
const CHUNK_ICM_ADDRESS: Field = Field::be64(0);
const CHUNK_FRAME: Field = Field::be64(8).bits(PAGE_SHIFT, 52);
const CHUNK_LOG_PAGES: Field = Field::be64(8).bits(0, 5);

struct Chunk {
    size: u64,
    address: u64,
}

/// Pieces of the PF's memory by their ICM address.
#[derive(Default)]
pub struct Icm(BTreeMap<u64, Chunk>);

impl Icm {
    pub fn map(&mut self, mailbox: &[u8; MAILBOX_SIZE], chunks: u32) -> Outcome {
        if chunks > CHUNKS_PER_MAILBOX || self.0.len() >= MAX_CHUNKS {
            return Err(Status::ExceedsLimit);
        }
        for entry in mailbox.chunks(CHUNK_SIZE).take(chunks as usize) {
            let chunk = Chunk {
                size: 1 << (PAGE_SHIFT + CHUNK_LOG_PAGES.get(entry)),
                address: CHUNK_FRAME.get64(entry) << PAGE_SHIFT,
            };
            self.0.insert(CHUNK_ICM_ADDRESS.get64(entry), chunk);
        }
        Ok(())
    }

    pub fn unmap(&mut self, start: u64, pages: u32) {
        let range = start..start.saturating_add(u64::from(pages) << PAGE_SHIFT);
        while let Some((&chunk, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&chunk);
        }
    }

    pub fn translate(&self, address: u64) -> Option<u64> {
        let (start, chunk) = self.0.range(..=address).next_back()?;
        let offset = Some(address - start).filter(|&offset| offset < chunk.size)?;
        chunk.address.checked_add(offset)
    }
}
