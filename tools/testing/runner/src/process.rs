// SPDX-License-Identifier: GPL-2.0

//! A child whose output is read line by line against a deadline.

use std::{
    io::{self, BufRead, BufReader},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

/// How long an ended child's output may take to arrive, if something else holds its pipe open.
const DRAIN: Duration = Duration::from_secs(2);

pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

pub enum Event {
    Line(String),
    /// It is over; with the cause, unless it succeeded.
    Ended(Option<String>),
}

impl Process {
    /// Starts a command in a process group of its own, with stderr joined to stdout.
    pub fn start(words: &[&str]) -> io::Result<Self> {
        let mut child = Command::new("sh")
            .args(["-c", "exec \"$@\" 2>&1", "sh"])
            .args(words)
            // It would tell a selftest that this kernel is a guest's.
            .env_remove("MODULES")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output
                .split(b'\n')
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line).trim_end().into()))
        });
        Ok(Self { child, lines })
    }

    pub fn next(&mut self, deadline: Instant) -> io::Result<Event> {
        while Instant::now() < deadline {
            let status = self.child.try_wait()?;
            match self.lines.recv_timeout(DRAIN) {
                Ok(line) => return Ok(Event::Line(line)),
                Err(RecvTimeoutError::Disconnected) => thread::sleep(Duration::from_millis(20)),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(status) = status {
                let trouble = (!status.success()).then(|| format!("it ended with {status}"));
                return Ok(Event::Ended(trouble));
            }
        }
        Ok(Event::Ended(Some("it ran out of time".into())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: `kill` touches no memory. The group is the one made for the child.
        unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finish(script: &str, limit: Duration) -> (Vec<String>, Option<String>) {
        let mut process = Process::start(&["sh", "-c", script]).unwrap();
        let deadline = Instant::now() + limit;
        let mut lines = Vec::new();
        loop {
            match process.next(deadline).unwrap() {
                Event::Line(line) => lines.push(line),
                Event::Ended(trouble) => return (lines, trouble),
            }
        }
    }

    #[test]
    fn reports_both_streams_and_the_status() {
        let (lines, trouble) = finish("echo a; echo b >&2; exit 4", Duration::from_secs(600));
        assert_eq!(lines, ["a", "b"]);
        assert_eq!(trouble.unwrap(), "it ended with exit status: 4");
    }

    #[test]
    fn a_hang_is_trouble_even_if_it_keeps_printing() {
        let (_, trouble) = finish("while echo; do sleep 0.01; done", Duration::from_millis(50));
        assert_eq!(trouble.unwrap(), "it ran out of time");
    }
}
