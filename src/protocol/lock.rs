// SPDX-License-Identifier: GPL-2.0

//! How the map gets memory without allocating under its lock.
//!
//! A step that lacks room says what it lacks. The lock is dropped, that is allocated, and the step
//! runs again from its start.

use super::{
    host::Host,
    id_map::{EntryTable, IdMap},
    requests::RequestTable,
    store::{Memory, Shortage},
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
    Entries(Shortage),
    Requests(Shortage),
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
            Err(short) => supply(lock, short).ok_or(NoMemory)?,
        }
    }
}

#[cold]
fn supply<L: Lock>(lock: &mut L, short: Short) -> Option<()> {
    match short {
        Short::Entries(shortage) => {
            let memory = EntryTable::allocate(shortage)?;
            lock.with(|map, _| map.entries.supply(memory))
        }
        Short::Requests(shortage) => {
            let memory = RequestTable::allocate(shortage)?;
            lock.with(|map, _| map.requests.table.supply(memory))
        }
    }
}
