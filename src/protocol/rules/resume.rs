// SPDX-License-Identifier: GPL-2.0

//! Connections that the C code has served during an upgrade.

use super::{
    connection::Connection,
    phase::{Legacy, Phase, Phase::*},
    timing::Moment,
    wait::Wait,
};

/// What served a device between the saving of its state and the restoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interim {
    /// C code whose timer tells a handshake from an established connection, as in Linux 7.3.
    Timed,
    /// C code in which the two look alike.
    Untimed,
}

/// Merges what was `saved` of a connection with the `inherited` entry that the C code gave back for
/// it. What has happened since the saving wins. Returns `None` if the entry is to stay as it is.
pub(crate) fn resume(
    mut saved: Connection,
    inherited: &Connection,
    interim: Interim,
    at: Moment,
) -> Option<Connection> {
    // The answer may have passed unseen.
    saved.wait.expect_no_answer();

    match (saved.phase.legacy(), inherited.phase.legacy()) {
        // A new connection has taken the id.
        (Legacy::Closing, Legacy::Handshake | Legacy::Established) => return None,
        (Legacy::Closing, Legacy::Closing) if inherited.phase != InheritedDisconnected => {}
        (_, Legacy::Closing) => {
            saved.phase = closed_as(&saved, inherited.phase);
            saved.wait = inherited.wait;
            if matches!(inherited.phase, InheritedDreqSent | InheritedDreqRcvd) {
                saved.wait.extend(saved.timing.window_end(at));
            }
        }
        (Legacy::Established, Legacy::Handshake | Legacy::Established) => {}
        // Only an RTU stops the timer, so a connection has taken the id.
        (Legacy::Handshake, Legacy::Established)
            if saved.phase == Sidr && interim == Interim::Timed =>
        {
            return None
        }
        (Legacy::Handshake, Legacy::Handshake) => saved.phase = after_unseen_rep(saved.phase),
        (Legacy::Handshake, Legacy::Established) => {
            saved.phase = without_timer(saved.phase, interim);
            if saved.phase.legacy() == Legacy::Established {
                saved.wait = Wait::for_ever(at.now);
            }
        }
    }
    // If the C code has kept it past its deadline, its messages were still being resent.
    if saved.wait.deadline <= at.now.tick() {
        saved.wait = Wait::until(at.now, saved.timing.window_end(at));
    }
    Some(saved)
}

/// The phase of a saved connection whose inherited entry has reached the phase `closing`.
fn closed_as(saved: &Connection, closing: Phase) -> Phase {
    match closing {
        _ if saved.is_inherited() => closing,
        InheritedRejected | InheritedStale if saved.peer_cm_id == 0 => ReqRejected,
        InheritedRejected => PeerRejected,
        InheritedStale => CalledStale,
        InheritedDreqSent => DreqSent,
        InheritedDreqRcvd => DreqRcvd,
        _ => Disconnected,
    }
}

/// The phase of a handshake for which the C code still had a timer. A REP leaves no sign there.
fn after_unseen_rep(saved: Phase) -> Phase {
    match saved {
        ReqSent => ReqSentOrRepRcvd,
        MraSent | MraSentTooLate => MraSentOrRepSent,
        _ => saved,
    }
}

/// The phase of a handshake for which the C code had no timer.
fn without_timer(saved: Phase, interim: Interim) -> Phase {
    match (saved, interim) {
        (Sidr, _) => Sidr,
        (InheritedHandshake, _) => Inherited,
        // Only the RTU stops the timer.
        (_, Interim::Timed) => Established,
        (ReqSent | ReqSentOrRepRcvd, Interim::Untimed) => ReqSentOrEstablished,
        (MraSent | MraSentOrRepSent | MraSentTooLate, Interim::Untimed) => MraSentOrEstablished,
        (_, Interim::Untimed) => saved,
    }
}
