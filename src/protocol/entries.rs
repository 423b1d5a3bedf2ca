// SPDX-License-Identifier: GPL-2.0

//! A device's entries, and the counters, failures and events that follow every change to one.

use super::{
    accounts::Accounts,
    entry::{queue, Entry, BY_PV_CM_ID, BY_QP, BY_SL_CM_ID, INDEXES},
    failures::{Cause, Failure},
    figures::Figure,
    function::{Function, Owner},
    host::{Event, Host},
    mad::Qpn,
    rules::{FreeReason, News, QpStatus, Standing},
    store::{Full, Handle, HashKey, Memory, Table},
    time::Instant,
    wire_ids::WireIds,
};

/// Most hosts never have more entries, and so never pay for rehashing. The buckets take 512 KiB.
const LEAST_BUCKETS: usize = 1 << 15;

const QUEUES: usize = Function::COUNT * Standing::ALL.len() + 1;

pub(super) type Found<'a> = Option<(Handle, &'a Entry)>;

pub(super) struct Entries<M: Memory> {
    pub(super) table: Table<Entry, M, INDEXES, QUEUES>,
    wire_ids: WireIds<M>,
    /// How many are live. The table also holds those that a reset has ended, until they are freed.
    live: u64,
    /// The most that were ever live.
    pub(super) peak: u64,
}

impl<M: Memory> Entries<M> {
    pub(super) fn new(hash_key: HashKey, first_id: u32) -> Option<Self> {
        Some(Self {
            table: Table::new(hash_key, LEAST_BUCKETS)?,
            wire_ids: WireIds::starting_near(first_id)?,
            live: 0,
            peak: 0,
        })
    }

    pub(super) fn by_sl_cm_id(&self, owner: Owner, sl_cm_id: u32) -> Found<'_> {
        self.table.find(BY_SL_CM_ID, Entry::sl_key(owner, sl_cm_id))
    }

    /// The live entry with this wire id.
    pub(super) fn by_pv_cm_id(&self, accounts: &Accounts<M>, pv_cm_id: u32) -> Found<'_> {
        let found = self.table.find(BY_PV_CM_ID, Entry::pv_key(pv_cm_id));
        found.filter(|(_, entry)| accounts.is_current(entry.owner))
    }

    /// The entry that has a QP as its own.
    pub(super) fn by_qp(&self, owner: Owner, qpn: Qpn) -> Found<'_> {
        self.table.find(BY_QP, Entry::qp_key(owner, qpn))
    }

    /// Gives an entry the next wire id, and adds it.
    pub(super) fn open(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        entry: &mut Entry,
    ) -> Result<(), Full> {
        let is_in_use = |id| self.table.find(BY_PV_CM_ID, Entry::pv_key(id)).is_some();
        entry.pv_cm_id = self.wire_ids.next_unused(host.now(), is_in_use);
        if let Some(qpn) = entry.connection.qpn {
            self.take_qp_away(host, accounts, entry.owner, qpn);
            entry.connection.qp_status = QpStatus::Held;
        }
        self.insert(host, accounts, entry)?;
        self.wire_ids.advance(host.now());
        Ok(())
    }

    /// Adds an entry that has its wire id already.
    pub(super) fn inherit(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        entry: &Entry,
    ) -> Result<(), Full> {
        self.wire_ids.note_inherited(entry.pv_cm_id);
        self.insert(host, accounts, entry)
    }

    fn insert(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        entry: &Entry,
    ) -> Result<(), Full> {
        self.table.insert(entry)?;
        self.live = self.live.wrapping_add(1);
        self.peak = self.peak.max(self.live);
        let account = accounts.of_mut(entry.owner.function());
        account.count_entry(entry.connection.state(), entry.connection.standing(), 1);
        account.stats.raise_peak(account.stats.get(Figure::Total));
        report(host, Event::Made, entry);
        Ok(())
    }

    /// Lets `change` alter a live entry's connection. No connection changes in any other way.
    pub(super) fn update(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        handle: Handle,
        change: impl FnOnce(&mut Entry) -> News,
    ) {
        self.table.update(handle, |entry| {
            let function = entry.owner.function();
            let old_state = entry.connection.state();
            let old_standing = entry.connection.standing();
            let resends = entry.connection.wait.resends;
            let slow_end = entry
                .connection
                .wait
                .slow_end
                .map(|by| (by, entry.connection.opening));

            let news = change(entry);

            let state = entry.connection.state();
            let account = accounts.of_mut(function);
            account.count_entry(old_state, old_standing, -1);
            account.count_entry(state, entry.connection.standing(), 1);
            if let (Some((by, opening)), None) = (slow_end, entry.connection.wait.slow_end) {
                accounts.withdraw_waiting(function, by, &opening);
            }
            if news != News::None {
                tell(accounts, entry, news, resends, host.now());
            }
            if state != old_state {
                report(host, Event::Left(old_state), entry);
            }
        });
    }

    /// Frees an entry.
    pub(super) fn remove(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        handle: Handle,
        reason: FreeReason,
    ) -> Option<()> {
        let entry = self.table.get(handle)?;
        let account = accounts.of_mut(entry.owner.function());
        if account.owner == entry.owner {
            self.live = self.live.wrapping_sub(1);
            account.count_entry(entry.connection.state(), entry.connection.standing(), -1);
            account.stats.add(reason.figure(), 1);
            if let Some(by) = entry.connection.wait.slow_end {
                accounts.withdraw_waiting(entry.owner.function(), by, &entry.connection.opening);
            }
        } else if !entry.connection.is_inherited() {
            // The purge has counted all the rest.
            account.unfreed = account.unfreed.saturating_sub(1);
        }
        self.wire_ids.release(entry.pv_cm_id, host.now());
        report(host, Event::Freed(reason), entry);
        self.table.remove(handle)
    }

    /// Ends all of a function's entries at once, and leaves them for the cleanup to free.
    pub(super) fn purge(
        &mut self,
        accounts: &mut Accounts<M>,
        function: Function,
        reason: FreeReason,
    ) {
        let account = accounts.of_mut(function);
        self.live = self.live.wrapping_sub(account.stats.get(Figure::Total));
        account.purge(reason);
        (accounts.failures_mut(function)).retain(|failure| !failure.is_provisional());
        for standing in Standing::ALL {
            self.table.condemn(queue(function, standing));
        }
    }

    /// Asks what has become of an entry's QP.
    pub(super) fn look_up_qp(&self, host: &impl Host, entry: &Entry) -> QpStatus {
        let Some(qpn) = entry.connection.qpn else {
            return QpStatus::Unknown;
        };
        match host.holds_qp(entry.owner.function(), qpn.number()) {
            None => QpStatus::Unknown,
            Some(false) => QpStatus::Gone,
            Some(true) => match self.by_qp(entry.owner, qpn) {
                Some((_, user)) if user.sl_cm_id != entry.sl_cm_id => QpStatus::Reused,
                _ => QpStatus::Held,
            },
        }
    }

    pub(super) fn set_qp_status(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        handle: Handle,
        status: QpStatus,
    ) {
        self.update(host, accounts, handle, |entry| {
            entry.connection.qp_status = status;
            News::None
        });
    }

    /// Makes an entry the newest connection on its QP.
    pub(super) fn claim_qp(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        handle: Handle,
    ) -> Option<()> {
        let Entry {
            owner, connection, ..
        } = *self.table.get(handle)?;
        if connection.qp_status != QpStatus::Held {
            self.take_qp_away(host, accounts, owner, connection.qpn?);
            self.set_qp_status(host, accounts, handle, QpStatus::Held);
        }
        Some(())
    }

    /// Takes a QP from the entry that has it as its own, since a newer connection has named it.
    /// That leaves one entry for each key of the index, however many name one QP.
    pub(super) fn take_qp_away(
        &mut self,
        host: &mut impl Host,
        accounts: &mut Accounts<M>,
        owner: Owner,
        qpn: Qpn,
    ) {
        if let Some((user, _)) = self.by_qp(owner, qpn) {
            let status = match host.holds_qp(owner.function(), qpn.number()) {
                Some(true) => QpStatus::Reused,
                Some(false) => QpStatus::Gone,
                None => QpStatus::Unknown,
            };
            self.set_qp_status(host, accounts, user, status);
        }
    }
}

/// Counts or lists the news of a change to `entry`, whose last message was resent so many times.
fn tell<M: Memory>(
    accounts: &mut Accounts<M>,
    entry: &Entry,
    news: News,
    resends: u8,
    now: Instant,
) {
    let function = entry.owner.function();
    let opening = &entry.connection.opening;
    let cause = match news {
        News::None => return,
        News::Resent => return accounts.count(function, Figure::Resends),
        News::Established => {
            return accounts
                .of_mut(function)
                .count_established(opening.age(now))
        }
        News::Rejected { by, reason } => Cause::Rejected { by, reason },
        News::Waiting { by } => Cause::Waiting { by },
        News::Unanswered { what, by } => Cause::NoAnswer { by, to: what },
    };
    let failure = Failure::new(now, cause, resends, *opening, entry.sl_cm_id);
    accounts.fail(function, failure);
}

#[inline(always)]
fn report(host: &mut impl Host, event: Event, entry: &Entry) {
    if host.is_watching(event) {
        observe(host, event, entry);
    }
}

#[cold]
fn observe(host: &mut impl Host, event: Event, entry: &Entry) {
    host.observe(event, &entry.view());
}
