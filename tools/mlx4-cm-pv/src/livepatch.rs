// SPDX-License-Identifier: GPL-2.0

//! The kernel's livepatch files, and the tasks that hold up a transition.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, Result};

use crate::host::{has_vanished, is_errno, list, read, read_number, write, Host, MODULE};

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MOST_TASKS_NAMED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Patch {
    Enabling,
    Enabled,
    Disabling,
    /// For good: only loading the module again brings the patch back.
    Disabled,
}

fn directory(host: &Host) -> PathBuf {
    host.path("sys/kernel/livepatch").join(MODULE)
}

impl Patch {
    pub fn read(host: &Host) -> Result<Self> {
        let flag = |name| read_number(&directory(host).join(name)).map(|value| value != 0);
        match flag("enabled").and_then(|enabled| Ok((enabled, flag("transition")?))) {
            Ok((true, true)) => Ok(Self::Enabling),
            Ok((true, false)) => Ok(Self::Enabled),
            Ok((false, true)) => Ok(Self::Disabling),
            Ok((false, false)) => Ok(Self::Disabled),
            Err(error) if has_vanished(&error) => Ok(Self::Disabled),
            Err(error) => Err(error),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Enabling => "enabling",
            Self::Enabled => "enabled",
            Self::Disabling => "disabling",
            Self::Disabled => "disabled",
        }
    }
}

/// Starts a transition, or reverses the one under way.
pub fn set_enabled(host: &Host, enabled: bool) -> Result<()> {
    let value = if enabled { "1" } else { "0" };
    match write(&directory(host).join("enabled"), value) {
        Err(error) if is_errno(&error, libc::EBUSY) => {
            bail!("another livepatch is in transition; try again when it has finished")
        }
        outcome => outcome,
    }
}

/// Waits until the patch is `Enabled` or `Disabled`, whichever `goal` is.
///
/// A transition that outlasts `timeout` is left running, since both codes serve meanwhile.
pub fn wait_for(host: &Host, goal: Patch, timeout: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        match Patch::read(host)? {
            patch if patch == goal => return Ok(()),
            Patch::Enabled | Patch::Disabled => {
                bail!("something else reversed the transition; see 'mlx4-cm-pv status'")
            }
            patch if start.elapsed() >= timeout => bail!(stuck(host, patch, timeout)),
            _ => sleep(POLL_INTERVAL),
        }
    }
}

fn stuck(host: &Host, patch: Patch, timeout: Duration) -> String {
    let (old_state, again, back) = match patch {
        Patch::Enabling => ("0", "load", "unload"),
        _ => ("1", "unload", "load"),
    };
    let mut tasks = tasks_in_state(host, old_state);
    if tasks.len() > MOST_TASKS_NAMED {
        let others = tasks.split_off(MOST_TASKS_NAMED).len();
        tasks.push(format!("and {others} more"));
    } else if tasks.is_empty() {
        tasks.push("an idle CPU, or a task that this process cannot see".into());
    }
    format!(
        "the patch is still {} after {} s, held up by:\n  {}\n\
         Run 'mlx4-cm-pv {again}' to wait longer or 'mlx4-cm-pv {back}' to go back. \
         Never force it.",
        patch.name(),
        timeout.as_secs(),
        tasks.join("\n  ")
    )
}

/// Describes every thread with this `patch_state`. One that exits meanwhile is passed over.
fn tasks_in_state(host: &Host, state: &str) -> Vec<String> {
    let proc = host.path("proc");
    let mut tasks = Vec::new();
    for process in list(&proc).unwrap_or_default() {
        if process.parse::<u32>().is_err() {
            continue;
        }
        let threads = proc.join(process).join("task");
        for id in list(&threads).unwrap_or_default() {
            let task = threads.join(&id);
            if read(&task.join("patch_state")).is_ok_and(|found| found == state) {
                tasks.extend(describe(&task, &id));
            }
        }
    }
    tasks
}

fn describe(task: &Path, id: &str) -> Option<String> {
    let name = read(&task.join("comm")).ok()?;
    let stack = read(&task.join("stack")).unwrap_or_default();
    // A frame reads "[<0>] function+0x12/0x80 [module]".
    let frames = || stack.lines().filter_map(|f| f.split([' ', '+']).nth(1));
    let place = frames().find(|f| f.contains("mlx4")).or(frames().next());
    let place = place.map_or(String::new(), |function| format!(" in {function}"));
    Some(format!("{} (pid {id}){place}", name.escape_debug()))
}
