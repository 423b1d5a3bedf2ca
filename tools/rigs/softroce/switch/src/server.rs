// SPDX-License-Identifier: GPL-2.0

//! Joins the fabric to TAP devices, the stand-in device and files.

use crate::{
    control::{Control, Request},
    fabric::{Fabric, Outside, Port},
    tap::{self, Tap},
};
use anyhow::{ensure, Context, Result};
use standin::{Device, Mad};
use std::{
    fmt,
    fs::File,
    io::{self, LineWriter, Write},
    os::fd::AsFd,
    path::Path,
    time::Instant,
};
use wire::{Capture, Link};

const DEVICE: u32 = 0;
const DEVICE_PORT: u8 = 1;
const LARGEST_FRAME: usize = 1 << 16;

struct Guest {
    device: Device,
    taps: Vec<Tap>,
    capture: Capture,
    log: LineWriter<File>,
    started: Instant,
}

impl Outside for Guest {
    fn multiplex(&mut self, function: u8, mad: &mut Mad) -> io::Result<i32> {
        self.device.multiplex(DEVICE_PORT, function.into(), mad)
    }

    fn demux(&mut self, mad: &mut Mad) -> io::Result<i32> {
        self.device.demux(DEVICE_PORT, None, mad)
    }

    fn deliver(&mut self, port: usize, frame: &[u8]) -> io::Result<()> {
        self.taps[port].send(frame)
    }

    fn capture(&mut self, frame: &[u8]) -> io::Result<()> {
        self.capture.record(frame)
    }

    fn log(&mut self, line: fmt::Arguments<'_>) -> io::Result<()> {
        let seconds = self.started.elapsed().as_secs_f64();
        writeln!(self.log, "{seconds:8.3}  {line}")
    }
}

fn parse_ports(words: &[&str], vfs: u32) -> Result<Vec<Port>> {
    ensure!(words.len() >= 2, "a switch needs at least two ports");
    let port = |word: &&str| {
        let Some((name, number)) = word.split_once('=') else {
            return Ok(Port::new(word, None));
        };
        let function = number.parse().ok().filter(|&n| u32::from(n) <= vfs);
        ensure!(
            function.is_some(),
            "port {name}: '{number}' is not a function from 0 to {vfs}"
        );
        Ok(Port::new(name, function))
    };
    words.iter().map(port).collect()
}

/// Runs the switch until it is told to stop. The control socket appears once the ports exist.
pub fn serve(directory: &Path, ports: &[&str]) -> Result<()> {
    let device = Device::open(DEVICE)?;
    let ports = parse_ports(ports, device.vfs()?)?;
    let taps = ports.iter().map(|port| Tap::create(&port.name));
    let taps = taps.collect::<Result<_>>()?;
    // Before the files are emptied, since it fails if they are another switch's.
    let mut control = Control::listen(directory)?;
    let log = directory.join("log");
    let guest = Guest {
        device,
        taps,
        capture: Capture::create(directory.join("wire.pcap"), Link::Ethernet)?,
        log: LineWriter::new(File::create(&log).context(log.display().to_string())?),
        started: Instant::now(),
    };
    let mut fabric = Fabric::new(ports, guest);
    let mut buffer = vec![0; LARGEST_FRAME];
    let mut running = true;

    while running {
        let taps = fabric.outside.taps.iter().map(Tap::as_fd);
        let files: Vec<_> = taps.chain(control.files()).collect();
        let mut ready = tap::wait(&files, fabric.next_due())?;
        let is_asked = ready.split_off(fabric.outside.taps.len()).contains(&true);

        fabric.release(Instant::now())?;
        for port in (0..ready.len()).filter(|&port| ready[port]) {
            if let Some(frame) = fabric.outside.taps[port].receive(&mut buffer)? {
                fabric.receive(port, frame, Instant::now())?;
            }
        }
        if is_asked {
            control.answer(|request| {
                match request {
                    Request::Hits => return fabric.faults.to_string(),
                    Request::Faults(faults) => fabric.faults = faults,
                    Request::SameId(id) => fabric.alias_next_requests(id),
                    Request::Stop => running = false,
                }
                String::new()
            })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_ports_are_named() {
        let error = |words| parse_ports(words, 2).err().unwrap().to_string();
        assert_eq!(error(&["peer"]), "a switch needs at least two ports");
        assert_eq!(
            error(&["vf3=3", "peer"]),
            "port vf3: '3' is not a function from 0 to 2"
        );
    }
}
