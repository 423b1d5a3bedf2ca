// SPDX-License-Identifier: GPL-2.0

//! What one module leaves for the next, in `/run/mlx4-cm-pv/saved`.
//!
//! `manifest.json` has the parameters, and lists a file of records for each device. A file is whole
//! before the manifest names it, and stays until it has been restored. The module ignores a record
//! that it has had before. So a command that is killed at any point can be run again.

mod first_release;

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure, Context, Result};
use protocol::saved::{Record, SIZE};
use serde::{Deserialize, Serialize};

use crate::host::{self, if_present, is_errno, Host, MANIFEST};
use crate::module::snapshot::{Device, Snapshot};
use crate::output::printable;
use crate::settings::parameters::Parameters;

const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    version: u64,
    /// The [`Host::instance`] that the parameters are from.
    instance: Option<u64>,
    parameters: Parameters,
    /// By PCI address where there is one, since a device may be renamed meanwhile.
    devices: BTreeMap<String, Records>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Records {
    /// A number and not a name, so that a manifest cannot lead out of its directory.
    file: u32,
    count: u64,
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

/// About how many bytes saving these devices takes.
pub fn size(snapshot: &Snapshot) -> u64 {
    snapshot.devices.iter().map(Device::items).sum::<u64>() * SIZE as u64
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

    /// Saves the running module's parameters, and keeps what is left of `earlier`.
    pub fn begin(host: &Host, earlier: Option<Self>) -> Result<Self> {
        let saved = Self {
            version: VERSION,
            instance: host.instance(),
            parameters: Parameters::in_force(host)?,
            devices: earlier.map(|it| it.devices).unwrap_or_default(),
        };
        fs::create_dir_all(host.saved_state())?;
        saved.commit(host)?;
        Ok(saved)
    }

    fn commit(&self, host: &Host) -> Result<()> {
        let path = host.saved_state().join(MANIFEST);
        host::replace(&path, 0o600, |file| Ok(serde_json::to_writer(file, self)?))
    }

    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    /// Saves the devices of release 0.1.0, which shows its entries only while it serves them.
    pub fn add_listed(&mut self, host: &Host, snapshot: &Snapshot) -> Result<()> {
        for device in snapshot.devices.iter().filter(|it| it.attach.is_some()) {
            if !records_of(device).exists() {
                self.add(host, device, |file| {
                    first_release::save(host, snapshot, device, file)
                })?;
            }
        }
        Ok(())
    }

    /// Saves the devices that have been handed back, whose maps no longer change.
    pub fn add_frozen(&mut self, host: &Host, snapshot: &Snapshot) -> Result<()> {
        for device in snapshot.devices.iter().filter(|it| records_of(it).exists()) {
            let copy = |file: &mut dyn Write| {
                io::copy(&mut File::open(records_of(device))?, file)?;
                Ok(())
            };
            match self.add(host, device, copy) {
                // The module never served it.
                Err(error) if is_errno(&error, libc::ENODATA) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        host: &Host,
        device: &Device,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let is_free = |&file: &u32| self.devices.values().all(|it| it.file != file);
        let file = (0..).find(is_free).context("too many devices")?;
        let path = Records { file, count: 0 }.path(host);
        host::replace(&path, 0o600, |file| fill(file))?;
        let count = fs::metadata(&path)?.len() / SIZE as u64;
        let records = Records { file, count };
        (records.verify(host)).context("use the module's version of this command")?;

        let replaced = self.devices.insert(key(device).clone(), records);
        self.commit(host)?;
        Ok(replaced.map_or(Ok(()), |old| fs::remove_file(old.path(host)))?)
    }

    /// Gives the running module all that it can take now, and returns what waits for a device that
    /// it does not serve.
    pub fn restore(mut self, host: &Host) -> Result<Option<Self>> {
        if self.instance != host.instance() {
            self.parameters.put_in_force(host)?;
        }
        let mut waiting = BTreeMap::new();
        for device in &Snapshot::take(host, None)?.devices {
            let Some((key, records)) = self.devices.remove_entry(key(device)) else {
                continue;
            };
            if device.attach.is_none() {
                waiting.extend(device.has_failed().then_some((key, records)));
            } else if records_of(device).exists() {
                write_records(&records.path(host), &records_of(device))
                    .with_context(|| format!("cannot restore the state of {}", device.name))?;
            }
        }
        if waiting.is_empty() {
            return discard(host).map(|()| None);
        }
        self.devices = waiting;
        self.commit(host).map(|()| Some(self))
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
