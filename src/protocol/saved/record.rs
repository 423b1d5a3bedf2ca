// SPDX-License-Identifier: GPL-2.0

//! What saved state is made of.

use super::super::{
    failures::Failure,
    figures::Figure,
    function::Function,
    id_map::MOST_QUOTA,
    mad::End,
    requests,
    rules::{Connection, Doubt, Moment, Outlook, Phase, Replies, State, Wait},
    store::Tick,
    time::{Instant, Span, Stamp},
};

/// One piece of saved state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// `None` for what named no function, and for the device's own peak.
    pub(super) function: Option<Function>,
    pub(super) item: Item,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Entry {
        sl_cm_id: u32,
        pv_cm_id: u32,
        connection: Connection,
    },
    Request {
        record: requests::Record,
    },
    Counter {
        figure: Figure,
        value: u64,
    },
    Quota {
        quota: u32,
    },
    Failure {
        failure: Failure,
    },
}

/// What debugfs shows of an entry, which is all that version 0.1.0 can save.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    /// Whose it is.
    pub function: Function,
    /// The id that the function chose.
    pub sl_cm_id: u32,
    /// The id on the wire.
    pub pv_cm_id: u32,
    /// The other end's id, if known.
    pub peer_cm_id: Option<u32>,
    /// Its state.
    pub state: State,
    /// The seconds to its deadline, if it has one.
    pub expires: Option<u32>,
}

impl Record {
    /// An entry from a listing. `now` is the module's clock; with 0 the deadline counts as passed,
    /// and the entry gets a new window when it is restored.
    pub fn from_listing(listed: &Listed, now: Instant) -> Option<Self> {
        let (mra, doubt, outlook) = (0, Doubt::None, Outlook::Open);
        let replies = Replies::new(
            outlook,
            Moment {
                now,
                min_hold: Span(0),
            },
        );
        let (phase, opened_by) = match listed.state {
            State::ReqSent => (Phase::ReqSent { mra, doubt }, Some(End::Function)),
            State::RepRcvd => (Phase::RepRcvd(replies), Some(End::Function)),
            State::MraSent => (
                Phase::MraSent {
                    mra,
                    doubt,
                    outlook,
                },
                Some(End::Peer),
            ),
            State::RepSent => (Phase::RepSent(replies), Some(End::Peer)),
            State::Presumed => (Phase::Presumed, None),
            State::Established => (
                Phase::Established {
                    since: Stamp::at(now),
                },
                None,
            ),
            State::Closing => (Phase::Disconnecting { by: End::Peer }, None),
            State::Sidr => (Phase::Sidr, Some(End::Function)),
            State::Inherited => (Phase::Inherited, None),
        };
        // The listing rounds down.
        let due = |secs: u32| now.after(Span::from_secs(secs.saturating_add(1)));
        let mut connection = Connection {
            phase,
            wait: Wait::until(listed.expires.map_or(Tick::NEVER, due)),
            peer_cm_id: listed.peer_cm_id.unwrap_or(0),
            is_inherited: listed.state == State::Inherited,
            ..Connection::default()
        };
        connection.opening.opened_by = opened_by;
        let (sl_cm_id, pv_cm_id) = (listed.sl_cm_id, listed.pv_cm_id);
        Self::checked(
            Some(listed.function),
            Item::Entry {
                sl_cm_id,
                pv_cm_id,
                connection,
            },
        )
    }

    /// A counter or a peak of a function or, with `None`, what the device has beyond their sum.
    /// The device's peak is given whole.
    pub fn counter(function: Option<Function>, figure: Figure, value: u64) -> Option<Self> {
        Self::checked(function, Item::Counter { figure, value })
    }

    /// Whether it is an entry or a request record, on which the fate of later MADs depends.
    pub fn is_mapping(&self) -> bool {
        matches!(self.item, Item::Entry { .. } | Item::Request { .. })
    }

    /// A function's own quota.
    pub fn quota(function: Function, quota: u32) -> Option<Self> {
        Self::checked(Some(function), Item::Quota { quota })
    }

    /// The record, unless no map could have saved it.
    pub(super) fn checked(function: Option<Function>, item: Item) -> Option<Self> {
        let is_possible = match &item {
            Item::Entry { connection, .. } => {
                let lasts = connection.wait.due == Tick::NEVER;
                function.is_some()
                    && match connection.state() {
                        State::Inherited => connection.is_inherited,
                        State::Established | State::Presumed => lasts,
                        _ => !lasts,
                    }
            }
            Item::Request { record } => record.wait.due != Tick::NEVER,
            Item::Counter { figure, .. } => !figure.is_gauge(),
            Item::Quota { quota } => function.is_some() && (1..=MOST_QUOTA).contains(quota),
            Item::Failure { .. } => true,
        };
        is_possible.then_some(Self { function, item })
    }
}
