// SPDX-License-Identifier: GPL-2.0

//! The card as a whole: its state, its resets and its timers.

use crate::{
    comm::Channel,
    command::Hcr,
    cq::Cq,
    eq::Eq,
    fabric::Fabric,
    firmware::Settings,
    icm::Icm,
    log::Log,
    memory::{Fault, Memory},
    multicast::Steering,
    pci::{Config, MSIX_VECTORS},
    port::Port,
    qp::Qp,
    region::Region,
    sa::Groups,
    srq::Srq,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Arguments,
    fs::File,
    io::Write,
    mem,
    time::{Duration, Instant},
};
use wire::{Capture, Faults};

/// The most that mlx4_core takes from a card without the 80-VF capability.
pub const MAX_VFS: usize = 63;

/// The physical function's number.
pub const PF: usize = 0;

/// Receive queues have no doorbell, so whatever waits for one looks again this often.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How a card is set up.
#[derive(Default)]
pub struct Options {
    pub vfs: usize,
    /// How long the link trains after the driver opens the port; `None` waits to be told.
    pub link_delay: Option<Duration>,
    pub faults: Faults,
    pub wire_capture: Option<Capture>,
    pub tunnel_capture: Option<Capture>,
    pub verbose: bool,
}

pub(crate) struct Function {
    pub config: Config,
    pub memory: Memory,
    /// An eventfd for each MSI-X vector.
    pub vectors: [Option<File>; MSIX_VECTORS as usize],
    pub connected: bool,
    /// From a VF's reset until the PF has freed what it owned. Its queues reach no memory
    /// meanwhile, as that may already belong to another guest.
    pub resetting: bool,
    /// The first half of a completion queue's doorbell.
    pub cq_doorbell: u32,
}

/// The ways from the card to its guests.
pub(crate) struct Bus {
    pub functions: Vec<Function>,
    pub icm: Icm,
}

impl Bus {
    pub fn memory(&self, function: usize) -> Result<&Memory, Fault> {
        match self.functions.get(function) {
            Some(function) if !function.resetting => Ok(&function.memory),
            _ => Err(Fault),
        }
    }

    pub fn interrupt(&self, function: usize, vector: usize) {
        let eventfd = self.functions[function].vectors.get(vector);
        if let Some(mut eventfd) = eventfd.and_then(Option::as_ref) {
            // This fails only if the guest is gone.
            let _ = eventfd.write(&1u64.to_ne_bytes());
        }
    }
}

/// What the driver has set up since the last reset, each by its number.
#[derive(Default)]
pub(crate) struct Hca {
    pub settings: Settings,
    /// Each function numbers its own event queues.
    pub eqs: BTreeMap<(usize, u32), Eq>,
    pub async_eq: Option<u32>,
    pub cqs: BTreeMap<u32, Cq>,
    pub srqs: BTreeMap<u32, Srq>,
    pub regions: BTreeMap<u32, Region>,
    pub qps: BTreeMap<u32, Qp>,
    pub special_qp_base: u32,
    pub steering: Steering,
    /// Queue pairs with work that no doorbell will announce.
    pub polled: BTreeSet<u32>,
    pub next_poll: Option<Instant>,
}

/// One ConnectX-3 and the subnet that it is plugged into.
pub struct Card {
    pub(crate) bus: Bus,
    pub(crate) hcr: Hcr,
    /// Whether a driver has claimed the physical function.
    pub(crate) owned: bool,
    pub(crate) comm: Channel,
    pub(crate) hca: Hca,
    pub(crate) port: Port,
    pub(crate) groups: Groups,
    pub(crate) fabric: Fabric,
    pub(crate) unknown_commands: u64,
    pub(crate) now: Instant,
    log: Log,
}

impl Card {
    pub fn new(options: Options, now: Instant) -> Self {
        let function = |number| Function {
            config: Config::new(number, options.vfs),
            memory: Memory::default(),
            vectors: Default::default(),
            connected: false,
            resetting: false,
            cq_doorbell: 0,
        };
        Self {
            bus: Bus {
                functions: (0..=options.vfs).map(function).collect(),
                icm: Icm::default(),
            },
            hcr: Hcr::default(),
            owned: false,
            comm: Channel::default(),
            hca: Hca::default(),
            port: Port::new(options.link_delay),
            groups: Groups::default(),
            fabric: Fabric::new(options.faults, options.wire_capture, options.tunnel_capture),
            unknown_commands: 0,
            now,
            log: Log::new(options.verbose, now),
        }
    }

    pub(crate) fn note(&mut self, message: Arguments) {
        self.log.note(self.now, message);
    }

    pub(crate) fn trace(&self, message: Arguments) {
        self.log.trace(self.now, message);
    }

    /// The reset that the PF's driver asks for, which leaves PCI and SR-IOV as they are.
    pub(crate) fn reset(&mut self) {
        self.hcr = Hcr::default();
        self.hca = Hca::default();
        self.bus.icm = Icm::default();
        self.comm.reset();
        self.port.reset();
        self.groups = Groups::default();
        self.fabric.forget_delayed();
        for function in &mut self.bus.functions {
            function.resetting = false;
        }
    }

    /// A reset from outside: the function's guest has rebooted or gone.
    pub(crate) fn reset_function(&mut self, function: usize) {
        let vfs = self.bus.functions.len() - 1;
        self.bus.functions[function].config = Config::new(function, vfs);
        if function == PF {
            self.owned = false;
            self.reset();
        } else {
            self.start_function_reset(function);
        }
    }

    pub(crate) fn disconnect(&mut self, function: usize) {
        let gone = &mut self.bus.functions[function];
        gone.memory = Memory::default();
        gone.vectors = Default::default();
        gone.connected = false;
        self.note(format_args!("function {function}: guest gone"));
        self.reset_function(function);
    }

    /// Has the queue pair looked at again soon.
    pub(crate) fn poll_later(&mut self, qpn: u32) {
        self.hca.polled.insert(qpn);
        self.hca.next_poll.get_or_insert(self.now + POLL_INTERVAL);
    }

    /// When [`Card::run_timers`] next has something to do. An idle card has no deadline.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        [
            self.hca.next_poll,
            self.fabric.next_due(),
            self.port.trained_at,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub(crate) fn run_timers(&mut self) {
        let now = self.now;
        if self.port.trained_at.is_some_and(|time| time <= now) {
            self.raise_link();
        }
        self.release_delayed();
        if self.hca.next_poll.take_if(|time| *time <= now).is_some() {
            for qpn in mem::take(&mut self.hca.polled) {
                self.run_send_queue(qpn);
                self.flush_receives(qpn);
            }
        }
    }
}
