// SPDX-License-Identifier: GPL-2.0

//! Two maps that get the same calls, one with the shortcuts and one without, and must agree.

use protocol::{EntryView, Link};
use scenario::{host::Host, mad::Mad, play::Device};
use std::{fmt::Debug, time::Duration};

/// Comparing all entries after every call would be too slow.
const CALLS_PER_COMPARISON: usize = 500;

pub struct Twins {
    hosts: [Host; 2],
    calls: usize,
}

impl Twins {
    pub fn new(seed: u64) -> Self {
        let mut hosts = [Host::new(seed), Host::new(seed)];
        // A map whose events are collected takes no shortcuts.
        hosts[1].core.host.events = Some(Vec::new());
        Self { hosts, calls: 0 }
    }

    fn both<R: PartialEq + Debug>(&mut self, call: impl Fn(&mut Host) -> R) -> R {
        let [short, general] = self.hosts.each_mut().map(call);
        assert_eq!(short, general, "a shortcut differs");
        short
    }

    pub fn advance(&mut self, time: Duration) {
        self.both(|host| host.advance(time));
        self.calls += 1;
        if self.calls % CALLS_PER_COMPARISON == 0 {
            self.request_count();
            self.entries();
        }
    }

    pub fn request_count(&mut self) -> usize {
        self.both(|host| host.core.map.request_count())
    }

    pub fn entries(&mut self) -> Vec<EntryView> {
        self.both(|host| host.core.map.stats());
        self.both(|host| {
            let mut entries = host.core.entries();
            entries.sort_by_key(|entry| entry.pv_cm_id);
            entries
        })
    }

    /// Whether the MAD passes.
    pub fn multiplex(&mut self, function: u8, mad: &mut Mad) -> bool {
        let status;
        (status, *mad) = self.both(|host| {
            let mut mad = *mad;
            (host.multiplex(1, function, &mut mad).unwrap(), mad)
        });
        status == 0
    }

    /// If the MAD passes, the function that the map picks, or else 0.
    pub fn demux(&mut self, link: Link, mad: &mut Mad) -> Option<u8> {
        let (status, chosen);
        (status, chosen, *mad) = self.both(|host| {
            let (mut mad, mut chosen) = (*mad, 0);
            let choice = (link == Link::InfiniBand).then_some(&mut chosen);
            (host.demux(1, choice, &mut mad).unwrap(), chosen, mad)
        });
        (status == 0).then_some(chosen as u8)
    }
}
