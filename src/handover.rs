// SPDX-License-Identifier: GPL-2.0

//! Moves a device's mappings between the C code's tables and the map.

use kernel::prelude::*;

use crate::{
    glue::{self, ClosedGate, LegacyRecord, Master, Table},
    protocol::{self, EntryView, Function, Legacy, Mad, Message},
    served::Served,
};

/// The records that are copied, or freed, each time that one of the C code's spinlocks is held.
const COPY_BATCH: usize = 32;
const FREE_BATCH: usize = 256;

/// The records that are moved between two checks that memory is still free.
const RECORDS_PER_CHECK: u64 = 512;

/// The C code cannot find ids from 2^31 up, so its counter is left well below.
const HIGHEST_NEXT_ID: u32 = 1 << 30;

/// How many more records a hand-over may allocate memory for.
struct Allowance {
    limit: u64,
    used: u64,
}

impl Allowance {
    fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    /// Other tasks may take the memory that was reclaimed for the hand-over, which ends it too.
    fn take_one(&mut self) -> bool {
        self.used += 1;
        let is_due = self.used % RECORDS_PER_CHECK == 0 && self.used <= self.limit;
        if is_due && !glue::memory::is_any_free() {
            self.limit = 0;
        }
        self.used <= self.limit
    }
}

/// Visits the records of one of the C code's tables, holding none of its locks during `visit`.
pub(crate) fn for_each_legacy(
    master: &Master<'_>,
    table: Table,
    mut visit: impl FnMut(&LegacyRecord) -> Result,
) -> Result {
    let mut buffer = [LegacyRecord::default(); COPY_BATCH];
    let mut from = 0;
    while let batch @ [.., last] = master.read(table, from, &mut buffer) {
        from = u64::from(last.id) + 1;
        batch.iter().try_for_each(&mut visit)?;
        glue::yield_cpu();
    }
    Ok(())
}

/// Copies the C code's entries and request records, changing none, and returns how many entries.
pub(crate) fn copy_in(
    master: &Master<'_>,
    gate: &ClosedGate<'_>,
    served: &mut Served,
) -> Result<u32> {
    let mut map = (&mut served.map, &mut served.host);
    let mut allowance = Allowance::new(u64::MAX);
    for table in [Table::Entries, Table::Requests] {
        for_each_legacy(master, table, |record| {
            let Some(function) = Function::new(record.slave) else {
                return Ok(());
            };
            if !allowance.take_one() {
                return Err(ENOMEM);
            }
            let inherited = match table {
                Table::Entries => protocol::inherit(
                    &mut map,
                    function,
                    record.sl_cm_id,
                    record.id,
                    legacy(record),
                ),
                Table::Requests => protocol::inherit_request(&mut map, function, record.id),
            };
            inherited.map_err(|_| ENOMEM)
        })?;
    }
    served.legacy_next_id = master.swap_next_id(gate, 0);
    Ok(served.map.stats().get(protocol::Figure::Total) as u32)
}

fn legacy(entry: &LegacyRecord) -> Legacy {
    match (entry.timer_runs, entry.awaits_rtu) {
        (false, _) => Legacy::Established,
        (true, true) => Legacy::Handshake,
        (true, false) => Legacy::Closing,
    }
}

/// Frees what the C code still holds once the module serves. No MAD of this device waits for it.
pub(crate) fn empty_legacy_tables(master: &Master<'_>) {
    while master.free_some(&master.close_gate(), FREE_BATCH) {
        glue::yield_cpu();
    }
}

/// Gives up to `most` records back, and returns how many entries the C code took and how many it
/// did not. They go through its own handlers, as made-up MADs, so that it builds its own tables.
pub(crate) fn copy_out(
    master: &Master<'_>,
    gate: &ClosedGate<'_>,
    served: &Served,
    most: u64,
) -> (u32, u32) {
    let mut allowance = Allowance::new(most);
    let (mut returned, mut lost) = (0, 0);
    // If not all fit, the connections that are closing anyway are the ones to lose.
    for closing in [false, true] {
        for page in (0..).map_while(|page| served.map.entry_page(page)) {
            for entry in page.filter(|entry| (entry.legacy == Legacy::Closing) == closing) {
                if allowance.take_one() && return_entry(master, gate, &entry) {
                    returned += 1;
                } else {
                    lost += 1;
                }
            }
            glue::yield_cpu();
        }
    }
    master.swap_next_id(gate, (served.legacy_next_id % HIGHEST_NEXT_ID).max(1));

    for page in (0..).map_while(|page| served.map.request_page(page)) {
        for (function, peer_cm_id) in page.take_while(|_| allowance.take_one()) {
            let mut guids =
                (master.ports()).map(|port| (port, served.host.guids.of(port, function)));
            if let Some((port, guid)) = guids.find(|&(_, guid)| guid != 0) {
                master.demux(
                    gate,
                    port,
                    &mut Mad::made_up(Message::Req, peer_cm_id, guid),
                );
            }
        }
        glue::yield_cpu();
    }
    (returned, lost)
}

fn return_entry(master: &Master<'_>, gate: &ClosedGate<'_>, entry: &EntryView) -> bool {
    let send = |message| {
        let mut mad = Mad::made_up(message, entry.sl_cm_id, 0);
        master.multiplex(gate, entry.function, &mut mad) && mad.local_id() == entry.pv_cm_id
    };
    master.swap_next_id(gate, entry.pv_cm_id);
    send(Message::Req)
        && match entry.legacy {
            Legacy::Handshake => true,
            Legacy::Established => send(Message::Rtu),
            Legacy::Closing => send(Message::Dreq),
        }
}
