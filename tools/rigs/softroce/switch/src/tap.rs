// SPDX-License-Identifier: GPL-2.0

//! TAP devices and waiting for them: all of the switch's unsafe code.

use anyhow::{ensure, Context, Result};
use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
    time::Instant,
};

/// A network interface that lasts as long as this handle, in whichever namespace it is moved to.
pub struct Tap(File);

impl Tap {
    pub fn create(name: &str) -> Result<Self> {
        ensure!(
            (1..libc::IFNAMSIZ).contains(&name.len()),
            "'{name}' is no interface name, which has 1 to 15 bytes"
        );
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/net/tun")
            .context("cannot open /dev/net/tun")?;

        // SAFETY: `ifreq` holds integers and a raw pointer, for all of which zero is valid.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        for (slot, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
            *slot = byte as _;
        }
        request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as _;
        // SAFETY: TUNSETIFF reads and writes one `ifreq`, which is borrowed for the call.
        if unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &mut request) } < 0 {
            return Err(io::Error::last_os_error()).context(format!("cannot create {name}"));
        }
        Ok(Self(file))
    }

    /// The next frame that the interface sent, if there is one.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> io::Result<Option<&'a [u8]>> {
        match (&self.0).read(buffer) {
            Ok(length) => Ok(Some(&buffer[..length])),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Hands a frame to the interface. One that is down loses it.
    pub fn send(&self, frame: &[u8]) -> io::Result<()> {
        match (&self.0).write(frame) {
            Err(error) if error.raw_os_error() != Some(libc::EIO) => Err(error),
            _ => Ok(()),
        }
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until a file can be read or `deadline` passes, and says of each file whether it can.
pub fn wait(files: &[BorrowedFd<'_>], deadline: Option<Instant>) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = files
        .iter()
        .map(|file| libc::pollfd {
            fd: file.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        })
        .collect();
    let milliseconds = deadline.map_or(-1, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now());
        i32::try_from(left.as_micros().div_ceil(1000)).unwrap_or(i32::MAX)
    });
    // SAFETY: The pointer and the length describe `polled`, which is borrowed for the call.
    if unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, milliseconds) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(polled.iter().map(|file| file.revents != 0).collect())
}
