// SPDX-License-Identifier: GPL-2.0

//! The `saved` file, which carries a card's map from one load of the module to the next.

use kernel::prelude::*;

use super::Subject;
use crate::{
    bindings::errno,
    card::Cards,
    protocol::saved::{Record, SIZE},
};

/// Fills `out` from `offset` on, and returns how many bytes there were.
pub(crate) fn read(cards: &Cards, subject: &Subject, offset: u64, out: &mut [u8]) -> Result<usize> {
    let card = cards.find(subject.device()).ok_or(errno::NO_DATA)?;
    card.read_saved(offset, out)
}

/// Merges whole records into the map, and returns how many bytes it took. As with any write, an
/// error is returned only if it comes first.
pub(crate) fn write(cards: &Cards, subject: &Subject, bytes: &[u8]) -> Result<usize> {
    let card = cards.find(subject.device());
    let card = card.filter(|card| card.is_served()).ok_or(ENODEV)?;
    let merge = |bytes: &[u8]| {
        let record = Record::decode(bytes.first_chunk().ok_or(EINVAL)?);
        card.restore(&record.map_err(|_| errno::BAD_MESSAGE)?)
    };
    let mut taken = 0;
    for record in bytes.chunks(SIZE) {
        match merge(record) {
            Ok(()) => taken += SIZE,
            Err(error) if taken == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(taken)
}
