// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers. Each returns 0 if the MAD may go on, or a negative errno.
//!
//! The core gives its verdict if the module serves the device. Otherwise the C code handles the
//! MAD, behind the gate that a hand-over holds closed.

use crate::{
    glue::{Call, Inbound, Outbound},
    protocol::{self, Full, Link, Verdict},
    registry::Registry,
    report::{self, Ids},
    served::Served,
    settings,
    slot::MapLock,
};

/// What differs between the two handlers.
pub(crate) trait Direction<'a>: Call<'a> {
    /// Asks the core for its verdict, with the memory that the map has.
    fn step(&mut self, served: &mut Served) -> Result<Verdict, Full>;

    /// Has the core repeat that step until it has the memory.
    fn retry(&mut self, lock: &mut MapLock<'_>) -> Option<Verdict>;

    /// Sees to it that the MAD reaches only its owner.
    fn route(&mut self, _lock: &MapLock<'_>, _verdict: Verdict) {}
}

impl<'a> Direction<'a> for Outbound<'a> {
    #[inline(always)]
    fn step(&mut self, Served { map, host, .. }: &mut Served) -> Result<Verdict, Full> {
        map.multiplex(host, self.port(), self.slave(), self.mad())
    }

    fn retry(&mut self, lock: &mut MapLock<'_>) -> Option<Verdict> {
        protocol::multiplex(lock, self.port(), self.slave(), self.mad())
    }
}

impl<'a> Direction<'a> for Inbound<'a> {
    #[inline(always)]
    fn step(&mut self, Served { map, host, .. }: &mut Served) -> Result<Verdict, Full> {
        map.demux(host, self.port(), self.link(), self.mad())
    }

    fn retry(&mut self, lock: &mut MapLock<'_>) -> Option<Verdict> {
        protocol::demux(lock, self.port(), self.link(), self.mad())
    }

    #[inline(always)]
    fn route(&mut self, lock: &MapLock<'_>, verdict: Verdict) {
        match (verdict, self.link()) {
            (Verdict::Pass(Some(owner)), Link::InfiniBand) => self.deliver_to(owner),
            (Verdict::Pass(Some(owner)), Link::Roce) => {
                lock.slot().in_hand.remember(self.mad(), owner)
            }
            _ => {}
        }
    }
}

/// One MAD in a handler.
struct Handling<'r, C> {
    registry: &'r Registry,
    call: C,
    came_with: Ids,
    verdict: Option<Verdict>,
}

// Each copy has one caller, but the compiler leaves it out of line, at 11 instructions a MAD.
#[inline(always)]
pub(crate) fn handle<'a>(registry: &Registry, mut call: impl Direction<'a>) -> i32 {
    let mut it = Handling {
        registry,
        came_with: Ids::of(call.mad()),
        verdict: None,
        call,
    };
    if let Some(lock) = registry.find(it.call.device()) {
        let is_done = lock.try_with(
            #[inline(always)]
            |served| {
                match it.call.step(served).ok()? {
                    pass @ Verdict::Pass(_) => {
                        it.call.route(&lock, pass);
                        if !settings::is_watched() {
                            return Some(());
                        }
                        it.verdict = Some(pass);
                    }
                    drop => it.verdict = Some(drop),
                }
                None
            },
        );
        if is_done.is_some() {
            return 0;
        }
    }
    it.conclude()
}

impl<'a, C: Direction<'a>> Handling<'_, C> {
    /// Handles a MAD that was dropped or is watched, or that has no verdict yet because it needs
    /// memory or found no map.
    #[cold]
    #[inline(never)]
    fn conclude(&mut self) -> i32 {
        let (registry, call) = (self.registry, &mut self.call);
        let retry = || {
            let mut lock = registry.find(call.device())?;
            call.retry(&mut lock).inspect(|&it| call.route(&lock, it))
        };
        if let Some(verdict) = self.verdict.or_else(retry) {
            return report::verdict(call, self.came_with, verdict);
        }
        let gate = call.close_gate();
        if !registry.serves(call.device()) {
            return call.run_c_code(&gate);
        }
        // The gate was closed for a take-over.
        drop(gate);
        call.start_again()
    }
}
