// SPDX-License-Identifier: GPL-2.0

//! The `quota` verb.

use anyhow::{bail, ensure, Context, Result};
use serde_json::{json, Value};

use crate::host::lock::{Lock, PATIENCE};
use crate::host::{self, Host};
use crate::module::selection;
use crate::module::snapshot::{Device, Function, Snapshot};
use crate::output::{or_dash, table, Output};
use crate::settings::parameters;
use crate::settings::{self, Name, Settings};

const HEADING: [&str; 7] = [
    "DEVICE", "FUNCTION", "PCI", "ENTRIES", "QUOTA", "SETTING", "NAME",
];

/// Show the functions' quotas, or set one function's quota or name
///
/// A quota takes effect at once, and is also written to the settings file. The quota "default"
/// follows the module's parameter again. The column SETTING has what the file says.
#[derive(clap::Args)]
#[command(override_usage = "mlx4-cm-pv quota [OPTIONS] [DEVICE] [FUNCTION [QUOTA]]")]
pub struct Quota {
    /// The device, if there are several; the function; and its new quota
    #[arg(value_name = "OPERAND", num_args = 0..=3, allow_negative_numbers = true)]
    operands: Vec<String>,

    /// Name the function, as after its guest; an empty name removes it
    #[arg(long, conflicts_with = "temporary")]
    name: Option<String>,

    /// Leave the settings file alone, so that the quota ends with this attach
    #[arg(long)]
    temporary: bool,
}

impl Quota {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        Settings::read(host)?;
        let devices = Snapshot::take(host, None)?.devices;
        let operands: Vec<_> = self.operands.iter().map(String::as_str).collect();
        let (device, rest) = match &operands[..] {
            [first, rest @ ..] if rest.len() == 2 || devices.iter().any(|it| it.name == *first) => {
                (Some(*first), rest)
            }
            all => (None, all),
        };
        let (function, quota) = (rest.first().copied(), rest.get(1).copied());
        if quota.is_some() || self.name.is_some() {
            let function = function.context("say which function to name")?;
            host.require_root("quota")?;
            let _lock = Lock::take(host, PATIENCE)?;
            let before = selection::served(host, device)?;
            let (device, function) = selection::one_function(&before, function)?;
            self.set(host, function, quota)?;
            let (device, number) = (Some(&*device.name), function.number.to_string());
            return show(host, device, Some(&number), output);
        }
        show(host, device, function, output)
    }

    fn set(&self, host: &Host, function: &Function, quota: Option<&str>) -> Result<()> {
        let mut changes = Vec::new();
        if let Some(quota) = quota {
            let number = match quota {
                "default" => None,
                number => Some(number.parse::<parameters::Quota>().context("quota")?),
            };
            changes.push(("quota", number.map(|it| i64::from(it.0).into())));
        }
        if let Some(name) = &self.name {
            let name = (!name.is_empty()).then(|| name.parse::<Name>());
            changes.push(("name", name.transpose()?.map(|it| it.0.into())));
        }

        if !self.temporary {
            let Some(address) = &function.pci_address else {
                bail!("the function has no PCI address to keep a setting by; pass --temporary");
            };
            settings::edit(host, address, &changes)?;
        }
        quota.map_or(Ok(()), |it| {
            host::write(&function.directory.join("quota"), it)
        })
    }
}

fn show(host: &Host, device: Option<&str>, word: Option<&str>, output: &mut Output) -> Result<()> {
    let (snapshot, settings) = (selection::served(host, device)?, Settings::read(host)?);
    ensure!(!snapshot.devices.is_empty(), "there is no mlx4 device");
    let functions = match word {
        Some(word) => selection::functions(&snapshot, word)?,
        None => snapshot.functions().collect(),
    };
    let setting = |it: &Function| settings.of(it.pci_address.as_deref())?.quota;
    let row = |&(device, function): &(&Device, &Function)| {
        [
            device.name.clone(),
            function.number.to_string(),
            or_dash(function.pci_address.as_ref()),
            function.statistics.total.to_string(),
            function.quota.to_string(),
            or_dash(setting(function)),
            or_dash(function.name.as_ref()),
        ]
    };
    let object = |&(device, function): &(&Device, &Function)| {
        json!({
            "device": device.name,
            "function": function.number,
            "pci_address": function.pci_address,
            "entries": function.statistics.total,
            "quota": function.quota,
            "setting": setting(function),
            "name": function.name,
        })
    };
    let rows: Vec<_> = functions.iter().map(row).collect();
    let json: Value = functions.iter().map(object).collect();
    output.report(&table(HEADING, &rows).join("\n"), &json)
}
