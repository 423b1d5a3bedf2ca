// SPDX-License-Identifier: GPL-2.0

//! The latest inbound REQs, which say whom a timeout REJ is about.

use std::collections::HashMap;
use std::mem;

use protocol::{Function, Opening};

/// A generation's size. The wire can send any number of REQs, so only two are kept.
const GENERATION: usize = 1 << 16;

/// The requester's CA GUID and its id.
type Key = ([u8; 8], u32);

#[derive(Clone, Copy)]
pub struct Request {
    pub function: Option<Function>,
    pub opening: Opening,
}

#[derive(Default)]
pub struct Requests {
    newer: HashMap<Key, Request>,
    older: HashMap<Key, Request>,
}

impl Requests {
    pub fn add(&mut self, guid: [u8; 8], id: u32, request: Request) {
        if self.newer.len() >= GENERATION {
            self.older = mem::take(&mut self.newer);
        }
        self.newer.insert((guid, id), request);
    }

    pub fn find(&self, guid: [u8; 8], id: u32) -> Option<Request> {
        let key = (guid, id);
        self.newer.get(&key).or(self.older.get(&key)).copied()
    }
}
