// SPDX-License-Identifier: GPL-2.0

//! What can keep the module from loading or from serving.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Result};

use crate::host::livepatch::{self, Patch};
use crate::host::module_file::{running_build_id, ModuleFile, NoUnpacker};
use crate::host::pci::{self, PciFunction};
use crate::host::{kmod, read, Host, MODULE};
use crate::module::snapshot::{Snapshot, ELSEWHERE};
use crate::module::summary;
use crate::settings::{self, Settings};

#[derive(Clone, Copy, PartialEq)]
pub enum Grade {
    Ok,
    /// Worth knowing, or impossible to tell.
    Warn,
    Fail,
}

pub type Finding = (Grade, String);

fn ok(text: impl Into<String>) -> Finding {
    (Grade::Ok, text.into())
}

fn warn(text: impl Into<String>) -> Finding {
    (Grade::Warn, text.into())
}

fn fail(text: impl Into<String>) -> Finding {
    (Grade::Fail, text.into())
}

/// Fails unless `file`, or else the installed module, can be loaded. Returns what it says of
/// itself, if that can be read, since the C library would keep the memory of a second reading.
pub fn require(host: &Host, file: Option<&Path>) -> Result<Option<ModuleFile>> {
    let candidate = candidate(host, file);
    verdict(&[of_host(host), of_module(host, &candidate)].concat())?;
    Ok(candidate.ok())
}

pub fn verdict(findings: &[(&str, Finding)]) -> Result<()> {
    match findings.iter().find(|(_, it)| it.0 == Grade::Fail) {
        Some((_, (_, cause))) => bail!("{cause}"),
        None => Ok(()),
    }
}

pub fn of_host(host: &Host) -> Vec<(&'static str, Finding)> {
    vec![
        ("card", card(host)),
        ("kernel", kernel(host)),
        ("livepatches", livepatches(host)),
        ("settings", settings(host)),
    ]
}

fn card(host: &Host) -> Finding {
    let functions = PciFunction::all(host);
    if pci::is_guest(&functions) {
        return fail("this is a virtual function; load the module on the physical function's host");
    }
    let physical: Vec<_> = functions.iter().filter(|it| !it.is_virtual).collect();
    match (
        physical.iter().find(|it| it.has_sriov_on()),
        physical.first(),
    ) {
        (Some(it), _) => ok(format!("{} is a physical function with SR-IOV", it.address)),
        (_, Some(it)) => warn(format!(
            "SR-IOV is off on {}, so there is no work",
            it.address
        )),
        (_, None) => warn("there is no ConnectX-3 on the PCI bus"),
    }
}

fn sysctl(host: &Host, name: &str) -> Option<String> {
    read(&host.path("proc/sys/kernel").join(name)).ok()
}

fn kernel(host: &Host) -> Finding {
    let command_line = read(&host.path("proc/cmdline")).unwrap_or_default();
    let command_line = command_line.replace('-', "_");
    let mut banned = (command_line.split_whitespace())
        .filter_map(|word| word.strip_prefix("module_blacklist="))
        .flat_map(|names| names.split(','));
    if !livepatch::is_supported(host) {
        fail("this kernel lacks CONFIG_LIVEPATCH; 'mlx4-cm-pv audit' works without it")
    } else if sysctl(host, "ftrace_enabled").as_deref() == Some("0") {
        fail("livepatch needs ftrace; run 'sysctl kernel.ftrace_enabled=1'")
    } else if sysctl(host, "modules_disabled").as_deref() == Some("1") {
        fail("kernel.modules_disabled forbids loading any module until the next boot")
    } else if banned.any(|name| name == MODULE) {
        fail(format!(
            "module_blacklist on the kernel's command line has {MODULE}"
        ))
    } else {
        ok("it has livepatch")
    }
}

fn livepatches(host: &Host) -> Finding {
    let others = livepatch::others(host);
    if let Some(rival) = livepatch::rivals(host).first() {
        fail(rival.describe())
    } else if let Some(name) = livepatch::other_in_transition(host) {
        fail(format!(
            "the livepatch {name} is in transition; try again when it has finished"
        ))
    } else if others.is_empty() {
        ok("there is no other")
    } else {
        ok(format!("no conflict with {}", others.join(", ")))
    }
}

fn settings(host: &Host) -> Finding {
    let path = settings::path(host);
    match Settings::read(host).map(|settings| settings.strays(host)) {
        Err(error) => fail(format!("{error:#}")),
        Ok(Some(strays)) => warn(strays),
        Ok(None) if path.exists() => ok(format!("{} has no mistake", path.display())),
        Ok(None) => ok(format!("there is no {}", path.display())),
    }
}

/// `file`, or else the installed module.
pub fn candidate(host: &Host, file: Option<&Path>) -> Result<ModuleFile> {
    ModuleFile::read(&candidate_path(host, file)?)
}

/// Where that is.
pub fn candidate_path(host: &Host, file: Option<&Path>) -> Result<PathBuf> {
    Ok(match file {
        Some(file) => {
            ensure!(file.is_file(), "there is no module at {}", file.display());
            file.into()
        }
        None => match kmod::installed(host, MODULE)? {
            Some(path) => path,
            None if host.path("sys/kernel/btf/vmlinux").exists() => {
                bail!("no module is installed for this kernel; 'dkms status' shows which have one")
            }
            None => bail!("no module is installed, and this kernel lacks the BTF to build one"),
        },
    })
}

pub fn of_module(host: &Host, candidate: &Result<ModuleFile>) -> Vec<(&'static str, Finding)> {
    match candidate {
        Ok(file) => vec![
            ("module", module(host, file)),
            ("mlx4_ib", driver(host, file)),
            ("signature", signature(host, file)),
        ],
        // kmod can still load a file that this command cannot look into.
        Err(error) if error.is::<NoUnpacker>() => vec![("module", warn(format!("{error:#}")))],
        Err(error) => vec![("module", fail(format!("{error:#}")))],
    }
}

fn module(host: &Host, file: &ModuleFile) -> Finding {
    let path = file.path.display();
    let built_for = file.field("vermagic").and_then(|it| it.split(' ').next());
    let built_for = built_for.unwrap_or_default();
    match sysctl(host, "osrelease") {
        _ if file.field("name") != Some(MODULE) => fail(format!("{path} is not {MODULE}")),
        Some(release) if release != built_for => fail(format!(
            "{path} was built for Linux {}; rebuild it for {release}",
            built_for.escape_debug()
        )),
        _ => ok(format!("{path} was built for this kernel")),
    }
}

fn driver(host: &Host, file: &ModuleFile) -> Finding {
    let Some(expected) = file.field("mlx4_ib_build_id") else {
        return warn("the module does not say which mlx4_ib it was built for");
    };
    let (which, found) = if host.path("sys/module/mlx4_ib/initstate").exists() {
        ("the running one".into(), running_build_id(host, "mlx4_ib"))
    } else {
        let Ok(Some(path)) = kmod::installed(host, "mlx4_ib") else {
            return fail("this kernel has no mlx4_ib as a module; install its RDMA modules");
        };
        match ModuleFile::read(&path) {
            Ok(driver) => (path.display().to_string(), driver.build_id),
            Err(error) => return warn(format!("{error:#}")),
        }
    };
    match found {
        Some(id) if id == expected => ok(format!("the module was built for {which}")),
        Some(_) => fail(format!(
            "the module was built for another mlx4_ib than {which}; rebuild it"
        )),
        None => warn(format!("cannot read the build id of {which}")),
    }
}

fn signature(host: &Host, file: &ModuleFile) -> Finding {
    let says = |path| read(&host.path(path)).unwrap_or_default();
    let lockdown = says("sys/kernel/security/lockdown");
    let is_demanded = says("sys/module/module/parameters/sig_enforce") == "Y"
        || !lockdown.is_empty() && !lockdown.contains("[none]");
    if !is_demanded {
        return ok("the kernel demands none");
    } else if !file.is_signed {
        return fail("the module is not signed; sign it with a key that Secure Boot trusts");
    }
    let keys = says("proc/keys");
    let keys: Vec<_> = keys
        .lines()
        .filter(|it| it.contains(" asymmetri "))
        .collect();
    match kmod::signer(host, &file.path).filter(|_| !keys.is_empty()) {
        Some(signer) if keys.iter().any(|key| key.contains(&signer)) => {
            ok(format!("the kernel has a key of {signer:?}"))
        }
        Some(signer) => fail(format!(
            "the kernel has no key of {signer:?}, who signed the module; enrol it with mokutil"
        )),
        None => warn("cannot tell whether the kernel trusts the module's signature"),
    }
}

/// The health of a loaded module.
pub fn running(host: &Host) -> Result<Vec<Finding>> {
    let snapshot = Snapshot::take(host, None)?;
    let mut findings = Vec::new();
    if snapshot.is_upgrading {
        findings.push(fail(summary::UNFINISHED));
    }
    if let Some(module) = &snapshot.module {
        let patch = format!("the patch is {}", module.patch.name());
        findings.push(match module.patch {
            Patch::Enabled => ok(patch),
            _ => fail(patch + "; run 'mlx4-cm-pv load' or 'mlx4-cm-pv unload'"),
        });
        findings.extend(summary::compare_with_installed(host, module).map(warn));
    }
    if snapshot.may_miss_devices {
        findings.push(fail(format!("a device may be out of sight; {ELSEWHERE}")));
    } else if snapshot.devices.is_empty() {
        findings.push(warn("the module waits for an mlx4 device"));
    }
    for device in &snapshot.devices {
        let grade = match &*device.state {
            "attached" => Grade::Ok,
            "virtual-function" | "no-sriov" => Grade::Warn,
            _ => Grade::Fail,
        };
        findings.push((grade, summary::summary(device)));
    }
    Ok(findings)
}
