// SPDX-License-Identifier: GPL-2.0

//! What saved state is made of.

use super::super::{
    failures::Failure,
    figures::Figure,
    function::Function,
    quota::MOST_QUOTA,
    requests,
    rules::{Connection, Legacy},
    time::Tick,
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

impl Record {
    /// A counter or a peak of a function or, with `None`, what the device has beyond their sum.
    /// The device's peak is given whole.
    pub fn counter(function: Option<Function>, figure: Figure, value: u64) -> Option<Self> {
        Self::checked(function, Item::Counter { figure, value })
    }

    /// Whether it is an entry or a request record, on which the fate of later MADs depends.
    pub fn is_mapping(&self) -> bool {
        matches!(self.item, Item::Entry { .. } | Item::Request { .. })
    }

    /// The record, unless no map could have saved it.
    pub(super) fn checked(function: Option<Function>, item: Item) -> Option<Self> {
        let can_be_saved = match &item {
            Item::Entry { connection, .. } => {
                let lasts = connection.phase.legacy() == Legacy::Established;
                function.is_some() && lasts == (connection.wait.deadline == Tick::NEVER)
            }
            Item::Request { record } => record.wait.deadline != Tick::NEVER,
            Item::Counter { figure, .. } => !figure.is_gauge(),
            Item::Quota { quota } => function.is_some() && (1..=MOST_QUOTA).contains(quota),
            Item::Failure { failure } => failure.count != 0 && !failure.is_provisional(),
        };
        can_be_saved.then_some(Self { function, item })
    }
}
