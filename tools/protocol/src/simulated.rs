// SPDX-License-Identifier: GPL-2.0

//! What the kernel layer does for the core, with a clock that the caller moves.

use std::cell::Cell;
use std::collections::HashSet;

use crate::saved::{self, Interim, Record};
use crate::{
    Block, EntryView, Event, Full, Function, Host, IdMap, Instant, Legacy, Link, Mad, Memory, Seed,
    Span, Verdict,
};

/// The process's allocator.
pub struct Heap;

impl Memory for Heap {
    type Box<T> = Box<T>;
    type Directory<T> = Vec<T>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Box<Block<T, N, H>>> {
        let (items, head) = (std::array::from_fn(item), H::default());
        Some(Box::new(Block { items, head }))
    }
}

/// A [`Host`] made of plain fields.
pub struct SimulatedHost {
    pub now: Instant,
    pub quota: u32,
    pub min_hold_secs: u32,
    /// Each function's port GUID, or 0.
    pub guids: [u64; Function::COUNT],
    /// The QPs that functions hold, or `None` for a host that cannot look them up.
    pub qps: Option<HashSet<(Function, u32)>>,
    /// Whether every QP counts as held, whatever that says.
    pub holds_every_qp: bool,
    /// How often the map has asked about a QP.
    pub qp_lookups: Cell<u64>,
    /// Events are collected here unless it is `None`.
    pub events: Option<Vec<(Event, EntryView)>>,
}

impl Default for SimulatedHost {
    fn default() -> Self {
        Self {
            now: Instant::from_nanos(0),
            quota: 65_536,
            min_hold_secs: 30,
            guids: [0; Function::COUNT],
            qps: None,
            holds_every_qp: false,
            qp_lookups: Cell::new(0),
            events: None,
        }
    }
}

impl Host for SimulatedHost {
    fn now(&self) -> Instant {
        self.now
    }

    fn quota(&self) -> u32 {
        self.quota
    }

    fn min_hold(&self) -> Span {
        Span::from_secs(self.min_hold_secs)
    }

    fn function_of(&self, _port: u8, guid: u64) -> Option<Function> {
        Function::new(self.guids.iter().position(|&known| known == guid)? as i32)
    }

    fn holds_qp(&self, function: Function, qpn: u32) -> Option<bool> {
        self.qp_lookups.set(self.qp_lookups.get() + 1);
        Some(self.holds_every_qp || self.qps.as_ref()?.contains(&(function, qpn)))
    }

    fn report_broken(&mut self, what: &'static str) {
        panic!("the map is broken: {what}");
    }

    fn is_watching(&self, _event: Event) -> bool {
        self.events.is_some()
    }

    fn observe(&mut self, event: Event, entry: &EntryView) {
        if let Some(events) = &mut self.events {
            events.push((event, *entry));
        }
    }
}

/// A map with its host.
pub struct SimulatedDevice<M: Memory = Heap> {
    pub map: IdMap<M>,
    pub host: SimulatedHost,
    /// The card's port that the next MADs go through.
    pub port: u8,
    seed: Seed,
}

impl<M: Memory> SimulatedDevice<M> {
    /// An empty device at time 0, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        Some(Self {
            map: IdMap::new(seed)?,
            host: SimulatedHost::default(),
            port: 1,
            seed,
        })
    }

    /// The map and its host, as the core's entry points take them.
    pub fn lock(&mut self) -> (&mut IdMap<M>, &mut SimulatedHost) {
        (&mut self.map, &mut self.host)
    }

    pub fn multiplex(&mut self, slave: i32, mad: &mut [u8; Mad::SIZE]) -> Verdict {
        let port = self.port;
        edit(mad, |mad| {
            crate::multiplex(&mut self.lock(), port, slave, mad)
        })
    }

    pub fn demux(&mut self, link: Link, mad: &mut [u8; Mad::SIZE]) -> Verdict {
        let port = self.port;
        edit(mad, |mad| crate::demux(&mut self.lock(), port, link, mad))
    }

    pub fn inherit(
        &mut self,
        function: Function,
        sl_cm_id: u32,
        pv_cm_id: u32,
        legacy: Legacy,
    ) -> Result<(), Full> {
        crate::inherit(&mut self.lock(), function, sl_cm_id, pv_cm_id, legacy)
    }

    /// Moves the clock on to `time`, running the cleanup at each deadline on the way.
    pub fn advance_to(&mut self, time: Instant) {
        while let Some(deadline) = self.map.next_deadline().filter(|&due| due <= time) {
            self.host.now = self.host.now.max(deadline);
            self.map.expire(&mut self.host);
        }
        self.host.now = self.host.now.max(time);
    }

    /// Every live entry.
    pub fn entries(&self) -> Vec<EntryView> {
        let pages = (0..).map_while(|page| self.map.entry_page(page));
        pages.flatten().collect()
    }

    /// Its saved state.
    pub fn save(&self) -> Vec<[u8; saved::SIZE]> {
        let mut state = Vec::new();
        let mut keep = |record: Record| state.push(record.encode());
        (0..).find(|&page| !saved::visit_page(&self.map, page, &mut keep));
        state
    }

    /// Replaces the map with one that has only what the C code would have kept of it.
    pub fn reload(&mut self) {
        self.reload_through(Interim::Timed);
    }

    fn reload_through(&mut self, interim: Interim) {
        let entries = self.entries();
        let pages = (0..).map_while(|page| self.map.request_page(page));
        let requests: Vec<_> = pages.flatten().collect();
        self.seed.first_id = self.seed.first_id.wrapping_add(0x1234_5679);
        self.map = IdMap::new(self.seed).expect("there is memory");
        for entry in entries {
            let legacy = match (entry.legacy, interim) {
                (Legacy::Handshake, Interim::Untimed) => Legacy::Established,
                (legacy, _) => legacy,
            };
            let inherited = self.inherit(entry.function, entry.sl_cm_id, entry.pv_cm_id, legacy);
            inherited.expect("there is memory");
        }
        for (function, id) in requests {
            crate::inherit_request(&mut self.lock(), function, id).expect("there is memory");
        }
    }

    pub fn restore(&mut self, state: &[[u8; saved::SIZE]], interim: Interim) {
        for bytes in state {
            let record = Record::decode(bytes).expect("it was saved whole");
            saved::restore(&mut self.lock(), &record, interim).expect("there is memory");
        }
    }

    /// An upgrade by way of C code of this kind, during which no MAD passes.
    pub fn upgrade_through(&mut self, interim: Interim) {
        let state = self.save();
        self.reload_through(interim);
        self.restore(&state, interim);
    }
}

fn edit(bytes: &mut [u8; Mad::SIZE], handler: impl FnOnce(&mut Mad) -> Option<Verdict>) -> Verdict {
    let mut mad = Mad(*bytes);
    let verdict = handler(&mut mad).expect("the map stays");
    *bytes = mad.0;
    verdict
}
