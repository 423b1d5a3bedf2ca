// SPDX-License-Identifier: GPL-2.0

//! How long a connection's ends keep resending, from the timeouts in its REQ.

use super::super::{
    mad::Mad,
    time::{Instant, Span, Tick},
};

/// No entry waits longer. It covers all resends after ib_cm's default MRA, and any single
/// interval up to exponent 28.
pub const LONGEST_HOLD_SECS: u32 = 1200;

pub(crate) const LONGEST_HOLD: Span = Span::from_secs(LONGEST_HOLD_SECS);

/// For the queues on either side of the map.
const MARGIN: Span = Span::from_secs(5);

/// With fewer retries, a REP that stops early cannot be told from one that ran out.
const RETRIES_TO_JUDGE: u8 = 4;

/// The nanoseconds that a five-bit exponent stands for.
const fn nanos_of(exponent: u8) -> u64 {
    4096 << (exponent & 31)
}

/// The time of a message, and the least hold then in force.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) now: Instant,
    pub(crate) min_hold: Span,
}

impl Moment {
    /// The deadline after `span`, within the least and the longest hold.
    fn deadline_in(self, span: Span) -> Tick {
        (self.now).deadline_in(span.max(self.min_hold).min(LONGEST_HOLD))
    }
}

/// The timeouts of one connection, each as its exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timing {
    /// The longer of the two response timeouts.
    pub(crate) response: u8,
    /// The local response timeout, which spaces the REPs.
    pub(crate) reply: u8,
    /// The ACK timeout, which bounds a round trip.
    pub(crate) ack: u8,
    pub(crate) retries: u8,
}

impl Timing {
    /// rdma_cm's values, for when no REQ was seen.
    pub(crate) const DEFAULT: Self = Self {
        response: 20,
        reply: 20,
        ack: 19,
        retries: 15,
    };

    pub(crate) fn of(req: &Mad) -> Self {
        Self {
            response: req.req_remote_timeout().max(req.req_local_timeout()),
            reply: req.req_local_timeout(),
            ack: req.req_ack_timeout(),
            retries: req.req_retries(),
        }
    }

    /// The time from one transmission to the next, in the units of a [`Span`].
    fn interval(&self) -> u32 {
        let units = |exponent| Span::covering(nanos_of(exponent)).0;
        units(self.response).wrapping_add(units(self.ack))
    }

    /// The timing after an MRA with this service timeout, which stretches every remaining retry.
    pub(crate) fn stretched(self, service: u8) -> Self {
        let response = self.response.max(service);
        Self { response, ..self }
    }

    /// How long the sender of a message may go on resending it.
    pub(crate) fn window(&self) -> Span {
        let sends = u32::from(self.retries).wrapping_add(1);
        Span(sends.wrapping_mul(self.interval()).wrapping_add(MARGIN.0))
    }

    /// When the resends of a message are over.
    pub(crate) fn window_end(&self, at: Moment) -> Tick {
        at.deadline_in(self.window())
    }

    /// When no straggler can follow a connection's last message any more.
    pub(crate) fn hold_end(&self, at: Moment) -> Tick {
        at.deadline_in(Span(self.interval().wrapping_mul(2)))
    }

    /// Whether REPs spread over `nanos` were resent to the end, so that the handshake failed.
    /// REPs that stop early suggest that data arrived in place of the RTU. Time is judged, not
    /// the count, since some never reach the map. `mra` is the service timeout of an MRA, or 0.
    pub(crate) fn reps_ran_out(self, mra: u8, nanos: u64) -> bool {
        let interval = match mra {
            0 => nanos_of(self.reply),
            service => nanos_of(service).saturating_add(nanos_of(self.ack)),
        };
        let schedule = interval.saturating_mul(self.retries.into());
        self.retries >= RETRIES_TO_JUDGE && nanos >= (schedule / 4).saturating_mul(3)
    }
}
