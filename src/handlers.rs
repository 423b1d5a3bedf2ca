// SPDX-License-Identifier: GPL-2.0

//! The multiplex and demux handlers.
//!
//! Each tries once with nothing but the device's lock. Whatever is unusual goes to [`finish`]: a
//! drop, a lack of memory, a watcher, or a device that the C code serves.

use kernel::prelude::*;

use crate::{
    glue::{IbDevice, MadBytes},
    host::{IdMap, KernelHost},
    protocol::{DropReason, Function, Link, Mad, Verdict},
    registry::Registry,
    report::Arrival,
    settings,
};

/// One MAD's way through the map.
trait Way: Copy {
    fn port(self) -> i32;

    /// The slave that an outbound MAD is from.
    fn sender(self) -> Option<i32>;

    fn translate(self, map: &mut IdMap, host: &mut KernelHost<'_>, mad: &mut Mad<'_>) -> Verdict;
}

#[derive(Clone, Copy)]
struct Outbound {
    slave: i32,
}

impl Way for Outbound {
    fn port(self) -> i32 {
        0
    }

    fn sender(self) -> Option<i32> {
        Some(self.slave)
    }

    #[inline(always)]
    fn translate(self, map: &mut IdMap, host: &mut KernelHost<'_>, mad: &mut Mad<'_>) -> Verdict {
        map.multiplex(host, self.slave, mad)
    }
}

#[derive(Clone, Copy)]
struct Inbound {
    port: i32,
    link: Link,
}

impl Way for Inbound {
    fn port(self) -> i32 {
        self.port
    }

    fn sender(self) -> Option<i32> {
        None
    }

    #[inline(always)]
    fn translate(self, map: &mut IdMap, host: &mut KernelHost<'_>, mad: &mut Mad<'_>) -> Verdict {
        map.demux(host, self.link, mad)
    }
}

/// Returns 0 if the MAD may leave.
#[inline(always)]
pub(crate) fn multiplex(
    registry: &Registry,
    device: IbDevice,
    slave: i32,
    mad: &mut MadBytes,
    original: impl FnOnce(&mut MadBytes) -> i32,
) -> i32 {
    let outcome = handle(registry, device, Outbound { slave }, mad, original);
    outcome.err().unwrap_or(0)
}

/// Returns 0 if the MAD may go to `slave`, which on InfiniBand may have been changed.
#[inline(always)]
pub(crate) fn demux(
    registry: &Registry,
    device: IbDevice,
    port: i32,
    mut slave: Option<&mut i32>,
    mad: &mut MadBytes,
    original: impl FnOnce(Option<&mut i32>, &mut MadBytes) -> i32,
) -> i32 {
    let link = match slave {
        Some(_) => Link::InfiniBand,
        None => Link::Roce,
    };
    let original = |mad: &mut MadBytes| original(slave.as_deref_mut(), mad);
    match handle(registry, device, Inbound { port, link }, mad, original) {
        Ok(function) => {
            if let (Some(slave), Some(function)) = (slave, function) {
                *slave = function.number().into();
            }
            0
        }
        Err(errno) => errno,
    }
}

/// The function that the map chose, or else what to return to the driver.
type Outcome = Result<Option<Function>, i32>;

#[inline(always)]
fn handle<W: Way>(
    registry: &Registry,
    device: IbDevice,
    way: W,
    mad: &mut MadBytes,
    original: impl FnOnce(&mut MadBytes) -> i32,
) -> Outcome {
    let mut verdict = None;
    if !settings::is_watched() {
        verdict = attempt(registry, device, way, mad, false);
        if let Some(Verdict::Pass(function)) = verdict {
            return Ok(function);
        }
    }
    finish(registry, device, way, mad, verdict, original)
}

/// `None` if the module does not serve the device.
#[inline(always)]
fn attempt<W: Way>(
    registry: &Registry,
    device: IbDevice,
    way: W,
    mad: &mut MadBytes,
    out_of_memory: bool,
) -> Option<Verdict> {
    registry.with_served(
        device,
        #[inline(always)]
        |served| {
            let mut host = KernelHost {
                master: &served.master,
                port: way.port(),
                out_of_memory,
            };
            let verdict = way.translate(&mut served.map, &mut host, &mut Mad::new(mad));
            served.schedule_cleanup();
            verdict
        },
    )
}

/// Goes on from `verdict`, which has left the MAD as it was.
#[cold]
#[inline(never)]
fn finish<W: Way>(
    registry: &Registry,
    device: IbDevice,
    way: W,
    mad: &mut MadBytes,
    mut verdict: Option<Verdict>,
    original: impl FnOnce(&mut MadBytes) -> i32,
) -> Outcome {
    let arrival = Arrival::of(&Mad::new(mad), way.sender());
    let mut original = Some(original);
    let mut out_of_memory = false;
    loop {
        match verdict {
            Some(Verdict::Pass(function)) => {
                arrival.passed(device, function, &Mad::new(mad));
                return Ok(function);
            }
            Some(Verdict::Drop(reason)) => {
                arrival.dropped(device, reason);
                return Err(errno(reason, way.sender().is_some()).to_errno());
            }
            Some(Verdict::Retry(shortage)) => match shortage.allocate() {
                Some(supply) => _ = registry.with_served(device, |it| it.map.supply(supply)),
                None => out_of_memory = true,
            },
            None if registry.is_served(device) => {}
            None => {
                let run = || original.take().map(|original| original(mad));
                if let Some(Some(errno)) = registry.unless_served(device, run) {
                    return Err(errno);
                }
            }
        }
        verdict = attempt(registry, device, way, mad, out_of_memory);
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
