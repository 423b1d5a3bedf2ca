// SPDX-License-Identifier: GPL-2.0

//! `mlx4-cm-pv`: loads, watches and tunes the mlx4_cm_pv module.
//!
//! Each folder is a layer, and imports only from those that are listed after it:
//!
//! - [`cli`] is the command line and its manual page.
//! - [`verbs`] has each verb's arguments and work.
//! - [`control`] changes the running module, and keeps what an interrupted change needs.
//! - [`health`] judges the host and the module.
//! - [`module`] reads the module's files.
//! - [`settings`] reads and edits the settings file.
//! - [`host`] reaches the kernel's files and kmod's programs.
//! - [`output`] formats what is printed.

#![forbid(unsafe_code)]

mod cli;
mod control;
mod health;
mod host;
mod module;
mod output;
mod settings;
mod verbs;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use cli::{manual, Cli, Verb};
use host::Host;
use output::Output;

fn run(Cli { json, root, verb }: Cli, stream: &mut dyn Write) -> Result<()> {
    let output = &mut Output { stream, json };
    let host = || Host::new(&root);
    match verb {
        Verb::Status(args) => args.run(&host()?, output),
        Verb::Connections(args) => args.run(&host()?, output),
        Verb::Failures(args) => args.run(&host()?, output),
        Verb::Metrics(args) => args.run(&host()?, output),
        Verb::Audit(args) => args.run(&host()?, output),
        Verb::Check(args) => args.run(&host()?, output),
        Verb::Load(args) => args.run(&host()?, output),
        Verb::Upgrade(args) => args.run(&host()?, output),
        Verb::Unload(args) => args.run(&host()?, output),
        Verb::Quota(args) => args.run(&host()?, output),
        Verb::Apply(args) => args.run(&host()?, output),
        Verb::Flush(args) => args.run(&host()?, output),
        Verb::Completion { shell } => {
            // The generator panics on a failed write, so it gets memory to write to.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), output::NAME, &mut script);
            Ok(output.stream.write_all(&script)?)
        }
        Verb::Manual => Ok(manual::page(Cli::command()).to_writer(output.stream)?),
    }
}

fn main() -> ExitCode {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let outcome = run(Cli::parse(), &mut stdout);
    let flushed = stdout.flush();

    match outcome.and(flushed.map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as head(1) has seen enough.
        Err(error) if host::is_kind(&error, ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
