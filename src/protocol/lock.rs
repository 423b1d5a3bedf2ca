// SPDX-License-Identifier: GPL-2.0

//! How the map gets memory without allocating under its lock.
//!
//! When an attempt finds its table full, the lock is released, what the table lacks is allocated,
//! and the attempt runs again from its start.

use super::{
    host::Host,
    id_map::IdMap,
    store::{Full, Memory, Shortage, Table, Value},
};

/// Access to a map and its host, which others may use between two calls.
pub trait Lock {
    /// The map's allocator.
    type Memory: Memory;
    /// The map's surroundings.
    type Host: Host;

    /// Runs `action` under the lock, unless the map is gone.
    fn with<R>(
        &mut self,
        action: impl FnOnce(&mut IdMap<Self::Memory>, &mut Self::Host) -> R,
    ) -> Option<R>;
}

/// A map that nobody else can reach needs no lock.
impl<M: Memory, H: Host> Lock for (&mut IdMap<M>, &mut H) {
    type Memory = M;
    type Host = H;

    fn with<R>(&mut self, action: impl FnOnce(&mut IdMap<M>, &mut H) -> R) -> Option<R> {
        Some(action(self.0, self.1))
    }
}

/// Allocates what `table` lacked, and hands it over. Returns whether that could be done.
#[cold]
pub(super) fn supply<L: Lock, T: Value, const KEYS: usize, const QUEUES: usize>(
    lock: &mut L,
    table: impl Fn(&mut IdMap<L::Memory>) -> &mut Table<T, L::Memory, KEYS, QUEUES>,
    shortage: Option<Shortage>,
) -> bool {
    let supply = shortage.and_then(Table::<T, _, KEYS, QUEUES>::allocate);
    supply.is_some_and(|supply| lock.with(|map, _| table(map).supply(supply)).is_some())
}

/// Runs `attempt` under the lock until `table` has the memory that it needs. It fails if none is
/// to be had, or the map is gone.
pub(super) fn with_memory<L: Lock, T: Value, const KEYS: usize, const QUEUES: usize>(
    lock: &mut L,
    table: impl Fn(&mut IdMap<L::Memory>) -> &mut Table<T, L::Memory, KEYS, QUEUES>,
    mut attempt: impl FnMut(&mut IdMap<L::Memory>, &mut L::Host) -> Result<(), Full>,
) -> Result<(), Full> {
    loop {
        let outcome =
            lock.with(|map, host| attempt(map, host).map_err(|Full| table(map).shortage()));
        match outcome.ok_or(Full)? {
            Ok(()) => return Ok(()),
            Err(shortage) if supply(lock, &table, shortage) => {}
            Err(_) => return Err(Full),
        }
    }
}
