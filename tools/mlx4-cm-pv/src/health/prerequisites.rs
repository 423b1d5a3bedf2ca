// SPDX-License-Identifier: GPL-2.0

//! What the module needs of the host, both before it is loaded and afterwards.

use super::finding::{Finding, Grade};
use crate::host::{if_present, livepatch, read, switch, Host};
use crate::settings::{self, Settings};

pub const LIVEPATCHES: &str = "livepatches";

/// What would keep the module from taking over.
pub fn to_take_over(host: &Host) -> Vec<Finding> {
    [vec![ftrace(host)], livepatches(host, false), settings(host)].concat()
}

/// The same, and the livepatches that the module keeps out.
pub fn all(host: &Host) -> Vec<Finding> {
    let is_hooked = switch::is_on(host).unwrap_or(false);
    [
        vec![ftrace(host)],
        livepatches(host, is_hooked),
        settings(host),
    ]
    .concat()
}

fn ftrace(host: &Host) -> Finding {
    let failure = match if_present(read(&host.path("proc/sys/kernel/ftrace_enabled"))) {
        Ok(None) => "this kernel lacks CONFIG_FUNCTION_TRACER, which ftrace needs",
        Ok(Some(flag)) if flag == "0" => "ftrace is disabled; run 'sysctl kernel.ftrace_enabled=1'",
        // Anyone may read the file, until ftrace finds a fault in itself and fails every access.
        Err(_) => "ftrace is disabled until the next boot, after a fault of its own; see dmesg",
        Ok(Some(_)) => return Grade::Ok.finding("kernel", "it has ftrace"),
    };
    Grade::Fail.finding("kernel", failure)
}

fn livepatches(host: &Host, with_refused: bool) -> Vec<Finding> {
    let refused = match with_refused {
        true => livepatch::refused(host),
        false => Some(Vec::new()),
    };
    let in_the_way = livepatch::in_the_way(host);
    let conflicts = in_the_way.iter().chain(refused.iter().flatten());
    let failures = conflicts.map(|conflict| Grade::Fail.finding(LIVEPATCHES, conflict.to_string()));
    let failures: Vec<_> = failures.collect();
    if !failures.is_empty() {
        return failures;
    }
    let mut detail = match livepatch::names(host).join(", ").as_str() {
        "" => "there is none".into(),
        names => format!("no conflict with {names}"),
    };
    if refused.is_none() {
        detail += "; one that was refused would show in the kernel's log, which cannot be read";
    }
    vec![Grade::Ok.finding(LIVEPATCHES, detail)]
}

fn settings(host: &Host) -> Vec<Finding> {
    let path = settings::path(host);
    let (grade, details) = match Settings::read(host).map(|settings| settings.doubts(host)) {
        Err(error) => (Grade::Fail, vec![format!("{error:#}")]),
        Ok(doubts) if !doubts.is_empty() => (Grade::Warn, doubts),
        Ok(_) if path.exists() => (
            Grade::Ok,
            vec![format!("{} has no mistake", path.display())],
        ),
        Ok(_) => (Grade::Ok, vec![format!("there is no {}", path.display())]),
    };
    let finding = |detail| grade.finding("settings", detail);
    details.into_iter().map(finding).collect()
}
