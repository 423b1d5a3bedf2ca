// SPDX-License-Identifier: GPL-2.0

//! Connections that the C code has served: for all of their life so far, or during an upgrade.

use super::{
    super::time::Span,
    connection::{Connection, Doubt, Legacy, Phase},
    opening::End,
    timing::{Moment, Timing},
    wait::Wait,
};

/// How long the C code keeps an entry after a DREQ or a REJ.
const LEGACY_HOLD: Span = Span::from_secs(30);

/// What served a device between the saving of its state and the restoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interim {
    /// Nothing: no MAD has passed.
    Idle,
    /// C code whose timer tells a handshake from an established connection, as in Linux 7.3.
    Timed,
    /// C code in which the two look alike.
    Untimed,
}

impl Connection {
    /// What can be made of one of the C code's entries. No deadline is sooner than its timer.
    pub(crate) fn inherited(legacy: Legacy, at: Moment) -> Self {
        let (phase, wait) = match legacy {
            Legacy::Established => (Phase::Inherited, Wait::FOR_EVER),
            Legacy::Handshake => (
                Phase::Inherited,
                Wait::until(Timing::DEFAULT.window_end(at)),
            ),
            Legacy::Closing => {
                let end = Timing::DEFAULT.hold_end(at).max(at.now.after(LEGACY_HOLD));
                (Phase::Disconnecting { by: End::Peer }, Wait::until(end))
            }
        };
        Self {
            is_inherited: true,
            ..Self::new(phase, wait)
        }
    }

    /// Brings back what was saved of this inherited connection. What has happened since wins.
    pub(crate) fn resume(&mut self, mut saved: Self, interim: Interim, at: Moment) {
        if !self.is_inherited {
            return;
        }
        if interim != Interim::Idle {
            // The answer may have passed unseen.
            saved.wait.settle();
        }
        match (saved.legacy(), self.legacy()) {
            _ if interim == Interim::Idle => {}
            (Legacy::Closing, Legacy::Handshake | Legacy::Established) => return,
            (Legacy::Closing, Legacy::Closing) if self.phase != Phase::Disconnected => {}
            (_, Legacy::Closing) => {
                (saved.phase, saved.wait) = (self.phase, self.wait);
                if let Phase::Disconnecting { .. } = saved.phase {
                    saved.wait.extend(saved.timing.window_end(at));
                }
            }
            (Legacy::Established, _) => {}
            (Legacy::Handshake, Legacy::Handshake) => saved.suspect(Doubt::MayHaveRep),
            (Legacy::Handshake, Legacy::Established) => match (saved.phase, interim) {
                (Phase::Inherited, _) => saved.wait = Wait::FOR_EVER,
                (Phase::Sidr, _) => {}
                (_, Interim::Timed) => _ = saved.establish(at.now),
                _ => saved.suspect(Doubt::MayBeEstablished),
            },
        }
        // If the C code has kept it past its deadline, its messages were still being resent.
        if interim != Interim::Idle && saved.wait.due <= at.now.tick() {
            saved.wait = Wait::until(saved.timing.window_end(at));
        }
        *self = saved;
    }

    fn suspect(&mut self, new: Doubt) {
        if let Phase::ReqSent { doubt, .. } | Phase::MraSent { doubt, .. } = &mut self.phase {
            if *doubt != Doubt::MayBeEstablished {
                *doubt = new;
            }
        }
    }
}
