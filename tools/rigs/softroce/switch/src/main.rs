// SPDX-License-Identifier: GPL-2.0

//! An Ethernet switch for Soft-RoCE that treats some of its ports as functions of an mlx4 device:
//! their CM MADs pass through mlx4_ib's entry points, by way of the stand-in device.

mod alias;
mod control;
mod fabric;
mod frame;
mod server;
mod tap;

use anyhow::{bail, Result};
use std::{env, path::Path, process::ExitCode};

const USAGE: &str = "\
usage: softroce-switch DIRECTORY COMMAND

  serve PORT...     run the switch. A PORT is NAME=N for function N of mlx4_0, or
                    NAME for a peer on the wire; each becomes a TAP device.
                    DIRECTORY gets 'log', 'wire.pcap' and the socket 'control'
  faults [RULE...]  replace the fault rules
  hits              print how many MADs each rule struck, of those that it matched
  same-id ID        make every function's next REQ seem to carry this id
  stop              end the switch";

fn run(words: &[&str]) -> Result<()> {
    match words {
        ["--help" | "-h"] | [_, "--help" | "-h"] => println!("{USAGE}\n\n{}", wire::SYNTAX),
        [directory, "serve", ports @ ..] => server::serve(Path::new(directory), ports)?,
        [directory, verb, arguments @ ..] => {
            let request = format!("{verb} {}", arguments.join(";"));
            print!("{}", control::ask(Path::new(directory), &request)?);
        }
        _ => bail!("a directory and a command are needed\n{USAGE}"),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run(&words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("softroce-switch: {error:#}");
            ExitCode::FAILURE
        }
    }
}
