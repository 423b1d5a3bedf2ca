// SPDX-License-Identifier: GPL-2.0

//! The `check` verb. It only reads.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{json, Value};

use crate::health::checks::{candidate, of_host, of_module, running, verdict, Finding, Grade};
use crate::host::Host;
use crate::output::{table, Output};

/// Say whether this host can run the module, and if not why
///
/// It loads nothing and taints nothing. It looks at the kernel, the card, other livepatches, the
/// settings, and whether the module was built for this mlx4_ib and is signed as the kernel demands.
/// Once the module is loaded, it also fails unless that serves each device that it should, so it
/// suits a health check.
#[derive(clap::Args)]
pub struct Check {
    /// Check this file, not the installed module
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
}

impl Check {
    pub fn run(self, host: &Host, output: &mut Output) -> Result<()> {
        let mut findings = of_host(host);
        let mut of_file = of_module(host, &candidate(host, self.module.as_deref()));
        if host.is_loaded() {
            if self.module.is_none() {
                // What is installed matters only at the next load.
                let failures = of_file.iter_mut().filter(|(_, it)| it.0 == Grade::Fail);
                failures.for_each(|(_, it)| it.0 = Grade::Warn);
            }
            let running = running(host)?.into_iter();
            of_file.extend(running.map(|finding| ("running", finding)));
        }
        findings.extend(of_file);

        let row = |(subject, (grade, text)): &(&str, Finding)| {
            let grade = match grade {
                Grade::Ok => "ok",
                Grade::Warn => "warn",
                Grade::Fail => "fail",
            };
            [grade, subject, text].map(String::from)
        };
        let rows: Vec<_> = findings.iter().map(row).collect();
        let object = |[result, check, detail]: &[String; 3]| json!({ "check": check, "result": result, "detail": detail });
        let verdict = verdict(&findings);
        output.report(
            &table(["RESULT", "CHECK", "DETAIL"], &rows).join("\n"),
            &json!({ "ok": verdict.is_ok(), "checks": rows.iter().map(object).collect::<Value>() }),
        )?;
        verdict
    }
}
