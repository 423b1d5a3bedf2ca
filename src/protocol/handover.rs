// SPDX-License-Identifier: GPL-2.0

//! Taking mappings over from the C code, and describing them for its return.

use super::{
    function::Function,
    host::moment,
    id_map::IdMap,
    lock::{retry, Lock},
    requests::Record,
    rules::{Connection, FreeReason, Legacy},
    store::{Full, Memory},
};

/// Adds one of the C code's entries, with its wire id, whatever the quota.
#[inline(always)]
pub fn inherit(
    lock: &mut impl Lock,
    function: Function,
    sl_cm_id: u32,
    pv_cm_id: u32,
    legacy: Legacy,
) -> Result<(), Full> {
    let step = |map: &mut IdMap<_>, host: &mut _| {
        let owner = map.accounts.of(function).owner;
        // A race between its ports can leave the C code with two entries for one id.
        if let Some((twin, _)) = map.by_sl_cm_id(owner, sl_cm_id) {
            map.free(host, twin, FreeReason::Evicted);
        }
        map.wire_ids.note_in_use(pv_cm_id);
        let new = Connection::inherited(legacy, moment(host));
        map.insert(host, (owner, sl_cm_id, pv_cm_id), |it, _| *it = new)
    };
    retry(lock, |map| &mut map.entries, step)
}

/// Adds one of the C code's records of an inbound REQ from this id, within the usual cap.
#[inline(always)]
pub fn inherit_request(lock: &mut impl Lock, function: Function, id: u32) -> Result<(), Full> {
    let step = |map: &mut IdMap<_>, host: &mut _| {
        let mut record = Record::default();
        (record.peer_cm_id, record.wait.due) = (id, record.request.timing.window_end(moment(host)));
        (map.requests).record(&mut map.accounts, Some(function), record)
    };
    retry(lock, |map| &mut map.requests.table, step)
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
