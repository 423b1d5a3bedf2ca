// SPDX-License-Identifier: GPL-2.0

//! `mlx4-cm-pv`: loads, watches and tunes the mlx4_cm_pv module.
//!
//! The command keeps no state. All that it knows comes from the files of `Documentation/ABI`.

#![forbid(unsafe_code)]

mod cli;
mod connections;
mod flush;
mod host;
mod kernel_log;
mod lifecycle;
mod livepatch;
mod metrics;
mod snapshot;
mod status;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::ArgMatches;
use clap_complete::Shell;
use serde_json::Value;

use cli::required;
use host::Host;

/// Where a verb writes its result, and in which form.
struct Output<'a> {
    stream: &'a mut dyn Write,
    json: bool,
}

impl Output<'_> {
    /// Writes whichever form was asked for.
    fn report(&mut self, text: &str, json: &Value) -> Result<()> {
        if self.json {
            writeln!(self.stream, "{json:#}")?;
        } else {
            writeln!(self.stream, "{}", text.trim_end())?;
        }
        Ok(())
    }
}

fn run(verb: &str, args: &ArgMatches, stream: &mut dyn Write) -> Result<()> {
    if verb == "completion" {
        // The generator panics on a failed write, so it gets memory to write to.
        let mut script = Vec::new();
        let shell = *required::<Shell>(args, "shell");
        clap_complete::generate(shell, &mut cli::command(), cli::NAME, &mut script);
        return Ok(stream.write_all(&script)?);
    }

    let host = &Host::new(required::<PathBuf>(args, "root"))?;
    let output = &mut Output {
        stream,
        json: args.get_flag("json"),
    };
    match verb {
        "status" => status::run(host, args, output),
        "connections" => connections::run(host, args, output),
        "metrics" => metrics::run(host, args, output),
        "load" => lifecycle::load(host, args, output),
        "unload" => lifecycle::unload(host, args, output),
        "flush" => flush::run(host, args, output),
        _ => unreachable!("clap admits only the verbs of cli::command"),
    }
}

fn main() -> ExitCode {
    let matches = cli::command().get_matches();
    let (verb, args) = matches.subcommand().expect("clap requires a verb");
    let mut stdout = BufWriter::new(io::stdout().lock());
    let outcome = run(verb, args, &mut stdout);
    let flushed = stdout.flush();

    match outcome.and(flushed.map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as head(1) has seen enough.
        Err(error) if host::is_kind(&error, ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error:#}", cli::NAME);
            ExitCode::FAILURE
        }
    }
}
