// SPDX-License-Identifier: GPL-2.0

//! The control socket: one request for each connection, answered with `ok` or `error` and text.

use crate::Card;
use anyhow::{anyhow, bail, Context, Result};
use std::{
    fmt::Write as _,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};
use wire::Faults;

/// The requests, for a program's help.
pub const REQUESTS: &str = "\
Requests:
  status         the link, each function, and the count of unknown commands
  link up|down   plug the cable in, or pull it
  grh on|off     whether new paths to and from a VF carry a GRH (on at first)
  fault RULES    add fault rules
  faults         each rule, with the MADs that it struck and that it matched
  heal           remove all fault rules";

pub(crate) const SOCKET: &str = "control.sock";
const MAX_REQUEST: u64 = 64 << 10;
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

pub(crate) fn serve(
    mut stream: UnixStream,
    obey: impl FnOnce(&str) -> Result<String>,
) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let request = io::read_to_string((&stream).take(MAX_REQUEST))?;
    match obey(&request) {
        Ok(answer) => write!(stream, "ok\n{answer}"),
        Err(error) => write!(stream, "error\n{error}"),
    }
}

impl Card {
    pub(crate) fn obey(&mut self, request: &str) -> Result<String> {
        let request = request.trim();
        match request.split_once(' ').unwrap_or((request, "")) {
            ("status", "") => return self.status(),
            ("faults", "") => return Ok(self.fabric.faults.to_string()),
            ("link", "up") if !self.port.open => {
                bail!("the port is closed; load mlx4_ib on the physical function first")
            }
            ("link", "up") => self.raise_link(),
            ("link", "down") => self.lower_link(),
            ("grh", state @ ("on" | "off")) => self.port.global_routes = state == "on",
            ("fault", rules) if !rules.is_empty() => self.fabric.faults.append(rules.parse()?),
            ("heal", "") => self.fabric.faults = Faults::default(),
            _ => bail!("'{request}' is not a request\n\n{REQUESTS}"),
        }
        Ok(String::new())
    }

    fn status(&self) -> Result<String> {
        let link = match (self.port.open, self.port.active) {
            (_, true) => "up",
            (true, false) => "down",
            (false, false) => "closed",
        };
        let mut status = format!("link: {link}\n");
        for (number, function) in self.bus.functions.iter().enumerate() {
            let state = match (function.resetting, function.connected) {
                (true, _) => "resetting",
                (false, true) => "connected",
                (false, false) => "free",
            };
            let guid = self.port.guids[number];
            let qps = self.hca.qps.values();
            let qps = qps.filter(|qp| qp.domain.owner == number).count();
            writeln!(
                status,
                "function {number}: {state}, GUID {guid:#018x}, {qps} QPs"
            )?;
        }
        writeln!(status, "unknown commands: {}", self.unknown_commands)?;
        Ok(status)
    }
}
