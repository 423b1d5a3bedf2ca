// SPDX-License-Identifier: GPL-2.0

//! The command line. Its comments are the text of `--help` and of the manual page.

pub mod manual;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};
use clap_complete::Shell;

use crate::output::NAME;
use crate::verbs::{
    apply, audit, check, connections, failures, flush, load, metrics, quota, status, unload,
    upgrade,
};

/// Load, watch and tune the mlx4_cm_pv kernel module
///
/// The mlx4_cm_pv module takes over the part of mlx4_ib that translates connection manager ids
/// between the functions of a ConnectX-3 card and the wire. It holds one entry for each connection.
/// Run this command on the physical function's host.
///
/// A FUNCTION is given by its PCI address, its name in the settings, or its number. Function 0 is
/// the physical function, and function N is virtual function N-1.
///
/// Anyone may use status, metrics, check and completion, and see quotas. The rest needs root.
#[derive(Parser)]
#[command(name = NAME, version, subcommand_value_name = "VERB", subcommand_help_heading = "Verbs")]
pub struct Cli {
    /// Print the result as JSON
    ///
    /// It is one value. Questions and errors stay text, on standard error.
    #[arg(long, global = true)]
    pub json: bool,

    /// Find sys, proc, dev, etc, run and sbin here
    ///
    /// This serves for a host's root that is mounted in a container.
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    #[arg(value_hint = ValueHint::DirPath)]
    pub root: PathBuf,

    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    Status(status::Status),
    Connections(connections::Connections),
    Failures(failures::Failures),
    Metrics(metrics::Metrics),
    Audit(audit::Audit),
    Check(check::Check),
    Load(load::Load),
    Upgrade(upgrade::Upgrade),
    Unload(unload::Unload),
    Quota(quota::Quota),
    Apply(apply::Apply),
    Flush(flush::Flush),
    /// Print a shell's completion script
    Completion {
        /// The shell
        shell: Shell,
    },
    /// Print the manual page
    #[command(hide = true)]
    Manual,
}
