// SPDX-License-Identifier: GPL-2.0

//! Connections that the C code has served during an upgrade.

use super::{
    connection::{Connection, Doubt, Legacy, Phase},
    timing::Moment,
    wait::Wait,
};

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
