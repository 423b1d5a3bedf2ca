// SPDX-License-Identifier: GPL-2.0

//! A map that finds itself inconsistent says so once, and drops the MAD.

use mad::{Mad, Message};
use protocol::{
    Directory, DropReason, EntryView, Event, Function, Heap, Host, IdMap, Instant, Link, Lock,
    Memory, Owned, Span, Verdict,
};
use std::cell::Cell;
use std::ops::{Deref, DerefMut};

thread_local!(static HAS_LOST_ALL: Cell<bool> = const { Cell::new(false) });

/// Memory whose directories can lose their items, so that handles and keys lead nowhere.
struct Faulty;
struct Forgetful<T>(Vec<T>);

impl Memory for Faulty {
    type Box<T> = Box<T>;
    type Directory<T> = Forgetful<T>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        Heap::block(item)
    }
}

impl<T> Default for Forgetful<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Forgetful<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        if HAS_LOST_ALL.get() {
            &[]
        } else {
            &self.0
        }
    }
}

impl<T> DerefMut for Forgetful<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        if HAS_LOST_ALL.get() {
            &mut []
        } else {
            &mut self.0
        }
    }
}

impl<T> Directory<T> for Forgetful<T> {
    fn with_room(room: usize) -> Option<Self> {
        Vec::with_room(room).map(Self)
    }

    fn room(&self) -> usize {
        self.0.room()
    }

    fn push(&mut self, item: T) {
        self.0.push(item);
    }

    fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

#[derive(Default)]
struct Listener {
    now: Instant,
    reports: Vec<&'static str>,
}

impl Host for Listener {
    fn now(&self) -> Instant {
        self.now
    }

    fn quota(&self) -> u32 {
        100
    }

    fn min_hold(&self) -> Span {
        Span::from_secs(30)
    }

    fn function_of(&self, _port: u8, _guid: u64) -> Option<Function> {
        None
    }

    fn holds_qp(&self, _function: Function, _qpn: u32) -> Option<bool> {
        None
    }

    fn is_watching(&self, _event: Event) -> bool {
        false
    }

    fn observe(&mut self, _event: Event, _entry: &EntryView) {}

    fn report_broken(&mut self, what: &'static str) {
        self.reports.push(what);
    }
}

#[test]
fn it_is_reported_once_each_mad_that_meets_it_is_dropped_and_the_cleanup_rests() {
    let mut map = IdMap::<Faulty>::new(scenario::host::seed(0)).unwrap();
    let mut host = Listener::default();
    let mut req = protocol::Mad(Mad::new(Message::Req).ids(1, 0).0);
    let verdict = protocol::multiplex(&mut (&mut map, &mut host), 1, 1, &mut req);
    assert_eq!(verdict, Some(Verdict::Pass(Function::new(1))));
    let wire_id = req.local_id();

    HAS_LOST_ALL.set(true);
    for message in [Message::Req, Message::Rej, Message::Dreq, Message::Drep] {
        let sent = Mad::new(message).ids(1, wire_id).0;
        let mut mad = protocol::Mad(sent);
        let lock = &mut (&mut map, &mut host);
        let verdicts = [
            protocol::multiplex(lock, 1, 1, &mut mad),
            protocol::demux(lock, 1, Link::Roce, &mut mad),
        ];
        assert_eq!(
            verdicts,
            [Some(Verdict::Drop(DropReason::Broken)); 2],
            "{message}"
        );
        assert_eq!(mad.0, sent);
    }
    host.now = map.next_deadline().unwrap();
    map.expire(&mut host);
    assert!(map.next_deadline().is_none_or(|next| next > host.now));
    assert_eq!(host.reports, ["a key has no bucket"]);
}

/// A lock that can be taken only so often, so that a handler cannot spin for ever.
struct Rationed<'a> {
    map: &'a mut IdMap<Faulty>,
    host: &'a mut Listener,
    turns: u32,
}

impl Lock for Rationed<'_> {
    type Memory = Faulty;
    type Host = Listener;

    fn with<R>(
        &mut self,
        action: impl FnOnce(&mut IdMap<Faulty>, &mut Listener) -> R,
    ) -> Option<R> {
        self.turns = self.turns.checked_sub(1)?;
        Some(action(self.map, self.host))
    }
}

#[test]
fn a_search_for_room_ends_when_no_entry_can_be_evicted() {
    let mut map = IdMap::<Faulty>::new(scenario::host::seed(0)).unwrap();
    let mut host = Listener::default();
    let sidr_req = |id| protocol::Mad(Mad::new(Message::SidrReq).ids(id, 0).0);
    for id in 1..=host.quota() {
        let verdict = protocol::multiplex(&mut (&mut map, &mut host), 1, 1, &mut sidr_req(id));
        assert_eq!(verdict, Some(Verdict::Pass(Function::new(1))));
    }

    HAS_LOST_ALL.set(true);
    let mut one_too_many = sidr_req(host.quota() + 1);
    let mut lock = Rationed {
        map: &mut map,
        host: &mut host,
        turns: 10,
    };
    let verdict = protocol::multiplex(&mut lock, 1, 1, &mut one_too_many);
    assert_eq!(verdict, Some(Verdict::Drop(DropReason::Broken)));
    assert_eq!(host.reports, ["a key has no bucket"]);
}
