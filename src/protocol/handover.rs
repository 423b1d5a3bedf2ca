// SPDX-License-Identifier: GPL-2.0

//! Taking mappings over from the C code, and describing them for its return.

use super::{
    function::Function,
    host::{moment, FreeReason},
    id_map::IdMap,
    lock::{retry, Lock, NoMemory},
    mad::UNKNOWN,
    requests::Record,
    rules::{Connection, Legacy, Request, Timing, Wait},
    store::Memory,
};

/// Adds one of the C code's entries, with its wire id, whatever the quota.
#[inline(always)]
pub fn inherit(
    lock: &mut impl Lock,
    function: Function,
    sl_cm_id: u32,
    pv_cm_id: u32,
    legacy: Legacy,
) -> Result<(), NoMemory> {
    retry(
        lock,
        |map| &mut map.entries,
        |map, host| {
            let owner = map.accounts.of(function).owner;
            // A race between its ports can leave the C code with two entries for one id.
            if let Some((twin, _)) = map.by_sl_cm_id(owner, sl_cm_id) {
                map.free(host, twin, FreeReason::Evicted);
            }
            map.wire_ids.note_in_use(pv_cm_id);
            let connection = Connection::inherited(legacy, moment(host));
            map.insert(host, (function, sl_cm_id, pv_cm_id), |it, _| {
                *it = connection
            })
        },
    )
}

/// Adds one of the C code's records of an inbound REQ, within the usual cap.
#[inline(always)]
pub fn inherit_request(
    lock: &mut impl Lock,
    function: Function,
    peer_cm_id: u32,
) -> Result<(), NoMemory> {
    retry(
        lock,
        |map| &mut map.requests.table,
        |map, host| {
            let wait = Wait::until(Timing::DEFAULT.window_end(moment(host)));
            let record = Record::new(peer_cm_id, UNKNOWN, Request::UNKNOWN, wait);
            (map.requests).record(&mut map.accounts, Some(function), record)
        },
    )
}

impl<M: Memory> IdMap<M> {
    /// One page of the REQs that a timeout REJ may still follow, each as its function and its
    /// sender's id, or `None` past the last.
    pub fn request_page(&self, page: usize) -> Option<impl Iterator<Item = (Function, u32)> + '_> {
        let records = self.requests.table.page(page)?;
        let live = records.filter(|filed| self.accounts.is_current(filed.owner));
        Some(live.filter_map(|it| Some((it.owner.known_function()?, it.record.peer_cm_id))))
    }
}
