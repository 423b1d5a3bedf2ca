// SPDX-License-Identifier: GPL-2.0

//! The kernel's livepatch files, and the tasks that hold up a transition.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, Result};

use super::{has_vanished, inode, is_errno, list, read, read_number, write};
use super::{Host, MODULE, POLL_INTERVAL};

const MOST_TASKS_NAMED: usize = 8;

/// How the names begin of the functions that the module replaces, and of the rest of `cm.c`.
const OUR_FUNCTIONS: [&str; 10] = [
    "mlx4_ib_multiplex_cm_handler",
    "mlx4_ib_demux_cm_handler",
    "mlx4_ib_cm_paravirt_",
    "mlx4_ib_send_to_slave",
    "mlx4_ib_send_to_wire",
    "id_map_",
    "sl_id_map_",
    "schedule_delayed",
    "rej_tmout_",
    "alloc_rej_tmout",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Patch {
    Enabling,
    Enabled,
    Disabling,
    /// For good: only loading the module again brings the patch back.
    Disabled,
}

/// Another livepatch of a function that the module replaces or bypasses.
pub struct Rival {
    pub name: String,
    pub function: String,
    /// Of two patches of one function, the later one runs.
    pub is_later: bool,
}

fn patches(host: &Host) -> PathBuf {
    host.path("sys/kernel/livepatch")
}

fn directory(host: &Host) -> PathBuf {
    patches(host).join(MODULE)
}

pub fn is_supported(host: &Host) -> bool {
    patches(host).is_dir()
}

pub fn others(host: &Host) -> Vec<String> {
    let mut names = list(&patches(host)).unwrap_or_default();
    names.retain(|name| name != MODULE);
    names
}

pub fn other_in_transition(host: &Host) -> Option<String> {
    let moves = |name: &String| read_number(&patches(host).join(name).join("transition"));
    (others(host).into_iter()).find(|name| moves(name).is_ok_and(|flag| flag != 0))
}

pub fn rivals(host: &Host) -> Vec<Rival> {
    let rival = |name: String| {
        let patch = patches(host).join(&name);
        let is_ours = |it: &&String| OUR_FUNCTIONS.iter().any(|start| it.starts_with(start));
        let functions = list(&patch.join("mlx4_ib")).ok()?;
        // Each is listed as "NAME,POSITION".
        let function = functions.iter().find(is_ours)?.split(',').next()?.into();
        let is_later = inode(&directory(host)).is_some_and(|ours| inode(&patch) > Some(ours));
        Some(Rival {
            name,
            function,
            is_later,
        })
    };
    others(host).into_iter().filter_map(rival).collect()
}

impl Rival {
    pub fn describe(&self) -> String {
        let Self { name, function, .. } = self;
        let effect = if self.is_later && function.starts_with("mlx4_ib_") {
            "and so displaces the module"
        } else {
            "which the module would bypass"
        };
        format!("the livepatch {name} replaces {function}, {effect}; keep only one of the two")
    }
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
        // The kernel refuses the value that it has already, which someone else may have written.
        Err(error) if is_errno(&error, libc::EINVAL) || has_vanished(&error) => {
            match (enabled, Patch::read(host)?) {
                (true, Patch::Enabling | Patch::Enabled) => Ok(()),
                // The caller finds out that it is too late to enable the patch.
                (false, Patch::Disabling) | (_, Patch::Disabled) => Ok(()),
                _ => Err(error),
            }
        }
        outcome => outcome,
    }
}

/// Waits until the patch is `Enabled` or `Disabled`, whichever `goal` is.
///
/// A transition that outlasts `timeout` is left running, since both codes serve meanwhile. The
/// error then advises `verb` again.
pub fn wait_for(host: &Host, goal: Patch, timeout: Duration, verb: &str) -> Result<()> {
    let start = Instant::now();
    loop {
        match Patch::read(host)? {
            patch if patch == goal => return Ok(()),
            Patch::Enabled | Patch::Disabled => {
                bail!("something else reversed the transition; see 'mlx4-cm-pv status'")
            }
            patch if start.elapsed() >= timeout => bail!(stuck(host, patch, timeout, verb)),
            _ => sleep(POLL_INTERVAL),
        }
    }
}

fn stuck(host: &Host, patch: Patch, timeout: Duration, again: &str) -> String {
    let (old_state, back) = match patch {
        Patch::Enabling => ("0", "unload"),
        _ => ("1", "load"),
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
