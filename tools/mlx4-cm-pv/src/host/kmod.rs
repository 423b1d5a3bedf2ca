// SPDX-License-Identifier: GPL-2.0

//! Finding, inserting and removing modules, with kmod's programs.

use std::ffi::OsStr;
use std::io;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure, Context, Result};

use super::{read, wait_until, Host, MODULE, POLL_INTERVAL};

/// A reader of the module's files holds it for a moment, and so does livepatch after a transition.
const RELEASE_GRACE: Duration = Duration::from_secs(5);

/// What to do about a complaint from modprobe or insmod.
const REMEDIES: [(&str, &str); 6] = [
    (
        "not found in directory",
        "install the module for this kernel; 'dkms status' shows which kernels have it",
    ),
    (
        "Key was rejected",
        "sign the module with a key that Secure Boot trusts",
    ),
    (
        "Operation not permitted",
        "sign the module if the kernel is locked down, and check module_blacklist",
    ),
    ("Invalid module format", "rebuild it for this kernel"),
    ("Exec format error", "rebuild it for this kernel"),
    (
        "Device or resource busy",
        "a livepatch holds one of its functions, or ftrace is disabled; see 'mlx4-cm-pv check'",
    ),
];

fn modinfo(host: &Host, field: &str, module: impl AsRef<OsStr>) -> Result<String> {
    let mut modinfo = Command::new(host.path("sbin/modinfo"));
    run(modinfo.args(["--field", field]).arg(module))
}

/// The file that modprobe would load, or `None` if there is none or the module is built in.
pub fn installed(host: &Host, name: &str) -> Result<Option<PathBuf>> {
    match modinfo(host, "filename", name) {
        Ok(path) => Ok(path.starts_with('/').then(|| path.into())),
        Err(error) if error.is::<io::Error>() => Err(error),
        Err(_) => Ok(None),
    }
}

/// The name on the key that signed a module, if kmod was built to read it.
pub fn signer(host: &Host, file: &Path) -> Option<String> {
    let signer = modinfo(host, "signer", path::absolute(file).ok()?).ok()?;
    (!signer.is_empty()).then_some(signer)
}

/// Waits for anyone else's insmod or rmmod, during which the module's files tell half the truth.
pub fn settle(host: &Host, timeout: Duration) -> Result<()> {
    let state = host.module().join("initstate");
    ensure!(
        wait_until(timeout, || read(&state)
            .map_or(true, |state| state == "live")),
        "something else is loading or removing {MODULE}; try again when it has finished"
    );
    Ok(())
}

/// Inserts `file`, or else the installed module.
pub fn insert(host: &Host, file: Option<&Path>, parameters: &[String]) -> Result<()> {
    let mut modprobe = Command::new(host.path("sbin/modprobe"));
    let Some(file) = file else {
        return run(modprobe.arg(MODULE).args(parameters)).map(drop);
    };
    // Unlike insmod, modprobe would have loaded these by itself.
    run(modprobe.args(["--all", "mlx4_core", "ib_core"]))?;
    let mut insmod = Command::new(host.path("sbin/insmod"));
    run(insmod.arg(path::absolute(file)?).args(parameters)).map(drop)
}

/// Removes the module, if it is there, once it has handed its devices back.
pub fn remove(host: &Host) -> Result<()> {
    let start = Instant::now();
    while host.is_loaded() {
        match remove_if_unused(host) {
            Ok(true) => break,
            Ok(false) => {}
            // Someone has taken hold of it since, or has removed it.
            Err(error) if is_in_use(&error) || !host.is_loaded() => {}
            Err(error) => return Err(error),
        }
        ensure!(
            start.elapsed() < RELEASE_GRACE,
            "the C code serves, but {MODULE} is in use; stop tracing it, close its debugfs file \
             and try again"
        );
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn remove_if_unused(host: &Host) -> Result<bool> {
    // While someone else removes the module, the count is -1 or gone.
    let is_unused = read(&host.module().join("refcnt")).is_ok_and(|count| count == "0");
    if is_unused {
        run(Command::new(host.path("sbin/rmmod")).arg(MODULE))?;
    }
    Ok(is_unused)
}

/// rmmod's own check gives the first wording, and the kernel's the second.
fn is_in_use(error: &anyhow::Error) -> bool {
    let complaint = error.to_string();
    complaint.contains("is in use") || complaint.contains("temporarily unavailable")
}

/// Runs one of kmod's programs. Its complaint, on one line, is the error.
fn run(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let ended = (command.env("LC_ALL", "C").output())
        .with_context(|| format!("install kmod: cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    match complaint.lines().last() {
        _ if ended.status.success() => Ok(String::from_utf8_lossy(&ended.stdout).trim().into()),
        Some(line) => bail!("{line}"),
        None => bail!("{} failed ({})", program.display(), ended.status),
    }
}

/// Adds the kernel's own words, or else the usual remedy, to a failure to load.
pub fn explain(error: &anyhow::Error, log: &[String]) -> anyhow::Error {
    let complaint = format!("{error:#}");
    let remedy = REMEDIES.iter().find(|(sign, _)| complaint.contains(sign));
    match (log.last(), remedy) {
        (Some(cause), _) => anyhow!("{complaint} ({cause})"),
        (None, Some((_, remedy))) => anyhow!("{complaint}; {remedy}"),
        (None, None) => anyhow!("{complaint}; see dmesg"),
    }
}
