// SPDX-License-Identifier: GPL-2.0

//! The steps that `load`, `upgrade` and `unload` are made of. Each picks up from whatever state an
//! earlier run left.

use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure, Result};
use serde_json::json;

use crate::health::checks;
use crate::host::kernel_log::KernelLog;
use crate::host::livepatch::{self, Patch};
use crate::host::lock::Lock;
use crate::host::{kmod, Host, MODULE};
use crate::module::snapshot::{Device, Snapshot};
use crate::module::summary;
use crate::output::{entries, mib, Output};
use crate::settings::parameters::Parameters;

/// Release 0.1.0 does not say what a hand-back needs. This covers the C code's 209 bytes for an
/// entry, and what a later module's map takes beyond that release's.
const BYTES_PER_ITEM: u64 = 320;
const MARGIN: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for each transition
    ///
    /// The command then names the tasks that hold the transition up. That goes on, and connections
    /// are served meanwhile.
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
}

/// One run of one of those verbs, during which no other can start.
pub struct HandOver<'a> {
    host: &'a Host,
    verb: &'static str,
    timeout: Duration,
    log: KernelLog,
    /// What the module has logged so far.
    lines: Vec<String>,
    /// The memory that was available before this run took any.
    available: u64,
    /// The memory that reading the module's file takes.
    for_the_file: u64,
    _lock: Lock,
}

/// The entries that the C code could not take back.
#[must_use]
pub enum Lost {
    Count(u64),
    /// Release 0.1.0 only logs it, and a device that is out of sight cannot be asked.
    SeeLog,
}

impl<'a> HandOver<'a> {
    pub fn begin(host: &'a Host, verb: &'static str, patience: &Patience) -> Result<Self> {
        let timeout = Duration::from_secs(patience.timeout.into());
        let lock = Lock::take(host, timeout)?;
        kmod::settle(host, timeout)?;
        Ok(Self {
            host,
            verb,
            timeout,
            log: KernelLog::follow(host),
            lines: Vec::new(),
            available: host.available_memory()?,
            for_the_file: 0,
            _lock: lock,
        })
    }

    /// All that the module has logged during this run.
    pub fn log(&mut self) -> &[String] {
        self.lines.extend(self.log.news());
        &self.lines
    }

    /// Refuses unless the module's file fits in memory, and counts it into every later figure.
    /// With debugging information it can be larger than the map.
    pub fn require_room_for(&mut self, file: Option<&Path>) -> Result<()> {
        let path = checks::candidate_path(self.host, file).ok();
        // What is wrong with a file that is not there is for `check` to say.
        let size = path
            .and_then(|it| it.metadata().ok())
            .map_or(0, |it| it.len());
        // This command and the kernel each read it whole, and freed pages are slow to show again.
        self.for_the_file = size.saturating_mul(2);
        self.require_available(size)
    }

    /// Refuses unless there is memory to hand every device back, and `extra` bytes more.
    pub fn require_memory(&self, snapshot: &Snapshot, extra: u64) -> Result<()> {
        let mut needed = extra + self.for_the_file;
        for device in snapshot.devices.iter().filter(|it| it.attach.is_some()) {
            let estimate = device.items() * BYTES_PER_ITEM + MARGIN;
            needed += device.figure("memory_needed")?.unwrap_or(estimate);
        }
        self.require_available(needed)
    }

    pub fn require_available(&self, needed: u64) -> Result<()> {
        ensure!(
            needed <= self.available,
            "'{}' needs {} of memory, and {} are available; free some and try again",
            self.verb,
            mib(needed),
            mib(self.available)
        );
        Ok(())
    }

    /// Has the module hand its devices back, unless it has. The transition goes on.
    pub fn disable(&mut self, snapshot: &Snapshot) -> Result<Lost> {
        if matches!(Patch::read(self.host)?, Patch::Enabled | Patch::Enabling) {
            livepatch::set_enabled(self.host, false)?;
        }
        // Entries go back as the transition starts. Read about it before a busy log wraps.
        self.log();
        let devices = snapshot.devices.iter().filter(|it| it.directory.is_dir());
        let counts: Vec<_> = devices.map(|it| it.figure("lost")).collect::<Result<_>>()?;
        Ok(match counts.into_iter().sum() {
            Some(count) if !snapshot.may_miss_devices => Lost::Count(count),
            _ => Lost::SeeLog,
        })
    }

    /// Fails unless the C code is known to have taken every entry back.
    pub fn require_none(&mut self, lost: Lost) -> Result<()> {
        let logged = |line: &String| -> Option<u64> {
            let (_, rest) = line.split_once("could not take back ")?;
            rest.split(' ').next()?.parse().ok()
        };
        let (count, is_sure) = match lost {
            Lost::Count(count) => (count, true),
            Lost::SeeLog => (
                self.log().iter().filter_map(logged).sum(),
                self.log.is_whole(),
            ),
        };
        ensure!(
            count == 0,
            "some entries were lost ({}); their connections will not disconnect cleanly",
            entries(count)
        );
        ensure!(
            is_sure,
            "cannot tell whether entries were lost; look for 'could not take back' in dmesg"
        );
        Ok(())
    }

    pub fn wait_for(&self, goal: Patch) -> Result<()> {
        livepatch::wait_for(self.host, goal, self.timeout, self.verb)
    }

    /// Removes a module whose patch has been disabled.
    pub fn remove(&self) -> Result<()> {
        self.wait_for(Patch::Disabled)?;
        kmod::remove(self.host)
    }

    pub fn insert(&mut self, file: Option<&Path>, parameters: Parameters) -> Result<()> {
        let earlier = self.log().len();
        let inserted = kmod::insert(self.host, file, &parameters.words());
        inserted.map_err(|error| kmod::explain(&error, &self.log()[earlier..]))
    }

    /// Says what serves each device, and fails if the module does not where it should.
    pub fn report(&mut self, snapshot: &Snapshot, output: &mut Output) -> Result<()> {
        let mut json = summary::json(snapshot);
        let mut lines = self.log().to_vec();
        json["log"] = json!(lines);
        lines.extend(snapshot.devices.iter().map(summary::summary));
        if snapshot.devices.is_empty() && !snapshot.may_miss_devices {
            lines.push(format!("{MODULE} is loaded and waits for an mlx4 device"));
        }
        lines.extend(summary::notes(snapshot));
        output.report(&lines.join("\n"), &json)?;

        if let Some(needed) = memory_lacked(snapshot)? {
            bail!(
                "could not take over: that needs {} of memory, and {} are available",
                mib(needed + self.for_the_file),
                mib(self.host.available_memory()?)
            );
        }
        ensure!(
            !snapshot.devices.iter().any(Device::has_failed),
            "the module is loaded, but could not take over every device"
        );
        Ok(())
    }
}

/// What it would have taken to attach the devices for which memory was short, if they say.
fn memory_lacked(snapshot: &Snapshot) -> Result<Option<u64>> {
    let mut needed = None;
    for device in (snapshot.devices.iter()).filter(|it| it.state == "out-of-memory") {
        if let Some(bytes) = device.figure("memory_needed")? {
            *needed.get_or_insert(0) += bytes;
        }
    }
    Ok(needed)
}
