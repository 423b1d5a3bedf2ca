// SPDX-License-Identifier: GPL-2.0

//! The steps that `load`, `upgrade` and `unload` are made of. Each picks up from whatever state an
//! earlier run left.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure, Result};

use super::origins::{Origins, Outcome};
use super::saved::{self, Saved};
use crate::health::running;
use crate::host::kernel_log::KernelLog;
use crate::host::lock::Lock;
use crate::host::{if_present, kmod, module_file, read_number, switch, Host, MODULE};
use crate::module::device::{Device, ELSEWHERE};
use crate::module::json;
use crate::module::snapshot::{self, Snapshot};
use crate::output::{entries, mib, Output};
use crate::settings::parameters::Parameters;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Patience {
    /// How long to wait for whatever else is changing the module
    ///
    /// That is another mlx4-cm-pv, an insmod or an rmmod, or the livepatch transition with which
    /// release 0.2.0 ends. Connections are served meanwhile.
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
    lost: Lost,
    _lock: Lock,
}

/// The entries that the C code could not take back.
#[derive(Clone, Copy)]
enum Lost {
    Count(u64),
    /// A device that is out of sight cannot be asked.
    SeeLog,
}

/// The sum of the number in this file of each directory, if each has the file.
fn sum(directories: &[PathBuf], file: &str) -> Result<Option<u64>> {
    let numbers = directories
        .iter()
        .map(|directory| read_number(&directory.join(file)));
    if_present(numbers.sum())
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
            lost: Lost::Count(0),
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
        let path = module_file::candidate_path(self.host, file).ok();
        // What is wrong with a file that is not there is for `check` to say.
        let metadata = path.and_then(|path| path.metadata().ok());
        let size = metadata.map_or(0, |metadata| metadata.len());
        // This command and the kernel each read it whole, and freed pages are slow to show again.
        self.for_the_file = size.saturating_mul(2);
        self.require_available(size)
    }

    /// Refuses unless there is memory to hand every device back, and `extra` bytes more.
    pub fn require_memory(&self, extra: u64) -> Result<()> {
        let mut directories = snapshot::directories(self.host)?;
        // For a device that is not served, the figure is what taking it over would need.
        directories.retain(|directory| directory.join("functions").is_dir());
        let to_hand_back = sum(&directories, "memory_needed")?.unwrap_or(0);
        self.require_available(to_hand_back + extra + self.for_the_file)
    }

    fn require_available(&self, needed: u64) -> Result<()> {
        ensure!(
            needed <= self.available,
            "'{}' needs {} of memory, and {} are available; free some and try again",
            self.verb,
            mib(needed),
            mib(self.available)
        );
        Ok(())
    }

    /// Has the module hand its devices back, unless it has.
    pub fn disable(&mut self) -> Result<()> {
        switch::turn_off(self.host)?;
        // Read about it before a busy log wraps.
        self.log();
        self.lost = match sum(&snapshot::directories(self.host)?, "lost")? {
            Some(count) if !snapshot::may_miss_devices(self.host)? => Lost::Count(count),
            _ => Lost::SeeLog,
        };
        Ok(())
    }

    /// Fails unless the C code is known to have taken every entry back.
    pub fn require_nothing_lost(&mut self) -> Result<()> {
        let logged = |line: &String| -> Option<u64> {
            let (_, rest) = line.split_once("could not take back ")?;
            rest.split(' ').next()?.parse().ok()
        };
        let count = match self.lost {
            Lost::Count(count) => count,
            Lost::SeeLog => self.log().iter().filter_map(logged).sum(),
        };
        ensure!(
            count == 0,
            "some entries were lost ({}); their connections will not disconnect cleanly",
            entries(count)
        );
        ensure!(
            matches!(self.lost, Lost::Count(_)) || self.log.is_whole(),
            "cannot tell whether entries were lost; look for 'could not take back' in dmesg"
        );
        Ok(())
    }

    /// Removes a module that has been disabled.
    pub fn remove(&self) -> Result<()> {
        switch::wait_for_livepatch(self.host, self.timeout)?;
        kmod::remove(self.host)
    }

    /// Inserts `file`, or else the installed module, and gives it all that an earlier one knew.
    /// That one may still be loaded.
    pub fn replace(
        &mut self,
        file: Option<&Path>,
        given: Parameters,
        settings: &Settings,
    ) -> Result<()> {
        let outcome = self.try_to_replace(file, given, settings);
        if self.host.is_upgrading() && !switch::is_on(self.host)? {
            let advice = "the C code serves, and 'mlx4-cm-pv upgrade' will complete the job";
            return outcome.map_err(|error| anyhow!("{error:#}; {advice}"));
        }
        outcome
    }

    fn try_to_replace(
        &mut self,
        file: Option<&Path>,
        given: Parameters,
        settings: &Settings,
    ) -> Result<()> {
        let saved = match self.host.is_loaded() {
            true => Some(self.retire(settings)?),
            false => Saved::read(self.host)?,
        };
        let kept = saved.as_ref().map(|saved| saved.parameters(settings));
        let parameters = given.or(kept.unwrap_or_default()).or(settings.parameters());

        let earlier = self.log().len();
        kmod::insert(self.host, file, &parameters.words())
            .map_err(|error| kmod::explain(&error, &self.log()[earlier..]))?;
        switch::wait_for_livepatch(self.host, self.timeout)?;
        saved.map_or(Ok(()), |saved| saved.restore(self.host, settings))
    }

    /// Saves what the running module knows, and removes it.
    fn retire(&mut self, settings: &Settings) -> Result<Saved> {
        let host = self.host;
        let mut saved = self.settle_earlier_upgrade(settings)?;
        let snapshot = Snapshot::take(host, None)?;
        ensure!(
            !snapshot.may_miss_devices,
            "a device that is out of sight would lose its state; {ELSEWHERE}"
        );
        let items: u64 = snapshot.devices.iter().map(Device::items).sum();
        let size = items * protocol::saved::SIZE as u64;
        // The old map is freed first, but the kernel may not count those pages as available in time.
        self.require_memory(size + items * protocol::BYTES_PER_ITEM as u64)?;
        saved::require_room(host, size)?;

        let mut origins = Origins::read(host);
        for device in snapshot.attached() {
            origins.accept_quotas(device, settings)?;
        }
        origins.write(host)?;

        let is_first_try = !host.is_upgrading();
        saved.renew(host)?;
        if let Err(error) = self.disable() {
            if is_first_try && switch::is_on(host)? {
                // Nothing has changed, so nothing is left to complete.
                saved::discard(host)?;
            }
            return Err(error);
        }
        saved.add_devices(host, &snapshot)?;
        self.remove()?;
        Ok(saved)
    }

    /// An earlier run may have got as far as inserting the running module, which must have its
    /// saved state before it is asked for its own. Returns what is left.
    fn settle_earlier_upgrade(&self, settings: &Settings) -> Result<Saved> {
        let host = self.host;
        let Some(saved) = Saved::read(host)? else {
            saved::discard(host)?;
            return Ok(Saved::default());
        };
        // A draft may have filled /run, where each later step needs to write.
        saved.remove_strays(host)?;
        if saved.is_owed(host) && switch::is_reversible(host) {
            switch::turn_on(host)?;
        }
        if !switch::is_on(host)? {
            return Ok(saved);
        }
        saved.restore(host, settings)?;
        Ok(Saved::read(host)?.unwrap_or_default())
    }

    /// Sets the `given` parameters, and the quotas of the devices that have not had theirs.
    pub fn configure(&self, given: Parameters, settings: &Settings) -> Result<()> {
        let host = self.host;
        given.put_in_force(host)?;
        let mut origins = Origins::read(host);
        origins.note_temporary_parameters(given);
        origins.accept_parameters(host, settings)?;
        for device in &Snapshot::take(host, None)?.devices {
            if origins.is_new(device) {
                origins.apply_quotas(device, settings, &mut Outcome::default())?;
            }
        }
        origins.write(host)
    }

    /// Says what serves each device, and fails if the module does not where it should.
    pub fn report(&mut self, snapshot: &Snapshot, output: &mut Output) -> Result<()> {
        let notes = running::notes(self.host, snapshot);
        let mut json = json::of(snapshot);
        json["log"] = self.log().into();
        json["notes"] = notes.as_slice().into();

        let mut lines = self.lines.clone();
        lines.extend(snapshot.devices.iter().map(Device::summary));
        if snapshot.devices.is_empty() && !snapshot.may_miss_devices {
            lines.push(format!("{MODULE} is loaded and waits for an mlx4 device"));
        }
        lines.extend(notes);
        output.report(&lines.join("\n"), &json)?;

        let short = snapshot
            .devices
            .iter()
            .filter(|device| device.is_short_of_memory());
        let short: Vec<_> = short.map(|device| device.directory.clone()).collect();
        if !short.is_empty() {
            bail!(
                "could not take over: that needs {} of memory, and {} are available",
                mib(sum(&short, "memory_needed")?.unwrap_or(0) + self.for_the_file),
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
