// SPDX-License-Identifier: GPL-2.0

//! What the listings in debugfs say.
//!
//! A listing comes in pages: a page of the map's entries, or one function's failures. Each is
//! copied under the lock and printed after it, so a reader never keeps a handler waiting for long.

use core::fmt::{self, Display, Write};

use kernel::prelude::*;

use crate::{
    errno,
    glue::{self, SeqFile},
    host::IdMap,
    protocol::{EntryView, Failure, Function, PAGE_LEN},
    registry::Registry,
    slot::Slot,
};

/// A position in a listing is a slot's number above this many bits of page number.
const PAGE_BITS: u32 = 32;

const NANOS_PER_SEC: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Listing {
    Entries,
    Failures,
}

impl Listing {
    fn has_page(self, map: &IdMap, page: usize) -> bool {
        match self {
            Self::Entries => map.entry_page(page).is_some(),
            // The last is for those that named no function.
            Self::Failures => page <= Function::COUNT,
        }
    }
}

fn split(position: u64) -> (usize, usize) {
    ((position >> PAGE_BITS) as usize, position as u32 as usize)
}

/// Moves `position` to the first page at or after it, and says whether there is one.
///
/// `opened_at` is what [`Registry::hand_backs`] was when the file was opened. A hand-back since
/// then has taken live connections out of sight, so the listing fails rather than end short.
pub(crate) fn seek(
    registry: &Registry,
    listing: Listing,
    opened_at: u32,
    position: &mut u64,
) -> Result<bool> {
    let (first_slot, first_page) = split(*position);
    let mut slots = registry.slots().iter().enumerate().skip(first_slot);
    let found = slots.find_map(|(number, slot)| {
        let page = if number == first_slot { first_page } else { 0 };
        let found = ((number as u64) << PAGE_BITS) | page as u64;
        slot.with_served(|served| listing.has_page(&served.map, page).then_some(found))
    });
    if registry.hand_backs() != opened_at {
        return Err(errno::STALE.into());
    }
    *position = found.unwrap_or(*position);
    Ok(found.is_some())
}

/// Prints the page at `position`.
pub(crate) fn show(
    registry: &Registry,
    listing: Listing,
    position: u64,
    file: &mut SeqFile,
) -> Result {
    let (slot, page) = split(position);
    let slot = registry.slots().get(slot).ok_or(EINVAL)?;
    match listing {
        Listing::Entries => print(slot, file, |map, keep| {
            map.entry_page(page)
                .into_iter()
                .flatten()
                .map(EntryLine)
                .for_each(keep);
        }),
        Listing::Failures => {
            let function = Function::new(page as i32);
            print(slot, file, |map, keep| {
                map.failures(function)
                    .for_each(|&failure| keep(FailureLine(function, failure)));
            })
        }
    }
}

/// Prints each line that `copy` gives to its second argument, after the device's name.
fn print<Line: Display>(
    slot: &Slot,
    file: &mut SeqFile,
    copy: impl FnOnce(&IdMap, &mut dyn FnMut(Line)),
) -> Result {
    let mut lines = KVVec::with_capacity(PAGE_LEN, GFP_KERNEL)?;
    let mut all_fit = true;
    let name = slot.with_served(|served| {
        copy(&served.map, &mut |line| {
            all_fit &= lines.push_within_capacity(line).is_ok()
        });
        Some(served.device().name())
    });
    let name = name.as_ref().map_or("", |name| name.as_str());
    for line in lines.iter() {
        writeln!(file, "{name} {line}").map_err(|_| EINVAL)?;
    }
    all_fit.then_some(()).ok_or(ENOSPC)
}

struct EntryLine(EntryView);

impl Display for EntryLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (entry, now) = (&self.0, glue::now());
        write!(
            f,
            "function={} sl_cm_id={:#010x} pv_cm_id={:#010x} state={} peer_cm_id=",
            entry.function.number(),
            entry.sl_cm_id,
            entry.pv_cm_id,
            entry.state.name()
        )?;
        match entry.peer_cm_id {
            Some(id) => write!(f, "{id:#010x}")?,
            None => f.write_str("-")?,
        }
        let expires = Seconds(entry.deadline.map(|due| due.nanos_since(now)));
        let age = Seconds(entry.opening.age(now));
        write!(f, " expires={expires} {} age={age}", entry.opening)
    }
}

struct FailureLine(Option<Function>, Failure);

impl Display for FailureLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(function, failure) = self;
        match function {
            Some(function) => write!(f, "function={}", function.number())?,
            None => f.write_str("function=-")?,
        }
        let ago_ms = glue::now().nanos_since(failure.at) / 1_000_000;
        write!(f, " ago_ms={ago_ms} {failure}")
    }
}

/// Shows nanoseconds as whole seconds, and none as a dash.
struct Seconds(Option<u64>);

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(nanos) => write!(f, "{}", nanos / NANOS_PER_SEC),
            None => f.write_str("-"),
        }
    }
}
