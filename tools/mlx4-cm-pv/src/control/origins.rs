// SPDX-License-Identifier: GPL-2.0

//! Putting the settings file in force, and remembering where each value in force came from.
//!
//! The module knows only the values. To undo what the file no longer says, and to spare a temporary
//! override, the command keeps their origins in `/run/mlx4-cm-pv`. An origin counts only while its
//! value is in force, so a direct write to sysfs needs no record.
//!
//! `load`, `upgrade` and udev all learn of a new device. The first to act leaves a mark here too,
//! so that udev does not come late and undo what an upgrade has kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::host::{self, if_present, Host};
use crate::module::device::{Device, Function};
use crate::settings::parameters::{self, Parameters, QuotaChoice};
use crate::settings::Settings;

#[derive(Default, Deserialize, Serialize)]
pub struct Origins {
    /// The [`Host::instance`] that the rest is about.
    module: Option<u64>,
    /// The [`Device::instance`] of each device that has had its settings.
    devices: BTreeSet<u64>,
    values: BTreeMap<String, Origin>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    File(String),
    Temporary(String),
}

/// A parameter, or a function's quota.
struct Setting {
    key: String,
    /// How it is shown before "=VALUE".
    label: String,
    attribute: PathBuf,
    in_force: String,
    in_file: Option<String>,
    default: String,
}

/// A line for each value that was changed, and for each that differs from the file's and was kept.
#[derive(Default)]
pub struct Outcome {
    pub changed: Vec<String>,
    pub kept: Vec<String>,
}

fn path(host: &Host) -> PathBuf {
    host.runtime().join("origins.json")
}

fn quota_key(device: &Device, function: u32) -> String {
    format!("{}/{function}", device.instance)
}

fn parameters(host: &Host, settings: &Settings) -> Result<Vec<Setting>> {
    let setting = |(name, in_force): (&str, String)| Setting {
        key: name.into(),
        label: name.into(),
        attribute: parameters::file(host, name),
        in_force,
        in_file: settings.parameters().get(name),
        default: Parameters::DEFAULT.get(name).unwrap_or_default(),
    };
    Ok(Parameters::in_force(host)?.given().map(setting).collect())
}

fn quotas(device: &Device, settings: &Settings) -> Result<Vec<Setting>> {
    let setting = |function: &Function| {
        let own = if_present(host::read(&function.directory.join("quota_override")))?;
        let section = settings.of(function.id.pci_address.as_deref());
        Ok(Setting {
            key: quota_key(device, function.id.number),
            label: format!("{}: function {}: quota", device.name, function.id.number),
            attribute: function.directory.join("quota"),
            in_force: own.unwrap_or(function.quota.to_string()),
            in_file: section.and_then(|section| Some(section.quota?.to_string())),
            default: QuotaChoice::Default.to_string(),
        })
    };
    device.functions.iter().map(setting).collect()
}

impl Origins {
    /// A record that is missing or damaged is an empty one, for which no value is undone.
    pub fn read(host: &Host) -> Self {
        let bytes = fs::read(path(host)).unwrap_or_default();
        let mut origins: Self = serde_json::from_slice(&bytes).unwrap_or_default();
        if origins.module != host.instance() {
            origins.module = host.instance();
            origins.devices.clear();
            // Only an upgrade carries values from one module to the next.
            if !host.is_upgrading() {
                origins.values.clear();
            }
        }
        origins
    }

    pub fn write(&self, host: &Host) -> Result<()> {
        host::replace(&path(host), 0o644, |file| {
            Ok(serde_json::to_writer(file, self)?)
        })
    }

    /// Whether the device is served, and has not had its settings.
    pub fn is_new(&self, device: &Device) -> bool {
        device.is_attached() && !self.devices.contains(&device.instance)
    }

    pub fn apply_parameters(
        &mut self,
        host: &Host,
        settings: &Settings,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.apply(parameters(host, settings)?, outcome)
    }

    /// A device that is not served now gets its quotas when it is.
    pub fn apply_quotas(
        &mut self,
        device: &Device,
        settings: &Settings,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.apply(quotas(device, settings)?, outcome)?;
        match device.is_attached() {
            true => self.devices.insert(device.instance),
            false => self.devices.remove(&device.instance),
        };
        Ok(())
    }

    fn apply(&mut self, settings: Vec<Setting>, outcome: &mut Outcome) -> Result<()> {
        for setting in settings {
            let Setting {
                label, in_force, ..
            } = &setting;
            let wanted = setting.in_file.as_ref().unwrap_or(&setting.default);
            let is_override = match self.values.get(&setting.key) {
                Some(Origin::Temporary(value)) if value == in_force => true,
                Some(Origin::File(value)) if value == in_force => false,
                // It was given to modprobe or written to sysfs, and yields only to a value.
                _ => setting.in_file.is_none(),
            };
            if is_override && wanted != in_force {
                let note = format!("{label}={in_force} is a temporary override, and stays");
                outcome.kept.push(note);
                continue;
            }
            if wanted != in_force {
                host::write(&setting.attribute, wanted)?;
                outcome
                    .changed
                    .push(format!("{label}={wanted} (was {in_force})"));
            }
            self.values
                .insert(setting.key, Origin::File(wanted.clone()));
        }
        Ok(())
    }

    /// Leaves the parameters as they are.
    pub fn accept_parameters(&mut self, host: &Host, settings: &Settings) -> Result<()> {
        self.accept(parameters(host, settings)?);
        Ok(())
    }

    /// Leaves the device's quotas as they are, and has udev do so too.
    pub fn accept_quotas(&mut self, device: &Device, settings: &Settings) -> Result<()> {
        self.accept(quotas(device, settings)?);
        self.devices.insert(device.instance);
        Ok(())
    }

    /// A value of unknown origin that agrees with the file is taken to be from there.
    fn accept(&mut self, settings: Vec<Setting>) {
        for setting in settings {
            if setting.in_file.as_ref() == Some(&setting.in_force) {
                let origin = Origin::File(setting.in_force);
                self.values.entry(setting.key).or_insert(origin);
            }
        }
    }

    pub fn note_temporary_parameters(&mut self, given: Parameters) {
        for (name, value) in given.given() {
            self.values.insert(name.into(), Origin::Temporary(value));
        }
    }

    /// Ends any temporary quota of a function that is not served, and has the file applied to its
    /// device when that is.
    pub fn postpone_quota(&mut self, device: &Device, function: u32) {
        let key = quota_key(device, function);
        if let Some(Origin::Temporary(value) | Origin::File(value)) = self.values.remove(&key) {
            self.values.insert(key, Origin::File(value));
        }
        self.devices.remove(&device.instance);
    }

    pub fn note_quota(
        &mut self,
        device: &Device,
        function: &Function,
        quota: QuotaChoice,
        is_temporary: bool,
    ) {
        let origin = match is_temporary {
            true => Origin::Temporary(quota.to_string()),
            false => Origin::File(quota.to_string()),
        };
        self.values
            .insert(quota_key(device, function.id.number), origin);
    }
}
