// SPDX-License-Identifier: GPL-2.0

//! Holds the map against a plain list, after each thing that happens to it.
//!
//! The list says which MADs pass, with which bytes, to whom, and which entries may change or go.
//! It takes the one named entry's new state from the map; the scenarios judge that.

use crate::metered::{Metered, FAILURES, FAIL_AFTER};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::{
    Class, DropReason, EntryView, Figure, FreeReason, Function, Instant, Legacy, Link, Seed,
    SimulatedDevice, State, Verdict,
};
use std::collections::{BTreeSet, HashSet};

const SECOND: u64 = 1_000_000_000;
const EVICTION_ORDER: [Class; 4] = [
    Class::Finished,
    Class::Disconnecting,
    Class::Sidr,
    Class::Presumed,
];

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub entry: EntryView,
    inherited: bool,
    /// When it entered its class, counted in calls.
    since: usize,
}

type Device = SimulatedDevice<Metered>;

pub struct Checked {
    pub device: Device,
    pub rows: Vec<Row>,
    /// Every wire id so far.
    pub wire_ids: HashSet<u32>,
    calls: usize,
}

/// Which entries a call may make, change or free.
type Licence<'a> = &'a dyn Fn(&EntryView) -> bool;

impl Checked {
    /// Function N has the port GUID N + 1.
    pub fn new(seed: Seed) -> Self {
        let mut device = Device::new(seed).unwrap();
        device.host.guids = std::array::from_fn(|function| function as u64 + 1);
        device.host.events = Some(Vec::new());
        Self {
            device,
            rows: Vec::new(),
            wire_ids: HashSet::new(),
            calls: 0,
        }
    }

    fn find(&self, matches: impl Fn(&EntryView) -> bool) -> Option<Row> {
        self.rows.iter().copied().find(|row| matches(&row.entry))
    }

    pub fn multiplex(&mut self, function: Function, sent: Mad) {
        let is_named =
            |entry: &EntryView| (entry.function, entry.sl_cm_id) == (function, sent.local());
        let (named, failures) = (self.find(is_named), FAILURES.get());
        let mut mad = sent;
        let verdict = self.device.multiplex(function.number().into(), &mut mad.0);
        let about_req = sent.get(Field::About) == 0;
        let pass = |id: u32| {
            (
                Verdict::Pass(Some(function)),
                sent.with_any(Field::Local, id.into()),
            )
        };
        let drop = |reason| (Verdict::Drop(reason), sent);
        let on_wire = self.find(|entry| entry.pv_cm_id == sent.local());
        let is_stale = (sent.get(Field::About), sent.get(Field::Reason)) == (1, 10);
        let mut evicted = Vec::new();

        let expected = match (kind(&sent), named) {
            (None, _) => drop(DropReason::Malformed),
            (Some(Message::SidrRep | Message::ClassPortInfo), _) => pass(sent.local()),
            (Some(Message::Rej), _) if about_req && !is_timeout_rej(&sent) => pass(
                named
                    .filter(|_| mad.local() != 0)
                    .map_or(0, |row| row.entry.pv_cm_id),
            ),
            (_, Some(row)) => pass(row.entry.pv_cm_id),
            (Some(Message::Mra), None) if !about_req => drop(DropReason::UnknownId),
            (Some(Message::Req | Message::Rep | Message::Mra | Message::SidrReq), None) => {
                match self.victims(function).map(|victims| evicted = victims) {
                    None => drop(DropReason::OverQuota),
                    Some(()) if FAILURES.get() > failures => drop(DropReason::NoMemory),
                    Some(()) => {
                        assert!((1..1 << 31).contains(&mad.local()), "{mad:?}");
                        assert!(self.wire_ids.insert(mad.local()), "{mad:?} repeats an id");
                        pass(mad.local())
                    }
                }
            }
            (Some(Message::Drep), None) if on_wire.is_none_or(is_sidr) => pass(sent.local()),
            (Some(Message::Rej), None)
                if on_wire.is_none() && !is_timeout_rej(&sent) && !is_stale =>
            {
                pass(0)
            }
            _ => drop(DropReason::UnknownId),
        };
        assert_eq!((verdict, mad), expected, "for {sent:?}");

        self.rows.retain(|row| !evicted.contains(&row.entry));
        let passed = matches!(verdict, Verdict::Pass(_));
        self.follow_mad(&|entry| passed && is_named(entry) && entry.pv_cm_id == mad.local());
        if passed && named.is_none() && mad.local() != sent.local() && mad.local() != 0 {
            assert!(self.find(is_named).is_some(), "{sent:?} made no entry");
        }
    }

    /// The entries that must go to make room for one more, or `None` if that cannot be done.
    fn victims(&self, function: Function) -> Option<Vec<EntryView>> {
        let quota = (self.device.map.quota(function)).unwrap_or(self.device.host.quota) as usize;
        let mut charged = self.rows.clone();
        charged.retain(|row| row.entry.function == function && !row.inherited);
        let excess = (charged.len() + 1).saturating_sub(quota);

        let class = |row: &Row| EVICTION_ORDER.iter().position(|&it| it == row.entry.class);
        charged.retain(|row| class(row).is_some());
        // Of entries that became presumed in one sweep, any may count as the oldest.
        let left = self.device.entries();
        charged.sort_by_key(|row| (class(row), row.since, left.contains(&row.entry)));
        Some(charged.get(..excess)?.iter().map(|row| row.entry).collect())
    }

    pub fn demux(&mut self, link: Link, sent: Mad) {
        let named = self.find(|entry| entry.pv_cm_id == sent.remote());
        let mut mad = sent;
        let verdict = self.device.demux(link, &mut mad.0);
        let translated = |row: Row| {
            let mad = sent.with(Field::Remote, row.entry.sl_cm_id.into());
            (Verdict::Pass(Some(row.entry.function)), mad)
        };

        let expected = match (kind(&sent), named) {
            (None, _) => (Verdict::Drop(DropReason::Malformed), sent),
            (Some(Message::Req), _) if link == Link::InfiniBand => {
                let mut guids = self.device.host.guids.iter();
                match guids.position(|&guid| guid == sent.get(Field::Target)) {
                    Some(owner) => (Verdict::Pass(Function::new(owner as i32)), sent),
                    None => (Verdict::Drop(DropReason::UnknownGid), sent),
                }
            }
            (Some(Message::Req | Message::SidrReq | Message::ClassPortInfo), _) => {
                (Verdict::Pass(None), sent)
            }
            // It goes by its request, but may show a function's id to that function alone.
            _ if is_timeout_rej(&sent) => match (verdict, named) {
                (_, Some(row)) if mad.remote() != 0 => translated(row),
                (Verdict::Pass(_), _) => (verdict, sent.with(Field::Remote, 0)),
                _ => panic!("{sent:?} was dropped"),
            },
            (Some(Message::SidrRep), Some(row)) if is_sidr(row) || row.inherited => translated(row),
            (Some(message), Some(row)) if message != Message::SidrRep && !is_sidr(row) => {
                translated(row)
            }
            (Some(Message::Dreq), _) => (Verdict::Pass(None), sent),
            _ => (Verdict::Drop(DropReason::UnknownId), sent),
        };
        assert_eq!((verdict, mad), expected, "for {sent:?}");

        self.follow_mad(&|entry| {
            let by_sender = is_timeout_rej(&sent) && entry.peer_cm_id.unwrap_or(0) == sent.local();
            verdict == Verdict::Pass(Some(entry.function))
                && sent.message() != Message::Req
                && (by_sender || entry.pv_cm_id == sent.remote())
        });
    }

    /// A MAD frees nothing, changes one entry at most, and gives it the least hold or more.
    fn follow_mad(&mut self, licence: Licence<'_>) {
        let before = self.rows.clone();
        let changed = self.follow(licence);
        assert!(changed.len() <= 1, "one MAD changed {changed:?}");

        for Row { entry: old, .. } in before {
            let new = self.find(|entry| entry.pv_cm_id == old.pv_cm_id);
            assert!(new.is_some(), "a MAD freed {old:?}");
            if new.is_some_and(|new| new.entry.deadline == old.deadline) {
                continue;
            }
            self.check_hold(&new.unwrap().entry);
        }
    }

    fn check_hold(&self, entry: &EntryView) {
        let host = &self.device.host;
        let allowed = u64::from(host.min_hold_secs) * SECOND..=1205 * SECOND;
        let hold = entry.deadline.map(|due| due.nanos_since(host.now));
        assert!(hold.is_none_or(|hold| allowed.contains(&hold)), "{entry:?}");
    }

    /// Nothing changes before its deadline, and nothing outstays it.
    pub fn wait(&mut self, nanos: u64) {
        let origin = Instant::from_nanos(0);
        let now = Instant::from_nanos(self.device.host.now.nanos_since(origin) + nanos);
        let is_due = |entry: &EntryView| entry.deadline.is_some_and(|due| due <= now);
        let mut due = self.rows.clone();
        due.retain(|row| is_due(&row.entry));

        self.device.advance_to(now);
        self.follow(&|entry| due.iter().any(|row| row.entry.pv_cm_id == entry.pv_cm_id));
        for Row { entry: old, .. } in due {
            if let Some(new) = self.find(|entry| entry.pv_cm_id == old.pv_cm_id) {
                assert!(
                    matches!(old.state, State::RepSent | State::RepRcvd),
                    "{old:?}"
                );
                assert_eq!(
                    (new.entry.state, new.entry.deadline),
                    (State::Presumed, None)
                );
            }
        }
    }

    /// Without `sweep`, the memory stays until the next [`Self::wait`], as it may in the kernel.
    pub fn reset(&mut self, function: Function, sweep: bool) {
        self.device.map.purge(function, FreeReason::Reset);
        self.rows.retain(|row| row.entry.function != function);
        self.follow(&|_| false);
        if sweep {
            self.wait(0);
        }
    }

    pub fn inherit(&mut self, function: Function, sl_cm_id: u32, pv_cm_id: u32, legacy: Legacy) {
        let is_named = |entry: &EntryView| (entry.function, entry.sl_cm_id) == (function, sl_cm_id);
        if self.find(is_named).is_some() || !self.wire_ids.insert(pv_cm_id) {
            return;
        }
        while self
            .device
            .inherit(function, sl_cm_id, pv_cm_id, legacy)
            .is_err()
        {}
        let made = self.follow(&|entry| is_named(entry) && entry.pv_cm_id == pv_cm_id);
        assert_eq!(
            made.iter().map(|it| it.legacy).collect::<Vec<_>>(),
            [legacy]
        );
    }

    /// Nothing that can be seen changes, but for which entry of a class is the oldest.
    pub fn upgrade(&mut self) {
        self.wait(0);
        let countdown = FAIL_AFTER.take();
        let seen = |device: &Device| {
            let failures = Function::all().flat_map(|it| device.map.failures(it).copied());
            let requests = (0..).map_while(|page| device.map.request_page(page));
            (
                device.map.stats(),
                Vec::from_iter(failures),
                BTreeSet::from_iter(requests.flatten()),
            )
        };
        let before = seen(&self.device);
        self.device.upgrade();
        assert_eq!(seen(&self.device), before);
        self.follow(&|_| false);
        self.rows.iter_mut().for_each(|row| row.since = self.calls);
        FAIL_AFTER.set(countdown);
    }

    /// Brings the list up to date, and returns the entries that are new or have changed.
    fn follow(&mut self, licence: Licence<'_>) -> Vec<EntryView> {
        let mut before = std::mem::take(&mut self.rows);
        let mut changed = Vec::new();

        self.calls += 1;
        for entry in self.device.entries() {
            let ids = |entry: &EntryView| (entry.function, entry.sl_cm_id, entry.pv_cm_id);
            let at = before.iter().position(|row| ids(&row.entry) == ids(&entry));
            let old = at.map(|at| before.swap_remove(at));
            if old.is_none_or(|old| old.entry != entry) {
                assert!(licence(&entry), "{old:?} became {entry:?}");
                changed.push(entry);
            }
            if old.is_none() && entry.state != State::Inherited && entry.state != State::Closing {
                self.check_hold(&entry);
            }
            let unmoved = old.filter(|old| old.entry.class == entry.class);
            self.rows.push(Row {
                entry,
                // It is charged again once a new connection takes its id.
                inherited: old.map_or(entry.opening.opened_by.is_none(), |old| {
                    old.inherited && entry.opening.opened_by.is_none()
                }),
                since: unmoved.map_or(self.calls, |old| old.since),
            });
        }
        for Row { entry, .. } in before {
            assert!(licence(&entry), "{entry:?} is gone");
        }
        self.check_gauges();
        changed
    }

    fn check_gauges(&self) {
        let stats = self.device.map.stats();
        assert_eq!(stats.get(Figure::Total) as usize, self.rows.len());
        assert!(stats.get(Figure::Peak) >= stats.get(Figure::Total));
        for Row {
            entry, inherited, ..
        } in &self.rows
        {
            let classes: &[Class] = match entry.state {
                _ if *inherited => &[Class::Inherited],
                State::Closing => &[Class::Finished, Class::Disconnecting],
                State::Sidr => &[Class::Sidr],
                State::Presumed => &[Class::Presumed],
                _ => &[Class::Alive],
            };
            assert!(classes.contains(&entry.class), "{entry:?}");
            let lasts = matches!(entry.state, State::Established | State::Presumed);
            assert!(entry.state == State::Inherited || lasts == entry.deadline.is_none());
        }
        if let Some(Row { entry, .. }) = self.rows.get(self.calls % self.rows.len().max(1)) {
            let key = |entry: &EntryView| (entry.function, entry.state);
            let alike = self.rows.iter().filter(|row| key(&row.entry) == key(entry));
            let stats = self.device.map.function_stats(entry.function);
            assert_eq!(stats.get(entry.state.figure()) as usize, alike.count());
        }
    }
}

/// The message, unless the MAD is malformed.
fn kind(mad: &Mad) -> Option<Message> {
    match mad.message() {
        Message::ClassPortInfo => Some(Message::ClassPortInfo),
        // SAP and SPR are handled alike.
        Message::Unknown(0x1b | 0x1c) if mad.0[..4] == [1, 7, 2, 3] => Some(Message::Lap),
        Message::Unknown(_) => None,
        message => (mad.0[..4] == [1, 7, 2, 3]).then_some(message),
    }
}

fn is_sidr(row: Row) -> bool {
    row.entry.state == State::Sidr
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.get(Field::Reason) == REASON_TIMEOUT
}
