// SPDX-License-Identifier: GPL-2.0

//! Loads and removes the module.
//!
//! This makes the system calls itself: a guest that skips idle time would leap ahead while it
//! reads `insmod` from the host.

use crate::script::{Change, Server};
use std::process::Command;
use std::{fs, io};

/// The code that serves now.
pub fn server() -> Server {
    match fs::read("/sys/module/mlx4_cm_pv/enabled").as_deref() {
        Ok(b"1\n") => Server::Module,
        _ => Server::CCode,
    }
}

pub struct Loader<'a> {
    pub module: Option<&'a [u8]>,
}

impl Loader<'_> {
    pub fn make(&self, change: Change) -> io::Result<()> {
        match change {
            Change::Attach | Change::Detach => self.switch_to(change.after()),
            Change::Upgrade => upgrade(self.module()?),
        }
    }

    fn module(&self) -> io::Result<&[u8]> {
        let missing = || io::Error::other("attach, detach and upgrade need --module mlx4_cm_pv.ko");
        self.module.ok_or_else(missing)
    }

    pub fn switch_to(&self, wanted: Server) -> io::Result<()> {
        if server() == wanted {
            return Ok(());
        }
        // Also needed to detach, since the module must come back afterwards.
        let module = self.module()?;
        let (verb, result) = match wanted {
            Server::Module => ("load", load(module)),
            Server::CCode => ("remove", remove()),
        };
        result.map_err(|error| io::Error::other(format!("cannot {verb} the module: {error}")))
    }
}

fn upgrade(module: &[u8]) -> io::Result<()> {
    let copy = format!("/run/scenario-{}.ko", std::process::id());
    fs::write(&copy, module)?;
    // rmmod looks for a file of the module's name, and the checkout is on the host.
    let command = Command::new("mlx4-cm-pv")
        .current_dir("/run")
        .args(["upgrade", "--module", &copy])
        .output();
    fs::remove_file(&copy)?;
    let cause = match command {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => format!("mlx4-cm-pv: {error}"),
    };
    Err(io::Error::other(format!(
        "cannot upgrade the module: {cause}"
    )))
}

fn load(module: &[u8]) -> io::Result<()> {
    let (image, length, parameters) = (module.as_ptr(), module.len(), c"".as_ptr());
    // SAFETY: `image` is readable for `length` bytes, and `parameters` is a C string.
    check(unsafe { libc::syscall(libc::SYS_init_module, image, length, parameters) })
}

fn remove() -> io::Result<()> {
    let name = c"mlx4_cm_pv".as_ptr();
    // SAFETY: `name` is a C string.
    check(unsafe { libc::syscall(libc::SYS_delete_module, name, libc::O_NONBLOCK) })
}

fn check(status: libc::c_long) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
