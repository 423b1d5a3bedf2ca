// SPDX-License-Identifier: GPL-2.0

//! Where the kernel keeps its files, and how to read and write them.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};

pub const MODULE: &str = "mlx4_cm_pv";
pub const NOT_LOADED: &str = "mlx4_cm_pv is not loaded; run 'mlx4-cm-pv load'";

pub struct Host {
    root: PathBuf,
}

impl Host {
    pub fn new(root: &Path) -> Result<Self> {
        let sys = root.join("sys");
        ensure!(
            sys.join("module").is_dir(),
            "{} is not sysfs; mount it, or correct --root",
            sys.display()
        );
        Ok(Self { root: root.into() })
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn module(&self) -> PathBuf {
        self.path("sys/module").join(MODULE)
    }

    pub fn is_loaded(&self) -> bool {
        self.module().is_dir()
    }

    pub fn require_loaded(&self) -> Result<()> {
        ensure!(self.is_loaded(), NOT_LOADED);
        Ok(())
    }

    /// Refuses a privileged verb before it has asked or changed anything.
    pub fn require_root(&self, verb: &str) -> Result<()> {
        // A process's directory belongs to its effective user. Without it, let the kernel judge.
        let user = fs::metadata(self.path("proc/self")).map_or(0, |process| process.uid());
        ensure!(user == 0, "'{verb}' needs root; run it with sudo");
        Ok(())
    }
}

pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // A task can give itself a name that is not UTF-8.
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

pub fn read_number(path: &Path) -> Result<u64> {
    let text = read(path)?;
    text.parse()
        .ok()
        .with_context(|| format!("{} holds {text:?}, not a number", path.display()))
}

/// Writes to an attribute, never creating a file.
pub fn write(path: &Path, value: &str) -> Result<()> {
    OpenOptions::new()
        .write(true)
        .open(path)
        .and_then(|mut file| file.write_all(value.as_bytes()))
        .with_context(|| format!("cannot write {value} to {}", path.display()))
}

/// The names in a directory, with mlx4_2 before mlx4_10.
pub fn list(directory: &Path) -> Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    let mut names: Vec<String> = fs::read_dir(directory)
        .and_then(|entries| entries.map(name).collect())
        .with_context(|| format!("cannot list {}", directory.display()))?;
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    Ok(names)
}

/// The last component of a symbolic link's target.
pub fn link_name(link: &Path) -> Option<String> {
    let target = fs::read_link(link).ok()?;
    Some(target.file_name()?.to_string_lossy().into())
}

pub fn is_kind(error: &anyhow::Error, kind: ErrorKind) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == kind)
}

pub fn is_errno(error: &anyhow::Error, errno: i32) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.raw_os_error() == Some(errno))
}

/// Whether a file was removed before it was opened, or while it was open.
pub fn has_vanished(error: &anyhow::Error) -> bool {
    is_kind(error, ErrorKind::NotFound) || is_errno(error, libc::ENODEV)
}
