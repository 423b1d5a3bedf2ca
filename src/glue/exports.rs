// SPDX-License-Identifier: GPL-2.0

//! The Rust half of `shim/shim.h`: every way that the kernel calls into the module.
//!
//! The shim calls these only with a device that is alive, with pointers that are valid for the
//! call and, the parameters and tracing apart, while [`Hooks`] exists.

use core::{
    ptr,
    sync::atomic::{AtomicPtr, Ordering},
};

use kernel::{
    bindings,
    error::to_result,
    ffi::{c_char, c_int},
    prelude::*,
    seq_file::SeqFile,
};

use super::{
    shim::{self, Device},
    IbDevice, MadBytes, Original, Patched,
};
use crate::{
    handlers::{handle, Inbound, Outbound},
    inspect,
    protocol::Function,
    registry::Registry,
    settings,
};

static REGISTRY: AtomicPtr<Registry> = AtomicPtr::new(ptr::null_mut());

/// Connects the registry to the kernel, for as long as it lives. The module has one.
pub(crate) struct Hooks {
    _registry: Pin<KBox<Registry>>,
}

impl Hooks {
    /// Nothing may fail after this: livepatch pins the module until its patch is disabled, which
    /// is what lets the result be dropped.
    pub(crate) fn install(registry: Pin<KBox<Registry>>) -> Result<Self> {
        // Registering orders this store before any call.
        REGISTRY.store(ptr::from_ref(&*registry).cast_mut(), Ordering::Relaxed);
        // SAFETY: The registry is there for the calls that this starts.
        to_result(unsafe { shim::cm_pv_client_register() })?;
        // SAFETY: Likewise.
        unsafe { shim::cm_pv_debugfs_add() };
        let hooks = Self {
            _registry: registry,
        };
        // SAFETY: Likewise, and every device is known before the patch can call about it.
        to_result(unsafe { shim::cm_pv_patch_enable() })?;
        Ok(hooks)
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        // SAFETY: `install` made both. Each waits for its calls, and removing the devices stops
        // their work and files, so none is left to see the registry go.
        unsafe {
            shim::cm_pv_debugfs_remove();
            shim::cm_pv_client_unregister();
        }
    }
}

#[inline(always)]
fn registry<'call>() -> &'call Registry {
    // SAFETY: Only the functions below get here, which the shim calls while `Hooks` owns it.
    unsafe { &*REGISTRY.load(Ordering::Relaxed) }
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

#[no_mangle]
extern "C" fn cm_pv_on_multiplex(
    device: Device,
    port: c_int,
    slave: c_int,
    mad: &mut MadBytes,
) -> c_int {
    handle(registry, Original(device), Outbound { port, slave }, mad)
}

#[no_mangle]
extern "C" fn cm_pv_on_demux(
    device: Device,
    port: c_int,
    slave: Option<&mut c_int>,
    mad: &mut MadBytes,
) -> c_int {
    handle(registry, Original(device), Inbound { port, slave }, mad)
}

#[no_mangle]
extern "C" fn cm_pv_on_init(device: Device) {
    // SAFETY: This is the argument that the driver meant for it.
    let original = || unsafe { shim::cm_pv_original_init(device) };
    registry().init(IbDevice(device), original);
}

#[no_mangle]
extern "C" fn cm_pv_on_clean(device: Device, slave: c_int) {
    // SAFETY: These are the arguments that the driver meant for it.
    let original = || unsafe { shim::cm_pv_original_clean(device, slave) };
    registry().clean(IbDevice(device), slave, original);
}

#[no_mangle]
extern "C" fn cm_pv_on_patched() {
    registry().attach(Patched(()));
}

#[no_mangle]
extern "C" fn cm_pv_on_unpatching() {
    registry().detach();
}

#[no_mangle]
extern "C" fn cm_pv_on_device_added(device: Device) -> c_int {
    errno(registry().add(IbDevice(device)))
}

#[no_mangle]
extern "C" fn cm_pv_on_device_removed(device: Device) {
    registry().remove(IbDevice(device));
}

#[no_mangle]
extern "C" fn cm_pv_on_reset(slot: usize, slave: c_int) {
    if let (Some(slot), Some(function)) = (registry().slots().get(slot), Function::new(slave)) {
        slot.note_reset(function);
    }
}

#[no_mangle]
extern "C" fn cm_pv_on_cleanup(slot: usize) {
    if let Some(slot) = registry().slots().get(slot) {
        slot.clean_up();
    }
}

#[no_mangle]
extern "C" fn cm_pv_on_tracing(enabled: bool) {
    settings::count_tracepoint(enabled);
}

/// # Safety
///
/// `text` must be a C string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: As the caller promises.
    unsafe { CStr::from_char_ptr(text) }.to_bytes()
}

/// # Safety
///
/// `path` must be a C string.
#[no_mangle]
unsafe extern "C" fn cm_pv_read_file(
    device: Device,
    function: c_int,
    path: *const c_char,
    value: *mut u64,
) -> c_int {
    // SAFETY: As the caller promises.
    let path = unsafe { bytes(path) };
    let read = inspect::read(registry(), IbDevice(device), Function::new(function), path);
    // SAFETY: The shim's pointers are valid for the call.
    errno(read.map(|read| unsafe { value.write(read) }))
}

/// # Safety
///
/// `path` and `text` must be C strings.
#[no_mangle]
unsafe extern "C" fn cm_pv_write_file(
    device: Device,
    function: c_int,
    path: *const c_char,
    text: *const c_char,
) -> c_int {
    // SAFETY: As the caller promises.
    let (path, text) = unsafe { (bytes(path), bytes(text)) };
    let function = Function::new(function).ok_or(EINVAL);
    errno(function.and_then(|it| inspect::write(registry(), IbDevice(device), it, path, text)))
}

/// # Safety
///
/// `name` must be a C string.
#[no_mangle]
unsafe extern "C" fn cm_pv_set_parameter(name: *const c_char, value: u32) -> c_int {
    // SAFETY: As the caller promises.
    errno(settings::set(unsafe { bytes(name) }, value))
}

/// # Safety
///
/// `name` must be a C string.
#[no_mangle]
unsafe extern "C" fn cm_pv_get_parameter(name: *const c_char) -> u32 {
    // SAFETY: As the caller promises.
    settings::get(unsafe { bytes(name) })
}

#[no_mangle]
extern "C" fn cm_pv_seek_page(position: &mut u64) -> bool {
    let found = inspect::seek_page(registry(), *position);
    found.map(|found| *position = found).is_some()
}

/// # Safety
///
/// `file` must be the caller's alone for the call.
#[no_mangle]
unsafe extern "C" fn cm_pv_show_page(file: *mut bindings::seq_file, position: u64) {
    // SAFETY: As the caller promises.
    inspect::show_page(registry(), position, unsafe { SeqFile::from_raw(file) });
}
