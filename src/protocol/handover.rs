// SPDX-License-Identifier: GPL-2.0

//! Taking mappings over from the C code.

use super::{
    entry::Entry,
    function::Function,
    host::moment,
    id_map::IdMap,
    lock::{with_memory, Lock},
    requests::Record,
    rules::{Connection, FreeReason, Legacy},
    store::{Full, Memory},
};

/// Sizing a map that nobody else can reach yet, a page at a time so that the caller can yield.
impl<M: Memory> IdMap<M> {
    /// Allocates one page of what so many entries and request records need, and returns whether
    /// any was lacking.
    pub fn reserve(&mut self, entries: usize, requests: usize) -> Result<bool, Full> {
        Ok(self.entries.table.reserve(entries)? || self.requests.reserve(requests)?)
    }

    /// Frees one page that was reserved in vain, and returns whether there was one.
    pub fn trim(&mut self) -> bool {
        self.entries.table.trim() || self.requests.table.trim()
    }
}

/// Adds one of the C code's entries, with its wire id, whatever the quota.
pub fn inherit(
    lock: &mut impl Lock,
    function: Function,
    sl_cm_id: u32,
    pv_cm_id: u32,
    legacy: Legacy,
) -> Result<(), Full> {
    let attempt = |map: &mut IdMap<_>, host: &mut _| {
        let owner = map.accounts.of(function).owner;
        // A race between its ports can leave the C code with two entries for one id.
        if let Some((twin, _)) = map.entries.by_sl_cm_id(owner, sl_cm_id) {
            map.free(host, twin, FreeReason::Evicted);
        }
        let entry = Entry {
            owner,
            sl_cm_id,
            pv_cm_id,
            connection: Connection::inherited(legacy, moment(host)),
        };
        map.entries.inherit(host, &mut map.accounts, &entry)
    };
    with_memory(lock, |map| &mut map.entries.table, attempt)
}

/// Adds one of the C code's records of an inbound REQ from this id, within the usual cap.
pub fn inherit_request(lock: &mut impl Lock, function: Function, id: u32) -> Result<(), Full> {
    let attempt = |map: &mut IdMap<_>, host: &mut _| {
        let record = Record::inherited(id, moment(host));
        (map.requests).record(&mut map.accounts, Some(function), record)
    };
    with_memory(lock, |map| &mut map.requests.table, attempt)
}
