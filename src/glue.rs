// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers over the C shim. All of the module's `unsafe` is under this module.

use core::{
    mem::MaybeUninit,
    ptr::{self, NonNull},
};

use kernel::{bindings, error::to_result, ffi::c_char, fmt, prelude::*};

use crate::protocol::{EntryView, Function, Instant, Mad, Seed};

mod exports;
mod lock;
mod shim;

pub(crate) use exports::Hooks;
pub(crate) use lock::{LeanGuard, LeanMutex};
pub(crate) use shim::{LegacyRecord, MadTrace};

pub(crate) type MadBytes = [u8; Mad::SIZE];

pub(crate) const NANOS_PER_JIFFY: u64 = 1_000_000_000 / bindings::CONFIG_HZ as u64;

/// The time to the last tick, which costs one load.
#[inline(always)]
pub(crate) fn now() -> Instant {
    // SAFETY: It is an aligned word that lives for ever, which C too reads with no lock.
    let jiffies = unsafe { (&raw const bindings::jiffies_64).read_volatile() };
    Instant::from_nanos(jiffies.wrapping_mul(NANOS_PER_JIFFY))
}

pub(crate) fn random_seed() -> Seed {
    // SAFETY: It has no preconditions.
    let random = || unsafe { bindings::get_random_u64() };
    Seed {
        hash_key: [random(), random(), random()],
        first_id: random() as u32,
    }
}

/// Whether the rate limit allows one more line.
pub(crate) fn may_log() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { shim::cm_pv_may_log() }
}

/// A device of `mlx4_ib`, of any build.
///
/// # Invariants
///
/// The device is alive. [`exports`] makes these for the length of a call, and the registry keeps
/// a copy only from the device's addition to its removal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IbDevice(NonNull<shim::RawDevice>);

// SAFETY: No function of the shim cares which thread calls it.
unsafe impl Send for IbDevice {}

/// What a device is to SR-IOV.
pub(crate) enum Role {
    /// Its driver is another build, so none of its structures can be read.
    WrongBuild,
    NoSriov,
    VirtualFunction,
    /// A physical function, before `cm.c` is set up or while it goes down.
    IdleMaster,
    Master(Master),
}

impl IbDevice {
    /// Tells devices apart. It is even, and never 0.
    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    pub(crate) fn name(self) -> DeviceName {
        let mut name = DeviceName([0; 64]);
        // SAFETY: The device is alive, and the buffer has the size given.
        unsafe { shim::cm_pv_device_name(self.0, name.0.as_mut_ptr(), name.0.len()) };
        name
    }

    pub(crate) fn role(self, _patched: Patched) -> Role {
        let mut role = MaybeUninit::uninit();
        // SAFETY: The device is alive, and the patch has checked its driver's build.
        if !unsafe { shim::cm_pv_role(self.0, role.as_mut_ptr()) } {
            return Role::WrongBuild;
        }
        // SAFETY: On success the call sets every field.
        let role: shim::Role = unsafe { role.assume_init() };
        match (role.is_master, role.is_slave, role.is_running) {
            (true, _, true) => Role::Master(Master {
                device: self,
                ports: role.num_ports,
                guid_caches: role.guid_caches,
                functions: role.num_vfs.saturating_add(1).min(Function::COUNT as u32),
            }),
            (true, _, false) => Role::IdleMaster,
            (false, true, _) => Role::VirtualFunction,
            (false, false, _) => Role::NoSriov,
        }
    }

    pub(crate) fn trace_translate(self, before: &MadTrace, after: &MadTrace, message: &str) {
        // SAFETY: The device is alive, and the rest is borrowed for the call.
        unsafe { shim::cm_pv_trace_translate(self.0, before, after, message.into()) }
    }

    pub(crate) fn trace_drop(self, mad: &MadTrace, message: &str, reason: &str) {
        // SAFETY: The device is alive, and the rest is borrowed for the call.
        unsafe { shim::cm_pv_trace_drop(self.0, mad, message.into(), reason.into()) }
    }

    pub(crate) fn trace_state(self, entry: &EntryView, old_state: &str) {
        let state = entry.state.name();
        // SAFETY: The device is alive, and the rest is borrowed for the call.
        unsafe { shim::cm_pv_trace_state(self.0, &entry.into(), old_state.into(), state.into()) }
    }

    pub(crate) fn trace_free(self, entry: &EntryView, reason: &str) {
        let state = entry.state.name();
        // SAFETY: The device is alive, and the rest is borrowed for the call.
        unsafe { shim::cm_pv_trace_free(self.0, &entry.into(), state.into(), reason.into()) }
    }
}

pub(crate) struct DeviceName([c_char; 64]);

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = CStr::from_bytes_until_nul(&self.0).map_err(|_| fmt::Error)?;
        fmt::Display::fmt(name, f)
    }
}

/// The C code's handlers, for the MAD that the driver has just called about.
///
/// # Invariants
///
/// It lives within that call, and is given the driver's own arguments.
#[derive(Clone, Copy)]
pub(crate) struct Original(shim::Device);

impl Original {
    #[inline(always)]
    pub(crate) fn device(self) -> IbDevice {
        IbDevice(self.0)
    }

    pub(crate) fn multiplex(self, port: i32, slave: i32, mad: &mut MadBytes) -> i32 {
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { shim::cm_pv_original_multiplex(self.0, port, slave, mad) }
    }

    pub(crate) fn demux(self, port: i32, slave: Option<&mut i32>, mad: &mut MadBytes) -> i32 {
        let slave = slave.map_or(ptr::null_mut(), ptr::from_mut);
        // SAFETY: By the type invariants, this is the call that the driver meant to make.
        unsafe { shim::cm_pv_original_demux(self.0, port, slave, mad) }
    }
}

/// Shows that the loaded `mlx4_ib` is patched. The registry drops its copy before that ends.
#[derive(Clone, Copy)]
pub(crate) struct Patched(());

/// A physical function with SR-IOV.
///
/// # Invariants
///
/// Its driver is the build that the shim was compiled for, is patched, and has set up `cm.c`'s
/// tables. The registry drops its copy before any of that ends.
#[derive(Clone, Copy)]
pub(crate) struct Master {
    pub(crate) device: IbDevice,
    ports: u8,
    guid_caches: [*const u64; 2],
    /// The physical function and its VFs.
    pub(crate) functions: u32,
}

// SAFETY: Its pointers are into the device, which any thread may read.
unsafe impl Send for Master {}

impl Master {
    /// A function's GUID on a port, or 0 if it has none or there is no such port.
    #[inline(always)]
    pub(crate) fn guid(&self, port: i32, function: Function) -> u64 {
        let Some(cache) = self.guid_caches.get(port.wrapping_sub(1) as usize) else {
            return 0;
        };
        // SAFETY: The cache is part of the device and has a word for each possible function. The
        // driver too reads it with no lock.
        u64::from_be(unsafe { cache.add(function.number().into()).read_volatile() })
    }

    /// A port on which `function` has a GUID, and that GUID.
    pub(crate) fn port_of(&self, function: Function) -> Option<(i32, u64)> {
        let mut guids = (1..=i32::from(self.ports)).map(|port| (port, self.guid(port, function)));
        guids.find(|&(_, guid)| guid != 0)
    }

    /// Gives a MAD to the C code's multiplex handler, and says whether it passed.
    pub(crate) fn legacy_multiplex(self, function: Function, mad: &mut MadBytes) -> bool {
        let slave = function.number().into();
        // SAFETY: By the type invariants; the handler ignores the port.
        unsafe { shim::cm_pv_original_multiplex(self.device.0, 1, slave, mad) == 0 }
    }

    /// Gives a MAD to the C code's demux handler, as from an InfiniBand port.
    pub(crate) fn legacy_demux(self, port: i32, mad: &mut MadBytes) {
        if (1..=i32::from(self.ports)).contains(&port) {
            // SAFETY: By the type invariants, and the port exists.
            unsafe { shim::cm_pv_original_demux(self.device.0, port, &mut 0, mad) };
        }
    }

    /// Sets the id that the C code tries next, and returns the former one.
    pub(crate) fn swap_next_id(self, id: u32) -> u32 {
        // SAFETY: By the type invariants.
        unsafe { shim::cm_pv_swap_next_id(self.device.0, id) }
    }

    /// Copies out the C code's entries with an id of `from` or more, in order, and counts them.
    pub(crate) fn legacy_entries(self, from: usize, out: &mut [LegacyRecord]) -> usize {
        // SAFETY: By the type invariants, and `out` has the length given.
        unsafe { shim::cm_pv_read_entries(self.device.0, from, out.as_mut_ptr(), out.len()) }
    }

    /// The same for its request records.
    pub(crate) fn legacy_requests(self, from: usize, out: &mut [LegacyRecord]) -> usize {
        // SAFETY: By the type invariants, and `out` has the length given.
        unsafe { shim::cm_pv_read_requests(self.device.0, from, out.as_mut_ptr(), out.len()) }
    }

    /// Frees all that the C code holds. Its handlers must be locked out, or this may never end.
    pub(crate) fn empty_legacy_tables(self) {
        // SAFETY: By the type invariants.
        unsafe { shim::cm_pv_empty_tables(self.device.0) }
    }
}

/// A served device's cleanup work and reset notifier, which call back with its slot's number.
/// Dropping it waits for them, so the slot must not be locked then.
///
/// # Invariants
///
/// It owns the pointer, which came from `cm_pv_events_start`.
pub(crate) struct Events(NonNull<shim::RawEvents>);

// SAFETY: Work items and notifiers can be moved and stopped from any thread.
unsafe impl Send for Events {}

impl Events {
    pub(crate) fn start(master: Master, slot: usize) -> Result<Self> {
        // SAFETY: By the invariants of `Master`.
        let events = unsafe { shim::cm_pv_events_start(master.device.0, slot) };
        NonNull::new(events).map(Self).ok_or(ENOMEM)
    }

    /// Runs the cleanup after `jiffies`, whenever it was due before.
    pub(crate) fn clean_up_in(&self, jiffies: usize) {
        // SAFETY: By the type invariants.
        unsafe { shim::cm_pv_cleanup_in(self.0, jiffies) }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and this is its last use.
        unsafe { shim::cm_pv_events_stop(self.0) }
    }
}

/// A device's directory in sysfs. Removing files waits for their readers, who lock the slot.
///
/// # Invariants
///
/// It owns the pointer, which came from `cm_pv_node_add`.
pub(crate) struct SysfsNode(NonNull<shim::RawNode>);

// SAFETY: A kobject can be used and removed from any thread.
unsafe impl Send for SysfsNode {}

impl SysfsNode {
    pub(crate) fn add(device: IbDevice, state: &'static CStr) -> Result<Self> {
        // SAFETY: The device is alive, and the string outlives the node.
        let node = unsafe { shim::cm_pv_node_add(device.0, state.as_char_ptr()) };
        NonNull::new(node).map(Self).ok_or(ENOMEM)
    }

    pub(crate) fn set_state(&mut self, state: &'static CStr) {
        // SAFETY: By the type invariants, and the string outlives the node.
        unsafe { shim::cm_pv_node_set_state(self.0, state.as_char_ptr()) }
    }

    pub(crate) fn add_functions(&mut self, count: u32) -> Result {
        self.remove_functions();
        // SAFETY: By the type invariants, and it has no functions now.
        to_result(unsafe { shim::cm_pv_node_add_functions(self.0, count) })
    }

    pub(crate) fn remove_functions(&mut self) {
        // SAFETY: By the type invariants.
        unsafe { shim::cm_pv_node_remove_functions(self.0) }
    }
}

impl Drop for SysfsNode {
    fn drop(&mut self) {
        // SAFETY: By the type invariants, and this is its last use.
        unsafe { shim::cm_pv_node_remove(self.0) }
    }
}
