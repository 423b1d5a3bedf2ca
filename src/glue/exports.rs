// SPDX-License-Identifier: GPL-2.0

//! Every way that the kernel calls into the module: the last part of `shim/shim.h`.
//!
//! Only the shim may call these. It promises that each pointer is valid for the call, that what a
//! pointer to mutable data points to is the callee's alone, that a device is one of `mlx4_ib`, and
//! that a context is the one which its directory was made with.

use core::{
    slice,
    sync::atomic::{compiler_fence, Ordering},
};

use kernel::{
    ffi::{c_char, c_int, c_void},
    prelude::*,
};

use super::{
    bindings::{self, cm_pv_fate, cm_pv_listing, cm_pv_parameter, ib_device, ib_mad},
    hooks::shared,
    IbDevice, Inbound, Outbound, SeqFile,
};
use crate::{
    delivery,
    device::Device,
    files::{File, Place},
    handlers,
    listing::{self, Listing},
    protocol::{Function, Loss},
    saved,
    settings::{self, Parameter},
};

/// Defines functions for C, and fails the build unless `shim.h` declares each with its signature.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        /// # Safety
        ///
        /// The caller must keep the promises at the top of this file.
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        const _: unsafe extern "C" fn($($type),*) $(-> $result)? = bindings::$name;
    )*};
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

fn length_or_errno(result: Result<usize>) -> c_int {
    result.map_or_else(Error::to_errno, |length| length as c_int)
}

/// Livepatch looks for a hook itself on each stack before it lets the module go. This keeps the
/// hook's last step from becoming a tail call.
fn stay_on_stack(status: c_int) -> c_int {
    compiler_fence(Ordering::SeqCst);
    status
}

impl From<cm_pv_parameter> for Parameter {
    fn from(parameter: cm_pv_parameter) -> Self {
        match parameter {
            cm_pv_parameter::CM_PV_QUOTA => Self::Quota,
            cm_pv_parameter::CM_PV_MIN_HOLD => Self::MinHold,
            cm_pv_parameter::CM_PV_DEBUG => Self::Debug,
        }
    }
}

impl From<cm_pv_listing> for Listing {
    fn from(listing: cm_pv_listing) -> Self {
        match listing {
            cm_pv_listing::CM_PV_ENTRIES => Self::Entries,
            cm_pv_listing::CM_PV_FAILURES => Self::Failures,
        }
    }
}

fn loss(fate: cm_pv_fate) -> Option<Loss> {
    match fate {
        cm_pv_fate::CM_PV_SENT => None,
        cm_pv_fate::CM_PV_RING_FULL => Some(Loss::RingFull),
        cm_pv_fate::CM_PV_TUNNEL_DOWN => Some(Loss::TunnelDown),
        cm_pv_fate::CM_PV_WRONG_PKEY => Some(Loss::Pkey),
        cm_pv_fate::CM_PV_WRONG_VLAN => Some(Loss::Vlan),
        cm_pv_fate::CM_PV_LOST_OTHERWISE => Some(Loss::Other),
    }
}

/// A file's name with a terminator.
fn c_name(name: &str) -> [c_char; bindings::CM_PV_FILE_NAME_SIZE as usize] {
    let mut chars = [0; bindings::CM_PV_FILE_NAME_SIZE as usize];
    let [room @ .., _terminator] = &mut chars;
    for (char, byte) in room.iter_mut().zip(name.bytes()) {
        *char = byte;
    }
    chars
}

// MADs.
exports! {
    fn cm_pv_on_multiplex(
        device: *mut ib_device,
        port: c_int,
        slave: c_int,
        mad: *mut ib_mad,
    ) -> c_int {
        // SAFETY: As the shim promises.
        let (shared, device, mad) =
            unsafe { (shared(), IbDevice::from_raw(device), &mut *mad.cast()) };
        // INVARIANT: These are the driver's arguments.
        let call = Outbound { device, port, slave, mad };
        stay_on_stack(handlers::handle(&shared.registry, call))
    }

    fn cm_pv_on_demux(
        device: *mut ib_device,
        port: c_int,
        slave: *mut c_int,
        mad: *mut ib_mad,
    ) -> c_int {
        // SAFETY: As the shim promises, except that `slave` may be null.
        let (shared, device, slave, mad) =
            unsafe { (shared(), IbDevice::from_raw(device), slave.as_mut(), &mut *mad.cast()) };
        // INVARIANT: These are the driver's arguments.
        let call = Inbound { device, port, slave, mad };
        stay_on_stack(handlers::handle(&shared.registry, call))
    }

    fn cm_pv_on_roce_delivery(
        device: *mut ib_device,
        port: u8,
        slave: c_int,
        mad: *mut ib_mad,
    ) -> bool {
        // SAFETY: As the shim promises.
        let (shared, device, mad) = unsafe { (shared(), IbDevice::from_raw(device), &*mad.cast()) };
        let map = shared.registry.find(device);
        map.is_none_or(|map| delivery::may_deliver(&map, port, slave, mad))
    }

    fn cm_pv_on_fate(
        device: *mut ib_device,
        port: u8,
        slave: c_int,
        outbound: bool,
        mad: *mut ib_mad,
        fate: cm_pv_fate,
    ) {
        // SAFETY: As the shim promises.
        let (shared, device, mad) = unsafe { (shared(), IbDevice::from_raw(device), &*mad.cast()) };
        if let (Some(loss), Some(map)) = (loss(fate), shared.registry.find(device)) {
            delivery::count_loss(&map, port, slave, loss, outbound, mad);
        }
    }
}

// The lives of devices and of the patch.
exports! {
    fn cm_pv_on_device_added(device: *mut ib_device) -> c_int {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        errno(shared.devices.lock().device_added(&shared.registry, device))
    }

    fn cm_pv_on_device_removed(device: *mut ib_device) {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        shared.devices.lock().device_removed(&shared.registry, device);
    }

    fn cm_pv_on_init(raw: *mut ib_device) {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(raw)) };
        let mut devices = shared.devices.lock();
        // SAFETY: This is the call that the driver meant to make.
        unsafe { bindings::cm_pv_original_init(raw) };
        devices.init(&shared.registry, device);
    }

    fn cm_pv_on_clean(raw: *mut ib_device, slave: c_int) {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(raw)) };
        let mut devices = shared.devices.lock();
        devices.clean(&shared.registry, device, slave);
        // SAFETY: This is the call that the driver meant to make.
        unsafe { bindings::cm_pv_original_clean(raw, slave) };
    }

    fn cm_pv_on_patched() {
        // SAFETY: This is a call from the shim.
        let shared = unsafe { shared() };
        shared.devices.lock().patched(&shared.registry);
    }

    fn cm_pv_on_unpatching() {
        // SAFETY: This is a call from the shim.
        let shared = unsafe { shared() };
        shared.devices.lock().unpatching(&shared.registry);
    }

    fn cm_pv_on_reset(device: *mut ib_device, slave: c_int) {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        if let (Some(map), Some(function)) = (shared.registry.find(device), Function::new(slave)) {
            map.slot().note_reset(function);
        }
    }

    fn cm_pv_on_cleanup(device: *mut ib_device) {
        // SAFETY: As the shim promises.
        let (shared, device) = unsafe { (shared(), IbDevice::from_raw(device)) };
        shared.registry.with_served(device, |served| served.clean_up());
    }
}

// Parameters and files.
exports! {
    fn cm_pv_on_tracing(enabled: bool) {
        settings::count_tracepoint(enabled);
    }

    fn cm_pv_on_set_parameter(parameter: cm_pv_parameter, value: u32) -> c_int {
        errno(Parameter::from(parameter).set(value))
    }

    fn cm_pv_on_get_parameter(parameter: cm_pv_parameter) -> u32 {
        Parameter::from(parameter).get()
    }

    fn cm_pv_on_describe_file(file: usize) -> bindings::cm_pv_file {
        File::all().nth(file).map_or_else(Default::default, |file| bindings::cm_pv_file {
            folder: c_name(file.folder()),
            name: c_name(file.name()),
            mode: file.mode(),
            in_device: file.place() != Place::Function,
            in_function: file.place() != Place::Device,
        })
    }

    fn cm_pv_on_show(
        context: *const c_void,
        function: c_int,
        file: usize,
        text: *mut c_char,
        room: usize,
    ) -> c_int {
        // SAFETY: As the shim promises. sysfs has zeroed the buffer.
        let (shared, device, text) = unsafe {
            (shared(), &*context.cast::<Device>(), slice::from_raw_parts_mut(text, room))
        };
        let (file, function) = (File::all().nth(file).ok_or(EINVAL), Function::new(function));
        length_or_errno(file.and_then(|file| file.show(&shared.registry, device, function, text)))
    }

    fn cm_pv_on_store(
        context: *const c_void,
        function: c_int,
        file: usize,
        text: *const c_char,
        len: usize,
    ) -> c_int {
        // SAFETY: As the shim promises.
        let (shared, device, text) =
            unsafe { (shared(), &*context.cast::<Device>(), slice::from_raw_parts(text, len)) };
        errno(match (File::all().nth(file), Function::new(function)) {
            (Some(file), Some(function)) => file.store(&shared.registry, device, function, text),
            _ => Err(EINVAL),
        })
    }

    fn cm_pv_on_read_saved(
        context: *const c_void,
        offset: u64,
        bytes: *mut c_char,
        room: usize,
    ) -> c_int {
        // SAFETY: As the shim promises. The buffer is initialised before it becomes a slice.
        let (device, bytes) = unsafe {
            bytes.write_bytes(0, room);
            (&*context.cast::<Device>(), slice::from_raw_parts_mut(bytes, room))
        };
        length_or_errno(saved::read(device, offset, bytes))
    }

    fn cm_pv_on_write_saved(context: *const c_void, bytes: *const c_char, len: usize) -> c_int {
        // SAFETY: As the shim promises.
        let (shared, device, bytes) =
            unsafe { (shared(), &*context.cast::<Device>(), slice::from_raw_parts(bytes, len)) };
        length_or_errno(saved::write(&shared.registry, device, bytes))
    }

    fn cm_pv_on_listing_open() -> u32 {
        // SAFETY: This is a call from the shim.
        unsafe { shared() }.registry.hand_backs()
    }

    fn cm_pv_on_listing_seek(listing: cm_pv_listing, opened_at: u32, position: *mut u64) -> c_int {
        // SAFETY: As the shim promises.
        let (shared, position) = unsafe { (shared(), &mut *position) };
        let found = listing::seek(&shared.registry, listing.into(), opened_at, position);
        found.map_or_else(Error::to_errno, c_int::from)
    }

    fn cm_pv_on_listing_show(
        listing: cm_pv_listing,
        position: u64,
        file: *mut bindings::seq_file,
    ) -> c_int {
        // SAFETY: This is a call from the shim.
        let shared = unsafe { shared() };
        // INVARIANT: As the shim promises.
        let mut file = SeqFile(file);
        errno(listing::show(&shared.registry, listing.into(), position, &mut file))
    }
}
