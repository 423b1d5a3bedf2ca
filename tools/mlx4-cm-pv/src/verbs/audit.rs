// SPDX-License-Identifier: GPL-2.0

//! The `audit` verb, whose work the crate of that name does.

use anyhow::Result;

use crate::host::{pci, Host};
use crate::output::{warn, Output};
use crate::services;
use crate::settings::Settings;

/// Watch the C code for a while, and say what it got wrong
///
/// It loads no module and taints nothing. The last line says whether the module would help.
#[derive(clap::Args)]
pub struct Audit {
    #[command(flatten)]
    args: audit::Args,
}

struct Names<'a>(&'a Host, Settings);

impl audit::Names for Names<'_> {
    fn function(&self, device: &str, number: u8) -> Option<String> {
        let Self(host, settings) = self;
        let device = host.path("sys/class/infiniband").join(device);
        let section = settings.of(pci::address(&device, number.into()).as_deref())?;
        section.name.clone().map(|name| name.0)
    }

    fn service(&self, service: &str) -> Option<String> {
        services::name(service).map(String::from)
    }
}

impl Audit {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        host.require_root("audit")?;
        let settings = Settings::read(host).inspect_err(|error| warn(format_args!("{error:#}")));
        let names = Names(host, settings.unwrap_or_default());
        let report = audit::run(&self.args, &host.path(""), &names)?;
        output.report(&report.text, &report.json)
    }
}
