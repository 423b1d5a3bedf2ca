// SPDX-License-Identifier: GPL-2.0

//! Fails the allocations of each call, on a kernel with fault injection.

use std::{fs::File, os::unix::fs::FileExt, slice};

use anyhow::{bail, ensure, Context, Result};
use standin::{Call, Device};

/// More allocations than any one call makes.
const MOST_ALLOCATIONS: u32 = 100;

pub struct Starver {
    make_it_fail: File,
    fail_nth: File,
    /// How often a MAD was dropped for lack of memory.
    pub refusals: u64,
}

impl Starver {
    pub fn new() -> Result<Self> {
        let open = |name| {
            let path = format!("/proc/thread-self/{name}");
            let file = File::options().write(true).open(&path);
            file.with_context(|| format!("{path}; starve=yes needs the debug kernel"))
        };
        Ok(Self {
            make_it_fail: open("make-it-fail")?,
            fail_nth: open("fail-nth")?,
            refusals: 0,
        })
    }

    pub fn batch(&mut self, device: &Device, calls: &mut [Call]) -> Result<()> {
        calls
            .iter_mut()
            .try_for_each(|call| self.call(device, call))
    }

    /// Fails all of the call's allocations, then its first, its second and so on, until it passes.
    fn call(&mut self, device: &Device, call: &mut Call) -> Result<()> {
        let original = call.clone();
        for nth in 0..=MOST_ALLOCATIONS {
            let (switch, value) = match nth {
                0 => (&self.make_it_fail, 1),
                _ => (&self.fail_nth, nth),
            };
            switch.write_at(value.to_string().as_bytes(), 0)?;
            let result = device.batch(slice::from_mut(call));
            switch.write_at(b"0", 0)?;
            result?;
            if call.status != -libc::ENOMEM {
                return Ok(());
            }
            ensure!(call.mad == original.mad, "a refused MAD was changed");
            self.refusals += 1;
            *call = original.clone();
        }
        bail!("a MAD is still refused with memory to be had")
    }
}
