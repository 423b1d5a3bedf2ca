// SPDX-License-Identifier: GPL-2.0

//! The lock of a device's slot.

pub(crate) use kernel::sync::{Mutex as LeanMutex, MutexGuard as LeanGuard};
