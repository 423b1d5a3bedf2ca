// SPDX-License-Identifier: GPL-2.0

//! The control socket.

use crate::control::{self, SOCKET};
use std::{
    io::Write,
    os::unix::net::{UnixListener, UnixStream},
    thread,
};
use tempfile::TempDir;

/// A socket that answers each request with its length.
fn served() -> TempDir {
    let directory = TempDir::new().unwrap();
    let listener = UnixListener::bind(directory.path().join(SOCKET)).unwrap();
    thread::spawn(|| control::serve(listener, |request| Ok(request.len().to_string())));
    directory
}

#[test]
fn a_request_past_the_limit_is_refused_whole() {
    let directory = served();
    let ask = |length| control::ask(directory.path(), &"x".repeat(length));
    assert_eq!(ask(65_536).unwrap(), "65536");
    for length in [65_537, 10 << 20] {
        assert_eq!(
            ask(length).unwrap_err().to_string(),
            "the request is longer than 64 KiB"
        );
    }
}

#[test]
fn an_idle_client_blocks_nobody() {
    let directory = served();
    let mut idle = UnixStream::connect(directory.path().join(SOCKET)).unwrap();
    assert_eq!(control::ask(directory.path(), "status").unwrap(), "6");
    // Had it been served first, it would have been given up on by now.
    idle.write_all(b"late").unwrap();
    idle.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(idle).unwrap(), "ok\n4");
}
