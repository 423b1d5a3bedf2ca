// SPDX-License-Identifier: GPL-2.0

//! The control socket: one request and one answer a connection, both text.

use anyhow::{bail, Context, Result};
use std::{
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    str::FromStr,
};
use wire::Faults;

const SOCKET: &str = "control";
const SUCCESS: &str = "ok\n";

pub enum Request {
    Faults(Faults),
    Hits,
    SameId(u32),
    Stop,
}

impl FromStr for Request {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once(' ').unwrap_or((text, "")) {
            ("faults", rules) => Self::Faults(rules.parse()?),
            ("hits", "") => Self::Hits,
            ("same-id", id) => Self::SameId(
                id.strip_prefix("0x")
                    .and_then(|digits| u32::from_str_radix(digits, 16).ok())
                    .with_context(|| format!("'{id}' is not an id such as 0x0000000a"))?,
            ),
            ("stop", "") => Self::Stop,
            _ => bail!("'{}' is not a command; see --help", text.trim()),
        })
    }
}

/// Sends `request` to the switch that serves `directory`.
pub fn ask(directory: &Path, request: &str) -> Result<String> {
    let mut stream = UnixStream::connect(directory.join(SOCKET))
        .with_context(|| format!("no switch is serving {}", directory.display()))?;
    stream.write_all(request.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let answer = io::read_to_string(stream)?;
    match answer.strip_prefix(SUCCESS) {
        Some(output) => Ok(output.into()),
        None if answer.is_empty() => bail!("the switch ended without an answer"),
        None => bail!(answer),
    }
}

/// The switch's end. Dropping it removes the socket.
pub struct Control {
    listener: UnixListener,
    path: PathBuf,
}

impl Control {
    pub fn listen(directory: &Path) -> Result<Self> {
        let path = directory.join(SOCKET);
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self { listener, path })
    }

    /// Takes one request. A bad one is its sender's problem, not the switch's.
    pub fn answer(&self, carry_out: impl FnOnce(Request) -> String) -> Result<()> {
        let (mut stream, _) = self.listener.accept()?;
        let mut text = String::new();
        let request = stream.read_to_string(&mut text).map_err(Into::into);
        let answer = match request.and_then(|_| text.parse()) {
            Ok(request) => format!("{SUCCESS}{}", carry_out(request)),
            Err(error) => format!("{error:#}"),
        };
        let _sender_may_be_gone = stream.write_all(answer.as_bytes());
        Ok(())
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
