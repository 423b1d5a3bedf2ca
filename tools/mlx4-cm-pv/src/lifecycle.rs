// SPDX-License-Identifier: GPL-2.0

//! The `load` and `unload` verbs. Each picks up from whatever state an earlier run left.

use std::path::{self, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure, Context, Result};
use clap::ArgMatches;
use serde_json::json;

use crate::cli::required;
use crate::host::{read_number, Host, MODULE};
use crate::kernel_log::KernelLog;
use crate::livepatch::{set_enabled, wait_for, Patch, POLL_INTERVAL};
use crate::snapshot::{Device, Snapshot};
use crate::{status, Output};

/// Livepatch drops its reference from a work item, shortly after the transition.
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
        "try again when the other livepatch's transition has finished",
    ),
];

fn timeout(args: &ArgMatches) -> Duration {
    Duration::from_secs((*required::<u32>(args, "timeout")).into())
}

pub fn load(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    host.require_root("load")?;
    let file = args.get_one::<PathBuf>("module");
    if let Some(file) = file {
        ensure!(file.is_file(), "there is no module at {}", file.display());
    }
    let parameters: Vec<&String> = args.get_many("parameter").unwrap_or_default().collect();
    let mut log = KernelLog::follow(host);

    match Patch::read(host)? {
        Patch::Disabled => {
            remove(host)?;
            insert(host, file, &parameters).map_err(|error| explain(&error, &log.news()))?;
        }
        _ if !parameters.is_empty() => bail!(
            "{MODULE} is loaded already; change its parameters in {}",
            host.module().join("parameters").display()
        ),
        Patch::Disabling => set_enabled(host, true)?,
        Patch::Enabling | Patch::Enabled => {}
    }
    wait_for(host, Patch::Enabled, timeout(args))?;

    let snapshot = Snapshot::take(host, None)?;
    let mut lines = log.news();
    let mut json = status::json(&snapshot);
    json["log"] = json!(lines);
    lines.extend(snapshot.devices.iter().map(status::summary));
    if snapshot.devices.is_empty() {
        lines.push(format!("{MODULE} is loaded and waits for an mlx4 device"));
    }
    output.report(&lines.join("\n"), &json)?;
    ensure!(
        !snapshot.devices.iter().any(Device::has_failed),
        "the module is loaded, but could not take over every device"
    );
    Ok(())
}

pub fn unload(host: &Host, args: &ArgMatches, output: &mut Output) -> Result<()> {
    host.require_root("unload")?;
    if !host.is_loaded() {
        return output.report(
            &format!("{MODULE} is not loaded; there is nothing to do"),
            &json!({ "unloaded": false, "log": [] }),
        );
    }
    let mut log = KernelLog::follow(host);
    if matches!(Patch::read(host)?, Patch::Enabled | Patch::Enabling) {
        set_enabled(host, false)?;
    }
    // Entries go back as the transition starts. Read about it before a busy log wraps.
    let mut lines = log.news();
    let outcome = wait_for(host, Patch::Disabled, timeout(args)).and_then(|()| remove(host));
    lines.extend(log.news());

    let json = json!({ "unloaded": outcome.is_ok(), "log": lines });
    let lost = lines
        .iter()
        .any(|line| line.contains("could not take back"));
    if outcome.is_ok() {
        lines.push(format!("{MODULE} is unloaded; the C code serves"));
    }
    if output.json || !lines.is_empty() {
        output.report(&lines.join("\n"), &json)?;
    }
    outcome?;
    ensure!(
        !lost,
        "some entries were lost; their connections will time out when they disconnect"
    );
    Ok(())
}

fn insert(host: &Host, file: Option<&PathBuf>, parameters: &[&String]) -> Result<()> {
    let mut modprobe = Command::new(host.path("sbin/modprobe"));
    let Some(file) = file else {
        return run(modprobe.arg(MODULE).args(parameters));
    };
    // Unlike insmod, modprobe would have loaded these by itself.
    run(modprobe.args(["--all", "mlx4_core", "ib_core"]))?;
    let mut insmod = Command::new(host.path("sbin/insmod"));
    run(insmod.arg(path::absolute(file)?).args(parameters))
}

/// Removes the module, if it is there, once its patch is disabled.
fn remove(host: &Host) -> Result<()> {
    let start = Instant::now();
    while host.is_loaded() {
        if read_number(&host.module().join("refcnt"))? == 0 {
            match run(Command::new(host.path("sbin/rmmod")).arg(MODULE)) {
                // A reader has opened its debugfs file since.
                Err(error) if is_in_use(&error) => {}
                removed => return removed,
            }
        }
        ensure!(
            start.elapsed() < RELEASE_GRACE,
            "the C code serves, but {MODULE} is in use; close its debugfs file, stop tracing it \
             and try again (after a forced transition it stays until the next boot)"
        );
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// rmmod's own check gives the first wording, and the kernel's the second.
fn is_in_use(error: &anyhow::Error) -> bool {
    let complaint = error.to_string();
    complaint.contains("is in use") || complaint.contains("temporarily unavailable")
}

/// Runs one of kmod's programs. Its complaint, on one line, is the error.
fn run(command: &mut Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let ended = (command.env("LC_ALL", "C").output())
        .with_context(|| format!("install kmod: cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    match complaint.lines().last() {
        _ if ended.status.success() => Ok(()),
        Some(line) => bail!("{line}"),
        None => bail!("{} failed ({})", program.display(), ended.status),
    }
}

/// Adds the kernel's own words, or else the usual remedy, to a failure to load.
fn explain(error: &anyhow::Error, log: &[String]) -> anyhow::Error {
    let complaint = format!("{error:#}");
    let remedy = REMEDIES.iter().find(|(sign, _)| complaint.contains(sign));
    match (log.last(), remedy) {
        (Some(cause), _) => anyhow!("{complaint} ({cause})"),
        (None, Some((_, remedy))) => anyhow!("{complaint}; {remedy}"),
        (None, None) => anyhow!("{complaint}; see dmesg"),
    }
}
