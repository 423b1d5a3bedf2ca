// SPDX-License-Identifier: GPL-2.0

//! Sends CM messages past ib_cm, which would choose the ids itself.

use anyhow::{ensure, Context, Result};
use mad::{Field, Mad, Message};
use std::{
    fs::File,
    io::{self, Read, Write},
    net::Ipv6Addr,
    num::NonZeroU32,
    os::fd::AsRawFd,
    process, thread,
    time::{Duration, Instant},
};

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
const HEADER_HAS_GRH: usize = 32;
const HEADER_GID_INDEX: usize = 33;
const HEADER_HOP_LIMIT: usize = 34;
const HEADER_GID: usize = 36;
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

/// The way that a MAD takes.
#[derive(clap::Args)]
pub struct Route {
    /// The destination's LID; Ethernet ignores it
    lid: u16,
    /// The destination's GID
    gid: Ipv6Addr,
    /// The port to send from, counted through all devices
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    port: u8,
    /// Send with a GRH, as Ethernet must, from the port's GID with this index
    #[arg(long, value_name = "INDEX")]
    from_gid: Option<u8>,
}

struct Agent<'a> {
    device: File,
    number: u32,
    route: &'a Route,
}

impl<'a> Agent<'a> {
    fn new(route: &'a Route, methods: u32) -> Result<Self> {
        let path = format!("/dev/infiniband/umad{}", route.port - 1);
        let device = (File::options().read(true).write(true).open(&path)).context(path)?;
        let number = register(&device, methods)
            .context("cannot register for the CM class; is ib_cm loaded?")?;
        Ok(Self {
            device,
            number,
            route,
        })
    }

    fn send(&mut self, mut mad: Mad, transaction: [u8; 4]) -> Result<()> {
        let mut header = [0; HEADER_SIZE];
        put(&mut header, HEADER_AGENT, self.number.to_ne_bytes());
        put(&mut header, HEADER_QP, 1u32.to_be_bytes());
        put(&mut header, HEADER_QKEY, QP1_QKEY.to_be_bytes());
        put(&mut header, HEADER_LID, self.route.lid.to_be_bytes());
        if let Some(index) = self.route.from_gid {
            header[HEADER_HAS_GRH] = 1;
            header[HEADER_GID_INDEX] = index;
            header[HEADER_HOP_LIMIT] = 1;
            put(&mut header, HEADER_GID, self.route.gid.octets());
        }
        put(&mut mad.0, TRANSACTION, transaction);
        (self.device.write_all(&[&header[..], &mad.0].concat())).context("cannot send a MAD")
    }
}

fn req(id: u32, route: &Route) -> Mad {
    let mut mad = Mad::new(Message::Req).with(Field::Local, id.into());
    put(&mut mad.0, REQ_TARGET_GID, route.gid.octets());
    mad
}

/// Sends REQs, each with an id of its own and at most `rate` a second, and waits for no answer.
pub fn flood(count: u32, rate: Option<NonZeroU32>, route: &Route) -> Result<()> {
    let mut agent = Agent::new(route, 0)?;
    let interval = rate.map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate.get());
    let start = Instant::now();
    for number in 0..count {
        thread::sleep((interval * number).saturating_sub(start.elapsed()));
        let id = (process::id() << 20).wrapping_add(number);
        agent.send(req(id, route), id.to_be_bytes())?;
    }
    Ok(())
}

/// Sends a DREQ, and waits for no answer.
pub fn disconnect(local: u32, remote: u32, route: &Route) -> Result<()> {
    let dreq = Mad::new(Message::Dreq).ids(local, remote);
    Agent::new(route, 0)?.send(dreq, process::id().to_be_bytes())
}

/// Returns the first CM message to arrive, which must belong to this REQ's transaction.
pub fn request(id: u32, route: &Route) -> Result<[u8; mad::SIZE]> {
    let mut agent = Agent::new(route, 1 << METHOD_SEND)?;
    let mut transaction = [0; 4];
    File::open("/dev/urandom")?.read_exact(&mut transaction)?;
    agent.send(req(id, route), transaction)?;

    let mut answer = [0; HEADER_SIZE + mad::SIZE];
    agent.device.read_exact(&mut answer)?;
    let mad: [u8; mad::SIZE] = answer[HEADER_SIZE..].try_into()?;
    let is_own = mad[TRANSACTION..].starts_with(&transaction);
    ensure!(is_own, "the answer was meant for another REQ");
    Ok(mad)
}
