// SPDX-License-Identifier: GPL-2.0

//! Client of `mlx4_cm_standin.ko`, which passes MADs to mlx4_ib's CM entry points without a card.
//! They reach mlx4_cm_pv while it is attached, and the C code otherwise.
//!
//! Run `modprobe mlx4_ib` and `insmod $MODULES/mlx4_cm_standin.ko` first. A device stays until it
//! is destroyed, whichever process made it, and keeps mlx4_ib loaded. Any number of threads may
//! use one at once.
//!
//! An `Err` means that the stand-in could not make the call. The entry point's own verdict is a
//! status: zero, or a negative errno for a dropped MAD.

mod memory;
mod uapi;

use std::{fs::File, io, sync::Arc};

pub use memory::kernel_kib;
pub use uapi::{Call, Caller, Clock, Kind};
use uapi::{Command, Control};

/// A management datagram.
pub type Mad = [u8; 256];

/// Devices are numbered from 0 to one less than this.
pub const MAX_DEVICES: u32 = 8;
/// The VFs of a master, unless it is made with [`Device::create_master`].
pub const DEFAULT_VFS: u32 = 64;
/// Every device has both ports.
pub const PORTS: [u8; 2] = [1, 2];

const PATH: &str = "/dev/mlx4_cm_standin";

/// The port GUID that a new master gives to each of its functions. Other slots hold 0.
pub fn default_guid(device: u32, port: u8, function: u32) -> u64 {
    0x0002_c903_0000_0000
        | (u64::from(device) << 24)
        | (u64::from(port) << 16)
        | u64::from(function)
}

/// A handle to one device. Dropping it leaves the device in place.
#[derive(Clone, Debug)]
pub struct Device {
    file: Arc<File>,
    index: u32,
    caller: Caller,
}

impl Device {
    /// Refers to `mlx4_<index>`, which need not exist yet.
    pub fn open(index: u32) -> io::Result<Self> {
        let file = File::open(PATH).map_err(|error| {
            let text = format!("{PATH}: {error}; is mlx4_cm_standin.ko loaded?");
            io::Error::new(error.kind(), text)
        })?;
        Ok(Self {
            file: Arc::new(file),
            index,
            caller: Caller::Queue,
        })
    }

    /// Probes `mlx4_<index>`.
    pub fn create(index: u32, kind: Kind) -> io::Result<Self> {
        let device = Self::open(index)?;
        device.probe(kind, DEFAULT_VFS)?;
        Ok(device)
    }

    /// Probes `mlx4_<index>` as a master with functions 0 to `vfs`, at most 126.
    pub fn create_master(index: u32, vfs: u32) -> io::Result<Self> {
        let device = Self::open(index)?;
        device.probe(Kind::Master, vfs)?;
        Ok(device)
    }

    fn probe(&self, kind: Kind, vfs: u32) -> io::Result<()> {
        self.control(Command::Probe, 0, kind as u32, vfs.into())?;
        if kind == Kind::Master {
            for port in PORTS {
                for function in 0..=vfs {
                    self.set_guid(port, function, default_guid(self.index, port, function))?;
                }
            }
        }
        Ok(())
    }

    /// Removes the device, as unbinding its driver would.
    pub fn destroy(&self) -> io::Result<()> {
        self.control(Command::Remove, 0, 0, 0).map(drop)
    }

    /// Removes a master and probes it again, with as many VFs and the default GUIDs.
    pub fn reprobe(&self) -> io::Result<()> {
        let vfs = self.vfs()?;
        self.destroy()?;
        self.probe(Kind::Master, vfs)
    }

    /// The N of `mlx4_N`.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many VFs a master has.
    pub fn vfs(&self) -> io::Result<u32> {
        Ok(self.control(Command::GetNumVfs, 0, 0, 0)? as u32)
    }

    /// Passes a MAD from `function` towards the wire, and returns the status.
    pub fn multiplex(&self, port: u8, function: i32, mad: &mut Mad) -> io::Result<i32> {
        let call = self.call(Call::multiplex(port, function, *mad))?;
        *mad = call.mad;
        Ok(call.status)
    }

    /// Passes a MAD from the wire, and returns the status. `function` is `None` on RoCE.
    pub fn demux(&self, port: u8, function: Option<&mut i32>, mad: &mut Mad) -> io::Result<i32> {
        let call = self.call(Call::demux(port, function.as_deref().copied(), *mad))?;
        *mad = call.mad;
        if let Some(function) = function {
            *function = call.function;
        }
        Ok(call.status)
    }

    /// Makes one call, and returns it with its results.
    pub fn call(&self, mut call: Call) -> io::Result<Call> {
        self.batch(std::slice::from_mut(&mut call))?;
        Ok(call)
    }

    /// Makes the calls in order, in one system call, and fills in their results.
    pub fn batch(&self, calls: &mut [Call]) -> io::Result<()> {
        uapi::batch(&self.file, self.index, self.caller, calls).map_err(|e| self.explain(e))
    }

    /// Resets a function: [`Self::shut_down`], then [`Self::start`].
    pub fn reset(&self, function: i32) -> io::Result<()> {
        self.shut_down(function)?;
        self.start(function)
    }

    /// Raises `MLX4_DEV_EVENT_SLAVE_SHUTDOWN`. As after an FLR, any number may be given.
    pub fn shut_down(&self, function: i32) -> io::Result<()> {
        self.control(Command::SlaveShutdown, 0, function as u32, 0)
            .map(drop)
    }

    /// Raises `MLX4_DEV_EVENT_SLAVE_INIT`.
    pub fn start(&self, function: i32) -> io::Result<()> {
        self.control(Command::SlaveInit, 0, function as u32, 0)
            .map(drop)
    }

    /// A function's port GUID, or 0 if it has none.
    pub fn guid(&self, port: u8, function: u32) -> io::Result<u64> {
        self.control(Command::GetGuid, port, function, 0)
    }

    /// Assigns a function's port GUID; 0 takes it away.
    pub fn set_guid(&self, port: u8, function: u32, guid: u64) -> io::Result<()> {
        self.control(Command::SetGuid, port, function, guid)
            .map(drop)
    }

    /// Sets the wire id that the C code tries next.
    pub fn set_pv_id_next(&self, id: u32) -> io::Result<()> {
        self.control(Command::SetPvIdNext, 0, 0, id.into())
            .map(drop)
    }

    /// How many entries the C code holds.
    pub fn c_entries(&self) -> io::Result<u64> {
        self.control(Command::CountCEntries, 0, 0, 0)
    }

    /// Reads the kernel's clock and idle time.
    pub fn clock(&self) -> io::Result<Clock> {
        uapi::clock(&self.file)
    }

    /// Lets a function hold `count` QPs, numbered from `first`. It holds no others.
    pub fn create_qps(&self, function: u8, first: u32, count: u32) -> io::Result<()> {
        self.control_qps(Command::CreateQps, function, first, count)
    }

    /// Takes such QPs away again.
    pub fn destroy_qps(&self, function: u8, first: u32, count: u32) -> io::Result<()> {
        self.control_qps(Command::DestroyQps, function, first, count)
    }

    fn control_qps(
        &self,
        command: Command,
        function: u8,
        first: u32,
        count: u32,
    ) -> io::Result<()> {
        let range = (u64::from(first) << 32) | u64::from(count);
        self.control(command, 0, function.into(), range).map(drop)
    }

    /// Sets a trap, one for all devices, in the kernel function that the stand-in's parameter
    /// `stall_in` names.
    pub fn stall(&self) -> io::Result<()> {
        self.control(Command::Stall, 0, 0, 0).map(drop)
    }

    /// Removes the trap, and wakes the call that is in it.
    pub fn resume(&self) -> io::Result<()> {
        self.control(Command::Resume, 0, 0, 0).map(drop)
    }

    /// A handle whose calls are made by another caller.
    pub fn with_caller(&self, caller: Caller) -> Self {
        Self {
            caller,
            ..self.clone()
        }
    }

    fn control(&self, command: Command, port: u8, index: u32, value: u64) -> io::Result<u64> {
        let control = Control {
            command: command as u32,
            device: self.index,
            port: port.into(),
            index,
            value,
        };
        uapi::control(&self.file, control).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: io::Error) -> io::Error {
        let cause = match error.raw_os_error() {
            Some(libc::ENODEV) => "there is no such device",
            Some(libc::EEXIST) => "it exists already",
            Some(libc::ENOPKG) => "mlx4_ib is not loaded",
            Some(libc::EOPNOTSUPP) => "it is not a master",
            Some(libc::EINVAL) => "the port, function or number of VFs is out of range",
            Some(libc::EALREADY) => "the trap is set already",
            Some(libc::ESRCH) => "no trap is set",
            Some(libc::EADDRINUSE) => "a function holds that QP already",
            Some(libc::EADDRNOTAVAIL) => "the function does not hold that QP",
            _ => &error.to_string(),
        };
        let text = format!("stand-in device {}: {cause}", self.index);
        io::Error::new(error.kind(), text)
    }
}
