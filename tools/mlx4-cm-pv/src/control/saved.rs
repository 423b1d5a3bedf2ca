// SPDX-License-Identifier: GPL-2.0

//! What one module leaves for the next, in `/run/mlx4-cm-pv/saved`.
//!
//! `manifest.json` has the parameters, and lists a file of records for each device. A file is whole
//! before the manifest names it, and stays for as long as no loaded module has what is in it. The
//! module ignores a record that it has had before. So a command that is killed at any point can be
//! run again, and `/run` never holds two copies of a device's state.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure, Context, Result};
use protocol::saved::{Record, SIZE};
use serde::{Deserialize, Serialize};

use super::origins::Origins;
use crate::host::{self, if_present, is_errno, switch, Host, MANIFEST};
use crate::module::device::Device;
use crate::module::snapshot::Snapshot;
use crate::output::{mib, printable};
use crate::settings::parameters::{OneTo, Parameters, QuotaChoice};
use crate::settings::Settings;

const VERSION: u64 = 1;

/// Release 0.2.0 shows this number whether or not an operator chose it.
const OLD_DEFAULT_QUOTA: QuotaChoice = QuotaChoice::Number(OneTo(65_536));

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    version: u64,
    /// The [`Host::instance`] that this is from.
    instance: Option<u64>,
    parameters: Parameters,
    /// Whether that module could tell its default quota from a chosen one.
    #[serde(default)]
    is_quota_exact: bool,
    /// By PCI address where there is one, since a device may be renamed meanwhile.
    devices: BTreeMap<String, Records>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Records {
    /// A number and not a name, so that a manifest cannot lead out of its directory.
    file: u32,
    count: u64,
    /// Whether they are from a module before that one, which could not take their device over.
    #[serde(default)]
    are_older: bool,
}

fn key(device: &Device) -> &String {
    device.pci_address.as_ref().unwrap_or(&device.name)
}

pub fn discard(host: &Host) -> Result<()> {
    let directory = host.saved_state();
    // The manifest goes first, so that it never names a file that has gone.
    if_present(fs::remove_file(directory.join(MANIFEST)).map_err(Into::into))
        .and_then(|_| if_present(fs::remove_dir_all(&directory).map_err(Into::into)))
        .with_context(|| format!("cannot remove {}", directory.display()))?;
    Ok(())
}

/// Completes an upgrade that lacks only its last step. Each verb that changes a quota or a
/// parameter calls this first, so that the saved values do not come later and undo it.
pub fn resume(host: &Host, settings: &Settings) -> Result<()> {
    match Saved::read(host)? {
        Some(saved) if switch::is_on(host)? => saved.restore(host, settings),
        _ => Ok(()),
    }
}

/// Refuses unless `/run` has room for so many bytes.
pub fn require_room(host: &Host, bytes: u64) -> Result<()> {
    let usage = rustix::fs::statvfs(host.runtime())?;
    let free = usage.f_bavail * usage.f_frsize;
    ensure!(
        bytes <= free,
        "the saved state needs {} in /run, which has {} free",
        mib(bytes),
        mib(free)
    );
    Ok(())
}

impl Records {
    fn path(self, host: &Host) -> PathBuf {
        host.saved_state().join(format!("{}.records", self.file))
    }

    fn verify(self, host: &Host) -> Result<()> {
        let path = self.path(host);
        let name = path.display();
        let metadata = fs::metadata(&path).with_context(|| format!("cannot read {name}"))?;
        ensure!(
            metadata.is_file() && self.count.checked_mul(SIZE as u64) == Some(metadata.len()),
            "{name} should have {} records of {SIZE} bytes",
            self.count
        );
        let (mut file, mut bytes) = (BufReader::new(File::open(&path)?), [0; SIZE]);
        for number in 1..=self.count {
            file.read_exact(&mut bytes)?;
            Record::decode(&bytes).map_err(|why| anyhow!("record {number} of {name}: {why}"))?;
        }
        Ok(())
    }
}

impl Saved {
    /// What an earlier run left. All of it is checked before any is used.
    pub fn read(host: &Host) -> Result<Option<Self>> {
        if !host.is_upgrading() {
            return Ok(None);
        }
        Self::parse(host).map(Some).map_err(|error| {
            anyhow!(
                "the saved state is damaged ({}); remove {} to go on without it",
                printable(&format!("{error:#}")),
                host.saved_state().display()
            )
        })
    }

    fn parse(host: &Host) -> Result<Self> {
        let bytes = host::read_within(&host.saved_state().join(MANIFEST), 1)?;
        let manifest: serde_json::Value = serde_json::from_slice(&bytes).context(MANIFEST)?;
        ensure!(
            manifest["version"] == VERSION,
            "it has version {}, and this command reads {VERSION}",
            manifest["version"]
        );
        let saved = Self::deserialize(manifest).context(MANIFEST)?;
        (saved.devices.values()).try_for_each(|records| records.verify(host))?;
        Ok(saved)
    }

    /// Whether the running module lacks any of this.
    pub fn is_owed(&self, host: &Host) -> bool {
        self.instance != host.instance() || self.devices.values().any(|records| records.are_older)
    }

    /// What the next module should start with.
    pub fn parameters(&self, settings: &Settings) -> Parameters {
        let mut parameters = self.parameters;
        let may_be_default = !self.is_quota_exact && parameters.quota == Some(OLD_DEFAULT_QUOTA);
        if may_be_default && settings.parameters().quota.is_none() {
            parameters.quota = None;
        }
        parameters
    }

    /// Makes this the running module's saved state, with its parameters and only the records that
    /// it lacks. It still has those that came from itself, or newer ones.
    pub fn renew(&mut self, host: &Host) -> Result<()> {
        if self.instance == host.instance() {
            self.devices.retain(|_, records| records.are_older);
        }
        for records in self.devices.values_mut() {
            records.are_older = true;
        }
        self.version = VERSION;
        self.instance = host.instance();
        self.parameters = Parameters::in_force(host)?;
        self.is_quota_exact = switch::is_reversible(host);
        fs::create_dir_all(host.saved_state())?;
        self.commit(host)
    }

    /// Writes the manifest, and removes each file that it does not name.
    fn commit(&self, host: &Host) -> Result<()> {
        let manifest = host.saved_state().join(MANIFEST);
        host::replace(&manifest, 0o600, |file| {
            Ok(serde_json::to_writer(file, self)?)
        })?;
        self.remove_strays(host)
    }

    /// A command that was killed leaves the draft of a file behind.
    pub fn remove_strays(&self, host: &Host) -> Result<()> {
        for name in if_present(host::list(&host.saved_state()))?.unwrap_or_default() {
            let path = host.saved_state().join(&name);
            let is_named = self
                .devices
                .values()
                .any(|records| records.path(host) == path);
            if name != MANIFEST && !is_named {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Saves the devices that have been handed back, whose maps no longer change.
    pub fn add_devices(&mut self, host: &Host, snapshot: &Snapshot) -> Result<()> {
        for device in &snapshot.devices {
            if records_of(device).exists() {
                match self.add(host, device) {
                    // The module never served it.
                    Err(error) if is_errno(&error, libc::ENODATA) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, host: &Host, device: &Device) -> Result<()> {
        let is_free = |&file: &u32| self.devices.values().all(|records| records.file != file);
        let mut records = Records {
            file: (0..).find(is_free).context("too many devices")?,
            ..Records::default()
        };
        let length = host::replace(&records.path(host), 0o600, |file| {
            Ok(io::copy(&mut File::open(records_of(device))?, file)?)
        })?;
        records.count = length / SIZE as u64;
        (records.verify(host)).context("use the module's version of this command")?;
        self.devices.insert(key(device).clone(), records);
        self.commit(host)
    }

    /// Gives the running module all that it can take now. What is for a device that it does not
    /// serve, or that is out of sight, goes on waiting.
    pub fn restore(mut self, host: &Host, settings: &Settings) -> Result<()> {
        if !self.is_owed(host) {
            return discard(host);
        }
        let is_new_module = self.instance != host.instance();
        if is_new_module {
            self.parameters(settings).put_in_force(host)?;
        }
        let is_owed = |records: &Records| is_new_module || records.are_older;
        let mut restored = Vec::new();
        for device in Snapshot::take(host, None)?.attached() {
            if let Some(records) = self.devices.remove(key(device)).filter(is_owed) {
                write_records(&records.path(host), &records_of(device))
                    .with_context(|| format!("cannot restore the state of {}", device.name))?;
                restored.push(device.instance);
            }
        }

        let snapshot = Snapshot::take(host, None)?;
        let mut origins = Origins::read(host);
        for device in snapshot.attached() {
            if restored.contains(&device.instance) {
                origins.accept_quotas(device, settings)?;
            }
        }
        origins.write(host)?;

        let awaits = |waiting: &String| {
            let device = snapshot
                .devices
                .iter()
                .find(|device| key(device) == waiting);
            snapshot.may_miss_devices || device.is_some_and(Device::is_unserved)
        };
        self.devices
            .retain(|waiting, records| is_owed(records) && awaits(waiting));
        match self.devices.is_empty() {
            true => discard(host),
            false => self.renew(host),
        }
    }
}

fn records_of(device: &Device) -> PathBuf {
    device.directory.join("saved")
}

/// The module takes only whole records, which rules out a plain copy.
fn write_records(from: &Path, to: &Path) -> io::Result<()> {
    let (mut from, mut to) = (File::open(from)?, OpenOptions::new().write(true).open(to)?);
    let mut batch = Vec::new();
    while (&mut from)
        .take(512 * SIZE as u64)
        .read_to_end(&mut batch)?
        != 0
    {
        to.write_all(&batch)?;
        batch.clear();
    }
    Ok(())
}
