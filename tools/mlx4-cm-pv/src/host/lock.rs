// SPDX-License-Identifier: GPL-2.0

//! Lets one command at a time change the module or the settings.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use rustix::fs::{flock, FlockOperation};
use rustix::io::{fcntl_setfd, Errno, FdFlags};

use super::{Host, POLL_INTERVAL};

/// For the verbs that have no `--timeout`. udev allows its programs three minutes.
pub const PATIENCE: Duration = Duration::from_secs(150);

pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn take(host: &Host, timeout: Duration) -> Result<Self> {
        let cannot_lock = || format!("cannot lock {}", host.runtime().display());
        let file = open(host).with_context(cannot_lock)?;
        let start = Instant::now();
        loop {
            match flock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) => {}
                outcome => break outcome.with_context(cannot_lock)?,
            }
            ensure!(
                start.elapsed() < timeout,
                "another mlx4-cm-pv is changing the module; try again when it has finished"
            );
            sleep(POLL_INTERVAL);
        }
        Ok(Self { _file: file })
    }
}

fn open(host: &Host) -> io::Result<File> {
    let directory = host.runtime();
    (DirBuilder::new().recursive(true).mode(0o755)).create(&directory)?;
    // Whoever could read the file could hold the lock.
    let mut options = OpenOptions::new();
    let file = (options.create(true).append(true).mode(0o600)).open(directory.join("lock"))?;
    // An insmod that outlives a killed command then keeps the next one waiting.
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file)
}
