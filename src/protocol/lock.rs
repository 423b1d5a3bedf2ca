// SPDX-License-Identifier: GPL-2.0

//! How the map gets memory without allocating under its lock.
//!
//! When an attempt finds its table full, the lock is released, what the table lacks is allocated,
//! and the attempt runs again from its start.

use super::{
    host::Host,
    id_map::IdMap,
    store::{Full, Memory, Table, Value},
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

/// Runs `attempt` under the lock until `table` has the memory that it needs. It fails if none is
/// to be had, or the map is gone.
pub(super) fn with_memory<L: Lock, T: Value, const KEYS: usize, const QUEUES: usize, R>(
    lock: &mut L,
    table: impl Fn(&mut IdMap<L::Memory>) -> &mut Table<T, L::Memory, KEYS, QUEUES>,
    mut attempt: impl FnMut(&mut IdMap<L::Memory>, &mut L::Host) -> Result<R, Full>,
) -> Result<R, Full> {
    loop {
        let outcome =
            lock.with(|map, host| attempt(map, host).map_err(|Full| table(map).shortage()));
        let shortage = match outcome {
            Some(Ok(result)) => return Ok(result),
            Some(Err(Some(shortage))) => shortage,
            Some(Err(None)) | None => return Err(Full),
        };
        let supply = Table::<T, _, KEYS, QUEUES>::allocate(shortage).ok_or(Full)?;
        lock.with(|map, _| table(map).supply(supply));
    }
}
