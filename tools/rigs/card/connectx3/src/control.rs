// SPDX-License-Identifier: GPL-2.0

//! The control socket: one request for each connection, answered with `ok` or `error` and text.

use crate::Card;
use anyhow::{anyhow, bail, ensure, Context, Result};
use std::{
    fmt::Write as _,
    io::{self, Read, Write},
    net::Shutdown,
    ops::Range,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    thread,
    time::Duration,
};
use wire::{Faults, Link};

/// The requests, for a program's help.
pub const REQUESTS: &str = "\
Requests:
  status         the links, each function, and the count of unknown commands
  link up|down [PORT]
                 plug a cable in, or pull it; without a port, all of them
  tunnel stall|run FUNCTION
                 whether the PF's sends to a function wait in their ring
  grh on|off     whether new paths to and from a VF carry a GRH (on at first)
  fault RULES    add fault rules
  faults         each rule, with the MADs that it struck and that it matched
  heal           remove all fault rules";

pub(crate) const SOCKET: &str = "control.sock";
const MAX_REQUEST: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

/// Asks the model that serves `directory`.
pub fn ask(directory: &Path, request: &str) -> Result<String> {
    let path = directory.join(SOCKET);
    let mut stream = UnixStream::connect(&path)
        .with_context(|| format!("no model answers at {}", path.display()))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    match io::read_to_string(stream)?.split_once('\n') {
        Some(("ok", answer)) => Ok(answer.into()),
        Some((_, error)) => Err(anyhow!("{error}")),
        None => bail!("the model hung up"),
    }
}

/// Gives each client a thread, so that one that is idle keeps no other waiting.
pub(crate) fn serve(listener: UnixListener, obey: impl Fn(&str) -> Result<String> + Sync) {
    thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            // A client that hangs up early, or gets no thread, has lost only its own answer.
            let _ = thread::Builder::new().spawn_scoped(scope, || answer(stream, &obey));
        }
    });
}

fn read_request(stream: &UnixStream) -> Result<String> {
    let mut request = Vec::new();
    stream
        .take(MAX_REQUEST as u64 + 1)
        .read_to_end(&mut request)
        .context("the request did not end")?;
    ensure!(
        request.len() <= MAX_REQUEST,
        "the request is longer than {} KiB",
        MAX_REQUEST >> 10
    );
    String::from_utf8(request).context("the request is not UTF-8")
}

fn answer(mut stream: UnixStream, obey: impl FnOnce(&str) -> Result<String>) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    match read_request(&stream).and_then(|request| obey(&request)) {
        Ok(answer) => write!(stream, "ok\n{answer}")?,
        Err(error) => write!(stream, "error\n{error}")?,
    }
    stream.shutdown(Shutdown::Write)?;
    // Closing with bytes unread would reset the connection, and the client could miss the answer.
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

impl Card {
    pub(crate) fn obey(&mut self, request: &str) -> Result<String> {
        let request = request.trim();
        let fabric = &mut self.engine.fabric;
        match request.split_whitespace().collect::<Vec<_>>()[..] {
            ["status"] => return self.status(),
            ["faults"] => return Ok(fabric.faults.to_string()),
            ["link", state @ ("up" | "down")] => {
                self.plug(state == "up", 0..self.engine.ports.len())?
            }
            ["link", state @ ("up" | "down"), port] => {
                let port = port
                    .parse()
                    .ok()
                    .and_then(|number| self.engine.port_index(number).ok());
                let port = port.with_context(|| {
                    format!("the port must be from 1 to {}", self.engine.ports.len())
                })?;
                self.plug(state == "up", port..port + 1)?;
            }
            ["tunnel", state @ ("stall" | "run"), function] => {
                let last = self.engine.hca.bus.functions.len() - 1;
                let function = function.parse().ok().filter(|&function| function <= last);
                let function =
                    function.with_context(|| format!("the function must be from 0 to {last}"))?;
                match state {
                    "stall" => fabric.stalled.insert(function),
                    _ => fabric.stalled.remove(&function),
                };
            }
            ["grh", state @ ("on" | "off")] => {
                self.engine.administrator.global_routes = state == "on"
            }
            ["fault", _, ..] => fabric
                .faults
                .append(request["fault".len()..].trim_start().parse()?),
            ["heal"] => fabric.faults = Faults::default(),
            _ => bail!("'{request:.60}' is not a request\n\n{REQUESTS}"),
        }
        Ok(String::new())
    }

    fn plug(&mut self, plugged: bool, ports: Range<usize>) -> Result<()> {
        if let Some(port) = self.engine.ports[ports.clone()]
            .iter()
            .find(|port| plugged && !port.open)
        {
            let driver = match port.link {
                Link::InfiniBand => "mlx4_ib",
                Link::Ethernet => "mlx4_en",
            };
            bail!(
                "port {} is closed; load {driver} on the physical function first",
                port.number()
            );
        }
        for port in ports {
            match plugged {
                true => self.engine.raise_link(port),
                false => self.engine.lower_link(port),
            }
        }
        Ok(())
    }

    fn status(&self) -> Result<String> {
        let (hca, ports) = (&self.engine.hca, &self.engine.ports);
        let links = ports.iter().map(|port| match (port.open, port.active) {
            (_, true) => "up",
            (true, false) => "down",
            (false, false) => "closed",
        });
        let mut status = format!("link: {}\n", links.collect::<Vec<_>>().join(", "));
        for (number, function) in hca.bus.functions.iter().enumerate() {
            let state = match (function.resetting, function.connected) {
                (true, _) => "resetting",
                (false, true) => "connected",
                (false, false) => "free",
            };
            let guid = ports
                .iter()
                .map(|port| port.guids[number])
                .find(|&guid| guid != 0)
                .unwrap_or(0);
            let qps = hca
                .qps
                .values()
                .filter(|qp| qp.domain.owner == number)
                .count();
            writeln!(
                status,
                "function {number}: {state}, GUID {guid:#018x}, {qps} QPs"
            )?;
        }
        writeln!(status, "unknown commands: {}", self.unknown_commands)?;
        Ok(status)
    }
}
