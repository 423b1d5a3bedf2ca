// SPDX-License-Identifier: GPL-2.0

//! How the map gets memory without allocating under its lock.
//!
//! A step that lacks room says in which table. The lock is dropped, what that table lacks is
//! allocated, and the step runs again from its start.

use super::{
    host::Host,
    id_map::IdMap,
    store::{Memory, Table, Value},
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

/// An allocation failed, or the map is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoMemory;

/// The table that lacks room.
pub(super) enum Short {
    Entries,
    Requests,
}

/// Runs `step` under the lock until it has the memory that it needs.
#[inline(always)]
pub(super) fn retry<L: Lock, R>(
    lock: &mut L,
    mut step: impl FnMut(&mut IdMap<L::Memory>, &mut L::Host) -> Result<R, Short>,
) -> Result<R, NoMemory> {
    loop {
        match lock
            .with(
                #[inline(always)]
                |map, host| step(map, host),
            )
            .ok_or(NoMemory)?
        {
            Ok(result) => return Ok(result),
            Err(Short::Entries) => supply(lock, |map| &mut map.entries).ok_or(NoMemory)?,
            Err(Short::Requests) => supply(lock, |map| &mut map.requests.table).ok_or(NoMemory)?,
        }
    }
}

#[cold]
#[inline(never)]
fn supply<L: Lock, T: Value, const QUEUES: usize>(
    lock: &mut L,
    table: impl Fn(&mut IdMap<L::Memory>) -> &mut Table<T, L::Memory, QUEUES>,
) -> Option<()> {
    let Some(shortage) = lock.with(|map, _| table(map).shortage())? else {
        return Some(());
    };
    let memory = Table::<T, L::Memory, QUEUES>::allocate(shortage)?;
    lock.with(|map, _| table(map).supply(memory))
}
