// SPDX-License-Identifier: GPL-2.0

//! Sends a REQ past ib_cm, which would choose the id itself.

use anyhow::{ensure, Context, Result};
use mad::{Field, Mad, Message};
use std::{
    fs::File,
    io::{self, Read, Write},
    net::Ipv6Addr,
    os::fd::AsRawFd,
    process,
};

const DEVICE: &str = "/dev/infiniband/umad0";
const ENABLE_PKEY: libc::Ioctl = 0x1b03;
const REGISTER_AGENT: libc::Ioctl = 0xc01c_1b01;

/// `struct ib_user_mad_reg_req`.
#[repr(C)]
#[derive(Default)]
struct Registration {
    agent: u32,
    methods: [u32; 4],
    qp: u8,
    class: u8,
    class_version: u8,
    oui: [u8; 3],
    rmpp_version: u8,
}

// Of `struct ib_user_mad_hdr`.
const HEADER_SIZE: usize = 64;
const HEADER_AGENT: usize = 0;
const HEADER_QP: usize = 20;
const HEADER_QKEY: usize = 24;
const HEADER_LID: usize = 28;
const QP1_QKEY: u32 = 0x8001_0000;

const METHOD_SEND: u32 = 3;
/// The half of the transaction id that the kernel leaves to the sender.
const TRANSACTION: usize = 12;
const REQ_TARGET_GID: usize = 96;

/// `methods` has a bit for each method of the CM class that is to be received.
fn register(device: &File, methods: u32) -> io::Result<u32> {
    let mut registration = Registration {
        methods: [methods, 0, 0, 0],
        qp: 1,
        class: 7,
        class_version: 2,
        ..Registration::default()
    };
    let fd = device.as_raw_fd();
    // SAFETY: The first request has no argument, and the second touches only `registration`.
    let failed = unsafe {
        libc::ioctl(fd, ENABLE_PKEY) != 0
            || libc::ioctl(fd, REGISTER_AGENT, &raw mut registration) != 0
    };
    match failed {
        true => Err(io::Error::last_os_error()),
        false => Ok(registration.agent),
    }
}

fn put<const SIZE: usize>(buffer: &mut [u8], at: usize, value: [u8; SIZE]) {
    buffer[at..][..SIZE].copy_from_slice(&value);
}

fn open() -> Result<File> {
    (File::options().read(true).write(true).open(DEVICE)).context(DEVICE)
}

fn req(agent: u32, id: u32, transaction: [u8; 4], lid: u16, target: Ipv6Addr) -> Vec<u8> {
    let mut header = [0; HEADER_SIZE];
    put(&mut header, HEADER_AGENT, agent.to_ne_bytes());
    put(&mut header, HEADER_QP, 1u32.to_be_bytes());
    put(&mut header, HEADER_QKEY, QP1_QKEY.to_be_bytes());
    put(&mut header, HEADER_LID, lid.to_be_bytes());
    let mut mad = Mad::new(Message::Req).with(Field::Local, id.into()).0;
    put(&mut mad, TRANSACTION, transaction);
    put(&mut mad, REQ_TARGET_GID, target.octets());
    [&header[..], &mad].concat()
}

/// Sends REQs, each with an id of its own, and waits for no answer.
pub fn flood(count: u32, lid: u16, target: Ipv6Addr) -> Result<()> {
    let mut device = open()?;
    let agent = register(&device, 0).context("cannot register for the CM class")?;
    for number in 0..count {
        let id = (process::id() << 20).wrapping_add(number);
        device.write_all(&req(agent, id, id.to_be_bytes(), lid, target))?;
    }
    Ok(())
}

/// Returns the first CM message to arrive, which must belong to this REQ's transaction.
pub fn request(id: u32, lid: u16, target: Ipv6Addr) -> Result<[u8; mad::SIZE]> {
    let mut device = open()?;
    let agent = register(&device, 1 << METHOD_SEND)
        .context("cannot register for the CM class; is ib_cm loaded?")?;
    let mut transaction = [0; 4];
    File::open("/dev/urandom")?.read_exact(&mut transaction)?;
    device.write_all(&req(agent, id, transaction, lid, target))?;

    let mut answer = [0; HEADER_SIZE + mad::SIZE];
    device.read_exact(&mut answer)?;
    let mad: [u8; mad::SIZE] = answer[HEADER_SIZE..].try_into()?;
    let is_own = mad[TRANSACTION..].starts_with(&transaction);
    ensure!(is_own, "the answer was meant for another REQ");
    Ok(mad)
}
