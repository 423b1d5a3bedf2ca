// SPDX-License-Identifier: GPL-2.0

//! What this crate uses of C: `helpers.c`, and exports that are the same in every kernel.

#![allow(non_camel_case_types)]

use core::mem::MaybeUninit;

use crate::ffi::{c_char, c_int, c_void};

// From `constants.c`.
include!(env!("CONSTANTS"));

#[repr(C, align(8))]
pub struct mutex(MaybeUninit<[u8; MUTEX_SIZE as usize]>);

#[repr(C, align(8))]
pub struct lock_class_key(pub [u8; LOCK_CLASS_KEY_SIZE as usize]);

extern "C" {
    pub static mut jiffies_64: u64;

    pub fn get_random_u64() -> u64;
    pub(crate) fn kvfree(memory: *const c_void);
    /// Only without lockdep, which makes a macro of it.
    pub(crate) fn mutex_lock(lock: *mut mutex);
    pub(crate) fn mutex_unlock(lock: *mut mutex);

    pub(crate) fn cm_pv_compat_alloc(size: usize, flags: u32, may_vmalloc: bool) -> *mut c_void;
    pub(crate) fn cm_pv_compat_mutex_init(
        lock: *mut mutex,
        name: *const c_char,
        key: *mut lock_class_key,
    );
    pub(crate) fn cm_pv_compat_mutex_lock(lock: *mut mutex);
    pub(crate) fn cm_pv_compat_print(level: c_int, text: *const c_char, length: c_int);
}
