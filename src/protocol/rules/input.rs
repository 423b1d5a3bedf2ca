// SPDX-License-Identifier: GPL-2.0

//! What a message can mean to a connection.

/// A message that ib_cm would match to the connection. `Out` is from the function, and `In` from
/// the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// A REQ, or an answer to one, that belongs to another connection under the same id.
    OutNew,
    OutReq,
    OutMraOfReq,
    OutRep(Round),
    OutMraOfRep(Addressee),
    OutRtu(Addressee),
    OutRej(Refusal),
    OutDreq,
    OutDrep,
    OutSidrReq,
    OutLap,
    InMraOfReq,
    InRep(Round),
    InMraOfRep,
    InRtu,
    InRej(Refusal),
    InDreq,
    InDrep,
    InSidrRep,
    /// A LAP, or the APR for the function's own.
    InLap,
}

/// Where a REP comes in its sender's schedule of resends, if it is a resend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Round {
    Early,
    /// In the last quarter.
    Late,
}

/// Whose REP the function answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Addressee {
    /// The sender of the REP that the map has followed.
    KnownPeer,
    /// Another. A resent REQ can reach two cm_ids, and the tunnel can lose the first one's REP.
    OtherPeer,
}

/// What a REJ says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The QP in a REP is still in an older connection. The REJ's sender goes on resending its REQ.
    StaleRep,
    /// The same reason, about another message.
    Stale,
    /// Any other reason.
    Final,
}
