// SPDX-License-Identifier: GPL-2.0

//! A map's state as it goes from one module to the next in an upgrade.
//!
//! The old module hands its entries back to the C code, and the new one inherits them. Each saved
//! record then puts back what the C code could not keep. A record never makes an entry, so saved
//! state that is stale or false cannot add a mapping, and restoring it twice changes nothing.

mod codec;
mod field;
mod format_1;
mod record;

pub use super::rules::Interim;
pub use codec::{Damaged, SIZE, VERSION};
pub use record::Record;

use record::Item;

use super::{
    entry::Entry,
    figures::Figure,
    function::{Function, Owner},
    host::{moment, Host},
    id_map::IdMap,
    lock::{with_memory, Lock},
    mad::UNKNOWN,
    requests::{self, Filed},
    rules::{resume, News, QpStatus, Wait, LONGEST_HOLD},
    store::{Full, Memory},
    time::{Instant, Tick},
};

/// Visits one page of a map's records, and returns whether there is such a page. The map must not
/// change between pages.
pub fn visit_page<M: Memory>(map: &IdMap<M>, number: usize, visit: &mut dyn FnMut(Record)) -> bool {
    let entries = map.entries.table.page(number);
    let requests = map.requests.table.page(number);
    let has_account = number < Owner::POSITIONS;
    let is_page = entries.is_some() || requests.is_some() || has_account;

    let mut visit_if_live = |owner: Owner, item| {
        if map.accounts.is_current(owner) {
            let function = owner.known_function();
            visit(Record { function, item });
        }
    };
    for entry in entries.into_iter().flatten() {
        let item = Item::Entry {
            sl_cm_id: entry.sl_cm_id,
            pv_cm_id: entry.pv_cm_id,
            connection: entry.connection,
        };
        visit_if_live(entry.owner, item);
    }
    for &Filed { record, owner, .. } in requests.into_iter().flatten() {
        visit_if_live(owner, Item::Request { record });
    }
    if has_account {
        // The account after the last function's is for what named none.
        let function = Function::new(number as i32);
        visit_account(map, function, |item| visit(Record { function, item }));
    }
    is_page
}

fn visit_account<M: Memory>(
    map: &IdMap<M>,
    function: Option<Function>,
    mut visit: impl FnMut(Item),
) {
    let account = map.accounts.of(function);
    for figure in Figure::ALL {
        let value = match (figure, function) {
            (Figure::Peak, None) => map.entries.peak,
            _ => account.stats.get(figure),
        };
        if value != 0 && !figure.is_gauge() {
            visit(Item::Counter { figure, value });
        }
    }
    if let Some(quota) = account.quota {
        visit(Item::Quota { quota });
    }
    for &failure in map.accounts.failures(function).iter().rev() {
        // The answer that a provisional row waits for may pass unseen.
        if !failure.is_provisional() {
            visit(Item::Failure { failure });
        }
    }
}

/// Merges one record into a map that has taken over from the C code.
pub fn restore(lock: &mut impl Lock, record: &Record, interim: Interim) -> Result<(), Full> {
    let attempt = |map: &mut IdMap<_>, host: &mut _| merge(map, host, record, interim);
    with_memory(lock, |map| &mut map.requests.table, attempt)
}

fn merge<M: Memory>(
    map: &mut IdMap<M>,
    host: &mut impl Host,
    saved: &Record,
    interim: Interim,
) -> Result<(), Full> {
    let function = saved.function;
    let account = map.accounts.of_mut(function);
    match saved.item {
        Item::Entry {
            sl_cm_id,
            pv_cm_id,
            connection,
        } => {
            let entry = Entry {
                owner: account.owner,
                sl_cm_id,
                pv_cm_id,
                connection,
            };
            merge_entry(map, host, entry, interim);
        }
        Item::Request { record } => merge_request(map, host, function, record)?,
        Item::Counter {
            figure: Figure::Peak,
            value,
        } => match function {
            Some(_) => account.stats.raise_peak(value),
            None => map.entries.peak = map.entries.peak.max(value),
        },
        Item::Counter { figure, value } => {
            let bit = 1 << figure as u8;
            if account.restored & bit == 0 {
                account.restored |= bit;
                account.stats.add(figure, value);
            }
        }
        Item::Quota { quota } => account.quota = account.quota.or(Some(quota)),
        Item::Failure { failure } => map.accounts.failures_mut(function).add_older(failure),
    }
    Ok(())
}

fn merge_entry<M: Memory>(
    map: &mut IdMap<M>,
    host: &mut impl Host,
    mut saved: Entry,
    interim: Interim,
) -> Option<()> {
    let (handle, present) = map.entries.by_sl_cm_id(saved.owner, saved.sl_cm_id)?;
    if present.pv_cm_id != saved.pv_cm_id || !present.connection.is_inherited() {
        return None;
    }
    clamp(&mut saved.connection.wait, host.now());
    let mut resumed = resume(saved.connection, &present.connection, interim, moment(host))?;

    // Records come in no order, and connections may have been made since the take-over.
    let user = resumed
        .qpn
        .and_then(|qpn| map.entries.by_qp(saved.owner, qpn));
    let is_newest =
        user.is_none_or(|(_, user)| user.connection.opening.began <= resumed.opening.began);
    let had_qp = resumed.qp_status == QpStatus::Held;
    if had_qp {
        resumed.qp_status = QpStatus::Unknown;
    }
    map.update(host, handle, |connection| {
        *connection = resumed;
        News::None
    });
    if had_qp && is_newest {
        map.entries.claim_qp(host, &mut map.accounts, handle);
    }
    Some(())
}

fn merge_request<M: Memory>(
    map: &mut IdMap<M>,
    host: &impl Host,
    function: Option<Function>,
    mut record: requests::Record,
) -> Result<(), Full> {
    let IdMap {
        requests, accounts, ..
    } = map;
    clamp(&mut record.wait, host.now());
    // The answer may have passed unseen.
    record.wait.expect_no_answer();

    // The C code's copy of it has no GUID.
    let guid = record.request.guid;
    let owner = accounts.of(function).owner;
    let copy = requests.inherited(record.peer_cm_id);
    if let Some((copy, _)) = copy.filter(|(_, copy)| copy.owner == owner || guid == UNKNOWN) {
        requests.remove(copy);
    }
    match requests.sent_by(guid, record.peer_cm_id) {
        Some(_) => Ok(()),
        None => requests.record(accounts, function, record),
    }
}

/// No deadline is further off than a message could have set it.
fn clamp(wait: &mut Wait, now: Instant) {
    if wait.deadline != Tick::NEVER {
        wait.deadline = wait.deadline.min(now.deadline_in(LONGEST_HOLD));
    }
}
