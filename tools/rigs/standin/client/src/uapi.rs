// SPDX-License-Identifier: GPL-2.0

//! The ioctls of `tools/rigs/standin/module/uapi.h`, and all of the crate's unsafe code.

use std::{fs::File, io, os::fd::AsRawFd};

use crate::Mad;

/// What a device presents itself as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// A physical function with SR-IOV on: the only kind that takes MADs.
    Master,
    /// A VF, as its own guest sees it.
    #[value(name = "vf")]
    VirtualFunction,
    /// A physical function with SR-IOV off.
    NoSriov,
    /// Not an mlx4 device. It is named `other_N`.
    #[value(name = "other")]
    OtherVendor,
}

#[derive(Clone, Copy)]
pub(crate) enum Command {
    Probe,
    Remove,
    GetNumVfs,
    SetGuid,
    GetGuid,
    SetPvIdNext,
    SlaveShutdown,
    SlaveInit,
    CountCEntries,
    Stall,
    Resume,
    CreateQps,
    DestroyQps,
}

#[repr(C)]
pub(crate) struct Control {
    pub command: u32,
    pub device: u32,
    pub port: u32,
    pub index: u32,
    pub value: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(u32)]
enum Operation {
    Multiplex,
    Demux,
    DemuxRoce,
    Null,
}

/// One call of an entry point: its arguments, and after a batch its results.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Call {
    operation: Operation,
    port: i32,
    /// The sender of an outbound MAD, or the receiver of an inbound one on InfiniBand.
    pub function: i32,
    /// Zero, or the negative errno with which the MAD was dropped.
    pub status: i32,
    /// Time in the entry point, plus what [`Call::null`] measures.
    pub nanoseconds: u64,
    /// Edited in place.
    pub mad: Mad,
}

impl Call {
    fn new(operation: Operation, port: u8, function: i32, mad: Mad) -> Self {
        Self {
            operation,
            port: port.into(),
            function,
            status: 0,
            nanoseconds: 0,
            mad,
        }
    }

    /// A MAD from `function` to the wire.
    pub fn multiplex(port: u8, function: i32, mad: Mad) -> Self {
        Self::new(Operation::Multiplex, port, function, mad)
    }

    /// A MAD from the wire. `function` is mlx4_ib's guess on InfiniBand, and `None` on RoCE.
    pub fn demux(port: u8, function: Option<i32>, mad: Mad) -> Self {
        match function {
            Some(function) => Self::new(Operation::Demux, port, function, mad),
            None => Self::new(Operation::DemuxRoce, port, 0, mad),
        }
    }

    /// A call of an empty function, which shows what the timing itself costs.
    pub fn null() -> Self {
        Self::new(Operation::Null, 1, 0, [0; 256])
    }
}

/// Who makes the calls of a batch.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Caller {
    /// The port's ordered queue, as in the driver.
    Queue,
    /// The same, and a call that runs into the trap of `Device::stall` sleeps there.
    StallingQueue,
    /// The sender's own task. No take-over waits for it, so none may be under way.
    Sender,
}

#[repr(C)]
struct Batch {
    device: u32,
    caller: Caller,
    count: u64,
    calls: u64,
}

/// The kernel's clock, and how much of it CPU 0 has spent idle.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Clock {
    /// `ktime_get_ns()`.
    pub now_ns: u64,
    /// `get_cpu_idle_time_us(0)`.
    pub idle_us: u64,
}

impl Clock {
    /// Nanoseconds for which CPU 0 was busy between `earlier` and this reading.
    pub fn busy_ns_since(&self, earlier: &Clock) -> u64 {
        (self.now_ns - earlier.now_ns).saturating_sub((self.idle_us - earlier.idle_us) * 1000)
    }
}

const WRITE: u32 = 1;
const READ: u32 = 2;

/// # Safety
///
/// `T` must be the structure of request `number`, and any pointer in it valid for that request.
unsafe fn ioctl<T>(file: &File, direction: u32, number: u32, argument: &mut T) -> io::Result<()> {
    let request =
        (direction << 30) | ((size_of::<T>() as u32) << 16) | (u32::from(b'm') << 8) | number;
    // SAFETY: The caller vouches for the argument, which is borrowed for the whole call.
    match unsafe { libc::ioctl(file.as_raw_fd(), request as _, std::ptr::from_mut(argument)) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(crate) fn control(file: &File, mut control: Control) -> io::Result<u64> {
    // SAFETY: `Control` mirrors `struct standin_control`, which holds no pointer.
    unsafe { ioctl(file, READ | WRITE, 0xc0, &mut control) }.map(|()| control.value)
}

pub(crate) fn batch(
    file: &File,
    device: u32,
    caller: Caller,
    calls: &mut [Call],
) -> io::Result<()> {
    let mut batch = Batch {
        device,
        caller,
        count: calls.len() as u64,
        calls: calls.as_mut_ptr() as u64,
    };
    // SAFETY: `Batch` and `Call` mirror the C structures. The kernel writes only within `calls`,
    // which is borrowed mutably, and leaves each `operation` as it was.
    unsafe { ioctl(file, WRITE, 0xc1, &mut batch) }
}

pub(crate) fn clock(file: &File) -> io::Result<Clock> {
    let mut clock = Clock::default();
    // SAFETY: `Clock` mirrors `struct standin_clock`, which holds no pointer.
    unsafe { ioctl(file, READ, 0xc2, &mut clock) }.map(|()| clock)
}
