// SPDX-License-Identifier: GPL-2.0

//! What mlx4_ib's `cm.c` does with the MADs that it sees during an upgrade, faults included.

use crate::events::{Millis, Owner};
use mad::{Field, Mad, Message, REASON_TIMEOUT};
use protocol::saved::Interim;
use protocol::Legacy;
use std::collections::BTreeMap;

const AFTER_THE_END: Millis = 30_000;
const WITHOUT_AN_RTU: Millis = 60_000;

pub struct Entry {
    pub owner: Owner,
    /// Which timer runs, and when it frees the entry.
    pub legacy: Legacy,
    due: Millis,
}

pub struct CCode {
    pub kind: Interim,
    /// By wire id.
    pub entries: BTreeMap<u32, Entry>,
    /// The function of each inbound REQ, by its sender's id alone, and when it is forgotten.
    pub requests: BTreeMap<u32, (u8, Millis)>,
    next_id: u32,
    now: Millis,
}

impl CCode {
    pub fn new(kind: Interim) -> Self {
        Self {
            kind,
            entries: BTreeMap::new(),
            requests: BTreeMap::new(),
            // Far from the guests' own ids, which this code sometimes lets out.
            next_id: 1 << 20,
            now: 0,
        }
    }

    /// Runs the timers, and returns whose entries they freed.
    pub fn advance(&mut self, now: Millis) -> Vec<Owner> {
        self.now = now;
        self.requests.retain(|_, &mut (_, due)| due > now);
        let mut freed = Vec::new();
        self.entries.retain(|_, entry| {
            freed.extend((entry.due <= now).then_some(entry.owner));
            entry.due > now
        });
        freed
    }

    /// Takes an entry as the module hands it back: as a REQ, and then perhaps an RTU or a DREQ.
    pub fn adopt(&mut self, owner: Owner, wire_id: u32, legacy: Legacy) {
        let entry = Entry {
            owner,
            legacy: Legacy::Established,
            due: Millis::MAX,
        };
        self.entries.insert(wire_id, entry);
        self.set_timer(wire_id, legacy);
    }

    pub fn note_request(&mut self, function: u8, peer_id: u32) {
        let request = self.requests.entry(peer_id).or_insert((function, 0));
        request.1 = self.now + AFTER_THE_END;
    }

    fn set_timer(&mut self, wire_id: u32, legacy: Legacy) {
        let entry = self.entries.get_mut(&wire_id).unwrap();
        entry.legacy = match legacy {
            Legacy::Handshake if self.kind == Interim::Untimed => Legacy::Established,
            _ => legacy,
        };
        entry.due = match entry.legacy {
            Legacy::Handshake => self.now + WITHOUT_AN_RTU,
            Legacy::Established => Millis::MAX,
            Legacy::Closing => self.now + AFTER_THE_END,
        };
    }

    fn follow(&mut self, wire_id: u32, message: Message) {
        match (message, self.entries[&wire_id].legacy) {
            (Message::Rtu, Legacy::Handshake) => self.set_timer(wire_id, Legacy::Established),
            (Message::Dreq | Message::Rej, _) => self.set_timer(wire_id, Legacy::Closing),
            _ => {}
        }
    }

    pub fn wire_id(&self, owner: Owner) -> Option<u32> {
        let found = self.entries.iter().find(|(_, entry)| entry.owner == owner);
        found.map(|(&wire_id, _)| wire_id)
    }

    /// The MAD as it leaves, if it does.
    pub fn multiplex(&mut self, function: u8, mad: Mad) -> Option<Mad> {
        let (owner, message) = ((function, mad.local()), mad.message());
        let is_timed = self.kind == Interim::Timed;
        let is_timeout_rej = mad.get(Field::Reason) == REASON_TIMEOUT;
        let opens = match message {
            Message::SidrRep => return Some(mad),
            Message::Rej if !is_timed && !is_timeout_rej => return Some(mad),
            Message::Rej => !is_timed,
            Message::Req | Message::Rep | Message::Mra | Message::SidrReq => true,
            _ => false,
        };
        let wire_id = match self.wire_id(owner) {
            Some(wire_id) => wire_id,
            None if opens => {
                self.next_id += 1;
                self.adopt(owner, self.next_id, Legacy::Handshake);
                self.next_id
            }
            None => return (message == Message::Rej).then_some(mad),
        };
        if is_timed || message != Message::Rej {
            self.follow(wire_id, message);
        }
        Some(mad.with(Field::Local, wire_id.into()))
    }

    /// The function that a MAD goes to, if it passes. `meant` owns the GID that it was sent to.
    pub fn demux(&mut self, meant: u8, is_roce: bool, mad: &mut Mad) -> Option<u8> {
        let (message, wire_id) = (mad.message(), mad.remote());
        match message {
            Message::Req | Message::SidrReq if is_roce => return Some(meant),
            // Its private data is taken for a GID, which no function has.
            Message::SidrReq => return None,
            Message::Req => {
                self.note_request(meant, mad.local());
                return Some(meant);
            }
            _ => {}
        }
        let Some(&Entry { owner, .. }) = self.entries.get(&wire_id) else {
            let is_routed = !is_roce && mad.get(Field::Reason) == REASON_TIMEOUT;
            let request = self.requests.get(&mad.local()).filter(|_| is_routed);
            return request.map(|&(function, _)| function);
        };
        self.follow(wire_id, message);
        *mad = mad.with(Field::Remote, owner.1.into());
        Some(if is_roce { meant } else { owner.0 })
    }
}
