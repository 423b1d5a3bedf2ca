// SPDX-License-Identifier: GPL-2.0

//! Where the kernel keeps its files, and how to read and write them.

pub mod kernel_log;
pub mod kmod;
pub mod livepatch;
pub mod lock;
pub mod module_file;
pub mod pci;
pub mod switch;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub const MODULE: &str = "mlx4_cm_pv";
pub const NOT_LOADED: &str = "mlx4_cm_pv is not loaded; run 'mlx4-cm-pv load'";

/// The file that lists the saved state.
pub const MANIFEST: &str = "manifest.json";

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

    /// A number that differs each time that the module is loaded.
    pub fn instance(&self) -> Option<u64> {
        inode(&self.module())
    }

    /// The command's own files, which a reboot clears.
    pub fn runtime(&self) -> PathBuf {
        self.path("run/mlx4-cm-pv")
    }

    /// Where one module's state waits for the next.
    pub fn saved_state(&self) -> PathBuf {
        self.runtime().join("saved")
    }

    /// Whether an upgrade is under way, or was cut short.
    pub fn is_upgrading(&self) -> bool {
        self.saved_state().join(MANIFEST).exists()
    }

    /// The kernel has this setting in its first network namespace only. Unlike the first process's
    /// namespace, it tells the truth in a container, and anyone may look.
    pub fn is_in_other_namespace(&self) -> bool {
        let settings = self.path("proc/sys/net/core");
        settings.is_dir() && !settings.join("netdev_max_backlog").exists()
    }

    /// One of the settings in `/proc/sys/kernel`.
    pub fn sysctl(&self, name: &str) -> Option<String> {
        read(&self.path("proc/sys/kernel").join(name)).ok()
    }

    /// The directory of all RDMA devices.
    pub fn rdma_devices(&self) -> PathBuf {
        self.path("sys/class/infiniband")
    }

    /// The bytes that can be had without swapping.
    pub fn available_memory(&self) -> Result<u64> {
        let text = read(&self.path("proc/meminfo"))?;
        let line = text
            .lines()
            .find_map(|line| line.strip_prefix("MemAvailable:"));
        let kib = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
        Ok(kib.context("/proc/meminfo has no MemAvailable")? * 1024)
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

/// Polls until `condition` holds, and says whether it did in time.
pub fn wait_until(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= timeout {
            return false;
        }
        sleep(POLL_INTERVAL);
    }
    true
}

pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

pub fn read_number(path: &Path) -> Result<u64> {
    let text = read(path)?;
    text.parse()
        .ok()
        .with_context(|| format!("{} holds {text:?}, not a number", path.display()))
}

/// Turns a file's absence into `None`.
pub fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if is_kind(&error, ErrorKind::NotFound) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Reads a file that anyone may have made, and which should have at most `mib` MiB.
pub fn read_within(path: &Path, mib: u64) -> Result<Vec<u8>> {
    let name = path.display();
    let cannot_read = || format!("cannot read {name}");
    // Opening a FIFO would wait for its writer.
    let metadata = fs::metadata(path).with_context(cannot_read)?;
    ensure!(metadata.is_file(), "{name} is not a regular file");
    ensure!(metadata.len() <= mib << 20, "{name} is over {mib} MiB");
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(mib << 20).read_to_end(&mut bytes))
        .with_context(cannot_read)?;
    Ok(bytes)
}

/// Replaces a file in one step, so that nobody reads half of it. `mode` is subject to the umask.
pub fn replace<T>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut BufWriter<&File>) -> Result<T>,
) -> Result<T> {
    let attempt = || -> Result<T> {
        // The draft is a new file with a random name, so no link can lie in wait for it.
        let draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(path))?;
        let mut writer = BufWriter::with_capacity(1 << 16, draft.as_file());
        let result = fill(&mut writer)?;
        writer.into_inner().map_err(io::Error::from)?.sync_all()?;
        draft.persist(path).map_err(io::Error::from)?;
        Ok(result)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Sysfs numbers its directories in the order in which they are made.
pub fn inode(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| metadata.ino())
}

/// Writes to an attribute, never creating a file.
pub fn write(path: &Path, value: &str) -> Result<()> {
    OpenOptions::new()
        .write(true)
        .truncate(true)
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
