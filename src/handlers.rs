// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers.
//!
//! Each first offers its MAD to the core's shortcuts. What they decline goes to [`handle_any`], as
//! does everything while someone is watching or the C code serves the device.

use core::sync::atomic::{compiler_fence, Ordering};

use kernel::prelude::*;

use crate::{
    device::Served,
    glue::{MadBytes, Original},
    protocol::{DropReason, Function, Link, Mad, Verdict},
    registry::Registry,
    report::Arrival,
    settings,
};

/// A MAD's direction, with the driver's arguments for it.
pub(crate) trait Way {
    /// The slave that an outbound MAD is from.
    fn sender(&self) -> Option<i32>;

    fn shortcut(&mut self, served: &mut Served, mad: &mut Mad<'_>) -> Option<()>;

    fn translate(&self, served: &mut Served, mad: &mut Mad<'_>) -> Verdict;

    /// Tells the driver whose the MAD is.
    fn deliver(&mut self, function: Option<Function>);

    fn pass_through(&mut self, original: Original, mad: &mut MadBytes) -> i32;
}

pub(crate) struct Outbound {
    pub(crate) port: i32,
    pub(crate) slave: i32,
}

impl Way for Outbound {
    fn sender(&self) -> Option<i32> {
        Some(self.slave)
    }

    #[inline(always)]
    fn shortcut(&mut self, served: &mut Served, mad: &mut Mad<'_>) -> Option<()> {
        served.map.multiplex_usual(&served.host, self.slave, mad)
    }

    fn translate(&self, served: &mut Served, mad: &mut Mad<'_>) -> Verdict {
        served.map.multiplex(&mut served.host, self.slave, mad)
    }

    fn deliver(&mut self, _function: Option<Function>) {}

    fn pass_through(&mut self, original: Original, mad: &mut MadBytes) -> i32 {
        original.multiplex(self.port, self.slave, mad)
    }
}

pub(crate) struct Inbound<'a> {
    pub(crate) port: i32,
    /// The driver's guess on InfiniBand, and `None` on RoCE.
    pub(crate) slave: Option<&'a mut i32>,
}

impl Inbound<'_> {
    #[inline(always)]
    fn link(&self) -> Link {
        match self.slave {
            Some(_) => Link::InfiniBand,
            None => Link::Roce,
        }
    }
}

impl Way for Inbound<'_> {
    fn sender(&self) -> Option<i32> {
        None
    }

    #[inline(always)]
    fn shortcut(&mut self, served: &mut Served, mad: &mut Mad<'_>) -> Option<()> {
        served.host.port = self.port;
        let function = served.map.demux_usual(&served.host, self.link(), mad)?;
        self.deliver(function);
        Some(())
    }

    fn translate(&self, served: &mut Served, mad: &mut Mad<'_>) -> Verdict {
        served.host.port = self.port;
        served.map.demux(&mut served.host, self.link(), mad)
    }

    #[inline(always)]
    fn deliver(&mut self, function: Option<Function>) {
        if let (Some(slave), Some(function)) = (&mut self.slave, function) {
            **slave = function.number().into();
        }
    }

    fn pass_through(&mut self, original: Original, mad: &mut MadBytes) -> i32 {
        original.demux(self.port, self.slave.as_deref_mut(), mad)
    }
}

/// What only [`handle_any`] needs. Passed by reference, it leaves the registers to the shortcuts.
struct Call<W> {
    original: Original,
    way: W,
}

/// Returns 0 if the MAD may go on, and else a negative errno.
#[inline(always)]
pub(crate) fn handle<'a>(
    registry: impl Fn() -> &'a Registry,
    original: Original,
    way: impl Way,
    mad: &mut MadBytes,
) -> i32 {
    let mut call = Call { original, way };
    let device = original.device();
    if let Some(slot) = registry()
        .slot_ready_for(device)
        .filter(|_| !settings::is_watched())
    {
        let passed = slot.if_holding(
            device,
            #[inline(always)]
            |served| call.way.shortcut(served, &mut Mad::new(mad)),
        );
        if passed.is_some() {
            return 0;
        }
    }
    let status = handle_any(registry(), &mut call, mad);
    // Livepatch looks for the hook itself on each stack before it lets the module go, so this must
    // not become a tail call.
    compiler_fence(Ordering::SeqCst);
    status
}

#[cold]
#[inline(never)]
fn handle_any(registry: &Registry, call: &mut Call<impl Way>, mad: &mut MadBytes) -> i32 {
    let (original, way) = (call.original, &mut call.way);
    let device = original.device();
    let arrival = Arrival::of(&Mad::new(mad), way.sender());
    let (mut supply, mut out_of_memory) = (None, false);
    loop {
        let verdict = registry.with_served(device, |served| {
            if let Some(supply) = supply.take() {
                served.map.supply(supply);
            }
            served.host.out_of_memory = out_of_memory;
            let verdict = way.translate(served, &mut Mad::new(mad));
            served.schedule_cleanup();
            verdict
        });
        match verdict {
            Some(Verdict::Pass(function)) => {
                way.deliver(function);
                arrival.passed(device, function, &Mad::new(mad));
                return 0;
            }
            Some(Verdict::Drop(reason)) => {
                arrival.dropped(device, reason);
                return errno(reason, way.sender().is_some()).to_errno();
            }
            Some(Verdict::Retry(shortage)) => {
                supply = shortage.allocate();
                out_of_memory = supply.is_none();
            }
            None => {
                let pass_through = || way.pass_through(original, mad);
                if let Some(status) = registry.unless_served(device, pass_through) {
                    return status;
                }
            }
        }
    }
}

/// The driver drops on any error; these are the ones that the C code returns.
fn errno(reason: DropReason, outbound: bool) -> Error {
    match reason {
        DropReason::OverQuota | DropReason::NoMemory => ENOMEM,
        DropReason::UnknownId | DropReason::UnknownGid if !outbound => ENOENT,
        _ => EINVAL,
    }
}
