// SPDX-License-Identifier: GPL-2.0

//! Moving a device's mappings between the C code and the module, with its handlers locked out.

use kernel::{prelude::*, task::might_sleep};

use crate::{
    device::Served,
    glue::{LegacyRecord, Master},
    host::IdMap,
    protocol::{EntryView, Function, Legacy, Mad, Message, Shortage},
};

/// The records copied each time that one of the C code's spinlocks is held.
const BATCH: usize = 32;

/// The C code cannot find ids from 2^31 up, so its counter is left well below.
const HIGHEST_NEXT_ID: u32 = 1 << 30;

/// Copies the C code's entries and records, changing none, and returns how many entries.
pub(crate) fn copy_legacy_tables(served: &mut Served) -> Result<u32> {
    let Served { host, map, .. } = served;
    let master = host.master;
    copy(
        map,
        master,
        Master::legacy_entries,
        |map, function, entry| {
            let legacy = match (entry.timer_runs, entry.awaits_rtu) {
                (false, _) => Legacy::Established,
                (true, true) => Legacy::Handshake,
                (true, false) => Legacy::Closing,
            };
            map.inherit(host, function, entry.sl_cm_id, entry.id, legacy)
        },
    )?;
    copy(
        map,
        master,
        Master::legacy_requests,
        |map, function, request| map.inherit_request(host, function, request.id),
    )?;
    Ok(map.stats().entries)
}

fn copy(
    map: &mut IdMap,
    master: Master,
    read: fn(Master, usize, &mut [LegacyRecord]) -> usize,
    mut add: impl FnMut(&mut IdMap, Function, &LegacyRecord) -> Result<(), Shortage>,
) -> Result {
    let mut batch = [LegacyRecord::default(); BATCH];
    let mut from = 0;
    loop {
        let count = read(master, from, &mut batch);
        for record in batch.iter().take(count) {
            from = record.id as usize + 1;
            let Some(function) = Function::new(record.slave) else {
                continue;
            };
            while let Err(shortage) = add(map, function, record) {
                map.supply(shortage.allocate().ok_or(ENOMEM)?);
            }
        }
        if count < BATCH {
            return Ok(());
        }
        might_sleep();
    }
}

/// Gives everything back through the C code's own handlers, so that none of its private structures
/// is written. Returns how many entries it took, and how many it did not.
pub(crate) fn refill_legacy_tables(served: &Served) -> (u32, u32) {
    let (master, map) = (served.host.master, &served.map);
    let (mut returned, mut lost) = (0, 0);
    for page in (0..).map_while(|page| map.entry_page(page)) {
        for entry in page {
            if return_entry(master, &entry) {
                returned += 1;
            } else {
                lost += 1;
            }
        }
        might_sleep();
    }
    master.swap_next_id((served.legacy_next_id % HIGHEST_NEXT_ID).max(1));

    for page in (0..).map_while(|page| map.request_page(page)) {
        for (function, peer_cm_id) in page {
            if let Some((port, guid)) = master.port_of(function) {
                master.legacy_demux(port, &mut Mad::made_up(Message::Req, peer_cm_id, guid));
            }
        }
        might_sleep();
    }
    (returned, lost)
}

fn return_entry(master: Master, entry: &EntryView) -> bool {
    let send = |message| {
        let mut mad = Mad::made_up(message, entry.sl_cm_id, 0);
        master.legacy_multiplex(entry.function, &mut mad)
            && Mad::new(&mut mad).local_id() == entry.pv_cm_id
    };
    master.swap_next_id(entry.pv_cm_id);
    send(Message::Req)
        && match entry.legacy() {
            Legacy::Handshake => true,
            Legacy::Established => send(Message::Rtu),
            Legacy::Closing => send(Message::Dreq),
        }
}
