// SPDX-License-Identifier: GPL-2.0

//! As much of librdmacm as connections without a queue pair need. Nothing is ever freed, so that
//! every pointer stays valid; the kernel cleans up when the program ends.

use anyhow::{bail, ensure, Context, Result};
use libc::{c_int, c_void, sockaddr_in};
use std::{io, net::SocketAddrV4, process, ptr};

const PORT_SPACE_TCP: c_int = 0x106;
const COMMUNICATION_ESTABLISHED: c_int = 4;
const RESOLVE_TIMEOUT_MS: c_int = 30_000;

/// `struct rdma_conn_param`.
#[repr(C)]
#[derive(Default)]
struct Parameters {
    private_data: usize,
    /// The private data's length, and six depths, counts and flags.
    small_fields: [u8; 7],
    qp: u32,
}

impl Parameters {
    /// A peer takes a QP number that it has seen before for a stale connection.
    fn new() -> Self {
        Self {
            qp: 0x10_0000 + process::id(),
            ..Self::default()
        }
    }
}

/// How `struct rdma_cm_event` begins.
#[repr(C)]
#[derive(Clone, Copy)]
struct Event {
    id: *mut c_void,
    listener: *mut c_void,
    kind: c_int,
    status: c_int,
}

// By its full name, which spares the package of headers.
#[link(name = "librdmacm.so.1", modifiers = "+verbatim")]
extern "C" {
    fn rdma_create_event_channel() -> *mut c_void;
    fn rdma_get_cm_event(channel: *mut c_void, event: &mut *mut Event) -> c_int;
    fn rdma_ack_cm_event(event: *mut Event) -> c_int;
    fn rdma_create_id(
        channel: *mut c_void,
        id: &mut *mut c_void,
        context: *mut c_void,
        port_space: c_int,
    ) -> c_int;
    fn rdma_bind_addr(id: *mut c_void, address: &sockaddr_in) -> c_int;
    fn rdma_listen(id: *mut c_void, backlog: c_int) -> c_int;
    fn rdma_resolve_addr(
        id: *mut c_void,
        source: Option<&sockaddr_in>,
        destination: &sockaddr_in,
        timeout_ms: c_int,
    ) -> c_int;
    fn rdma_resolve_route(id: *mut c_void, timeout_ms: c_int) -> c_int;
    fn rdma_connect(id: *mut c_void, parameters: &Parameters) -> c_int;
    fn rdma_accept(id: *mut c_void, parameters: &Parameters) -> c_int;
    fn rdma_reject(id: *mut c_void, private_data: *const c_void, length: u8) -> c_int;
    fn rdma_establish(id: *mut c_void) -> c_int;
    fn rdma_notify(id: *mut c_void, event: c_int) -> c_int;
    fn rdma_disconnect(id: *mut c_void) -> c_int;
}

/// Calls one of the functions above, and turns its failure into an error that names it.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: Channels, ids and events came from the library and have not been freed. All
        // else is a number, or a reference to what the library expects.
        match unsafe { $function($($argument),*) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).context(stringify!($function)),
        }
    };
}

#[derive(Clone, Copy, Debug)]
pub enum EventKind {
    AddressResolved = 0,
    RouteResolved = 2,
    ConnectRequest = 4,
    ConnectResponse = 5,
    Established = 9,
    Disconnected = 10,
    AddressChanged = 14,
}

pub struct Channel(*mut c_void);

impl Channel {
    pub fn new() -> Result<Self> {
        // SAFETY: It has no arguments and no preconditions.
        let channel = unsafe { rdma_create_event_channel() };
        ensure!(
            !channel.is_null(),
            "there is no RDMA device, or no rdma_ucm"
        );
        Ok(Self(channel))
    }

    pub fn create_id(&self) -> Result<Id> {
        let mut id = ptr::null_mut();
        call!(rdma_create_id(
            self.0,
            &mut id,
            ptr::null_mut(),
            PORT_SPACE_TCP
        ))?;
        Ok(Id(id))
    }

    /// Waits for the next event, prints it, and gives the id that it is about.
    pub fn expect(&self, wanted: EventKind) -> Result<Id> {
        let mut pointer = ptr::null_mut();
        call!(rdma_get_cm_event(self.0, &mut pointer))?;
        // SAFETY: The event is valid until it is acknowledged.
        let event = unsafe { *pointer };
        call!(rdma_ack_cm_event(pointer))?;
        let Event { kind, status, .. } = event;
        // A bond's fail-over tells every id on it, and ends none.
        if kind == EventKind::AddressChanged as c_int {
            return self.expect(wanted);
        }
        if kind != wanted as c_int {
            bail!("event {kind} with status {status} came in place of {wanted:?}");
        }
        println!("{wanted:?} {status}");
        Ok(Id(event.id))
    }
}

fn socket_address(address: SocketAddrV4) -> sockaddr_in {
    sockaddr_in {
        sin_family: libc::AF_INET as _,
        sin_port: address.port().to_be(),
        sin_addr: libc::in_addr {
            s_addr: address.ip().to_bits().to_be(),
        },
        sin_zero: [0; 8],
    }
}

pub struct Id(*mut c_void);

impl Id {
    pub fn listen(&self, address: SocketAddrV4) -> Result<()> {
        call!(rdma_bind_addr(self.0, &socket_address(address)))?;
        call!(rdma_listen(self.0, 1))
    }

    pub fn resolve_address(&self, address: SocketAddrV4) -> Result<()> {
        let address = socket_address(address);
        call!(rdma_resolve_addr(
            self.0,
            None,
            &address,
            RESOLVE_TIMEOUT_MS
        ))
    }

    pub fn resolve_route(&self) -> Result<()> {
        call!(rdma_resolve_route(self.0, RESOLVE_TIMEOUT_MS))
    }

    pub fn connect(&self) -> Result<()> {
        call!(rdma_connect(self.0, &Parameters::new()))
    }

    pub fn accept(&self) -> Result<()> {
        call!(rdma_accept(self.0, &Parameters::new()))
    }

    pub fn reject(&self) -> Result<()> {
        call!(rdma_reject(self.0, ptr::null(), 0))
    }

    /// Sends the RTU.
    pub fn establish(&self) -> Result<()> {
        call!(rdma_establish(self.0))
    }

    /// Does without the RTU, unless it has already come.
    pub fn notify_established(&self) -> Result<()> {
        call!(rdma_notify(self.0, COMMUNICATION_ESTABLISHED)).or_else(|error| {
            match error.downcast_ref().and_then(io::Error::raw_os_error) {
                Some(libc::EISCONN) => Ok(()),
                _ => Err(error),
            }
        })
    }

    pub fn disconnect(&self) -> Result<()> {
        call!(rdma_disconnect(self.0))
    }
}
