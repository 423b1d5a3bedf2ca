// SPDX-License-Identifier: GPL-2.0

//! The state machine. `Documentation/transitions.rst` is made from it.
//!
//! A message changes a connection only if ib_cm would have accepted it. What the function sends is
//! the truth about its side. What arrives is provisional, since the tunnel may yet lose it.
//!
//! Each phase has one `match`, in which no two arms overlap. A phase that is a variant of another
//! lists what differs, and leaves the rest to that one.

use super::{
    inherited,
    input::{Addressee::*, Input, Input::*, Refusal::*, Round::*},
    phase::{Phase, Phase::*},
    rule::{Effect::*, Rule, Rule::*},
};

/// The rule for an input in a phase.
pub(crate) fn rule(phase: Phase, input: Input) -> Rule {
    match phase {
        ReqSent => req_sent(input),
        ReqSentOrRepRcvd => req_sent_or_rep_rcvd(input),
        ReqSentOrEstablished => req_sent_or_established(input),
        RepRcvd => rep_rcvd(input),
        RepRcvdToTheEnd => rep_rcvd_to_the_end(input),
        MraSent => mra_sent(input),
        MraSentOrRepSent => mra_sent_or_rep_sent(input),
        MraSentOrEstablished => mra_sent_or_established(input),
        MraSentTooLate => mra_sent_too_late(input),
        RepSent => rep_sent(input),
        RepSentToTheEnd => rep_sent_to_the_end(input),
        RepSentTooLate => rep_sent_too_late(input),
        Presumed => presumed(input),
        Established => established(input),
        ReqRejected => req_rejected(input),
        PeerRejected => peer_rejected(input),
        CalledStale => called_stale(input),
        Rejected => rejected(input),
        DreqSent => dreq_sent(input),
        DreqRcvd => dreq_rcvd(input),
        Disconnected => disconnected(input),
        Sidr => sidr(input),
        InheritedHandshake | Inherited => inherited::open(input),
        InheritedRejected => inherited::rejected(input),
        InheritedStale => inherited::stale(input),
        InheritedDreqSent => inherited::dreq_sent(input),
        InheritedDreqRcvd => inherited::dreq_rcvd(input),
        InheritedDisconnected => inherited::disconnected(input),
    }
}

fn req_sent(input: Input) -> Rule {
    match input {
        OutNew | OutSidrReq => Reopen,
        OutReq => Stay(Resend),
        InMraOfReq => Stay(Acknowledge),
        InRep(_) => Go(RepRcvd, AwaitRtu),
        // ib_cm goes on resending its REQ after it has called a REP stale.
        OutRej(StaleRep) => Stay(AwaitAnotherRep),
        OutRej(Stale | Final) => Go(Rejected, Reject),
        InRej(_) => Go(ReqRejected, Reject),
        OutDreq => Go(DreqSent, AwaitDrep),
        // With no REP there is no connection, so a DREP is ib_cm's echo of a stranger's DREQ.
        InDreq | OutDrep => Ignore,
        // An RTU counts only after a REP, or a guest could pin entries with no peer at all.
        OutRtu(_) | OutMraOfRep(_) => Ignore,
        OutMraOfReq | OutRep(_) | OutLap | InMraOfRep | InRtu | InDrep | InSidrRep | InLap => {
            Ignore
        }
    }
}

fn req_sent_or_rep_rcvd(input: Input) -> Rule {
    match input {
        // Either shows that the function has taken a REP.
        OutMraOfRep(_) => Go(RepRcvd, AcknowledgeUnseenRep),
        OutRtu(_) => Go(Established, Establish),
        _ => req_sent(input),
    }
}

fn req_sent_or_established(input: Input) -> Rule {
    match input {
        // One resend may have crossed the REP, but not the RTU too.
        OutReq => Go(ReqSentOrRepRcvd, Resend),
        // The peer's id is not known, but the DREQ names this connection's QP.
        InDreq => Go(DreqRcvd, AwaitDrep),
        _ => req_sent_or_rep_rcvd(input),
    }
}

fn rep_rcvd(input: Input) -> Rule {
    match input {
        OutNew | OutSidrReq => Reopen,
        // A resent REQ has crossed the REP, or the tunnel has lost that.
        OutReq | InRep(Early) => Stay(Resend),
        InRep(Late) => Go(RepRcvdToTheEnd, Resend),
        OutMraOfRep(_) => Stay(Acknowledge),
        OutRtu(_) => Go(Established, Establish),
        // Another REP may have passed while this REJ was in the tunnel.
        OutRej(StaleRep) => Go(ReqSentOrRepRcvd, AwaitAnotherRep),
        OutRej(Stale | Final) => Go(Rejected, Reject),
        InRej(_) => Go(PeerRejected, Reject),
        // The RTU may have been lost before the map saw it.
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        OutMraOfReq | OutRep(_) | OutLap | InMraOfReq | InMraOfRep | InRtu | InDrep | InSidrRep
        | InLap => Ignore,
    }
}

fn rep_rcvd_to_the_end(input: Input) -> Rule {
    match input {
        // The MRA stretches the schedule, so it is not over after all.
        OutMraOfRep(_) => Go(RepRcvd, Acknowledge),
        _ => rep_rcvd(input),
    }
}

fn mra_sent(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        OutMraOfReq => Stay(Acknowledge),
        OutRep(_) => Go(RepSent, AwaitRtu),
        OutRej(_) => Go(Rejected, Reject),
        InRej(StaleRep | Stale) => Go(CalledStale, Reject),
        InRej(Final) => Go(PeerRejected, Reject),
        OutDreq => Go(DreqSent, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        // ib_cm takes neither before it has sent its REP.
        InRtu | InDreq => Ignore,
        OutMraOfRep(_) | OutRtu(_) | OutLap | InMraOfReq | InRep(_) | InMraOfRep | InDrep
        | InSidrRep | InLap => Ignore,
    }
}

fn mra_sent_or_rep_sent(input: Input) -> Rule {
    match input {
        InRtu => Go(Established, Establish),
        _ => mra_sent(input),
    }
}

fn mra_sent_or_established(input: Input) -> Rule {
    match input {
        // One MRA may have been overtaken by the REP, but not by the RTU too.
        OutMraOfReq => Go(MraSentOrRepSent, Acknowledge),
        _ => mra_sent_or_rep_sent(input),
    }
}

fn mra_sent_too_late(input: Input) -> Rule {
    match input {
        OutRep(_) => Go(RepSentTooLate, AwaitRtu),
        _ => mra_sent(input),
    }
}

fn rep_sent(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        OutRep(Early) => Stay(Resend),
        OutRep(Late) => Go(RepSentToTheEnd, Resend),
        InMraOfRep => Stay(Acknowledge),
        InRtu => Go(Established, Establish),
        OutRej(_) => Go(Rejected, Reject),
        InRej(StaleRep | Stale) => Go(CalledStale, Reject),
        InRej(Final) => Go(PeerRejected, Reject),
        // With its RTU lost, data may have established the connection all the same.
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        InLap => Stay(Migrate),
        OutMraOfReq | OutMraOfRep(_) | OutRtu(_) | OutLap | InMraOfReq | InRep(_) | InDrep
        | InSidrRep => Ignore,
    }
}

fn rep_sent_to_the_end(input: Input) -> Rule {
    match input {
        // The MRA stretches the schedule, so it is not over after all.
        InMraOfRep => Go(RepSent, Acknowledge),
        _ => rep_sent(input),
    }
}

fn rep_sent_too_late(input: Input) -> Rule {
    match input {
        // Neither changes the fact that the peer has given up.
        OutRep(_) => Stay(Resend),
        InRej(_) => Go(PeerRejected, Reject),
        _ => rep_sent(input),
    }
}

fn presumed(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        // The function was only slow, and its earlier MRAs were lost.
        OutMraOfRep(_) => Go(RepRcvd, AcknowledgeUnseenRep),
        OutRtu(_) | InRtu => Go(Established, Establish),
        OutRej(_) => Go(Rejected, Reject),
        InRej(StaleRep | Stale) => Go(CalledStale, Reject),
        InRej(Final) => Go(PeerRejected, Reject),
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        OutLap | InLap => Stay(Migrate),
        OutMraOfReq | OutRep(_) | InMraOfReq | InRep(_) | InMraOfRep | InDrep | InSidrRep => Ignore,
    }
}

fn established(input: Input) -> Rule {
    match input {
        OutNew | OutSidrReq => Reopen,
        // It is a resend that the RTU has overtaken. A later REQ counts as new.
        OutReq => Ignore,
        // After an upgrade, a repeated RTU may be the first message that names the peer.
        OutRtu(_) => Stay(NotePeer),
        // It is about an earlier REP than the one that the RTU accepted.
        OutRej(StaleRep) | InRej(StaleRep) => Ignore,
        OutRej(Stale | Final) => Go(Rejected, Reject),
        InRej(Stale) => Go(CalledStale, Reject),
        InRej(Final) => Go(PeerRejected, Reject),
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        // The function has accepted a DREQ that the map did not follow.
        OutDrep => Go(Disconnected, Hold),
        OutLap | InLap => Stay(Migrate),
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | InMraOfReq | InRep(_) | InMraOfRep | InRtu
        | InDrep | InSidrRep => Ignore,
    }
}

fn peer_rejected(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        // The function evidently did not get the REJ.
        OutRep(_) => Go(RepSentTooLate, AwaitRtu),
        // The REJ came from another cm_id than the one whose REP the function took.
        OutMraOfRep(OtherPeer) => Go(RepRcvd, AcknowledgeUnseenRep),
        OutRtu(OtherPeer) => Go(Established, Establish),
        // These have only crossed the REJ.
        OutMraOfRep(KnownPeer) | OutRtu(KnownPeer) => Ignore,
        // The function never took this peer's REP, so the REJ left it asking.
        OutRej(StaleRep) => Go(ReqSentOrRepRcvd, AwaitAnotherRep),
        OutRej(Stale | Final) => Go(Rejected, Hold),
        InRej(_) => Stay(Hold),
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        OutMraOfReq | OutLap | InMraOfReq | InRep(_) | InMraOfRep | InRtu | InDrep | InSidrRep
        | InLap => Ignore,
    }
}

fn req_rejected(input: Input) -> Rule {
    match input {
        // If the tunnel has lost the REJ, the function will take this.
        InRep(_) => Go(RepRcvd, AwaitRtu),
        _ => peer_rejected(input),
    }
}

fn called_stale(input: Input) -> Rule {
    match input {
        // The function did not get the REJ, and the peer is still asking.
        OutRep(_) => Go(RepSent, AwaitRtu),
        // The peer has taken a later REP.
        InRtu => Go(Established, Establish),
        InRej(Final) => Go(PeerRejected, Hold),
        _ => peer_rejected(input),
    }
}

fn rejected(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        OutRej(_) => Stay(Hold),
        OutDreq => Go(DreqSent, AwaitDrep),
        InDreq => Go(DreqRcvd, AwaitDrep),
        OutDrep => Go(Disconnected, Hold),
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | OutRtu(_) | OutLap | InMraOfReq | InRep(_)
        | InMraOfRep | InRtu | InRej(_) | InDrep | InSidrRep | InLap => Ignore,
    }
}

fn dreq_sent(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        OutDreq => Stay(Resend),
        // Both ends have disconnected at once.
        InDreq => Stay(Extend),
        OutDrep | InDrep => Go(Disconnected, Hold),
        // A REJ ends ib_cm's wait for the DREP.
        OutRej(_) | InRej(_) => Stay(Hold),
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | OutRtu(_) | OutLap | InMraOfReq | InRep(_)
        | InMraOfRep | InRtu | InSidrRep | InLap => Ignore,
    }
}

fn dreq_rcvd(input: Input) -> Rule {
    match input {
        InDreq => Stay(Resend),
        OutDreq => Stay(Extend),
        _ => dreq_sent(input),
    }
}

fn disconnected(input: Input) -> Rule {
    match input {
        OutNew | OutReq | OutSidrReq => Reopen,
        // Nothing moves the deadline, or a peer could keep the entry for ever.
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | OutRtu(_) | OutRej(_) | OutDreq | OutDrep
        | OutLap | InMraOfReq | InRep(_) | InMraOfRep | InRtu | InRej(_) | InDreq | InDrep
        | InSidrRep | InLap => Ignore,
    }
}

fn sidr(input: Input) -> Rule {
    match input {
        OutNew | OutReq => Reopen,
        OutSidrReq => Stay(Resend),
        // The entry stays until its deadline, since the tunnel may yet lose the answer.
        InSidrRep => Stay(Answered),
        OutMraOfReq | OutRep(_) | OutMraOfRep(_) | OutRtu(_) | OutRej(_) | OutDreq | OutDrep
        | OutLap | InMraOfReq | InRep(_) | InMraOfRep | InRtu | InRej(_) | InDreq | InDrep
        | InLap => Ignore,
    }
}
