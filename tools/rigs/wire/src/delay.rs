// SPDX-License-Identifier: GPL-2.0

//! Holds delayed packets.

use std::{collections::BTreeMap, time::Instant};

/// Gives items back when they are due; those due together, in the order they came.
pub struct DelayLine<T> {
    held: BTreeMap<(Instant, u64), T>,
    arrivals: u64,
}

impl<T> Default for DelayLine<T> {
    fn default() -> Self {
        Self {
            held: BTreeMap::new(),
            arrivals: 0,
        }
    }
}

impl<T> DelayLine<T> {
    /// So that a guest cannot use up the host's memory by way of a delay rule.
    pub const CAPACITY: usize = 1 << 16;

    /// Holds `item` until `due`. A full line drops it, as a full queue would, and says `false`.
    pub fn hold(&mut self, due: Instant, item: T) -> bool {
        let has_room = self.held.len() < Self::CAPACITY;
        if has_room {
            self.arrivals += 1;
            self.held.insert((due, self.arrivals), item);
        }
        has_room
    }

    /// When the next item is due.
    pub fn next_due(&self) -> Option<Instant> {
        self.held.keys().next().map(|&(due, _)| due)
    }

    /// Takes out the next item that is due by `now`.
    pub fn release(&mut self, now: Instant) -> Option<T> {
        let first = self.held.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn items_leave_by_time_and_then_by_arrival() {
        let soon = Instant::now();
        let late = soon + Duration::from_secs(1);
        let mut line = DelayLine::default();
        for (due, item) in [(late, 'c'), (soon, 'a'), (soon, 'b')] {
            assert!(line.hold(due, item));
        }
        let released = [(); 3].map(|()| line.release(soon));
        assert_eq!(released, [Some('a'), Some('b'), None]);
        assert_eq!(line.next_due(), Some(late));
        assert_eq!(line.release(late), Some('c'));
    }

    #[test]
    fn a_full_line_refuses() {
        let now = Instant::now();
        let mut line = DelayLine::default();
        assert!((0..DelayLine::<()>::CAPACITY).all(|_| line.hold(now, ())));
        assert!(!line.hold(now, ()));
    }
}
