// SPDX-License-Identifier: GPL-2.0

//! Holds the map against a plain list, after each thing that happens to it.
//!
//! The list says which MADs pass, with which bytes, to whom, and which entries may change or go.
//! Each of these expectations is made from the MAD and from what was known before it. Only
//! afterwards does the list take the named entry's new state from the map; the scenarios judge that.

use crate::metered::{without_failures, Metered, FAILURES};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::saved::Interim;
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
    /// It has been through C code that could have let its handshake finish without a sign.
    may_be_established: bool,
}

/// A REQ from InfiniBand of which the map must still have a record.
#[derive(Clone, Copy)]
struct Request {
    guid: u64,
    id: u32,
    function: Function,
    until: u64,
}

type Device = SimulatedDevice<Metered>;

pub struct Checked {
    pub device: Device,
    pub rows: Vec<Row>,
    /// Every wire id so far.
    pub wire_ids: HashSet<u32>,
    requests: Vec<Request>,
    calls: usize,
    nanos: u64,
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
            requests: Vec::new(),
            calls: 0,
            nanos: 0,
        }
    }

    fn find(&self, matches: impl Fn(&EntryView) -> bool) -> Option<Row> {
        self.rows.iter().copied().find(|row| matches(&row.entry))
    }

    pub fn multiplex(&mut self, function: Function, sent: Mad) {
        let is_named =
            |entry: &EntryView| (entry.function, entry.sl_cm_id) == (function, sent.local());
        let (named, failures) = (self.find(is_named), FAILURES.get());
        let victims = self.victims(function);
        self.requests.retain(|request| request.id != sent.remote());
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
                    .filter(|row| may_refuse(row, sent.remote()))
                    .map_or(0, |row| row.entry.pv_cm_id),
            ),
            (_, Some(row)) => pass(row.entry.pv_cm_id),
            (_, None) if can_open(&sent) => {
                match victims.map(|victims| evicted = victims) {
                    None => drop(DropReason::OverQuota),
                    Some(()) if FAILURES.get() > failures => drop(DropReason::NoMemory),
                    Some(()) => {
                        // The map is free to choose the id, within these limits.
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

        self.follow_evictions(function, &evicted);
        let passed = matches!(verdict, Verdict::Pass(_));
        self.follow_mad(&|entry| passed && is_named(entry) && entry.pv_cm_id == mad.local());
        if passed && named.is_none() && can_open(&sent) {
            assert!(self.find(is_named).is_some(), "{sent:?} made no entry");
        }
    }

    /// The ranks of the entries that must go to make room for one more, or `None` if that cannot be
    /// done.
    fn victims(&self, function: Function) -> Option<Vec<Rank>> {
        let quota = (self.device.map.quota(function)).unwrap_or(self.device.host.quota) as usize;
        let mut charged = self.rows.clone();
        charged.retain(|row| row.entry.function == function && !row.inherited);
        let excess = (charged.len() + 1).saturating_sub(quota);

        let mut ranks: Vec<Rank> = charged.iter().filter_map(rank).collect();
        ranks.sort();
        Some(ranks.get(..excess)?.to_vec())
    }

    /// Checks that entries of just these ranks have gone, and takes them off the list.
    fn follow_evictions(&mut self, function: Function, expected: &[Rank]) {
        let left = self.device.entries();
        let is_left = |row: &Row| {
            left.iter()
                .any(|entry| entry.pv_cm_id == row.entry.pv_cm_id)
        };
        let (kept, gone): (Vec<Row>, Vec<Row>) = self.rows.iter().partition(|row| is_left(row));
        let own_rank = |row: &Row| rank(row).filter(|_| row.entry.function == function);
        let mut ranks: Vec<_> = gone.iter().map(own_rank).collect();
        ranks.sort();
        let expected: Vec<_> = expected.iter().copied().map(Some).collect();
        assert_eq!(ranks, expected, "{gone:?} went");
        self.rows = kept;
    }

    /// Where a timeout REJ may go. It follows its REQ, and may show a function's id to that function
    /// alone. There is a choice only if a record has its id, and may be of another sender's REQ.
    fn routes_of(&self, rej: Mad) -> Vec<(Verdict, Mad)> {
        let named = self.find(|entry| entry.pv_cm_id == rej.remote());
        let named = named.filter(|&row| rej.remote() != 0 && !is_sidr(row));
        let to = |function, id: u32| {
            (
                Verdict::Pass(function),
                rej.with_any(Field::Remote, id.into()),
            )
        };
        let by_id = |row: Row| to(Some(row.entry.function), row.entry.sl_cm_id);
        let by_request = |function: Function| {
            let Some(own) = named.filter(|row| row.entry.function == function) else {
                return vec![to(Some(function), 0)];
            };
            let other_answer = self.find(|entry| {
                (entry.function, entry.peer_cm_id.unwrap_or(0)) == (function, rej.local())
                    && matches!(entry.state, State::MraSent | State::RepSent)
                    && *entry != own.entry
            });
            let hidden = other_answer.map(|_| to(Some(function), 0));
            hidden.into_iter().chain([by_id(own)]).collect()
        };

        let sender = (rej.get(Field::Guid), rej.local());
        let mut certain = self
            .requests
            .iter()
            .filter(|request| self.nanos < request.until);
        if let Some(request) = certain.find(|request| (request.guid, request.id) == sender) {
            return by_request(request.function);
        }
        let records = (0..).map_while(|page| self.device.map.request_page(page));
        (records.flatten().filter(|&(_, id)| id == rej.local()))
            .flat_map(|(function, _)| by_request(function))
            .chain([named.map_or(to(None, 0), by_id)])
            .collect()
    }

    /// A REQ replaces its sender's last one. GUID 0 stands for any in a record from the C code.
    fn note_request(&mut self, req: &Mad, function: Option<Function>) {
        let (guid, id) = (req.get(Field::Guid), req.local());
        (self.requests).retain(|request| (request.guid, request.id) != (guid, id));
        if let Some(function) = function.filter(|_| guid != 0) {
            let until = self.nanos + u64::from(self.device.host.min_hold_secs) * SECOND;
            self.requests.push(Request {
                guid,
                id,
                function,
                until,
            });
        }
    }

    pub fn demux(&mut self, link: Link, sent: Mad) {
        let named = self.find(|entry| entry.pv_cm_id == sent.remote());
        let (routes, failures) = (self.routes_of(sent), FAILURES.get());
        let mut mad = sent;
        let verdict = self.device.demux(link, &mut mad.0);
        let translated = |row: Row| {
            let mad = sent.with(Field::Remote, row.entry.sl_cm_id.into());
            (Verdict::Pass(Some(row.entry.function)), mad)
        };

        let is_routed = kind(&sent).is_some() && is_timeout_rej(&sent);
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
            (Some(Message::SidrRep), Some(row)) if is_sidr(row) || row.inherited => translated(row),
            (Some(message), Some(row)) if message != Message::SidrRep && !is_sidr(row) => {
                translated(row)
            }
            (Some(Message::Dreq), _) => (Verdict::Pass(None), sent),
            _ => (Verdict::Drop(DropReason::UnknownId), sent),
        };
        let allowed = if is_routed { routes } else { vec![expected] };
        let found = (verdict, mad);
        assert!(
            allowed.contains(&found),
            "{sent:?} gave {found:?}, and none of {allowed:?}"
        );

        if let (Some(Message::Req), Verdict::Pass(function)) = (kind(&sent), expected.0) {
            self.note_request(&sent, function.filter(|_| FAILURES.get() == failures));
        }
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
        self.nanos += nanos;
        let now = Instant::from_nanos(self.nanos);
        let is_due = |entry: &EntryView| entry.deadline.is_some_and(|due| due <= now);
        let mut due = self.rows.clone();
        due.retain(|row| is_due(&row.entry));

        self.device.advance_to(now);
        self.follow(&|entry| due.iter().any(|row| row.entry.pv_cm_id == entry.pv_cm_id));
        for old in due {
            if let Some(new) = self.find(|entry| entry.pv_cm_id == old.entry.pv_cm_id) {
                let may_live = match old.entry.state {
                    State::RepSent | State::RepRcvd => true,
                    State::ReqSent | State::MraSent => old.may_be_established,
                    _ => false,
                };
                assert!(may_live, "{old:?}");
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
        self.requests.retain(|request| request.function != function);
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
        let licence = |entry: &EntryView| is_named(entry) && entry.pv_cm_id == pv_cm_id;
        let made = self.follow_new(&licence, true);
        assert_eq!(
            made.iter().map(|it| it.legacy).collect::<Vec<_>>(),
            [legacy]
        );
    }

    /// Nothing that can be seen changes, but for which entry of a class is the oldest. C code with
    /// no timer for a handshake also takes an inherited one's deadline away.
    pub fn upgrade(&mut self) {
        self.wait(0);
        let seen = |device: &Device| {
            let failures = Function::all().flat_map(|it| device.map.failures(it).copied());
            // What is only waiting may get its answer unseen.
            let failures = failures.filter(|failure| failure.cause.figure().is_some());
            let requests = (0..).map_while(|page| device.map.request_page(page));
            (
                device.map.stats(),
                Vec::from_iter(failures),
                BTreeSet::from_iter(requests.flatten()),
            )
        };
        let before = seen(&self.device);
        let c_code = [Interim::Timed, Interim::Untimed][self.calls % 2];
        without_failures(|| self.device.upgrade_through(c_code));
        assert_eq!(seen(&self.device), before);
        for row in self.rows.iter_mut().filter(|_| c_code == Interim::Untimed) {
            row.may_be_established = true;
            if row.entry.state == State::Inherited {
                row.entry.deadline = None;
                row.entry.legacy = Legacy::Established;
            }
        }
        self.follow(&|_| false);
        self.rows.iter_mut().for_each(|row| row.since = self.calls);
    }

    /// Brings the list up to date, and returns the entries that are new or have changed.
    fn follow(&mut self, licence: Licence<'_>) -> Vec<EntryView> {
        self.follow_new(licence, false)
    }

    fn follow_new(&mut self, licence: Licence<'_>, are_inherited: bool) -> Vec<EntryView> {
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
            if old.is_none() && !are_inherited {
                self.check_hold(&entry);
            }
            let unmoved = old.filter(|old| old.entry.class == entry.class);
            self.rows.push(Row {
                entry,
                // It is charged again once a new connection takes its id.
                inherited: old.map_or(are_inherited, |old| {
                    old.inherited && entry.opening.opened_by.is_none()
                }),
                since: unmoved.map_or(self.calls, |old| old.since),
                may_be_established: old.is_some_and(|old| old.may_be_established),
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

fn can_open(mad: &Mad) -> bool {
    match kind(mad) {
        Some(Message::Req | Message::Rep | Message::SidrReq) => true,
        Some(Message::Mra) => mad.get(Field::About) == 0,
        _ => false,
    }
}

/// Whether a REJ of `peer`'s REQ can be this entry's, and not ib_cm's echo of an id in that REQ.
fn may_refuse(row: &Row, peer: u32) -> bool {
    match row.entry.state {
        State::MraSent => row.entry.peer_cm_id.unwrap_or(0) == peer,
        _ => row.inherited && row.entry.deadline.is_some(),
    }
}

/// The lowest goes first. Entries that entered their class in one sweep have the same.
type Rank = (usize, usize);

fn rank(row: &Row) -> Option<Rank> {
    let class = EVICTION_ORDER
        .iter()
        .position(|&class| class == row.entry.class)?;
    Some((class, row.since))
}

fn is_sidr(row: Row) -> bool {
    row.entry.state == State::Sidr
}

fn is_timeout_rej(mad: &Mad) -> bool {
    mad.get(Field::Reason) == REASON_TIMEOUT
}
