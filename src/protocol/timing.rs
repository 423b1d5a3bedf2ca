// SPDX-License-Identifier: GPL-2.0

//! How long a connection's ends keep resending, from the timeouts in its REQ.

use super::time::NANOS_PER_SEC;

/// No entry waits longer. It covers all resends after ib_cm's default MRA, and any single
/// interval up to exponent 28.
pub const LONGEST_HOLD_SECS: u32 = 1200;

pub(super) const LONGEST_HOLD: u64 = LONGEST_HOLD_SECS as u64 * NANOS_PER_SEC;

/// For the queues on either side of the map.
const MARGIN: u64 = 5 * NANOS_PER_SEC;

/// With fewer retries, a REP that stops early cannot be told from one that ran out.
const RETRIES_TO_JUDGE: u8 = 4;

/// The nanoseconds that a five-bit exponent stands for.
const fn span(exponent: u8) -> u64 {
    4096 << (exponent & 31)
}

/// An interval is kept in units of about 34 ms, so that the longest hold fits in 16 bits.
const UNIT_SHIFT: u32 = 25;

/// The time from one transmission to the next, rounded up to a unit.
#[inline(always)]
const fn interval(timeout: u8, ack: u8) -> u16 {
    let nanos = span(timeout) + span(ack);
    let nanos = if nanos < LONGEST_HOLD {
        nanos
    } else {
        LONGEST_HOLD
    };
    (nanos >> UNIT_SHIFT) as u16 + 1
}

/// The timeouts of one connection.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// By the longer of the two response timeouts.
    interval: u16,
    /// The exponent of the local response timeout, which spaces the REPs.
    reply: u8,
    /// The exponent of the ACK timeout, which bounds a round trip.
    ack: u8,
    retries: u8,
    /// The exponent in an MRA for the message now awaited, or 0.
    service: u8,
}

impl Timing {
    /// rdma_cm's values, for when no REQ was seen.
    pub(super) const DEFAULT: Self = Self::new(20, 20, 19, 15);

    #[inline(always)]
    pub(super) const fn new(remote: u8, local: u8, ack: u8, retries: u8) -> Self {
        Self {
            interval: interval(if remote > local { remote } else { local }, ack),
            reply: local,
            ack,
            retries,
            service: 0,
        }
    }

    /// An MRA stretches every remaining retry.
    pub(super) fn acknowledge(&mut self, service: u8) {
        self.service = self.service.max(service);
    }

    /// The message that an MRA stretched has been answered.
    pub(super) fn forget_mra(&mut self) {
        self.service = 0;
    }

    /// How long the sender of a message may go on resending it.
    #[inline(always)]
    pub(super) fn window(&self, min_hold: u64) -> u64 {
        let units = match self.service {
            0 => self.interval,
            service => self.interval.max(interval(service, self.ack)),
        };
        let resending = (u64::from(self.retries) + 1) * u64::from(units);
        ((resending << UNIT_SHIFT) + MARGIN)
            .max(min_hold)
            .min(LONGEST_HOLD)
    }

    /// How long stragglers may follow a connection's last message.
    #[inline(always)]
    pub(super) fn hold(&self, min_hold: u64) -> u64 {
        ((2 * u64::from(self.interval)) << UNIT_SHIFT)
            .max(min_hold)
            .min(LONGEST_HOLD)
    }

    /// Whether REPs spread over `nanos` were resent to the end, so that the handshake failed.
    /// REPs that stop early suggest that data arrived in place of the RTU. Time is judged, not
    /// the count, since some never reach the map.
    pub(super) fn replies_ran_out(&self, nanos: u64) -> bool {
        let interval = match self.service {
            0 => span(self.reply),
            service => span(service) + span(self.ack),
        };
        self.retries >= RETRIES_TO_JUDGE && nanos >= interval / 4 * 3 * u64::from(self.retries)
    }
}
