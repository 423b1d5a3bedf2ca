// SPDX-License-Identifier: GPL-2.0

//! How long a connection's ends keep resending, from the timeouts in its REQ.

use super::time::Span;

/// No entry waits longer. It covers all resends after ib_cm's default MRA, and any single
/// interval up to exponent 28.
pub const LONGEST_HOLD_SECS: u32 = 1200;

pub(super) const LONGEST_HOLD: Span = Span::from_secs(LONGEST_HOLD_SECS);

/// For the queues on either side of the map.
const MARGIN: Span = Span::from_secs(5);

/// With fewer retries, a REP that stops early cannot be told from one that ran out.
const RETRIES_TO_JUDGE: u8 = 4;

/// The nanoseconds that a five-bit exponent stands for.
const fn nanos_of(exponent: u8) -> u64 {
    4096 << (exponent & 31)
}

/// The [`Span`] of each exponent, up to the longest hold.
const SPANS: [u16; 32] = {
    let mut spans = [LONGEST_HOLD.0 as u16; 32];
    let mut exponent = 0;
    while nanos_of(exponent) < LONGEST_HOLD.nanos() {
        spans[exponent as usize] = Span::covering(nanos_of(exponent)).0 as u16;
        exponent += 1;
    }
    spans
};

/// The time from one transmission to the next, as a [`Span`].
#[inline(always)]
const fn interval(timeout: u8, ack: u8) -> u16 {
    SPANS[timeout as usize % 32].saturating_add(SPANS[ack as usize % 32])
}

/// How long a message is resent, as a [`Span`].
#[inline(always)]
const fn window(interval: u16, retries: u8) -> u16 {
    let units = (retries as u32 + 1) * interval as u32 + MARGIN.0;
    if units < LONGEST_HOLD.0 {
        units as u16
    } else {
        LONGEST_HOLD.0 as u16
    }
}

/// The timeouts of one connection.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// By the longer of the two response timeouts.
    interval: u16,
    /// By that interval.
    window: u16,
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
        let interval = interval(if remote > local { remote } else { local }, ack);
        Self {
            interval,
            window: window(interval, retries),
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
    pub(super) fn window(&self, min_hold: Span) -> Span {
        let units = match self.service {
            0 => self.window,
            service => self
                .window
                .max(window(interval(service, self.ack), self.retries)),
        };
        Span(units.into()).max(min_hold)
    }

    /// How long stragglers may follow a connection's last message.
    #[inline(always)]
    pub(super) fn hold(&self, min_hold: Span) -> Span {
        Span(2 * u32::from(self.interval))
            .max(min_hold)
            .min(LONGEST_HOLD)
    }

    /// Whether REPs spread over `nanos` were resent to the end, so that the handshake failed.
    /// REPs that stop early suggest that data arrived in place of the RTU. Time is judged, not
    /// the count, since some never reach the map.
    pub(super) fn replies_ran_out(&self, nanos: u64) -> bool {
        let interval = match self.service {
            0 => nanos_of(self.reply),
            service => nanos_of(service) + nanos_of(self.ack),
        };
        self.retries >= RETRIES_TO_JUDGE && nanos >= interval / 4 * 3 * u64::from(self.retries)
    }
}
