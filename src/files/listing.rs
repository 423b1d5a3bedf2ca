// SPDX-License-Identifier: GPL-2.0

//! What the listings in debugfs say.
//!
//! A listing comes in pages: a page of the map's entries, or one function's failures. Each is
//! copied under the lock and printed after it, so a reader never keeps a handler waiting for long.

use core::fmt::{self, Display, Write};

use kernel::prelude::*;

use crate::{
    bindings::{self, errno, SeqFile},
    card::{Card, Cards, IdMap, Served},
    protocol::{EntryView, Failure, Function, QpStatus, PAGE_LEN},
};

/// A position in a listing is a card's number above this many bits of page number.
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
/// `opened_at` is what [`Cards::hand_backs`] was when the file was opened. A hand-back since
/// then has taken live connections out of sight, so the listing fails rather than end short.
pub(crate) fn seek(
    cards: &Cards,
    listing: Listing,
    opened_at: u32,
    position: &mut u64,
) -> Result<bool> {
    let (first_card, first_page) = split(*position);
    let mut rest = cards.all().iter().enumerate().skip(first_card);
    let found = rest.find_map(|(number, card)| {
        let page = if number == first_card { first_page } else { 0 };
        let found = ((number as u64) << PAGE_BITS) | page as u64;
        card.with_served(|served| listing.has_page(&served.map, page))?
            .then_some(found)
    });
    if cards.hand_backs() != opened_at {
        return Err(errno::STALE.into());
    }
    *position = found.unwrap_or(*position);
    Ok(found.is_some())
}

/// Prints the page at `position`.
pub(crate) fn show(cards: &Cards, listing: Listing, position: u64, file: &mut SeqFile) -> Result {
    let (card, page) = split(position);
    let card = cards.all().get(card).ok_or(EINVAL)?;
    match listing {
        Listing::Entries => print(card, file, |Served { map, master, .. }, keep| {
            for entry in map.entry_page(page).into_iter().flatten() {
                keep(EntryLine(entry, map.qp_status(master, &entry)));
            }
        }),
        Listing::Failures => {
            let function = Function::new(page as i32);
            print(card, file, |Served { map, .. }, keep| {
                map.failures(function)
                    .for_each(|&failure| keep(FailureLine(function, failure)));
            })
        }
    }
}

/// Prints each line that `copy` gives to its second argument, after the device's name.
fn print<Line: Display>(
    card: &Card,
    file: &mut SeqFile,
    copy: impl FnOnce(&Served, &mut dyn FnMut(Line)),
) -> Result {
    let mut lines = KVVec::with_capacity(PAGE_LEN, GFP_KERNEL)?;
    let mut all_fit = true;
    let name = card.with_served(|served| {
        copy(served, &mut |line| {
            all_fit &= lines.push_within_capacity(line).is_ok()
        });
        served.master.device().name()
    });
    let name = name.as_ref().map_or("", |name| name.as_str());
    for line in lines.iter() {
        writeln!(file, "{name} {line}").map_err(|_| EINVAL)?;
    }
    all_fit.then_some(()).ok_or(ENOSPC)
}

struct EntryLine(EntryView, QpStatus);

impl Display for EntryLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(entry, qp) = self;
        let now = bindings::now();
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
        write!(
            f,
            " expires={expires} {} age={age} qp={}",
            entry.opening,
            qp.name()
        )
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
        let ago_ms = |at| bindings::now().nanos_since(at) / 1_000_000;
        write!(f, " ago_ms={} {failure}", ago_ms(failure.at))?;
        write!(
            f,
            " count={} first_ago_ms={}",
            failure.count,
            ago_ms(failure.first_at)
        )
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
