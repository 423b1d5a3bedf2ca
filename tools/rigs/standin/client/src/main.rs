// SPDX-License-Identifier: GPL-2.0

//! Manages stand-in devices from a shell.

use std::{env, error::Error, process::ExitCode, str::FromStr};

use standin::{Device, Kind};

const USAGE: &str = "\
usage: standin COMMAND

  create N [KIND]      probe mlx4_N; KIND is master (the default), vf, no-sriov or other
  create N master VFS  probe a master with that many VFs in place of 64
  destroy N            remove it
  reprobe N            remove a master and probe it again
  reset N FUNCTION     reset one function
  guid N PORT FUNCTION print a function's port GUID
  next-id N ID         set the wire id that the C code tries next
  c-entries N          print how many entries the C code holds
  stall, resume        hold livepatch transitions open, and let them end";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn number<T: FromStr>(word: &str) -> Result<T> {
    word.parse()
        .map_err(|_| format!("'{word}' is not a decimal number in range").into())
}

fn kind(word: &str) -> Result<Kind> {
    match word {
        "master" => Ok(Kind::Master),
        "vf" => Ok(Kind::VirtualFunction),
        "no-sriov" => Ok(Kind::NoSriov),
        "other" => Ok(Kind::OtherVendor),
        _ => Err(format!("'{word}' is not master, vf, no-sriov or other").into()),
    }
}

fn open(word: &str) -> Result<Device> {
    Ok(Device::open(number(word)?)?)
}

fn run(words: &[&str]) -> Result<()> {
    match *words {
        ["create", n] => drop(Device::create(number(n)?, Kind::Master)?),
        ["create", n, word] => drop(Device::create(number(n)?, kind(word)?)?),
        ["create", n, "master", vfs] => drop(Device::create_master(number(n)?, number(vfs)?)?),
        ["destroy", n] => open(n)?.destroy()?,
        ["reprobe", n] => open(n)?.reprobe()?,
        ["reset", n, function] => open(n)?.reset(number(function)?)?,
        ["guid", n, port, function] => {
            println!("{:#018x}", open(n)?.guid(number(port)?, number(function)?)?);
        }
        ["next-id", n, id] => open(n)?.set_pv_id_next(number(id)?)?,
        ["c-entries", n] => println!("{}", open(n)?.c_entries()?),
        ["stall"] => Device::open(0)?.stall()?,
        ["resume"] => Device::open(0)?.resume()?,
        ["--help" | "-h"] => println!("{USAGE}"),
        _ => return Err(format!("unknown command or wrong arguments\n{USAGE}").into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run(&words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("standin: {error}");
            ExitCode::FAILURE
        }
    }
}
