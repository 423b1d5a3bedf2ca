// SPDX-License-Identifier: GPL-2.0

//! The control socket: one request and one answer a connection, both text.

use anyhow::{anyhow, bail, ensure, Context, Result};
use std::{
    collections::VecDeque,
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
const MAX_REQUEST: usize = 64 << 10;
const TOO_LONG: &str = "a request may have at most 64 KiB";
/// One more client turns away the one that has waited longest.
const MAX_CLIENTS: usize = 32;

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
    ensure!(request.len() <= MAX_REQUEST, TOO_LONG);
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

/// The switch's end, which never waits for a client. Dropping it removes the socket.
pub struct Control {
    listener: UnixListener,
    path: PathBuf,
    clients: VecDeque<Client>,
}

/// A connection whose request is not whole yet.
struct Client {
    stream: UnixStream,
    request: Vec<u8>,
}

impl Client {
    /// Reads what has come. `None` while there is more to come.
    fn read(&mut self) -> Option<Result<Request>> {
        let room = MAX_REQUEST + 1 - self.request.len();
        match (&self.stream)
            .take(room as u64)
            .read_to_end(&mut self.request)
        {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Err(error) => Some(Err(error.into())),
            Ok(_) if self.request.len() > MAX_REQUEST => Some(Err(anyhow!(TOO_LONG))),
            Ok(_) => Some(String::from_utf8_lossy(&self.request).parse()),
        }
    }

    fn answer(&mut self, answer: &str) {
        let _sender_may_be_gone = self.stream.write_all(answer.as_bytes());
    }
}

impl Control {
    pub fn listen(directory: &Path) -> Result<Self> {
        let path = directory.join(SOCKET);
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            path,
            clients: VecDeque::new(),
        })
    }

    /// When one of these can be read, [`Self::answer`] has work to do.
    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let clients = self.clients.iter().map(|client| client.stream.as_fd());
        clients.chain([self.listener.as_fd()])
    }

    /// Serves each request that is whole. A bad one is its sender's problem, not the switch's.
    pub fn answer(&mut self, mut carry_out: impl FnMut(Request) -> String) -> Result<()> {
        match self.listener.accept() {
            Ok((stream, _)) => {
                stream.set_nonblocking(true)?;
                let request = Vec::new();
                self.clients.push_back(Client { stream, request });
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        self.clients.retain_mut(|client| {
            match client.read() {
                None => return true,
                Some(Ok(request)) => client.answer(&format!("{SUCCESS}{}", carry_out(request))),
                Some(Err(error)) => client.answer(&format!("{error:#}")),
            }
            false
        });
        let excess = self.clients.len().saturating_sub(MAX_CLIENTS);
        for mut idle in self.clients.drain(..excess) {
            idle.answer("no whole request came, and too many clients are waiting");
        }
        Ok(())
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Rig {
        control: Control,
        served: usize,
    }

    impl Rig {
        fn new(name: &str) -> Self {
            let directory =
                std::env::temp_dir().join(format!("switch-{name}-{}", std::process::id()));
            fs::create_dir_all(&directory).unwrap();
            let control = Control::listen(&directory).unwrap();
            Self { control, served: 0 }
        }

        fn turn(&mut self) {
            let serve = |_| {
                self.served += 1;
                String::new()
            };
            self.control.answer(serve).unwrap();
        }

        fn begin(&mut self, request: &str) -> UnixStream {
            let mut stream = UnixStream::connect(&self.control.path).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            self.turn();
            stream
        }

        fn finish(&mut self, mut stream: UnixStream) -> String {
            stream.shutdown(Shutdown::Write).unwrap();
            self.turn();
            let mut answer = [0; 100];
            let length = stream.read(&mut answer).unwrap();
            String::from_utf8_lossy(&answer[..length]).into()
        }
    }

    impl Drop for Rig {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(self.control.path.parent().unwrap());
        }
    }

    #[test]
    fn a_long_request_is_refused_and_not_cut() {
        let mut rig = Rig::new("long");
        let request = format!("{:MAX_REQUEST$} from 2 count 5", "faults drop any");
        let stream = rig.begin(&request);
        assert_eq!((rig.finish(stream), rig.served), (TOO_LONG.into(), 0));
        let stream = rig.begin(&request[..MAX_REQUEST]);
        assert_eq!((rig.finish(stream), rig.served), (SUCCESS.into(), 1));
    }

    #[test]
    fn idle_clients_block_nobody() {
        let mut rig = Rig::new("idle");
        let mut idle: VecDeque<_> = (0..MAX_CLIENTS).map(|_| rig.begin("hi")).collect();
        let stream = rig.begin("hits");
        assert_eq!(rig.finish(stream), SUCCESS);
        assert!(rig
            .finish(idle.pop_front().unwrap())
            .contains("too many clients"));

        let mut slow = idle.pop_front().unwrap();
        slow.write_all(b"ts").unwrap();
        assert_eq!((rig.finish(slow), rig.served), (SUCCESS.into(), 2));
    }
}
