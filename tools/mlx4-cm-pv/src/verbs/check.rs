// SPDX-License-Identifier: GPL-2.0

//! The `check` verb. It only reads.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{json, Value};

use crate::health::finding::{verdict, Finding, Grade};
use crate::health::loading;
use crate::health::running::{self, RUNNING};
use crate::host::module_file::ModuleFile;
use crate::host::Host;
use crate::module::snapshot::Snapshot;
use crate::output::{table, Output};

/// Say whether this host can run the module, or whether the running one is healthy
///
/// It loads nothing and taints nothing. It looks at the card and its ports, ftrace, livepatches,
/// the settings, and whether the module was built for this mlx4_ib and is signed as the kernel
/// demands. Once the module is loaded, it fails exactly when the metric mlx4_cm_pv_healthy is 0,
/// which is what the alerts go by.
#[derive(clap::Args)]
pub struct Check {
    /// Check this file, not the installed module
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,

    /// Judge health even if the module is not loaded, which is then a failure where it has work
    #[arg(long, conflicts_with = "module")]
    health: bool,
}

impl Check {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let snapshot = Snapshot::take(host, None)?;
        let mut health = running::assess(host, &snapshot);
        let is_healthy = verdict(&health).is_ok();
        let mut card = loading::card(host);
        let candidate = ModuleFile::candidate(host, self.module.as_deref());
        let mut of_module = loading::of_module(host, &candidate);

        if snapshot.module.is_none() && !self.health {
            // The question is whether it can be loaded, so it is no failure that it is not.
            let findings = health.iter_mut();
            findings
                .filter(|finding| finding.check == RUNNING)
                .for_each(Finding::excuse);
        } else if self.module.is_none() {
            // These matter only at the next load.
            card.excuse();
            of_module.iter_mut().for_each(Finding::excuse);
        }
        if let Some(module) = &snapshot.module {
            let difference = loading::compare_with_installed(host, module);
            of_module.extend(difference.map(|detail| Grade::Warn.finding("module", detail)));
        }

        let findings = [vec![card], health, of_module].concat();
        let verdict = verdict(&findings);
        let rows: Vec<_> = findings.iter().map(row).collect();
        let checks: Value = findings.iter().map(object).collect();
        output.report(
            &table(&["RESULT", "CHECK", "DETAIL"], &rows).join("\n"),
            &json!({ "ok": verdict.is_ok(), "healthy": is_healthy, "checks": checks }),
        )?;
        verdict
    }
}

fn row(finding: &Finding) -> [String; 3] {
    [finding.grade.name(), finding.check, &finding.detail].map(String::from)
}

fn object(finding: &Finding) -> Value {
    json!({ "check": finding.check, "result": finding.grade.name(), "detail": finding.detail })
}
