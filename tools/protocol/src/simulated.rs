// SPDX-License-Identifier: GPL-2.0

//! What the kernel layer does for the core, with a clock that the caller moves.

use crate::{
    EntryView, Event, Function, Host, IdMap, Instant, Link, Mad, Memory, Seed, Shortage, Span,
    Verdict,
};

/// The process's allocator.
pub struct Heap;

impl Memory for Heap {
    type Block<T, const N: usize> = Box<[T; N]>;
    type Slice<T> = Box<[T]>;

    fn block<T, const N: usize>(element: impl FnMut(usize) -> T) -> Option<Box<[T; N]>> {
        (0..N).map(element).collect::<Box<[T]>>().try_into().ok()
    }

    fn slice<T: Default>(len: usize) -> Option<Box<[T]>> {
        Some((0..len).map(|_| T::default()).collect())
    }
}

/// A [`Host`] made of plain fields.
pub struct SimulatedHost {
    pub now: Instant,
    pub quota: u32,
    pub min_hold_secs: u32,
    /// Each function's port GUID, or 0.
    pub guids: [u64; Function::COUNT],
    /// Events are collected here unless it is `None`. Only then are the shortcuts taken.
    pub events: Option<Vec<(Event, EntryView)>>,
    out_of_memory: bool,
}

impl Default for SimulatedHost {
    fn default() -> Self {
        Self {
            now: Instant::from_nanos(0),
            quota: 65_536,
            min_hold_secs: 30,
            guids: [0; Function::COUNT],
            events: None,
            out_of_memory: false,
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

    fn function_of(&self, guid: u64) -> Option<Function> {
        Function::new(self.guids.iter().position(|&known| known == guid)? as i32)
    }

    fn out_of_memory(&self) -> bool {
        self.out_of_memory
    }

    fn is_watching(&self) -> bool {
        self.events.is_some()
    }

    fn observe(&mut self, event: Event, entry: &EntryView) {
        if let Some(events) = &mut self.events {
            events.push((event, *entry));
        }
    }
}

/// A map with its host. Its verdicts are never [`Verdict::Retry`].
pub struct SimulatedDevice<M: Memory = Heap> {
    pub map: IdMap<M>,
    pub host: SimulatedHost,
}

impl<M: Memory> SimulatedDevice<M> {
    /// An empty device at time 0, or `None` for lack of memory.
    pub fn new(seed: Seed) -> Option<Self> {
        Some(Self {
            map: IdMap::new(seed)?,
            host: SimulatedHost::default(),
        })
    }

    pub fn multiplex(&mut self, slave: i32, mad: &mut [u8; Mad::SIZE]) -> Verdict {
        if !self.host.is_watching()
            && self
                .map
                .multiplex_usual(&self.host, slave, &mut Mad::new(mad))
                .is_some()
        {
            return Verdict::Pass(Function::new(slave));
        }
        self.translate(|map, host| map.multiplex(host, slave, &mut Mad::new(mad)))
    }

    pub fn demux(&mut self, link: Link, mad: &mut [u8; Mad::SIZE]) -> Verdict {
        if !self.host.is_watching() {
            if let Some(function) = self.map.demux_usual(&self.host, link, &mut Mad::new(mad)) {
                return Verdict::Pass(function);
            }
        }
        self.translate(|map, host| map.demux(host, link, &mut Mad::new(mad)))
    }

    fn translate(
        &mut self,
        mut call: impl FnMut(&mut IdMap<M>, &mut SimulatedHost) -> Verdict,
    ) -> Verdict {
        self.host.out_of_memory = false;
        loop {
            match call(&mut self.map, &mut self.host) {
                Verdict::Retry(shortage) => self.host.out_of_memory = !self.meet(shortage),
                verdict => return verdict,
            }
        }
    }

    /// Allocates what the map lacks, and says whether that worked.
    pub fn meet(&mut self, shortage: Shortage) -> bool {
        let supply = shortage.allocate();
        supply.map(|supply| self.map.supply(supply)).is_some()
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
}
