// SPDX-License-Identifier: GPL-2.0

//! Moves a card's mappings between the C code's tables and the map, under live connections.
//!
//! # Why no call of the C code is missed
//!
//! The C code's handlers use their records with no lock held, and can sleep in `kmalloc`. So before
//! its tables are read or changed, every call of a handler must have left it, and no kind of RCU
//! can show that. There are three kinds of call:
//!
//! - One that finds the card, through the hooks, runs the C code only with the card locked and not
//!   served. Holding that lock, or serving the card, keeps it out.
//! - One that began before the hooks were set or the card was claimed is on one of the driver's
//!   queues. In every version of `mad.c` from Linux 5.10 on, the multiplex handler has one caller,
//!   `mlx4_ib_multiplex_mad`, which only a tunnel's work calls, on its port's `wq`. The demux
//!   handler has one, `mlx4_ib_demux_mad`, which only the wire's work calls, on its port's `wi_wq`.
//!   Neither handler is exported or has its address taken. Flushing those queues waits for it.
//! - The made-up calls of a hand-back are on this thread.
//!
//! `mlx4_ib_cm_paravirt_init` and `mlx4_ib_cm_paravirt_clean` write the tables too, and the queues
//! do not always exist. A [`Held`] device is past the end of its probe, and cannot get as far as
//! either step of its removal. A device that has no tables yet has had no call at all, so it is
//! served with an empty map. Any other is left alone until its probe or its removal is over.

use kernel::prelude::*;

use super::{
    budget::Budget,
    cards::Cards,
    frozen::Frozen,
    resets::Reset,
    served::Served,
    state::{Card, State},
};
use crate::{
    bindings::{self, memory, Held, LegacyRecord, Master, Stage, Table, Tables},
    protocol::{self, EntryView, Figure, Function, Legacy, Mad, Message},
};

/// The records that are moved between two checks that memory is still free.
const RECORDS_PER_CHECK: u64 = 512;

/// The C code cannot find ids from 2^31 up, so its counter is left well below.
const HIGHEST_NEXT_ID: u32 = 1 << 30;

/// A held card whose every call of a handler, from now on, comes through the hooks and finds it.
pub(crate) struct Settled<'a> {
    card: &'a Card,
    held: &'a Held<'a>,
}

impl<'a> Settled<'a> {
    /// Waits for the calls that began earlier. The tunnels should take turns already, or a guest's
    /// flood would make this last as long as it does.
    ///
    /// # Safety
    ///
    /// `card` must be the held device's, and the driver must be hooked until the result is gone.
    pub(crate) unsafe fn wait(card: &'a Card, held: &'a Held<'a>) -> Self {
        held.flush_tunnels();
        card.turns.iter().for_each(|turns| turns.set_draining(true));
        held.flush_wire();
        card.turns
            .iter()
            .for_each(|turns| turns.set_draining(false));
        Self { card, held }
    }

    /// Runs `action` with the card locked, which holds up its MADs.
    fn locked<R>(&self, action: impl FnOnce(&mut State, &Tables<'_>) -> R) -> R {
        let mut state = self.card.lock();
        // SAFETY: Every call of a handler finds the card, and enters the C code only with its lock.
        action(&mut state, &unsafe { self.held.tables() })
    }

    /// Serves the card, and returns how many entries it took. On failure the C code has lost no
    /// live one. [`Self::finish_take_over`] should follow.
    pub(crate) fn take_over(&self, budget: &Budget) -> Result<u32> {
        let mut served = Served::new(self.held.master())?;
        memory::without_io(|| reserve(&mut served, budget))?;
        let mut served = Some(served);
        // A map that is not used is dropped only once the card is unlocked.
        self.locked(|state, tables| {
            free_entries_of_reset_functions(self.card, tables);
            let new = served.as_mut().ok_or(EINVAL)?;
            let count = memory::without_io(|| copy_in(tables, new))?;
            state.served = served.take();
            Ok(count)
        })
    }

    /// Puts back what the map knew at the last hand-back, and empties the C code's tables. MADs
    /// flow meanwhile.
    pub(crate) fn finish_take_over(&self) {
        let frozen = self.card.lock().frozen.take();
        if let Some(frozen) = frozen {
            // Only a record of a request needs memory, and a connection can do without it.
            let mut restore = |record| _ = self.card.restore(&record);
            let mut page = 0;
            while frozen.visit_page(page, &mut restore) {
                page += 1;
            }
        }
        // This also queues the cleanup for the deadlines that were inherited.
        if self.card.with_served(|_| ()).is_some() {
            // SAFETY: Every call of a handler finds the card, which stays served since only this
            // thread hands back. So none enters the C code.
            empty(&unsafe { self.held.tables() });
        }
    }

    /// Frees what resets have ended in the C code's tables, where the next module would take it
    /// for alive.
    pub(crate) fn apply_resets_to_c_code(&self) {
        self.locked(|_, tables| free_entries_of_reset_functions(self.card, tables));
    }
}

/// Serves a card that the driver has only begun to probe, and says whether it was that new. The
/// driver must be hooked.
pub(crate) fn serve_new(card: &Card, master: &Master) -> Result<bool> {
    let served = Served::new(master)?;
    let mut state = card.lock();
    if master.stage() != Stage::CM_PV_STAGE_NEW {
        drop(state);
        return Ok(false);
    }
    state.served = Some(served);
    Ok(true)
}

/// What became of a map's entries in a hand-back.
pub(crate) struct HandedBack {
    pub(crate) returned: u32,
    pub(crate) lost: u32,
}

/// Gives a card back to the C code, if the module serves it. `rmmod` cannot be refused, so with
/// too little memory this returns what it can.
///
/// # Safety
///
/// `card` must be the held device's, and the driver must be hooked.
pub(crate) unsafe fn hand_back(cards: &Cards, card: &Card, held: &Held<'_>) -> Option<HandedBack> {
    let most = Budget::to_hand_back(card).map_or(u64::MAX, |budget| budget.reclaim_what_can_be());

    let mut state = card.lock();
    let served = state.served.take()?;
    cards.count_hand_back();
    // SAFETY: The card was served, so no call is left from before the hooks. Each later one enters
    // the C code only with the card's lock, which is held until the last use of `tables`.
    let tables = unsafe { held.tables() };
    let outcome = memory::without_reclaim(|| copy_out(&tables, &served, most));
    // A reset that came meanwhile has seen the C code's counter at one of the map's ids.
    for (function, _) in card.resets.take() {
        card.resets.note(function, tables.next_id());
    }
    state.lost = outcome.lost;
    state.frozen = Some(Frozen::new(served.map));
    // The rest of `served` waits for the cleanup, which may be waiting for the lock.
    drop(state);
    Some(outcome)
}

fn free_entries_of_reset_functions(card: &Card, tables: &Tables<'_>) {
    if card.resets.is_empty() {
        return;
    }
    let mut resets = [None::<Reset>; Function::COUNT];
    for (function, reset) in card.resets.take() {
        resets[usize::from(function.number())] = Some(reset);
    }
    let next_id = tables.next_id();
    _ = tables.held().for_each(Table::Entries, |entry| {
        let reset = resets.get(entry.slave as usize).copied().flatten();
        if reset.is_some_and(|reset| reset.has_ended(entry.id, next_id)) {
            tables.free(Table::Entries, entry.id);
        }
        Ok::<(), Error>(())
    });
}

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
        if is_due && !memory::is_any_free() {
            self.limit = 0;
        }
        self.used <= self.limit
    }
}

/// Gets the map's memory while MADs still flow, so that the pause need neither allocate nor rehash.
fn reserve(served: &mut Served, budget: &Budget) -> Result {
    let (entries, requests) = (budget.entries as usize, budget.requests as usize);
    while served.map.reserve(entries, requests).map_err(|_| ENOMEM)? {
        if !memory::is_any_free() {
            return Err(ENOMEM);
        }
        bindings::yield_cpu();
    }
    Ok(())
}

/// Copies the C code's entries and request records, changing none, and returns how many entries.
fn copy_in(tables: &Tables<'_>, served: &mut Served) -> Result<u32> {
    let mut map = (&mut *served.map, &mut served.master);
    let mut allowance = Allowance::new(u64::MAX);
    for table in Table::BOTH {
        tables.held().for_each(table, |record| {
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
                    progress(record),
                ),
                Table::Requests => protocol::inherit_request(&mut map, function, record.id),
            };
            inherited.map_err(|_| ENOMEM)
        })?;
    }
    // Resets and timers may have ended records since they were counted.
    while served.map.trim() {
        bindings::yield_cpu();
    }
    served.c_code_next_id = tables.next_id();
    Ok(served.map.stats().get(Figure::Total) as u32)
}

fn progress(entry: &LegacyRecord) -> Legacy {
    match (entry.timer_runs, entry.awaits_rtu) {
        (false, _) => Legacy::Established,
        (true, true) => Legacy::Handshake,
        (true, false) => Legacy::Closing,
    }
}

/// Returns once the C code's tables are empty, so that a hand-back finds every id free.
fn empty(tables: &Tables<'_>) {
    for table in Table::BOTH {
        _ = tables.held().for_each(table, |record| {
            tables.free(table, record.id);
            Ok::<(), Error>(())
        });
        // What is left is being freed by its timer's work.
        while tables.held().for_each(table, |_| Err(EBUSY)).is_err() {
            bindings::sleep_ms(1);
        }
    }
}

/// Gives up to `most` records back. They go through the C code's own handlers, as made-up MADs, so
/// that it builds its own tables.
fn copy_out(tables: &Tables<'_>, served: &Served, most: u64) -> HandedBack {
    let mut allowance = Allowance::new(most);
    let mut outcome = HandedBack {
        returned: 0,
        lost: 0,
    };
    // If not all fit, the connections that are closing anyway are the ones to lose.
    for closing in [false, true] {
        for page in (0..).map_while(|page| served.map.entry_page(page)) {
            for entry in page.filter(|entry| (entry.legacy == Legacy::Closing) == closing) {
                if allowance.take_one() && return_entry(tables, &entry) {
                    outcome.returned += 1;
                } else {
                    outcome.lost += 1;
                }
            }
            bindings::yield_cpu();
        }
    }
    tables.set_next_id((served.c_code_next_id % HIGHEST_NEXT_ID).max(1));

    for page in (0..).map_while(|page| served.map.request_page(page)) {
        for (function, peer_cm_id) in page.take_while(|_| allowance.take_one()) {
            return_request(tables, &served.master, function, peer_cm_id);
        }
        bindings::yield_cpu();
    }
    outcome
}

fn return_entry(tables: &Tables<'_>, entry: &EntryView) -> bool {
    let send = |message| {
        let mut mad = Mad::made_up(message, entry.sl_cm_id, 0);
        tables.multiplex(entry.function, &mut mad) && mad.local_id() == entry.pv_cm_id
    };
    tables.set_next_id(entry.pv_cm_id);
    send(Message::Req)
        && match entry.legacy {
            Legacy::Handshake => true,
            Legacy::Established => send(Message::Rtu),
            Legacy::Closing => send(Message::Dreq),
        }
}

/// The C code finds a REQ's function by its GUID, so the REQ comes on a port where that has one.
fn return_request(tables: &Tables<'_>, master: &Master, function: Function, peer_cm_id: u32) {
    let mut guids = master
        .ports()
        .map(|port| (port, master.guid(port, function)));
    if let Some((port, guid)) = guids.find(|&(_, guid)| guid != 0) {
        tables.demux(port, &mut Mad::made_up(Message::Req, peer_cm_id, guid));
    }
}
