// SPDX-License-Identifier: GPL-2.0

//! Reads and writes of the module's parameters and files.

use core::slice;

use kernel::{
    ffi::{c_char, c_int, c_void},
    prelude::*,
};

use super::{errno, shared};
use crate::{
    bindings::{
        raw::{self, cm_pv_listing, cm_pv_parameter},
        SeqFile,
    },
    card::Cards,
    files::{
        listing::{self, Listing},
        saved,
        sysfs::{self, File, Line},
        Subject,
    },
    protocol::Function,
    settings::{self, Parameter},
};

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

fn length_or_errno(result: Result<usize>) -> c_int {
    result.map_or_else(Error::to_errno, |length| length as c_int)
}

/// A file's name with a terminator.
fn c_name(name: &str) -> [c_char; raw::CM_PV_FILE_NAME_SIZE as usize] {
    let mut chars = [0; raw::CM_PV_FILE_NAME_SIZE as usize];
    let [room @ .., _terminator] = &mut chars;
    for (char, byte) in room.iter_mut().zip(name.bytes()) {
        *char = byte;
    }
    chars
}

fn file_numbered(number: usize) -> Result<File> {
    Ok(sysfs::all().nth(number).ok_or(EINVAL)?.file)
}

/// Puts a line and its end in `out`, and returns their length.
fn emit(line: &Line, out: &mut [u8]) -> Result<usize> {
    let line = line.as_str().as_bytes();
    let Some([text @ .., end]) = out.get_mut(..=line.len()) else {
        return Err(EINVAL);
    };
    text.copy_from_slice(line);
    *end = b'\n';
    Ok(line.len() + 1)
}

// Below /sys/module.
exports! {
    fn cm_pv_on_is_enabled() -> bool {
        // SAFETY: The result is used only within this call from the shim.
        unsafe { shared() }.lifecycle.lock().is_enabled()
    }

    fn cm_pv_on_set_enabled(enabled: bool) -> c_int {
        // SAFETY: The result is used only within this call from the shim.
        errno(unsafe { shared() }.set_enabled(enabled))
    }

    fn cm_pv_on_default_quota() {
        settings::clear_quota_override();
    }

    fn cm_pv_on_quota_override() -> u32 {
        settings::quota_override().unwrap_or(0)
    }

    fn cm_pv_on_set_parameter(parameter: cm_pv_parameter, value: u32) -> c_int {
        errno(Parameter::from(parameter).set(value))
    }

    fn cm_pv_on_get_parameter(parameter: cm_pv_parameter) -> u32 {
        Parameter::from(parameter).get()
    }
}

/// # Safety
///
/// `'a` must be within a call from the shim that was given `context`.
unsafe fn open<'a>(context: *const c_void) -> (&'a Cards, &'a Subject) {
    // SAFETY: A directory's context is its `Subject`, which it keeps until its files' calls end.
    unsafe { (&shared().cards, &*context.cast()) }
}

// A device's directory in sysfs.
exports! {
    fn cm_pv_on_describe_file(file: usize) -> raw::cm_pv_file {
        sysfs::all().nth(file).map_or_else(Default::default, |listed| raw::cm_pv_file {
            folder: c_name(listed.folder),
            name: c_name(listed.name),
            mode: listed.mode,
            in_device: !matches!(listed.file, File::Function(_)),
            in_function: !matches!(listed.file, File::Device(_)),
        })
    }

    fn cm_pv_on_show(
        context: *const c_void,
        function: c_int,
        file: usize,
        text: *mut c_char,
        room: usize,
    ) -> c_int {
        // SAFETY: The shim passes the context of the file that this call is for.
        let (cards, subject) = unsafe { open(context) };
        // SAFETY: sysfs lends a zeroed buffer of that size for this call.
        let out = unsafe { slice::from_raw_parts_mut(text, room) };
        let line = file_numbered(file)
            .and_then(|file| file.show(cards, subject, Function::new(function)));
        length_or_errno(line.and_then(|line| emit(&line, out)))
    }

    fn cm_pv_on_store(
        context: *const c_void,
        function: c_int,
        file: usize,
        text: *const c_char,
        len: usize,
    ) -> c_int {
        // SAFETY: The shim passes the context of the file that this call is for.
        let (cards, subject) = unsafe { open(context) };
        // SAFETY: sysfs lends that many bytes for this call.
        let text = unsafe { slice::from_raw_parts(text, len) };
        let card = cards.find(subject.device());
        errno(match (file_numbered(file), Function::new(function), card) {
            (Ok(File::Function(file)), Some(function), Some(card)) => {
                file.store(card, function, text)
            }
            _ => Err(EINVAL),
        })
    }

    fn cm_pv_on_read_saved(
        context: *const c_void,
        offset: u64,
        bytes: *mut c_char,
        room: usize,
    ) -> c_int {
        // SAFETY: The shim passes the context of the file that this call is for.
        let (cards, subject) = unsafe { open(context) };
        // SAFETY: sysfs lends a buffer of that size, which is zeroed before it becomes a slice.
        let out = unsafe {
            bytes.write_bytes(0, room);
            slice::from_raw_parts_mut(bytes, room)
        };
        length_or_errno(saved::read(cards, subject, offset, out))
    }

    fn cm_pv_on_write_saved(context: *const c_void, bytes: *const c_char, len: usize) -> c_int {
        // SAFETY: The shim passes the context of the file that this call is for.
        let (cards, subject) = unsafe { open(context) };
        // SAFETY: sysfs lends that many bytes for this call.
        let bytes = unsafe { slice::from_raw_parts(bytes, len) };
        length_or_errno(saved::write(cards, subject, bytes))
    }
}

// The listings in debugfs.
exports! {
    fn cm_pv_on_listing_open() -> u32 {
        // SAFETY: The result is used only within this call from the shim.
        unsafe { shared() }.cards.hand_backs()
    }

    fn cm_pv_on_listing_seek(listing: cm_pv_listing, opened_at: u32, position: *mut u64) -> c_int {
        // SAFETY: The shim lends the position, which the open file's mutex guards, for this call.
        let (shared, position) = unsafe { (shared(), &mut *position) };
        let found = listing::seek(&shared.cards, listing.into(), opened_at, position);
        found.map_or_else(Error::to_errno, c_int::from)
    }

    fn cm_pv_on_listing_show(
        listing: cm_pv_listing,
        position: u64,
        file: *mut raw::seq_file,
    ) -> c_int {
        // SAFETY: The shim calls this from the file's `show`, and neither result outlives the call.
        let (shared, mut file) = unsafe { (shared(), SeqFile::new(file)) };
        errno(listing::show(&shared.cards, listing.into(), position, &mut file))
    }
}
