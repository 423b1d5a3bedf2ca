// SPDX-License-Identifier: GPL-2.0

//! A capture's MADs, by the ends that they passed between.
//!
//! Each end is replayed in its turn, and a capture may come from a pipe, so it is read once and its
//! MADs are kept in a store. Memory holds only their order.

use super::is_timeout_rej;
use crate::capture::{self, Captured, End};
use crate::spool;
use anyhow::{ensure, Context, Result};
use mad::{Mad, Message};
use std::cell::RefCell;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::time::Duration;

/// A small compressed file can hold any number.
const MAX_MADS: usize = 2_000_000;
/// A capture may have any number of one-way conversations.
const MAX_WARNINGS: usize = 20;

/// In the store: a frame's number, its time in microseconds, and its MAD.
const RECORD_SIZE: usize = 8 + 8 + mad::SIZE;

/// A MAD as one of its two ends met it.
pub struct Seen {
    pub frame: usize,
    pub time: Duration,
    pub outbound: bool,
    pub mad: Mad,
}

/// Who sent a MAD to whom.
struct Way {
    from: End,
    to: End,
    /// Whether it can only follow a MAD in the other direction.
    is_answer: bool,
    is_left_out: bool,
}

/// One end's side of a MAD: twice the MAD's number for its sender, and one more for its receiver.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Side(u32);

impl Side {
    fn mad_number(self) -> usize {
        self.0 as usize / 2
    }

    fn is_sender(self) -> bool {
        self.0 % 2 == 0
    }

    fn end(self, ways: &[Way]) -> End {
        let way = &ways[self.mad_number()];
        match self.is_sender() {
            true => way.from,
            false => way.to,
        }
    }
}

pub struct Recording<S> {
    store: RefCell<S>,
    /// In order, each with how many of `sides` are its own.
    ends: Vec<(End, u32)>,
    /// By their end, and then as they were captured.
    sides: Vec<Side>,
    /// What could not be read or replayed.
    pub warnings: Vec<String>,
}

impl<S: Read + Write + Seek> Recording<S> {
    /// `store` must be empty.
    pub fn read(file: impl Read + Send, mut store: S) -> Result<Self> {
        let mut ways = Vec::new();
        let mut writer = BufWriter::new(&mut store);
        let mut warnings = capture::read(file, &mut |captured| {
            ensure!(
                ways.len() < MAX_MADS,
                "a capture may have at most {MAX_MADS} CM MADs; split it with editcap"
            );
            ways.push(Way {
                from: captured.from,
                to: captured.to,
                is_answer: is_answer(&captured.mad),
                is_left_out: false,
            });
            write_record(&mut writer, &captured).context(spool::FAILED)
        })?;
        writer.flush().context(spool::FAILED)?;
        drop(writer);
        leave_out_half_conversations(&mut ways, &mut warnings);

        let mut sides: Vec<Side> = (0..2 * ways.len() as u32).map(Side).collect();
        sides.sort_unstable_by_key(|&side| (side.end(&ways), side));
        let is_kept = |side: &Side| !ways[side.mad_number()].is_left_out;
        let ends = (sides.chunk_by(|a, b| a.end(&ways) == b.end(&ways)))
            .map(|own| {
                let kept = own.iter().copied().filter(is_kept).count();
                (own[0].end(&ways), kept as u32)
            })
            .collect();
        sides.retain(is_kept);
        Ok(Self {
            store: RefCell::new(store),
            ends,
            sides,
            warnings,
        })
    }

    /// Each end with its MADs. It has none if only one direction of its traffic was captured.
    pub fn by_end(
        &self,
    ) -> impl Iterator<Item = (End, impl ExactSizeIterator<Item = io::Result<Seen>> + '_)> {
        let mut rest = &self.sides[..];
        self.ends.iter().map(move |&(end, count)| {
            let (own, later) = rest.split_at(count as usize);
            rest = later;
            (end, own.iter().map(|&side| self.fetch(side)))
        })
    }

    fn fetch(&self, side: Side) -> io::Result<Seen> {
        let mut store = self.store.borrow_mut();
        let mut record = [0; RECORD_SIZE];
        store.seek(SeekFrom::Start((side.mad_number() * RECORD_SIZE) as u64))?;
        store.read_exact(&mut record)?;
        let mut fields = &record[..];
        Ok(Seen {
            frame: u64::from_ne_bytes(take(&mut fields)?) as usize,
            time: Duration::from_micros(u64::from_ne_bytes(take(&mut fields)?)),
            outbound: side.is_sender(),
            mad: Mad(take(&mut fields)?),
        })
    }
}

fn write_record(store: &mut impl Write, captured: &Captured) -> io::Result<()> {
    store.write_all(&(captured.frame as u64).to_ne_bytes())?;
    store.write_all(&(captured.time.as_micros() as u64).to_ne_bytes())?;
    store.write_all(&captured.mad.0)
}

fn take<const SIZE: usize>(fields: &mut &[u8]) -> io::Result<[u8; SIZE]> {
    let mut field = [0; SIZE];
    fields.read_exact(&mut field)?;
    Ok(field)
}

fn is_answer(mad: &Mad) -> bool {
    !matches!(mad.message(), Message::Req | Message::SidrReq) && !is_timeout_rej(mad)
}

/// Leaves out what passed between two ends if it answers MADs that the capture lacks. A device
/// that has seen half of a handshake would lose the connection through no fault of its own.
fn leave_out_half_conversations(ways: &mut [Way], warnings: &mut Vec<String>) {
    let pair = |number: &u32| (ways[*number as usize].from, ways[*number as usize].to);
    let mut numbers: Vec<u32> = (0..ways.len() as u32).collect();
    numbers.sort_unstable_by_key(pair);

    let mut halves = Vec::new();
    for same_way in numbers.chunk_by(|a, b| pair(a) == pair(b)) {
        let (from, to) = pair(&same_way[0]);
        if numbers.binary_search_by_key(&(to, from), pair).is_ok() {
            continue;
        }
        if warnings.len() < MAX_WARNINGS {
            warnings.push(format!(
                "one direction only: there are MADs from {from} to {to}, and none back"
            ));
        }
        if (same_way.iter()).any(|&number| ways[number as usize].is_answer) {
            halves.extend_from_slice(same_way);
        }
    }
    for number in halves {
        ways[number as usize].is_left_out = true;
    }
}
