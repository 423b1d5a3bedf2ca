// SPDX-License-Identifier: GPL-2.0

//! A map's state as it goes from one module to the next in an upgrade.
//!
//! The old module hands its entries back to the C code, and the new one inherits them. Each saved
//! record then puts back what the C code could not keep. A record never makes an entry, so saved
//! state that is stale or false cannot add a mapping, and restoring it twice changes nothing.

mod codec;
mod record;

pub use super::rules::Interim;
pub use codec::{Damaged, SIZE, VERSION};
pub use record::{Listed, Record};

use record::Item;

use super::{
    accounts::ACCOUNTS,
    figures::Figure,
    function::Function,
    host::Host,
    id_map::IdMap,
    lock::{retry, Lock},
    mad::UNKNOWN,
    rules::{News, Wait, LONGEST_HOLD},
    store::{Full, Memory, Tick},
};

/// The most records in one page.
pub const PAGE_LEN: usize = 2 * super::id_map::PAGE_LEN + Figure::ALL.len() + super::failures::KEPT;

/// One page of a map's records, or `None` past the last. The map must not change between pages.
pub fn page<M: Memory>(map: &IdMap<M>, number: usize) -> Option<impl Iterator<Item = Record> + '_> {
    let entries = map.entries.page(number);
    let requests = map.requests.table.page(number);
    // The account after the last function's is for what named none.
    let account = (number < ACCOUNTS).then(|| Function::new(number as i32));
    if entries.is_none() && requests.is_none() && account.is_none() {
        return None;
    }
    let entries = entries.into_iter().flatten().map(|entry| {
        let (sl_cm_id, pv_cm_id, connection) = (entry.sl_cm_id, entry.pv_cm_id, entry.connection);
        (
            entry.owner,
            Item::Entry {
                sl_cm_id,
                pv_cm_id,
                connection,
            },
        )
    });
    let requests = requests.into_iter().flatten();
    let live = entries
        .chain(requests.map(|filed| {
            (
                filed.owner,
                Item::Request {
                    record: filed.record,
                },
            )
        }))
        .filter(|(owner, _)| map.accounts.is_current(*owner))
        .map(|(owner, item)| Record {
            function: owner.known_function(),
            item,
        });
    Some(
        live.chain(
            account
                .into_iter()
                .flat_map(|function| account_records(map, function)),
        ),
    )
}

fn account_records<M: Memory>(
    map: &IdMap<M>,
    function: Option<Function>,
) -> impl Iterator<Item = Record> + '_ {
    let account = map.accounts.of(function);
    let counters = Figure::ALL
        .iter()
        .filter(|it| !it.is_gauge())
        .filter_map(move |&figure| {
            let value = match (figure, function) {
                (Figure::Peak, None) => map.peak(),
                _ => account.stats.get(figure),
            };
            (value != 0).then_some(Item::Counter { figure, value })
        });
    let quota = account.quota.map(|quota| Item::Quota { quota });
    let failures = map.accounts.failures(function).iter().rev();
    let items = counters
        .chain(quota)
        .chain(failures.map(|&failure| Item::Failure { failure }));
    items.map(move |item| Record { function, item })
}

/// Merges one record into a map that has taken over from the C code.
pub fn restore(lock: &mut impl Lock, record: &Record, interim: Interim) -> Result<(), Full> {
    retry(
        lock,
        |map| &mut map.requests.table,
        |map, host| map.restore(host, record, interim),
    )
}

/// No deadline is further off than a message could have set it.
fn clamp(wait: &mut Wait, host: &impl Host) {
    let latest = host.now().after(LONGEST_HOLD);
    if wait.due != Tick::NEVER && wait.deadline() > latest {
        *wait = Wait::until(latest);
    }
}

impl<M: Memory> IdMap<M> {
    fn restore(
        &mut self,
        host: &mut impl Host,
        saved: &Record,
        interim: Interim,
    ) -> Result<(), Full> {
        let account = self.accounts.of_mut(saved.function);
        let owner = account.owner;
        match saved.item {
            Item::Entry {
                sl_cm_id,
                pv_cm_id,
                mut connection,
            } => {
                clamp(&mut connection.wait, host);
                let found = self.by_sl_cm_id(owner, sl_cm_id);
                if let Some((handle, _)) = found.filter(|(_, entry)| entry.pv_cm_id == pv_cm_id) {
                    self.update(host, handle, |inherited, at| {
                        inherited.resume(connection, interim, at);
                        News::None
                    });
                }
            }
            Item::Request { mut record } => {
                clamp(&mut record.wait, host);
                record.wait.expects_answer &= interim == Interim::Idle;
                // The C code's copy of it has no GUID.
                let twin = (self.requests.inherited(record.peer_cm_id))
                    .filter(|(_, it)| it.owner == owner || record.request.guid == UNKNOWN);
                if let Some((twin, _)) = twin {
                    self.requests.remove(twin);
                }
                if self
                    .requests
                    .sent_by(record.request.guid, record.peer_cm_id)
                    .is_none()
                {
                    self.requests
                        .record(&mut self.accounts, saved.function, record)?;
                }
            }
            Item::Counter {
                figure: Figure::Peak,
                value,
            } => match saved.function {
                Some(_) => account.stats.raise_peak(value),
                None => self.past_peak = self.past_peak.max(value),
            },
            Item::Counter { figure, value } => {
                let bit = 1 << figure as u8;
                if account.restored & bit == 0 {
                    account.restored |= bit;
                    account.stats.add(figure, value);
                }
            }
            Item::Quota { quota } => account.quota = account.quota.or(Some(quota)),
            Item::Failure { failure } => self
                .accounts
                .failures_mut(saved.function)
                .add_older(failure),
        }
        Ok(())
    }
}
