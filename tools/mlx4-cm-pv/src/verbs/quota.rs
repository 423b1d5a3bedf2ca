// SPDX-License-Identifier: GPL-2.0

//! The `quota` verb.

use anyhow::{bail, ensure, Context, Result};
use serde_json::{json, Value};

use crate::control::origins::Origins;
use crate::control::saved;
use crate::host::lock::{Lock, PATIENCE};
use crate::host::pci::PciFunction;
use crate::host::{self, Host};
use crate::module::device::{Device, Function, Identity};
use crate::module::selection;
use crate::module::snapshot::Snapshot;
use crate::output::{or_dash, table, warn, Output};
use crate::settings::name::Name;
use crate::settings::parameters::{self, QuotaChoice};
use crate::settings::{self, Settings};

const HEADING: [&str; 7] = [
    "DEVICE", "FUNCTION", "PCI", "ENTRIES", "QUOTA", "SETTING", "NAME",
];

/// Show the functions' quotas, or set one function's quota or name
///
/// A quota takes effect at once, and is also written to the settings file. The quota "default"
/// follows the module's parameter again. The column QUOTA has the number in force, and SETTING what
/// the file says. Without the module, only the file is shown and changed.
#[derive(clap::Args)]
#[command(override_usage = "mlx4-cm-pv quota [OPTIONS] [DEVICE] [FUNCTION [QUOTA]]")]
pub struct Quota {
    /// The device, if there are several; the function; and its new quota
    #[arg(value_name = "OPERAND", num_args = 0..=3, allow_negative_numbers = true)]
    operands: Vec<String>,

    /// Name the function, as after its guest; an empty name removes it
    #[arg(long, conflicts_with = "temporary")]
    name: Option<String>,

    /// Leave the settings file alone
    ///
    /// The quota outlasts apply and upgrade. It ends with the next one that is set for the
    /// function, with an unload, or with the device.
    #[arg(long)]
    temporary: bool,
}

/// A function, which the module need not serve.
struct Row<'a> {
    id: Identity,
    device: Option<&'a Device>,
    served: Option<&'a Function>,
    setting: Option<parameters::Quota>,
}

impl Quota {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let snapshot = Snapshot::take(host, None)?;
        let operands: Vec<_> = self.operands.iter().map(String::as_str).collect();
        let (device, rest) = match &operands[..] {
            [first, rest @ ..] if rest.len() == 2 || snapshot.device(first).is_some() => {
                (Some(*first), rest)
            }
            all => (None, all),
        };
        let word = rest.first().copied();
        let quota = rest.get(1).map(|text| text.parse()).transpose();
        let quota = quota.context("quota")?;
        if quota.is_none() && self.name.is_none() {
            return show(host, device, word, output);
        }

        let word = word.context("say which function to name")?;
        host.require_root("quota")?;
        let _lock = Lock::take(host, PATIENCE)?;
        let settings = Settings::read(host)?;
        saved::resume(host, &settings)?;
        let snapshot = match self.temporary {
            true => selection::served(host, device)?,
            false => Snapshot::take(host, device)?,
        };
        let chosen = rows(host, &snapshot, &settings, device, Some(word))?;
        let row = selection::only(chosen, word)?;
        if !self.temporary {
            self.edit_settings(host, &settings, &row, quota)?;
        }
        if let Some(quota) = quota {
            self.put_in_force(host, &row, quota)?;
        }
        // The function may have been chosen by the name that it no longer has.
        let number = row.id.number.to_string();
        let word = row.id.pci_address.as_ref().unwrap_or(&number);
        show(
            host,
            row.device.map(|device| &*device.name),
            Some(word),
            output,
        )
    }

    fn edit_settings(
        &self,
        host: &Host,
        settings: &Settings,
        row: &Row,
        quota: Option<QuotaChoice>,
    ) -> Result<()> {
        let Some(address) = &row.id.pci_address else {
            bail!("the function has no PCI address to keep a setting by; pass --temporary");
        };
        let mut changes = Vec::new();
        match quota {
            None => {}
            Some(QuotaChoice::Default) => changes.push(("quota", None)),
            Some(QuotaChoice::Number(number)) => {
                changes.push(("quota", Some(i64::from(number.0).into())));
            }
        }
        match self.name.as_deref() {
            None => {}
            Some("") => changes.push(("name", None)),
            Some(text) => {
                let name = Name::try_from(text.to_owned())?;
                if let Some(objection) = settings.objection_to(host, address, &name) {
                    bail!(objection);
                }
                warn_of_inherited_past(row, &name);
                changes.push(("name", Some(name.0.into())));
            }
        }
        settings::edit(host, address, &changes)
    }

    fn put_in_force(&self, host: &Host, row: &Row, quota: QuotaChoice) -> Result<()> {
        let mut origins = Origins::read(host);
        if let Some((device, function)) = row.device.zip(row.served) {
            host::write(&function.directory.join("quota"), &quota.to_string())?;
            // To set what the file says is the way to end an override.
            let in_file = row
                .setting
                .map_or(QuotaChoice::Default, QuotaChoice::Number);
            origins.note_quota(device, function, quota, self.temporary && quota != in_file);
        } else {
            ensure!(
                !self.temporary,
                "the module does not serve this function; see 'mlx4-cm-pv status'"
            );
            warn("the quota takes effect when the module serves the function");
            if let Some(device) = row.device {
                origins.postpone_quota(device, row.id.number);
            }
        }
        origins.write(host)
    }
}

/// A new name often means a new tenant, who should not be shown with the old one's failures.
fn warn_of_inherited_past(row: &Row, new: &Name) {
    let Some(Function { statistics, .. }) = row.served else {
        return;
    };
    // A first name for a function that has connections is its present tenant's.
    let may_change_hands = match &row.id.name {
        Some(old) => *old != new.0,
        None => statistics.total == 0,
    };
    let has_past = statistics.peak != 0 || statistics.failures().any(|(_, count)| count != 0);
    if may_change_hands && has_past {
        let address = or_dash(row.id.pci_address.as_ref());
        warn(format_args!(
            "the function keeps its counters and failures; if it is going to a new tenant, run \
             'mlx4-cm-pv flush --forget {address}' before that one starts"
        ));
    }
}

/// The functions that `word` means, or all. Those of a card that is not served are on the PCI bus.
fn rows<'a>(
    host: &Host,
    snapshot: &'a Snapshot,
    settings: &Settings,
    only_device: Option<&str>,
    word: Option<&str>,
) -> Result<Vec<Row<'a>>> {
    let row = |id: Identity, device, served| Row {
        setting: (settings.of(id.pci_address.as_deref())).and_then(|section| section.quota),
        id,
        device,
        served,
    };
    let mut rows = Vec::new();
    for (device, function) in snapshot.functions() {
        rows.push(row(function.id.clone(), Some(device), Some(function)));
    }
    for card in PciFunction::all(host)
        .iter()
        .filter(|card| !card.is_virtual)
    {
        let is_of_card = |device: &&Device| device.pci_address.as_ref() == Some(&card.address);
        let device = snapshot.devices.iter().find(is_of_card);
        if device.map_or(only_device.is_none(), |device| !device.is_attached()) {
            for (number, address) in (0..).zip(card.addresses()) {
                rows.push(row(
                    Identity::new(number, Some(address), settings),
                    device,
                    None,
                ));
            }
        }
    }
    if rows.is_empty() {
        selection::served(host, only_device)?;
        bail!("there is no mlx4 device");
    }
    match word {
        Some(word) => selection::choose(rows, |row| &row.id, word),
        None => Ok(rows),
    }
}

fn show(host: &Host, device: Option<&str>, word: Option<&str>, output: &mut Output) -> Result<()> {
    let settings = Settings::read(host)?;
    let snapshot = Snapshot::take(host, device)?;
    let rows = rows(host, &snapshot, &settings, device, word)?;
    let cells: Vec<_> = rows.iter().map(Row::cells).collect();
    let json: Value = rows.iter().map(Row::json).collect();
    output.report(&table(&HEADING, &cells).join("\n"), &json)
}

impl Row<'_> {
    fn cells(&self) -> [String; 7] {
        [
            or_dash(self.device.map(|device| &device.name)),
            self.id.number.to_string(),
            or_dash(self.id.pci_address.as_ref()),
            or_dash(self.served.map(|function| function.statistics.total)),
            or_dash(self.served.map(|function| function.quota)),
            or_dash(self.setting),
            or_dash(self.id.name.as_ref()),
        ]
    }

    fn json(&self) -> Value {
        json!({
            "device": self.device.map(|device| &device.name),
            "function": self.id.number,
            "pci_address": self.id.pci_address,
            "entries": self.served.map(|function| function.statistics.total),
            "quota": self.served.map(|function| function.quota),
            "setting": self.setting,
            "name": self.id.name,
        })
    }
}
