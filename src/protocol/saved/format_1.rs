// SPDX-License-Identifier: GPL-2.0

//! Reads the records of format 1, which version 0.2.0 wrote.
//!
//! The types here are that version's. Those that have not changed are shared with [`super::codec`].

use super::{
    super::{
        failures::{Cause, Failure},
        figures::Figure,
        mad::{End, Qpn, Token},
        requests,
        rules::{self, Migration, Opening, QpStatus, Request, Timing},
        time::{Instant, Tick},
    },
    field::{enums, structs, Field, Output},
    record,
};

/// Stood for a QP that was not known.
const ANY_QPN: u32 = 0xff_ffff;

/// A stamp had the low 16 bits of a count of 2^27 ns, and so came round every 2.4 hours.
const STAMP_SHIFT: u32 = 27;

enum Item {
    Entry {
        sl_cm_id: u32,
        pv_cm_id: u32,
        connection: Connection,
    },
    Request {
        record: RequestRecord,
    },
    Counter {
        figure: Figure,
        value: u64,
    },
    Quota {
        quota: u32,
    },
    Failure {
        nanos: u64,
        cause: Cause,
        resends: u8,
        opening: Opening,
        id: u32,
    },
}

struct Connection {
    phase: Phase,
    wait: Wait,
    timing: Timing,
    peer_cm_id: u32,
    peer_guid: Token,
    qpn: Qpn,
    migration: Migration,
    is_inherited: bool,
    opening: Opening,
}

struct RequestRecord {
    peer_cm_id: u32,
    transaction: Token,
    request: Request,
    wait: Wait,
    sl_cm_id: u32,
}

struct Wait {
    /// A tick, or the highest for never.
    due: u32,
    /// The ticks from then to the deadline.
    grace: u16,
    resends: u8,
    expects_answer: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    ReqSent {
        mra: u8,
        doubt: Doubt,
    },
    RepRcvd {
        stamp: u16,
        mra: u8,
        outlook: Outlook,
    },
    MraSent {
        mra: u8,
        doubt: Doubt,
        outlook: Outlook,
    },
    RepSent {
        stamp: u16,
        mra: u8,
        outlook: Outlook,
    },
    Presumed,
    Established {
        stamp: u16,
    },
    PeerRejected {
        as_stale: bool,
    },
    Rejected,
    Disconnecting {
        by: End,
    },
    Disconnected,
    Sidr,
    Inherited,
}

#[derive(Clone, Copy)]
enum Doubt {
    None,
    MayHaveRep,
    MayBeEstablished,
}

#[derive(Clone, Copy)]
enum Outlook {
    Open,
    RanOut,
    Abandoned,
}

structs! {
    Connection { phase, wait, timing, peer_cm_id, peer_guid, qpn, migration, is_inherited, opening }
    RequestRecord { peer_cm_id, transaction, request, wait, sl_cm_id }
    Wait { due, grace, resends, expects_answer }
}

enums! {
    Doubt { 0 None, 1 MayHaveRep, 2 MayBeEstablished }
    Outlook { 0 Open, 1 RanOut, 2 Abandoned }
    Phase {
        0 ReqSent { mra, doubt }, 1 RepRcvd { stamp, mra, outlook },
        2 MraSent { mra, doubt, outlook }, 3 RepSent { stamp, mra, outlook }, 4 Presumed,
        5 Established { stamp }, 6 PeerRejected { as_stale }, 7 Rejected, 8 Disconnecting { by },
        9 Disconnected, 10 Sidr, 11 Inherited
    }
    Item {
        0 Entry { sl_cm_id, pv_cm_id, connection }, 1 Request { record },
        2 Counter { figure, value }, 3 Quota { quota },
        4 Failure { nanos, cause, resends, opening, id }
    }
}

/// Reads an item, and gives it as this version would have saved it.
pub(super) fn take_item(input: &mut &[u8]) -> Option<record::Item> {
    Some(match Item::take(input)? {
        Item::Entry {
            sl_cm_id,
            pv_cm_id,
            connection,
        } => record::Item::Entry {
            sl_cm_id,
            pv_cm_id,
            connection: connection.migrate(),
        },
        Item::Request { record } => record::Item::Request {
            record: requests::Record {
                peer_cm_id: record.peer_cm_id,
                transaction: record.transaction,
                request: record.request,
                wait: record.wait.migrate(record.request.opening.began),
                sl_cm_id: record.sl_cm_id,
            },
        },
        Item::Counter { figure, value } => record::Item::Counter { figure, value },
        Item::Quota { quota } => record::Item::Quota { quota },
        Item::Failure {
            nanos,
            cause,
            resends,
            opening,
            id,
        } => record::Item::Failure {
            failure: Failure::new(Instant::from_nanos(nanos), cause, resends, opening, id),
        },
    })
}

impl Wait {
    /// No answer is expected after an upgrade, so only the deadline is kept.
    fn migrate(&self, since: Instant) -> rules::Wait {
        let deadline = Tick(self.due.saturating_add(self.grace.into()));
        rules::Wait {
            resends: self.resends,
            ..rules::Wait::until(since, deadline)
        }
    }
}

impl Connection {
    fn migrate(&self) -> rules::Connection {
        let began = self.opening.began;
        let mut wait = self.wait.migrate(began);
        match self.phase {
            Phase::ReqSent { mra, .. } | Phase::MraSent { mra, .. } => wait.mra_timeout = mra,
            Phase::RepRcvd { stamp, mra, .. } | Phase::RepSent { stamp, mra, .. } => {
                wait.mra_timeout = mra;
                wait.since = first_instant_with(stamp, began);
            }
            Phase::Established { stamp } => wait.since = first_instant_with(stamp, began),
            _ => {}
        }
        let qpn = Some(self.qpn).filter(|&qpn| qpn.number() != ANY_QPN && !self.is_inherited);
        rules::Connection {
            phase: match self.is_inherited {
                true => inherited_phase(self.phase, wait.deadline),
                false => phase(self.phase, self.peer_cm_id),
            },
            wait,
            timing: self.timing,
            peer_cm_id: self.peer_cm_id,
            peer_guid: self.peer_guid,
            qpn,
            qp_status: qpn.map_or(QpStatus::Unknown, |_| QpStatus::Held),
            migration: self.migration,
            opening: self.opening,
        }
    }
}

/// The instant that a stamp stands for. No handshake lasts until its stamp comes round.
fn first_instant_with(stamp: u16, began: Instant) -> Instant {
    let start = began.nanos_since(Instant::ORIGIN) >> STAMP_SHIFT;
    let ahead = stamp.wrapping_sub(start as u16);
    Instant::from_nanos(start.saturating_add(ahead.into()) << STAMP_SHIFT)
}

fn phase(old: Phase, peer_cm_id: u32) -> rules::Phase {
    use rules::Phase::*;
    match old {
        Phase::ReqSent { doubt, .. } => match doubt {
            Doubt::None => ReqSent,
            Doubt::MayHaveRep => ReqSentOrRepRcvd,
            Doubt::MayBeEstablished => ReqSentOrEstablished,
        },
        Phase::RepRcvd { outlook, .. } => match outlook {
            Outlook::Open => RepRcvd,
            Outlook::RanOut | Outlook::Abandoned => RepRcvdToTheEnd,
        },
        Phase::MraSent { doubt, outlook, .. } => match (doubt, outlook) {
            (Doubt::None, Outlook::Abandoned) => MraSentTooLate,
            (Doubt::None, _) => MraSent,
            (Doubt::MayHaveRep, _) => MraSentOrRepSent,
            (Doubt::MayBeEstablished, _) => MraSentOrEstablished,
        },
        Phase::RepSent { outlook, .. } => match outlook {
            Outlook::Open => RepSent,
            Outlook::RanOut => RepSentToTheEnd,
            Outlook::Abandoned => RepSentTooLate,
        },
        Phase::Presumed => Presumed,
        Phase::Established { .. } => Established,
        Phase::PeerRejected { .. } if peer_cm_id == 0 => ReqRejected,
        Phase::PeerRejected { as_stale: true } => CalledStale,
        Phase::PeerRejected { as_stale: false } => PeerRejected,
        Phase::Rejected => Rejected,
        Phase::Disconnecting { by: End::Function } => DreqSent,
        Phase::Disconnecting { by: End::Peer } => DreqRcvd,
        Phase::Disconnected => Disconnected,
        Phase::Sidr => Sidr,
        Phase::Inherited => Inherited,
    }
}

fn inherited_phase(old: Phase, deadline: Tick) -> rules::Phase {
    use rules::Phase::*;
    match old {
        Phase::PeerRejected { as_stale: false } => InheritedRejected,
        // The reason of the function's own REJ was not kept.
        Phase::PeerRejected { as_stale: true } | Phase::Rejected => InheritedStale,
        Phase::Disconnecting { by: End::Function } => InheritedDreqSent,
        Phase::Disconnecting { by: End::Peer } => InheritedDreqRcvd,
        Phase::Disconnected => InheritedDisconnected,
        _ if deadline == Tick::NEVER => Inherited,
        _ => InheritedHandshake,
    }
}
