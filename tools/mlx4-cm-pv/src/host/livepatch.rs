// SPDX-License-Identifier: GPL-2.0

//! Livepatches of the functions that the module hooks.
//!
//! Only one of the two can redirect a function, and the kernel refuses whichever comes second.

use std::fmt::{self, Display};
use std::path::PathBuf;

use super::{kernel_log, list, Host, MODULE};
use crate::output::printable;

const HOOKED: [&str; 4] = [
    "mlx4_ib_multiplex_cm_handler",
    "mlx4_ib_demux_cm_handler",
    "mlx4_ib_send_to_slave",
    "mlx4_ib_send_to_wire",
];

pub struct Conflict {
    patch: String,
    function: &'static str,
    /// Whether the module came first, so that the patch is not in force.
    was_refused: bool,
}

impl Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (patch, function) = (printable(&self.patch), self.function);
        if self.was_refused {
            write!(
                f,
                "the kernel refused the livepatch {patch}, since the module hooks {function}; \
                 to apply it, run 'mlx4-cm-pv unload' and load the patch again"
            )
        } else {
            write!(
                f,
                "the livepatch {patch} replaces {function}, so the module cannot hook it; \
                 keep the C code until a reboot makes the patch needless, or remove the patch"
            )
        }
    }
}

pub fn directory(host: &Host) -> PathBuf {
    host.path("sys/kernel/livepatch")
}

/// The livepatches that are in force, apart from an earlier release of the module.
pub fn names(host: &Host) -> Vec<String> {
    let mut names = list(&directory(host)).unwrap_or_default();
    names.retain(|name| name != MODULE);
    names
}

/// The patches that came first.
pub fn in_the_way(host: &Host) -> Vec<Conflict> {
    let conflict = |patch: String| {
        let replaced = list(&directory(host).join(&patch).join("mlx4_ib")).ok()?;
        // Each is listed as "NAME,POSITION".
        let mut names = replaced.iter().filter_map(|entry| entry.split(',').next());
        Some(Conflict {
            function: names.find_map(hooked)?,
            patch,
            was_refused: false,
        })
    };
    names(host).into_iter().filter_map(conflict).collect()
}

/// The patches that were refused since the module last took a device over. Only the kernel's log
/// knows of them, so this is `None` if that cannot be read.
pub fn refused(host: &Host) -> Option<Vec<Conflict>> {
    let mut conflicts: Vec<Conflict> = Vec::new();
    let mut busy_function = None;
    // The words are those of klp_patch_func() and __klp_enable_patch(), which log them in this order.
    for message in kernel_log::all(host)? {
        let quoted = message.split('\'').nth(1).unwrap_or_default();
        if message.starts_with("livepatch: failed to register ftrace handler for function ") {
            busy_function = hooked(quoted);
        } else if message.starts_with("livepatch: failed to enable patch ") {
            conflicts.retain(|conflict| conflict.patch != quoted);
            conflicts.extend(busy_function.take().map(|function| Conflict {
                patch: quoted.into(),
                function,
                was_refused: true,
            }));
        } else if message.starts_with(MODULE) && message.contains(": attached, ") {
            conflicts.clear();
        }
    }
    let in_force = names(host);
    conflicts.retain(|conflict| !in_force.contains(&conflict.patch));
    Some(conflicts)
}

fn hooked(name: &str) -> Option<&'static str> {
    HOOKED.into_iter().find(|&function| function == name)
}
