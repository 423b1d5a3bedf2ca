// SPDX-License-Identifier: GPL-2.0

//! What a rule can say.

use super::phase::Phase;

/// What an input does to a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Nothing changes, though the message is still translated.
    Ignore,
    /// The entry starts again as the connection that the message opens. Its wire id stays, as
    /// ib_cm's own id does: to the peer this may be one long attempt.
    Reopen,
    /// The phase stays.
    Stay(Effect),
    /// The connection goes to this phase.
    Go(Phase, Effect),
}

/// What changes beside the phase. A *window* lasts until a message's sender has stopped resending
/// it, and a *hold* until no straggler can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Only the peer's id is noted, if the message is one that confirms it.
    NotePeer,
    /// Counts a resend, and waits at least a window.
    Resend,
    /// Waits at least a window.
    Extend,
    /// Waits at least the longer window that an MRA asks for.
    Acknowledge,
    /// Notes what a REP tells, and waits at least a window for its RTU.
    AwaitRtu,
    /// Waits for the RTU of a REP that the map has not followed, as long as its MRA asks.
    AcknowledgeUnseenRep,
    /// Forgets the peer, counts the REJ, and waits at least a window for another REP.
    AwaitAnotherRep,
    /// Counts a connection, which has no deadline from now on.
    Establish,
    /// Clears the deadline.
    Keep,
    /// Counts the REJ, and waits a hold.
    Reject,
    /// Waits a window for the DREP.
    AwaitDrep,
    /// Waits a hold.
    Hold,
    /// No answer is expected any more, but the deadline stays.
    Answered,
    /// Follows path migration.
    Migrate,
}
