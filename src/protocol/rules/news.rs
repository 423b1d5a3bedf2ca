// SPDX-License-Identifier: GPL-2.0

//! What the rules tell an operator about a connection.

use super::super::mad::End;

/// What a step means to an operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    None,
    Resent,
    Established,
    Rejected {
        by: End,
        reason: u16,
    },
    /// An end has asked for more time, and has not answered in the usual time. It may yet.
    Waiting {
        by: End,
    },
    /// An end has not answered, and the other has given up.
    Unanswered {
        what: Unanswered,
        by: End,
    },
}

/// The message to which no answer came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unanswered {
    /// A REQ.
    Req,
    /// A REQ or a REP that was acknowledged, and no more.
    Mra,
    /// A REP.
    Rep,
    /// A DREQ.
    Dreq,
    /// A SIDR_REQ.
    SidrReq,
}
