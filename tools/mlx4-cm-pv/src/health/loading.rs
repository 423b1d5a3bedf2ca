// SPDX-License-Identifier: GPL-2.0

//! Whether a module's file can be loaded on this host.

use std::cmp::Ordering;
use std::path::Path;

use anyhow::Result;

use super::finding::{verdict, Finding, Grade};
use super::prerequisites;
use crate::host::module_file::{running_build_id, ModuleFile, NoUnpacker};
use crate::host::pci::{self, PciFunction};
use crate::host::{kmod, read, Host, MODULE};
use crate::module::snapshot::Module;

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Fails unless `file`, or else the installed module, can be loaded. Returns what it says of
/// itself, if that can be read, since the C library would keep the memory of a second reading.
pub fn require(host: &Host, file: Option<&Path>) -> Result<Option<ModuleFile>> {
    let candidate = ModuleFile::candidate(host, file);
    verdict(&[card(host)])?;
    verdict(&prerequisites::to_take_over(host))?;
    verdict(&of_module(host, &candidate))?;
    Ok(candidate.ok())
}

pub fn card(host: &Host) -> Finding {
    let functions = PciFunction::all(host);
    let cards: Vec<_> = functions
        .iter()
        .filter(|function| !function.is_virtual)
        .collect();
    let (grade, detail) = if pci::is_guest(&functions) {
        let advice = "this is a virtual function; load the module on the physical function's host";
        (Grade::Fail, advice.into())
    } else if let Some(card) = cards.iter().find(|card| card.has_sriov_on()) {
        (
            Grade::Ok,
            format!("{} is a physical function with SR-IOV", card.address),
        )
    } else if let Some(card) = cards.first() {
        (
            Grade::Warn,
            format!("SR-IOV is off on {}, so there is no work", card.address),
        )
    } else {
        (Grade::Warn, "there is no ConnectX-3 on the PCI bus".into())
    };
    grade.finding("card", detail)
}

pub fn of_module(host: &Host, candidate: &Result<ModuleFile>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(ban(host).map(|cause| Grade::Fail.finding("kernel", cause)));
    match candidate {
        Ok(file) => findings.extend([
            module(host, file),
            driver(host, file),
            signature(host, file),
        ]),
        // kmod can still load a file that this command cannot look into.
        Err(error) if error.is::<NoUnpacker>() => {
            findings.push(Grade::Warn.finding("module", format!("{error:#}")));
        }
        Err(error) => findings.push(Grade::Fail.finding("module", format!("{error:#}"))),
    }
    findings
}

/// Why the kernel would load no build of the module.
fn ban(host: &Host) -> Option<String> {
    if host.sysctl("modules_disabled").as_deref() == Some("1") {
        return Some(
            "kernel.modules_disabled forbids loading any module until the next boot".into(),
        );
    }
    let command_line = read(&host.path("proc/cmdline")).ok()?.replace('-', "_");
    (command_line.split_whitespace())
        .filter_map(|word| word.strip_prefix("module_blacklist="))
        .any(|names| names.split(',').any(|name| name == MODULE))
        .then(|| format!("module_blacklist on the kernel's command line has {MODULE}"))
}

fn module(host: &Host, file: &ModuleFile) -> Finding {
    let path = file.path.display();
    let vermagic = file.field("vermagic").unwrap_or_default();
    let built_for = vermagic.split(' ').next().unwrap_or_default();
    let (grade, detail) = match host.sysctl("osrelease") {
        _ if file.field("name") != Some(MODULE) => (Grade::Fail, format!("{path} is not {MODULE}")),
        Some(release) if release != built_for => {
            let built_for = built_for.escape_debug();
            (
                Grade::Fail,
                format!("{path} was built for Linux {built_for}; rebuild it for {release}"),
            )
        }
        _ => (Grade::Ok, format!("{path} was built for this kernel")),
    };
    grade.finding("module", detail)
}

fn driver(host: &Host, file: &ModuleFile) -> Finding {
    const CHECK: &str = "mlx4_ib";
    let Some(expected) = file.field("mlx4_ib_build_id") else {
        return Grade::Warn.finding(
            CHECK,
            "the module does not say which mlx4_ib it was built for",
        );
    };
    let (which, found) = if host.path("sys/module/mlx4_ib/initstate").exists() {
        ("the running one".into(), running_build_id(host, "mlx4_ib"))
    } else {
        let Ok(Some(path)) = kmod::installed(host, "mlx4_ib") else {
            let detail = "this kernel has no mlx4_ib as a module; install its RDMA modules";
            return Grade::Fail.finding(CHECK, detail);
        };
        match ModuleFile::read(&path) {
            Ok(driver) => (path.display().to_string(), driver.build_id),
            Err(error) => return Grade::Warn.finding(CHECK, format!("{error:#}")),
        }
    };
    let (grade, detail) = match found {
        Some(id) if id == expected => (Grade::Ok, format!("the module was built for {which}")),
        Some(_) => (
            Grade::Fail,
            format!("the module was built for another mlx4_ib than {which}; rebuild it"),
        ),
        None => (Grade::Warn, format!("cannot read the build id of {which}")),
    };
    grade.finding(CHECK, detail)
}

fn signature(host: &Host, file: &ModuleFile) -> Finding {
    const CHECK: &str = "signature";
    let contents = |path| read(&host.path(path)).unwrap_or_default();
    let lockdown = contents("sys/kernel/security/lockdown");
    let is_demanded = contents("sys/module/module/parameters/sig_enforce") == "Y"
        || !lockdown.is_empty() && !lockdown.contains("[none]");
    if !is_demanded {
        return Grade::Ok.finding(CHECK, "the kernel demands none");
    } else if !file.is_signed {
        let detail = "the module is not signed; sign it with a key that Secure Boot trusts";
        return Grade::Fail.finding(CHECK, detail);
    }
    let keys = contents("proc/keys");
    let keys: Vec<_> = keys
        .lines()
        .filter(|key| key.contains(" asymmetri "))
        .collect();
    let (grade, detail) = match kmod::signer(host, &file.path).filter(|_| !keys.is_empty()) {
        Some(signer) if keys.iter().any(|key| key.contains(&signer)) => {
            (Grade::Ok, format!("the kernel has a key of {signer:?}"))
        }
        Some(signer) => (
            Grade::Fail,
            format!(
                "the kernel has no key of {signer:?}, who signed the module; enrol it with mokutil"
            ),
        ),
        None => (
            Grade::Warn,
            "cannot tell whether the kernel trusts the module's signature".into(),
        ),
    };
    grade.finding(CHECK, detail)
}

/// Says if an upgrade would change anything.
pub fn compare_with_installed(host: &Host, running: &Module) -> Option<String> {
    let numbers = |version: &str| -> Vec<u64> {
        (version.split('.').map_while(|part| part.parse().ok())).collect()
    };
    let advice = "run 'mlx4-cm-pv upgrade' to change to it";
    let Ok(file) = ModuleFile::candidate(host, None) else {
        return (running.version != OWN_VERSION)
            .then(|| format!("this command is {OWN_VERSION}; install that module, and {advice}"));
    };
    let version = file.field("version")?;
    let relation = match numbers(version).cmp(&numbers(&running.version)) {
        _ if file.is_running(host) => return None,
        Ordering::Greater => "newer than",
        Ordering::Equal => "another build than",
        Ordering::Less => "older than",
    };
    Some(format!(
        "the installed module, {version}, is {relation} the running one; {advice}"
    ))
}
