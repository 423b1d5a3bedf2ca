// SPDX-License-Identifier: GPL-2.0

//! A map that forgets its oldest values, for what guests and the wire can cause without end.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;

/// A generation's size. Two are kept.
const GENERATION: usize = 1 << 16;

pub struct Recent<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self {
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }
}

impl<K: Eq + Hash, V: Copy> Recent<K, V> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= GENERATION {
            self.older = mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.newer.get(key).or(self.older.get(key)).copied()
    }

    pub fn remove(&mut self, key: &K) {
        self.newer.remove(key);
        self.older.remove(key);
    }
}
