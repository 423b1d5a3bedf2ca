// SPDX-License-Identifier: GPL-2.0

//! A file sent over RDS, for which Debian has no client.
//!
//! Both ends run until they are killed, since closing a socket drops what it has not yet sent.

use anyhow::{Context, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
use std::{
    fs::{self, File},
    io::Write,
    net::SocketAddrV4,
    os::fd::OwnedFd,
    path::Path,
    thread,
};

/// Several of RDS's fragments of 4 KiB, and less than a socket's buffer.
const MESSAGE_SIZE: usize = 32 << 10;

fn bound_to(address: SocketAddrV4) -> Result<OwnedFd> {
    let socket = net::socket(AddressFamily::RDS, SocketType::SEQPACKET, None)
        .context("no RDS socket; is rds_rdma loaded?")?;
    net::bind(&socket, &address).with_context(|| format!("cannot bind to {address}"))?;
    Ok(socket)
}

pub fn send(from: SocketAddrV4, to: SocketAddrV4, file: &Path) -> Result<()> {
    let socket = bound_to(from)?;
    let bytes = fs::read(file).with_context(|| file.display().to_string())?;
    for message in bytes.chunks(MESSAGE_SIZE) {
        net::sendto(&socket, message, SendFlags::empty(), &to)?;
    }
    loop {
        thread::park();
    }
}

/// The file appears once the socket is bound.
pub fn receive(address: SocketAddrV4, file: &Path) -> Result<()> {
    let socket = bound_to(address)?;
    let mut file = File::create(file).with_context(|| file.display().to_string())?;
    let mut message = vec![0; MESSAGE_SIZE];
    loop {
        let (length, _) = net::recv(&socket, &mut message, RecvFlags::empty())?;
        file.write_all(&message[..length])?;
    }
}
