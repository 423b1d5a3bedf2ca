// SPDX-License-Identifier: GPL-2.0

//! Manages stand-in devices from a shell.

use std::{io, process::ExitCode};

use clap::Parser;
use standin::{Device, Kind};

/// Manages the stand-in devices; device N is mlx4_N
#[derive(Parser)]
#[command(name = "standin")]
enum Command {
    /// Probe a device
    Create {
        device: u32,
        #[arg(value_enum, default_value_t = Kind::Master)]
        kind: Kind,
        /// A master's VFs, in place of 64
        vfs: Option<u32>,
    },
    /// Remove a device
    Destroy { device: u32 },
    /// Remove a master and probe it again
    Reprobe { device: u32 },
    /// Reset one function
    #[command(allow_negative_numbers = true)]
    Reset { device: u32, function: i32 },
    /// Print a function's port GUID
    Guid {
        device: u32,
        port: u8,
        function: u32,
    },
    /// Set the wire id that the C code tries next
    NextId { device: u32, id: u32 },
    /// Print how many entries the C code holds
    CEntries { device: u32 },
    /// Let a function hold QPs
    CreateQp(Qps),
    /// Take them away again
    DestroyQp(Qps),
    /// Set a trap in the kernel function that the module's parameter stall_in names
    Stall,
    /// Remove the trap, and wake the call that is in it
    Resume,
}

#[derive(clap::Args)]
struct Qps {
    device: u32,
    function: u8,
    /// The first one's number
    first: u32,
    #[arg(default_value_t = 1)]
    count: u32,
}

fn run(command: Command) -> io::Result<()> {
    match command {
        Command::Create { device, kind, vfs } => drop(match (kind, vfs) {
            (_, None) => Device::create(device, kind)?,
            (Kind::Master, Some(vfs)) => Device::create_master(device, vfs)?,
            _ => return Err(io::Error::other("only a master has VFs")),
        }),
        Command::Destroy { device } => Device::open(device)?.destroy()?,
        Command::Reprobe { device } => Device::open(device)?.reprobe()?,
        Command::Reset { device, function } => Device::open(device)?.reset(function)?,
        Command::Guid {
            device,
            port,
            function,
        } => println!("{:#018x}", Device::open(device)?.guid(port, function)?),
        Command::NextId { device, id } => Device::open(device)?.set_pv_id_next(id)?,
        Command::CEntries { device } => println!("{}", Device::open(device)?.c_entries()?),
        Command::CreateQp(qps) => {
            Device::open(qps.device)?.create_qps(qps.function, qps.first, qps.count)?
        }
        Command::DestroyQp(qps) => {
            Device::open(qps.device)?.destroy_qps(qps.function, qps.first, qps.count)?
        }
        Command::Stall => Device::open(0)?.stall()?,
        Command::Resume => Device::open(0)?.resume()?,
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("standin: {error}");
            ExitCode::FAILURE
        }
    }
}
