// SPDX-License-Identifier: GPL-2.0

//! The `audit` verb, whose work the crate of that name does.

use anyhow::{bail, Result};

use crate::host::{pci, Host};
use crate::module::snapshot::Snapshot;
use crate::output::services;
use crate::output::{warn, Output};
use crate::settings::{FunctionSettings, Settings};

/// Watch the C code for a while, and compare it with the module
///
/// It loads no module and taints nothing. The last line says whether the module would help,
/// and whether it would do harm.
#[derive(clap::Args)]
pub struct Audit {
    #[command(flatten)]
    args: audit::Args,
}

struct HostSettings<'a> {
    host: &'a Host,
    settings: Settings,
}

impl HostSettings<'_> {
    fn section(&self, device: &str, number: u8) -> Option<&FunctionSettings> {
        let device = self.host.rdma_devices().join(device);
        (self.settings).of(pci::address(&device, number.into()).as_deref())
    }
}

impl audit::Settings for HostSettings<'_> {
    fn function(&self, device: &str, number: u8) -> Option<String> {
        (self.section(device, number)?.name.clone()).map(|name| name.0)
    }

    fn service(&self, service: &str) -> Option<String> {
        services::name(service).map(String::from)
    }

    fn quota(&self, device: &str, number: u8) -> Option<u32> {
        let own = self.section(device, number).and_then(|own| own.quota);
        (own.or(self.settings.quota)).map(|quota| quota.0)
    }

    fn min_hold_secs(&self) -> Option<u32> {
        self.settings.parameters().min_hold.map(|hold| hold.0)
    }

    fn loaded_over_quota(&self) -> Vec<String> {
        let snapshot = match Snapshot::take(self.host, None) {
            Ok(snapshot) => snapshot,
            Err(error) => return vec![format!("The quotas were not checked: {error:#}.")],
        };
        (snapshot.functions())
            .filter(|(_, function)| function.statistics.total > function.quota)
            .map(|(device, function)| {
                format!(
                    "{}, function {}, holds {} entries, more than its quota of {}.",
                    device.name, function.id.number, function.statistics.total, function.quota
                )
            })
            .collect()
    }
}

impl Audit {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("audit")?;
        let settings = Settings::read(host).inspect_err(|error| warn(format_args!("{error:#}")));
        let settings = settings.unwrap_or_default();
        let report = audit::run(&self.args, &host.path(""), &HostSettings { host, settings })?;
        let printed =
            (output.report(&report.text, &report.json)).and_then(|()| Ok(output.stream.flush()?));
        match report.capture_error {
            None => printed,
            Some(error) => {
                // The capture has filled the disk that the report was to go to.
                if printed.is_err() {
                    warn(format_args!("cannot write the report:\n{}", report.text));
                }
                bail!(error)
            }
        }
    }
}
