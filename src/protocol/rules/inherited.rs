// SPDX-License-Identifier: GPL-2.0

//! The rules for an entry that was taken over from the C code.
//!
//! The C code keeps no role, peer, QP or timing, so any peer matches, and any message may be the
//! connection's own. The entry stays inherited until it has closed and a new connection takes its
//! id.

use super::{
    input::{Input, Input::*, Refusal::*},
    phase::Phase::*,
    rule::{Effect::*, Rule, Rule::*},
};

pub(super) fn open(input: Input) -> Rule {
    match input {
        // One that has no deadline may be established, so these never give it one.
        OutNew | OutReq | OutRep(_) | InRep(_) | OutSidrReq => Stay(Extend),
        OutMraOfReq | OutMraOfRep(_) | InMraOfReq | InMraOfRep => Stay(Acknowledge),
        OutRtu(_) | InRtu => Go(Inherited, Keep),
        OutRej(StaleRep | Stale) | InRej(StaleRep | Stale) => Go(InheritedStale, Reject),
        OutRej(Final) | InRej(Final) => Go(InheritedRejected, Reject),
        OutDreq => Go(InheritedDreqSent, AwaitDrep),
        InDreq => Go(InheritedDreqRcvd, AwaitDrep),
        OutDrep => Go(InheritedDisconnected, Hold),
        OutLap | InLap => Stay(Migrate),
        InDrep | InSidrRep => Ignore,
    }
}

pub(super) fn rejected(input: Input) -> Rule {
    match input {
        OutNew | OutReq => Reopen,
        // The function did not get the REJ, or the entry is a SIDR request, which looks the same.
        OutRep(_) | OutSidrReq => Go(InheritedHandshake, Extend),
        OutRej(StaleRep | Stale) => Go(InheritedStale, Hold),
        OutRej(Final) | InRej(_) => Stay(Hold),
        OutDreq => Go(InheritedDreqSent, AwaitDrep),
        InDreq => Go(InheritedDreqRcvd, AwaitDrep),
        OutDrep => Go(InheritedDisconnected, Hold),
        OutMraOfReq | OutMraOfRep(_) | OutRtu(_) | OutLap | InMraOfReq | InRep(_) | InMraOfRep
        | InRtu | InDrep | InSidrRep | InLap => Ignore,
    }
}

pub(super) fn stale(input: Input) -> Rule {
    match input {
        // After calling one REP stale, ib_cm may accept the next.
        OutRtu(_) | InRtu => Go(Inherited, Keep),
        OutRej(Final) => Go(InheritedRejected, Hold),
        _ => rejected(input),
    }
}

pub(super) fn dreq_sent(input: Input) -> Rule {
    match input {
        OutDreq => Stay(Resend),
        InDreq => Stay(Extend),
        OutDrep | InDrep => Go(InheritedDisconnected, Hold),
        OutRej(_) | InRej(_) => Stay(Hold),
        _ => disconnected(input),
    }
}

pub(super) fn dreq_rcvd(input: Input) -> Rule {
    match input {
        InDreq => Stay(Resend),
        OutDreq => Stay(Extend),
        _ => dreq_sent(input),
    }
}

pub(super) fn disconnected(input: Input) -> Rule {
    match input {
        OutNew | OutReq => Reopen,
        // The entry may be a SIDR request that a stranger's DREQ has closed.
        OutSidrReq => Go(InheritedHandshake, Extend),
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | OutRtu(_) | OutRej(_) | OutDreq | OutDrep
        | OutLap | InMraOfReq | InRep(_) | InMraOfRep | InRtu | InRej(_) | InDreq | InDrep
        | InSidrRep | InLap => Ignore,
    }
}
